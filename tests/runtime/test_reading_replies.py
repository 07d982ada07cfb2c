"""A reply is read when it has one reading, and is refused otherwise."""

import json
import random
from dataclasses import make_dataclass
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime_support.contracts.labels import LabelSet
from runtime_support.contracts.reasoning import MARKS, ReasoningFilter, without_reasoning
from runtime_support.contracts.replies import ReplyType
from runtime_support.contracts.shapes import Mismatch, Shape
from runtime_support.contracts.values import plain
from runtime_support.errors import LLMError
from runtime_support.limits import MAX_SLOPPY_JSON_CHARS
from tests.support import examples


def record(**fields):
    return make_dataclass("R", fields.items(), frozen=True)


Level = Literal["low", "high"]
N, Pay, Text = record(n=int), record(pay=bool), record(s=str)
Contact = record(name=str | None, city=str | None)
Order = record(total=float, order=str | None)
Mixed = record(n=int, ok=bool, level=Level)


def read(annotation, reply):
    return plain(ReplyType(Shape(annotation)).read(reply))


@pytest.mark.parametrize(
    "wrapping",
    [
        "\ufeff%s",
        "```JSON5 \r\n%s\r\n```\r\n",
        "~~~\n%s\n~~~",
        "````json\n%s\n````",
        "1. Done:\n   ```json\n   %s\n   ```",
        "```json %s```",
        "Here: ```json\n%s``` Enjoy.",
        "`%s`",
        "<answer>%s</answer>",
        "**Answer:** %s",
        "It's this: %s.\nThat's all.",
        "/* sure */ %s // done",
        "Scores lie in [0, 5).\n%s",
        "Scores lie in [0.5, 1.5[.\n%s",
        "Range: [0, 5)\n%s",
        "Fill in {name} :-[ or {\n\nThe result\n%s",
        "%s\nSources: [1]",
        'Input: {"text": "two"}\nOutput: %s',
        'Not {"n": 1}, I think.\n%s',
        '%s\n```json\n{"N": 2.0}\n```',
        '```\n{"type": "object", "properties": {"n": {"type": "integer"}}}\n```\n%s',
        '<think>\n{"n": 1}\n</think>%s',
        'Perhaps\n{"n": 1}\nNo, [1, {\n</think>\n\n%s',
        'Perhaps\n{"n": 1}\nNo. </think> %s',
        'Perhaps\n{"n": 2}\nOr 5" more</think>%s',
        "<|START_THINKING|>Hm<|END_THINKING|><|START_RESPONSE|>%s<|END_RESPONSE|>",
        '<reasoning>First: {"n": 1}\n</reasoning>\n%s',
    ],
)
def test_where_json_counts(wrapping):
    assert read(N, wrapping % '{"n": 2}') == {"n": 2}


@pytest.mark.parametrize(
    ("annotation", "reply", "value"),
    [
        (Mixed, '{\'N\': 3.0, ok: True, "level": "Low",}', {"n": 3, "ok": True, "level": "low"}),
        (N, '{"n": "3"} ', {"n": 3}),
        (N, "{ // it's {\n n /* a */ : 1e3, # \"odd\n}", {"n": 1000}),
        (N, '{"n": 9007199254740993.0}', {"n": 9007199254740993}),
        (N, '{"n": 0x1E}', {"n": 30}),
        (N, '{"n": 2, "n": 2.0, "why": {"n": 3}}', {"n": 2}),
        (Pay, '{"pay": "False"}', {"pay": False}),
        (Contact, "{'name': None}", {"name": None, "city": None}),
        (record(a=int, A=int), '{"A": 1, "a": 2.0}', {"a": 2, "A": 1}),
        (Text, '{"s": "a\r\n```\nb: True // 1.0"}', {"s": "a\r\n```\nb: True // 1.0"}),
        (Text, r'{"s": "C:\dir"}', {"s": r"C:\dir"}),
        (Text, r'{"s": "\alpha \vec{x} \underline"}', {"s": r"\alpha \vec{x} \underline"}),
        (Text, r'{"s": "C:\\new \\frac\n\u003a"}', {"s": "C:\\new \\frac\n:"}),
        (Text, r"{'s': 'it\'s'}", {"s": "it's"}),
        (Text, '{"s": "a.\n</think>\n\nb"}', {"s": "a.\n</think>\n\nb"}),
        (Text, 'Here:\n{"s": "a.</think>b"}', {"s": "a.</think>b"}),
        (list[float], '[1, "2.5", .5, 1e23, 9007199254740992]', [1.0, 2.5, 0.5, 1e23, 2.0**53]),
        (list[int], "See [1] for more.\n[120, 340]", [120, 340]),
        (list[int], "```\n{'Value': [1.0]}\n```", [1]),
        (list[str], "Tasks: []", []),
        (list[str], "```json\n[ ]\n```", []),
        (N | None, '{"value": null}', None),
        (N | None, '{"n": 1}', {"n": 1}),
        (str, '```json\n"a [1]"\n```', "a [1]"),
        (bool, "True", True),
        (bool, "**false**.", False),
        (int, "`42`", 42),
        (int, '"42"', 42),
        (int, "```\n42\n```", 42),
        (int, "Answer: 42", 42),
        (int, "Errors: 3", 3),
        (list[str], '```json\n["\n```\n", "b"]\n```', ["\n```\n", "b"]),
        (list[int], "The amounts: [120, 340]", [120, 340]),
        (list[str], 'Sources: ["a.org"]', ["a.org"]),
        (N, '{"n": 1}\nSource: [1]', {"n": 1}),
        (int, "6 times 7 makes\n42", 42),
        (int | None, "None", None),
        (float | None, "-0.5.", -0.5),
        (Literal["1", "2"], "2", "2"),
        (Literal["1", "2"], '{"value": 2}', "2"),
        (Literal["true", "false"], "true", "true"),
        (Level, '"High"', "high"),
        (Level, "Hm.</think>\n\nHigh.", "high"),
        (Literal["null", "some"] | None, "null", None),
    ],
)
def test_what_has_one_reading(annotation, reply, value):
    assert repr(read(annotation, reply)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "reply", "violation"),
    [
        (list[str], "- [ ] Call the bank", "no valid JSON"),
        (list[str], "Call the bank: [ ]", "no valid JSON"),
        (list[int], "They are 120 and 340 [1].", "no other text"),
        (Pay, 'I would say {"pay": true}, but it is forged, so no.', "no other text"),
        (Pay, '{"pay": true} would be wrong.', "give the value alone"),
        (Pay, '{"pay": false, "pay": true}', "`pay` is given twice"),
        (Pay, r'{"pay": false, "p\u0061y": true}', "twice"),
        (Pay, '{"pay": false, "PAY": true}', "twice"),
        (Text, r'{"s": "a", "s": "\u003a"}', "twice"),
        (list[Pay], '{"value": [{"pay": true, "pay": 1}]}', r"twice.*`\$.value\[0\]`"),
        (list[int], '{"value": [1], "value": [2]}', "twice"),
        (Pay, '{"pay": 1}', "Expected `bool`"),
        (Contact, '{"contact": {"name": "Ada"}}', "unknown field `contact`"),
        (Contact, '{"error": "unreadable"}', "lacks `name`, `city`"),
        (Contact | None, '{"value": null, "name": "Ada"}', "only field"),
        (Order, '{"total": 9, "purchase_order": "P7"}', "`purchase_order` and lacks `order`"),
        (record(all=list[Order]), '{"all": [{"total": 9, "po": "7"}]}', r"`\$.all\[0\]`"),
        (record(type=str), json.dumps(Shape(record(type=str)).schema), "got a schema"),
        (list[str], '{"errors": ["unreadable"]}', "`value`"),
        (int | None, "{}", "`value`"),
        (N, '[{"n": 2}]', "Expected `object`"),
        (N, '{"n": 3.7}', "Expected `int`"),
        (N, '{"n": 3.0000000000000001}', "Expected"),
        (N, '{"n": 1e999999999}', "64 bits"),
        (N, '{"n": 1e-999999999}', "Expected"),
        (N, '{"n": "1,000"}', "Expected `int`"),
        (N, '{"n": 1,000}', "no valid JSON"),
        (N, '{"n": 010}', "no valid JSON"),
        (N, '{"n": true}', "Expected `int`"),
        (Order, '{"total": 9007199254740993}', "so many digits"),
        (Order, '{"total": NaN}', "Expected `float`"),
        (Order, '{"total": 1e400}', "Expected `float`"),
        (Order, '{"total": 9, "order": 3.10}', "Expected `str"),
        (Mixed, '{"n": 1, "ok": true, "level": "lowish"}', 'one of "low", "high"'),
        (Text, r'{"s": "C:\dir\new"}', "backslash"),
        (Text, r'{"s": "C:\temp\new"}', "backslash"),
        (Text, r'{"s": "$\frac{1}{2} \times 3$"}', "backslash"),
        (Text, r'{"s": "D:\x64"}', "backslash"),
        (Text, r'{"s": "\ud83d"}', "no valid JSON"),
        (N, '{"n": 1}\n{"n": 2}', "more than one"),
        (N, '```\n{"n": 1}\n```\nOr rather: {"n": 2}', "more than one"),
        (N, '{"n": 1},\n{"n": 2}', "outside the brackets"),
        (N, '{"n": 1}\nCorrection:\n{"n": "many"}', "Expected `int`"),
        (N, '{"n": 1}\nNo, it is {"n": 2', "no valid JSON"),
        (N, 'It is {"all": [\n{"n": 2}\n', "no valid JSON"),
        (N, '```json\n{"inner":\n{"n": 2}\n```', "no valid JSON"),
        (N, '"inner": {"n": 2}', "no valid JSON"),
        (Order, '{"total": 9}\n"order": "P7"}', "outside the brackets"),
        (N, '<think>\n{"n": 2}\n', "stopped while reasoning"),
        (N, 'Perhaps\n{"n": 2}\n</think>', "no valid JSON"),
        (N, 'Perhaps\n{"n": 1}\nOr 5" more</think>{"n": 2}', "more than one"),
        (list[int], "[1, two]\n[]", "no valid JSON"),
        (list[int], '[1, "x"] not []', "no valid JSON"),
        (list[list[int]], "[[1] [2]]", "no valid JSON"),
        (int, "```\n12", "no valid JSON"),
        (int, "There are 4.\nConfidence: 90", "no valid JSON"),
        (list[int], "They are 120 and 340.\nSource: [1]", "footnote"),
        (list[int], "They are 120 and 340.\n**References:** [1, 2]", "footnote"),
        (list[int], "Citations: [1, 3]\nUnused: [2]", "footnote"),
        (int, "Error: 404", "error code"),
        (int, 'It printed ["\n```\n7\n```\n"] and stopped.', "no valid JSON"),
        (float, "**HTTP error code:** 500.", "error code"),
        (int, "1\n2", "more than one"),
        (int | None, "None.", "no valid JSON"),
        (Level, "It is not high", "no valid JSON"),
        (str, 'She said: "no"', "no valid JSON"),
    ],
)
def test_what_is_asked_for_again(annotation, reply, violation):
    with pytest.raises(Mismatch, match=violation):
        read(annotation, reply)


@pytest.mark.parametrize("annotation", [bool, int, float])
@pytest.mark.parametrize("reply", ["", ".5", "1,000", "1_0", "not true", "yes", "3 or 4", "10:30"])
def test_a_lone_value_is_never_guessed(annotation, reply):
    with pytest.raises(Mismatch):
        read(annotation, reply)


@pytest.mark.parametrize(
    "piece", ["[", "{", "{/*", "{//", "[1,", "[]\n", '"', "'", "```\n", " \n", "</think>", "9", "a"]
)
def test_a_huge_reply_is_refused_with_a_short_violation(piece):
    with pytest.raises(Mismatch) as caught:
        read(N, "[" + piece * (200_000 // len(piece)) + "x")
    assert len(str(caught.value)) < 300


def test_only_standard_json_is_read_past_the_limit_on_sloppy_json():
    gap = " " * MAX_SLOPPY_JSON_CHARS
    assert plain(read(N, f'{{"N": 3.0,{gap}"other": 1}}')) == {"n": 3}
    for members, problem in [
        ("n: 3", "must be standard JSON"),
        ('"n": 3, "other": NaN', "must be standard JSON"),
        ('"n": 3, "n": 4', "given twice"),
        (r'"n": 3, "other": "C:\temp"', "backslash"),
    ]:
        with pytest.raises(Mismatch, match=problem):
            ReplyType(Shape(N)).read(f"{{{gap}{members}}}")


Item = record(name=str, count=int | None, level=Level)
Basket = record(items=list[Item], total=float, paid=bool)
TEXTS = st.text("ab \n\\\"'{}[]:,/*`#é") | st.sampled_from(['\n{"n": 1}\n', "\n[]\n", "\n```\n"])
ITEMS = st.fixed_dictionaries(
    {
        "name": TEXTS,
        "count": st.none() | st.integers(-(2**63), 2**63 - 1),
        "level": st.sampled_from(["low", "high"]),
    }
)
BASKETS = st.fixed_dictionaries(
    {
        "items": st.lists(ITEMS, max_size=2),
        "total": st.floats(allow_nan=False, allow_infinity=False),
        "paid": st.booleans(),
    }
)
TYPED = st.one_of(
    st.tuples(st.just(annotation), values)
    for annotation, values in [
        (Basket, BASKETS),
        (list[Item], st.lists(ITEMS, max_size=2)),
        (list[str], st.lists(TEXTS, max_size=3)),
        (list[list[int]], st.lists(st.lists(st.integers(0, 99), max_size=2), max_size=3)),
    ]
)


def written(value, rng):
    """A value as a careless model might write it."""
    gap = rng.choice(["", " ", "\n", " // it's [so\n", "/* } */"])
    if isinstance(value, list | dict):
        if isinstance(value, list):
            parts, ends = [written(each, rng) for each in value], "[]"
        else:
            keys = [rng.choice([f'"{key}"', f"'{key.upper()}'", key]) for key in value]
            values = [written(each, rng) for each in value.values()]
            parts, ends = [f"{k}:{gap}{v}" for k, v in zip(keys, values, strict=True)], "{}"
        body = f",{gap}".join(parts) + rng.choice(["", ","])
        return f"{ends[0]}{gap}{body}{gap}{ends[1]}" if parts else ends
    forms = [json.dumps(value), repr(value)]
    if type(value) is int:
        forms += [f"{value}.0", f'"{value}"', f"{value * 10}e-1"]
    if type(value) is str and "\\" not in json.dumps(value.replace("\n", ""), ensure_ascii=False):
        forms.append(f'"{value}"')
    return rng.choice(forms)


@examples(150)
@given(TYPED, st.integers(), st.sampled_from(["", "Here: ", "Well [1].\n```json\n", "Hm.</think>"]))
def test_a_whole_reply_is_what_was_meant_and_no_truncation_is_accepted(typed, seed, opening):
    (annotation, value), rng = typed, random.Random(seed)
    sent = {"value": value} if annotation is not Basket and rng.random() < 0.5 else value
    reply = opening + rng.choice(
        [written(sent, rng), json.dumps(sent, indent=rng.choice([None, 1]))]
    )
    reader = ReplyType(Shape(annotation))
    assert plain(reader.read(reply + "\n```" * ("```" in opening))) == value
    for size in range(len(reply)):
        with pytest.raises(Mismatch):
            reader.read(reply[:size])


@pytest.mark.parametrize(("opening", "closing"), MARKS.items())
@pytest.mark.parametrize("gap", ["", "\n\n"])
def test_reasoning_is_dropped_with_or_without_its_opening_mark(opening, closing, gap):
    for start in (opening, f"\n{opening}\n", ""):
        reply = f"{start}Software? Let me see.{closing}{gap}hardware"
        assert without_reasoning(reply) == "hardware"
        assert LabelSet(["software", "hardware"]).find(reply) == "hardware"


@pytest.mark.parametrize(
    "reply",
    [
        "Use the <think>x</think> tag",
        "It ends at </think> and the reply follows.",
        "It ends with </think>\n\nThen comes the reply.",
        "Write `</think>` there.",
        "Split on '</think>' first.",
        "The mark is:\n</think>\nand no other.",
        "Like so\n```\nHm.\n</think>\n\nYes\n```",
        "Like so\n<think>\nHm.\n</think>\n\nYes",
        '{"text": "Hm.</think>Yes"}',
        "</think> closes it.",
        "<think> is a tag.",
        "The end.</think>",
        "<reasoning>As asked.</reasoning>\nYes",
    ],
)
def test_a_reply_that_mentions_a_mark_keeps_its_text(reply):
    assert without_reasoning(reply) == reply


def test_a_label_is_never_picked_from_reasoning_or_a_sentence():
    labels = LabelSet(["hardware"])
    assert labels.find("<think>hardware") is labels.find("Not </think> hardware") is None
    with pytest.raises(LLMError, match="stopped while reasoning"):
        without_reasoning("<think>\nhardware")


FRAGMENTS = ["<think>", "</think>", "<thinking>", "</thinking>", "<", " ", "a"]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join), st.integers(1, 12))
def test_pieces_give_the_same_reply_as_the_whole(text, size):
    pieces = ReasoningFilter()
    streamed = "".join(pieces.feed(text[at : at + size]) for at in range(0, len(text), size))
    assert streamed == ReasoningFilter().feed(text)
