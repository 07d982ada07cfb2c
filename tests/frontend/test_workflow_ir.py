"""Workflow IR: its stability, and strict loading."""

import copy
import dataclasses
import gc
import json
import random
import weakref

import pytest

from tests.frontend.support import EVERYTHING, llm, plain
from threadlang.frontend import analyze_file, parse_program
from threadlang.source import IRCompileError
from threadlang.syntax import nodes as n
from threadlang.syntax.settings import MODEL_SETTINGS
from threadlang.workflow_ir import compile_program, fingerprint_of, load_ir_bytes
from threadlang.workflow_ir.forms import Later, optional
from threadlang.workflow_ir.reading import Value
from threadlang.workflow_ir.v2 import FORMS

V1 = compile_program(parse_program(plain(llm("a", "inputs.x"), "text { steps.a.output }")))
V2 = compile_program(parse_program(EVERYTHING))


def refusal(payload):
    with pytest.raises(IRCompileError) as caught:
        load_ir_bytes(payload)
    return str(caught.value)


def edited(workflow, old, new):
    assert old.encode() in workflow.canonical
    return workflow.canonical.replace(old.encode(), new.encode(), 1)


def test_the_v2_encoding_never_changes():
    """Stored runs are bound to it."""
    assert V2.ir_version == "threadlang.ir/v2"
    assert (
        fingerprint_of(V2.program)
        == "a834ac3a1f4bf200eda5049d15b06fac8d11c45e0d9211d7aaaa863e27051ece"
    )


def test_every_field_of_every_node_has_its_key():
    """One that Workflow IR left out would give two different programs one fingerprint."""
    written_in_place = {n.Name, n.Import, n.Setting}
    declared = {
        node for node in n.Node.__subclasses__() if node.__module__.startswith("threadlang.")
    }
    for node in declared - written_in_place:
        fields = {each.name for each in dataclasses.fields(node) if each.compare}
        if "settings" in fields:
            fields = fields - {"settings"} | set(MODEL_SETTINGS)
        assert fields == set(FORMS[node].keys), node


def test_a_later_key_changes_only_the_programs_that_use_it(monkeypatch):
    class Described(n.MaxChars):
        means: str | None = None

    form = FORMS[n.MaxChars]
    monkeypatch.setattr(form, "keys", form.keys | {"means": Later(optional(Value.text), None)})
    monkeypatch.setattr(form, "build", Described)
    monkeypatch.setitem(FORMS, Described, form)
    assert load_ir_bytes(V2.canonical).canonical == V2.canonical
    using = edited(V2, '"kind":"max_chars"', '"means":"short","kind":"max_chars"')
    assert json.loads(load_ir_bytes(using).canonical) == json.loads(using)


@pytest.mark.parametrize("workflow", [V1, V2])
def test_loading_normalises_layout(workflow):
    pretty = json.dumps(json.loads(workflow.canonical), indent=2).encode()
    loaded = load_ir_bytes(b"\xef\xbb\xbf" + pretty)
    assert (loaded, loaded.program) == (workflow, workflow.program)


@pytest.mark.parametrize(
    ("workflow", "old", "new", "says"),
    [
        (V1, '"model":"m"', '"model":1', "$.steps[0].model: error: expected a string"),
        (V1, '"model":"m",', "", "$.steps[0]: error: missing key `model`"),
        (V1, '"model":"m"', '"modle":"m"', "did you mean `model`"),
        (V1, '"model":"m"', '"model":"m","model":"m"', "$.steps[0]: error: duplicate key"),
        (V1, '"model":"m"', '"model":"\\ud800"', "$.steps[0].model: error: a lone surrogate"),
        (V1, '"optional":false', '"optional":0', "expected true or false"),
        (V1, '"name":"x"', '"name":"x y"', "$.steps[0].prompt.terms[0]: error: `x y` is not"),
        (V1, '"next_target":null', '"next_target":"a"', "$.steps[0].next_target: error: cannot"),
        (V1, "ir/v1", "ir/v9", "$.ir_version"),
        (V2, '"max_iters":3', '"max_iters":true', "expected an integer"),
        (V2, '"max_iters":3', '"max_iters":33', "$.steps[1].max_iters: error: `max_iters` must"),
        (V2, '"value":1.5', '"value":NaN', "not a finite number"),
        (V2, '"value":1.5', '"value":{}', "expected a literal"),
        (V2, '"variable":"file"', '"variable":"in"', "is a keyword"),
        (V2, '"labels":["low","high"]', '"labels":[]', "1 or more items"),
        (V2, '"operator":"&&"', '"operator":"-"', "not allowed here"),
        (V2, '"imports":[]', '"imports":["X"]', "unknown workflow `X`"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.name,
)
def test_refusals_name_the_path(workflow, old, new, says):
    assert says in refusal(edited(workflow, old, new))


@pytest.mark.parametrize(
    ("payload", "says"),
    [
        (b"", "not valid JSON"),
        (b"[]", "expected an object"),
        (b"[" * 200_000, "too deeply"),
        (b"9" * 5000, "too many digits"),
        (b" " * (8 * 2**20 + 1), "8 MiB"),
        (V1.canonical.decode().encode("utf-16"), "UTF-16"),
        (V1.canonical.decode(), "must be bytes"),
    ],
    ids=range(7),
)
def test_bad_documents(payload, says):
    assert says in refusal(payload)


@pytest.mark.parametrize("depth", [13, 60, 250])
@pytest.mark.parametrize("kind", ["len", "while"])
def test_nesting_is_limited_as_in_source(depth, kind):
    document = json.loads(V2.canonical)
    true = {"kind": "literal", "value": True}
    value, block = {"kind": "literal", "value": ""}, []
    for _ in range(depth):
        value = {
            "kind": "operation",
            "operator": "+",
            "operands": [{"kind": "len", "value": value}],
        }
        block = [{"kind": "while", "condition": true, "limit": 1, "body": block}]
    document["steps"] += (
        block if kind == "while" else [{"kind": "let", "name": "z", "value": value}]
    )
    assert " deep" in refusal(json.dumps(document).encode())


def test_damaged_documents_are_refused_or_stable():
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    accepted = 0
    for seed in range(400):
        rng, document = random.Random(seed), json.loads(V2.canonical)
        (owner, key), (other, other_key) = rng.sample(list(places(document)), 2)
        owner[key] = rng.choice([copy.deepcopy(other[other_key]), None, [], "", "a b", -1, True])
        try:
            loaded = load_ir_bytes(json.dumps(document).encode())
        except IRCompileError as error:
            assert str(error).startswith("$")
        else:
            accepted += 1
            assert load_ir_bytes(loaded.canonical) == loaded
    assert accepted


def test_steps_are_not_lost_in_a_file_with_no_thread():
    assert "$.has_thread: error" in refusal(edited(V2, "{", '{"has_thread":false,'))


def test_an_ir_file_gives_diagnostics_with_its_name(tmp_path):
    path = tmp_path / "flow.json"
    path.write_bytes(edited(V1, '"context":[]', '"context":[{"name":"c","value":""}]'))
    analysis = analyze_file(path, from_ir=True)
    assert analysis.program.name == "T"
    assert str(analysis.warnings[0]).startswith(f"{path}: $.context[0].name: warning:")
    path.write_bytes(edited(V1, '"m"', "1"))
    assert str(analyze_file(path, from_ir=True).errors[0]).startswith(f"{path}: $.steps[0].model")


def test_caches_do_not_keep_a_program_alive():
    program = parse_program(EVERYTHING)
    fingerprint_of(program)
    reference = weakref.ref(program)
    del program
    gc.collect()
    assert reference() is None
