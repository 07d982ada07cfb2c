"""A `///` comment describes something, or gets a warning."""

import pytest

import runtime_support as rt
from tests.frontend.support import EVERYTHING, warnings
from tests.support import Replies, load_module, thread
from threadlang import compile_source, parse_program
from threadlang.check import facts_of
from threadlang.execir import lower


@pytest.mark.parametrize(
    "before",
    [
        '"high"\n',
        'on "dig"',
        "step dig",
        "thread Everything",
        "inputs {",
        'tone = "calm"',
        "let again = true",
        "nonempty",
        "path = file",
        "file}",
        "emit value",
    ],
)
def test_a_description_of_nothing_gets_one_warning(before):
    text = EVERYTHING.replace(before, f"\n/// One.\n/// Two.\n{before}", 1)
    (found,) = warnings(text)
    assert "`///` comment describes nothing" in found.message
    assert text[found.span.start :].startswith("/// One.")


def test_one_that_trails_code_or_ends_the_file_gets_a_warning_and_a_ruler_does_not():
    assert len(warnings(EVERYTHING.replace("// trailing", "/// trailing") + "/// End.")) == 2
    assert warnings("////////\n" + EVERYTHING + "////////") == []


def test_an_input_is_described_without_changing_the_program():
    text = EVERYTHING.replace("ratio: float", "\r\n/// How much.\r\n/// From 1.\r\nratio: float")
    assert warnings(text) == []
    assert facts_of(parse_program(text)).input_docs == {"ratio": "How much.\nFrom 1."}
    described, bare = lower(parse_program(text)), lower(parse_program(EVERYTHING))
    assert (described.fingerprint, described.digest()) == (bare.fingerprint, bare.digest())


DESCRIBED = """thread Total {
  inputs {
    /// The net amount,
    /// in "cents".
    net: int = 0
  }
  emit value { inputs.net }
}"""


def test_the_module_and_the_plan_show_a_description(cli, write):
    declared = """net: NotRequired[Annotated[int, 'The net amount,\\nin "cents".']]"""
    assert f"class Inputs(TypedDict):\n    {declared}" in compile_source(DESCRIBED)
    assert 'The net amount, in "cents".' in cli("plan", write("total.thread", DESCRIBED)).out


def test_the_help_of_a_module_shows_a_description(cli):
    module = load_module(DESCRIBED)
    assert 'net: The net amount, in "cents".' in cli("--help", main=module.WORKFLOW.main).out


@pytest.mark.parametrize("returns", ["Team", "[Team]?", "Plan", "Outcome"])
def test_the_description_of_a_named_type_reaches_the_model(run, returns):
    before = """
    /// Who takes it.
    type Team = "a" | "b"
    type Plan { teams: [Team] }
    type Refusal { reason: string }
    /// Refuse if unsure.
    type Outcome = Plan | Refusal
    """
    source = thread(f'step s {{ llm "m" {{ "Go" returns {returns} retries 0 }} }}', before=before)
    client = Replies("?")
    with pytest.raises(rt.ContractError):
        run(source, llm_client=client)
    assert client.prompts[0].count('"description":"Who takes it."') == 1
    assert ("Refuse if unsure." in client.prompts[0]) == (returns == "Outcome")
    program, bare = parse_program(source), parse_program(source.replace("///", "//"))
    assert lower(program).fingerprint != lower(bare).fingerprint
