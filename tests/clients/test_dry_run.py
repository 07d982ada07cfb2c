import asyncio
import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime_support.contracts.samples import sample_json, sample_text
from runtime_support.core.calls import AgentTurn, ModelRequest, ToolCall
from runtime_support.core.streaming import Delta
from runtime_support.errors import LimitError, LLMError
from runtime_support.testing.dry_run import DryRunClient
from runtime_support.tools.calls import ToolSpec
from tests.support import load_module, thread

USER = {"role": "user", "content": "hi"}
TOOL = ToolSpec(
    "look",
    "",
    {
        "properties": {"q": {"type": "string"}, "n": {"type": "integer"}, "o": {"type": "string"}},
        "required": ["q", "n"],
    },
)


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def nullable(schema):
    return {"anyOf": [{"type": "null"}, schema]}


FINDING = record(severity={"enum": ["low", "high"]}, line=nullable({"type": "integer"}))
REPORT = record(
    title={"type": "string"}, findings={"type": "array", "items": {"$ref": "#/$defs/Finding"}}
) | {"$defs": {"Finding": FINDING}}


def reply(**rules):
    return DryRunClient().respond(ModelRequest("m", "hi ", **rules)).text


def test_the_usual_replies():
    client = DryRunClient()
    assert client.complete("m", " p\n") == "[dry-run:m]  p\n"
    assert client.route("m", "p", ["a", "b"]) == "a"
    assert client.agent_step("m", [USER], []) == AgentTurn("[dry-run:m] hi")
    call = ToolCall("call_0", "look", {"q": "dry-run", "n": 0})
    assert client.agent_step("m", [USER], [TOOL]) == AgentTurn("", (call,))
    seen = [USER, {"role": "tool", "tool_call_id": "call_0", "content": "found"}]
    assert client.agent_step("m", seen, [TOOL]) == AgentTurn("[dry-run:m] found")


def test_the_usual_reply_is_kept_as_far_as_the_rules_allow():
    assert reply(patterns=[r"\[.*hi"], max_chars=14) == "[dry-run:m] hi "
    assert reply(max_chars=8) == "[dry-run"
    assert reply(options=["long one", "no", "ok"], patterns=["o.*"], max_chars=3) == "ok"


@pytest.mark.parametrize(
    ("patterns", "max_chars"),
    [
        ([r"\d{4}-\d\d-\d\d"], None),
        ([r"\d*"], None),
        ([r"\s*[A-Z]+\s*"], 1),
        ([r"(very long option|x\d)"], 2),
        ([r"[a-f0-9]{8}", r".*7f.*", r"\d.*c"], None),
        ([r".*\bfoo\b.*", r".*\bbar\b.*"], 7),
        ([r"(?=.*\d)(?=.*[A-Z])(?=.*[!?])\S{12,}"], 12),
        ([r"(?!.*[a-zA-Z]).{40}"], None),
        ([r"(?!.*(.)\1)[a-z]{9}"], None),
        ([r"(?!.{0,9}$)x+"], None),
        ([r"(?!yes)(yes|no)"], None),
        ([r"<(\w+)>\d+</\1>"], None),
        ([r"[0-9]+(?<=7)"], None),
        ([r"(\()?\d(?(1)\)|!)"], None),
        ([r"(?m)(^- .+$\n?){3}"], None),
        ([r"(?i)HELLO", r"[a-z]+"], None),
        ([r"[\u4e00-\u9fff]{2}[^\x00-\x7f]"], None),
        ([r"(?s).{3000,}"], None),
        ([r"(\w+\s+){49}\w+\."], 200),
        ([r"(a*)*b++"], None),
    ],
)
def test_a_reply_is_found(patterns, max_chars):
    text = reply(patterns=patterns, max_chars=max_chars).strip()
    assert text and len(text) <= (max_chars or len(text))
    assert all(re.fullmatch(pattern, text) for pattern in patterns)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.text("ab1-", min_size=1, max_size=6))
def test_patterns_that_share_a_text_are_satisfied_together(data, witness):
    shapes = st.sampled_from(["{}", "{}+", ".", r"\S*", "(?:{}|zz)", "x?{}", "(?={})."])
    patterns = ["".join(data.draw(shapes).format(char) for char in witness) for _ in range(3)]
    text = sample_text(patterns, len(witness))
    assert len(text) <= len(witness) and all(re.fullmatch(p, text) for p in patterns)


@pytest.mark.parametrize(
    "rules",
    [
        {"patterns": [r"\d+", "[a-z]+"]},
        {"patterns": [r"\d{5}"], "max_chars": 4},
        {"patterns": [" a"]},
        {"options": ["yes", "no"], "max_chars": 1},
        {"schema": REPORT, "max_chars": 5},
    ],
)
def test_no_reply_is_a_clear_error(rules):
    with pytest.raises(
        LLMError, match="found no reply that satisfies all of: (matches|one_of|max)"
    ):
        reply(**rules)


def test_typed_replies():
    full = {"title": "dry-run", "findings": [{"severity": "low", "line": 0}]}
    assert json.loads(reply(schema=REPORT)) == full
    assert json.loads(reply(schema=REPORT, messages=[USER])) == full
    assert json.loads(reply(schema=REPORT, max_chars=30)) == {"title": "", "findings": []}
    assert reply(schema={"type": "integer"}, patterns=["4[2-9]"]) == "42"


@pytest.mark.parametrize("wrap", [nullable, lambda item: {"type": "array", "items": item}, None])
def test_types_that_multiply_stay_bounded(wrap):
    def level(n):
        return record(**{key: (wrap or dict)({"$ref": f"#/$defs/T{n + 1}"}) for key in "abcdefgh"})

    schema = level(0) | {"$defs": {f"T{n}": level(n) for n in range(12)} | {"T12": FINDING}}
    if wrap is None:
        with pytest.raises(LimitError, match="smallest value"):
            sample_json(schema)
    else:
        value = sample_json(schema)
        jsonschema.validate(value, schema)
        assert len(json.dumps(value)) < 100_000


@pytest.mark.parametrize(
    ("kind", "bound"), [("array", "minItems"), ("object", "minProperties"), ("string", "minLength")]
)
def test_a_huge_lower_bound_is_refused(kind, bound):
    with pytest.raises(LimitError, match="smallest value"):
        sample_json({"type": kind, bound: 10**12})


@pytest.mark.parametrize("rules", ["", 'expect { matches "[0-9]" }'])
def test_the_reply_is_streamed(rules):
    flow = load_module(thread(f'step a {{ llm "m" {{ "p" {rules} }} }}', "text { steps.a.output }"))

    async def events():
        return [each async for each in flow.astream({}, llm_client=DryRunClient())]

    *heard, result = asyncio.run(events())
    assert "".join(e.text for e in heard if isinstance(e, Delta)) == result.output != ""
