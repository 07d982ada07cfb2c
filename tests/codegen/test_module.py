"""What a generated module looks like, and what mypy makes of it."""

import ast
import os
import random
import subprocess
import sys

import black
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runtime_support as rt
from tests.equivalence.engines import parsed
from tests.equivalence.programs import quoted, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.support import (
    ROOT,
    Replies,
    effort,
    examples,
    load_module,
    module_from_code,
    mypy_errors,
    texts,
    thread,
)
from threadlang import compile_source, parse_program, run_program
from threadlang.codegen import generate, literals, module_name
from threadlang.codegen.build import Build
from threadlang.codegen.layout import Target
from threadlang.execir.naming import Namespace


def python(code, *arguments, **keywords):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, cwd=ROOT, **keywords).stdout


def test_steps_keep_their_names_in_results(tmp_path):
    names = ["class", "class_", "None", "run", "str", "__debug__", "x²", "x2", "file", "ﬁle"]
    steps = " ".join(f'step {name} {{ llm "m" {{ "{name}" + inputs.from }} }}' for name in names)
    code = compile_source(thread(steps))
    result = module_from_code(code).run({"from": "!"}, llm_client=Replies())
    assert result.step_outputs == {name: f"{name}!" for name in names}
    assert "async def class_(" in code and "async def file(" in code
    (tmp_path / "names_flow.py").write_text(code, "utf-8")
    assert mypy_errors(tmp_path) == []


@examples(200)
@given(st.lists(st.text("ab_1²ﬁfi", min_size=1, max_size=4), unique=True))
def test_every_name_gets_an_identifier_of_its_own(names):
    claimed = Namespace({"_"}).claim_all(names).values()
    assert [ast.parse(name, mode="eval").body.id for name in claimed] == [*claimed]
    assert len(set(claimed)) == len(names)


@examples(35)
@given(texts(200) | st.sampled_from(['"""', "{x}", "\\N", "{{ 1 }}", 'a"', "a\\"]))
def test_the_model_gets_exactly_the_text(text):
    assert ast.literal_eval(literals.pattern(text)) == text
    source = thread(
        f'step a {{ llm "m" {{ {quoted(text)} + inputs.x }} }}', "text { steps.a.output }"
    )
    module = load_module(source, formatted=True)
    assert module.run({"x": "{y}"}, llm_client=Replies()).output == text + "{y}"


@pytest.mark.parametrize(
    "file",
    ["my flow.thread", "2fa.thread", "coding=utf-7.thread", "a\nimport b.thread", "é-.thread"],
)
def test_any_file_name_gives_an_importable_module(file):
    program = parse_program(thread(""), path=file)
    code = generate(program)
    assert module_name(program).isidentifier()
    assert "=" not in code.split("\n")[0] and code.split("\n")[1] == '"""The T workflow."""'
    assert module_from_code(code.encode()).run({}).output == "done"


def test_the_committed_examples_are_current():
    command = [
        sys.executable,
        "-m",
        "threadlang",
        "compile",
        "--check",
        "--strict",
        "-o",
        "generated",
    ]
    done = subprocess.run(
        [*command, *ROOT.glob("examples/*.thread")], cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_bytes_depend_on_nothing_but_the_source():
    code = (
        "import sys, pathlib, threadlang; path = pathlib.Path(sys.argv[1]);"
        "print(threadlang.compile_source(path.read_text('utf-8'), path))"
    )
    one = python(code, "examples/review.thread", env=os.environ | {"PYTHONHASHSEED": "1"})
    elsewhere = os.environ | {"PYTHONHASHSEED": "2", "LC_ALL": "C"}
    assert python(code, ROOT / "examples/review.thread", env=elsewhere) == one


def test_importing_and_running_a_module_loads_nothing_heavy():
    code = (
        "import sys, runtime_support as rt; from generated import triage_flow;"
        "triage_flow.run({'ticket': 'x'}, llm_client=rt.DryRunClient()); print(*sys.modules)"
    )
    heavy = {"threadlang", "jinja2", "black", "click", "asyncio", "sqlite3", "anthropic"}
    assert not (heavy | {"aiohttp", "urllib3"}) & {*python(code, text=True).split()}


def test_the_runtime_never_imports_the_compiler():
    for path in ROOT.glob("runtime_support/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if (path.name, names) != (
                "workflow.py",
                ["threadlang.cli.running"],
            ):  # `python x_flow.py`
                assert "threadlang" not in [name.partition(".")[0] for name in names], path


def test_a_module_for_another_runtime_names_the_fix():
    code = compile_source(thread(""), "t.thread").replace("protocol(3,", "protocol(1,")
    with pytest.raises(ImportError, match="run `threadlang compile t.thread` again"):
        module_from_code(code)


def test_mypy_refuses_each_misuse_of_a_module(tmp_path):
    misuses = [
        "triage_flow.run({}, llm_client=client)",
        'triage_flow.run({"tciket": ""}, llm_client=client)',
        'triage_flow.run({"ticket": 1}, llm_client=client)',
        'triage_flow.run({"ticket": ""})',
        'triage_flow.run({"ticket": ""}, llm_client=OnlyComplete())',
        'triage_flow.run({"ticket": ""}, llm_client=client, stoer=None)',
        'triage_flow.run({"ticket": ""}, llm_client=client).step_outputs["drfat"]',
        "review_flow.run(inputs, llm_client=client, tools=WrongTools())",
        "review_flow.run(inputs, llm_client=client)",
        "review_flow.run(inputs, llm_client=client, tools=Tools()).output.upper()",
    ]
    opening = """\
import runtime_support as rt
from generated import review_flow, triage_flow
class OnlyComplete:
    def complete(self, model: str, prompt: str) -> str: return ""
class Tools:
    async def read_diff(self, path: str) -> str: return ""
    def post_comment(self, body: str) -> str: return ""
class WrongTools:
    def read_diff(self, path: int) -> str: return ""
    def post_comment(self, body: str) -> str: return ""
client = rt.DryRunClient()
inputs: review_flow.Inputs = {"title": "", "files": []}
review_flow.run(inputs, llm_client=OnlyComplete(), tools=Tools()).output.findings[0].finding.line
"""
    (tmp_path / "app.py").write_text(opening + "\n".join(misuses))
    first = opening.count("\n") + 1
    refused = {int(error.split(":")[1]) for error in mypy_errors(tmp_path)}
    assert refused == set(range(first, first + len(misuses)))


def test_sub_workflows_import_and_type_check_as_scripts_and_in_a_package(tmp_path):
    (tmp_path / "inner.thread").write_text("thread Inner { emit text { inputs.x + inputs.x } }")
    source = 'import "inner.thread" ' + thread(
        'step a { call Inner { x = "ab" } }', "text { steps.a.output }"
    )
    program = parse_program(source, path=tmp_path / "outer.thread")
    for package in (False, True):
        folder = tmp_path / ("in_package" if package else "loose")
        folder.mkdir()
        (folder / "__init__.py" if package else folder / "notes.txt").touch()
        Build([Target(program, folder / "outer_flow.py")], folder).write()
        assert mypy_errors(folder) == []
        for arguments in ([folder / "outer_flow.py"], ["-m", f"{folder.name}.outer_flow"]):
            done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True)
            assert done.stdout.strip() == b"abab"
    edited = (folder / "inner_flow.py").read_text().replace('FINGERPRINT = "', 'FINGERPRINT = "0')
    (folder / "inner_flow.py").write_text(edited)
    done = subprocess.run(
        [sys.executable, folder / "outer_flow.py"], capture_output=True, text=True
    )
    assert "run `threadlang compile` on the importing workflow" in done.stderr


def nested_routes(count):
    targets = [*(f"s{i}" for i in range(1, count)), "end"]
    return " ".join(
        f'step s{i} {{ route "m" {{ "p" on "go" -> {target} else -> end }} }}'
        for i, target in enumerate(targets)
    )


def diamonds(count):
    return " ".join(
        f'step r{i} {{ route "m" {{ "p" on "go" -> a{i} on "no" -> b{i} }} }} '
        f'step a{i} {{ llm "m" {{ "a" then -> j{i} }} }} step b{i} {{ llm "m" {{ "b" }} }} '
        f'step j{i} {{ llm "m" {{ steps.a{i}.output? }} }}'
        for i in range(count // 4)
    )


def else_ifs(count):
    arms = (f'if inputs.x == "{i}" {{ let y = "{i}" }}' for i in range(count))
    return " else ".join(arms) + ' else { let y = "none" } step a { llm "m" { y } }'


def deep_blocks(_count):
    text = 'step leaf { llm "m" { "p" } }'
    for depth in range(11):
        routes = nested_routes(8).replace(" s", f" d{depth}s").replace(f" d{depth}step", " step")
        text = f'for v{depth} in ["a"] {{ {routes.replace("else -> end", "")} {text} }}'
    return text


def long_chains(count):
    either = " || ".join(f'inputs.x == "{i}"' for i in range(count))
    joined = " + ".join(["inputs.x"] * count)
    return f'if {either} {{ step a {{ llm "m" {{ {joined} }} }} }} let y = {"null ?? " * count}"z"'


@pytest.mark.parametrize("shape", [nested_routes, diamonds, else_ifs, deep_blocks, long_chains])
def test_large_workflows_stay_linear_and_within_pythons_limits(shape):
    program, keywords = parse_program(thread(shape(1000))), {"llm_client": rt.DryRunClient()}
    small = generate(parse_program(thread(shape(100))), formatted=False)
    large = generate(program, formatted=False)
    assert len(large) < 11 * len(small)
    result = module_from_code(large).run({"x": "999"}, **keywords)
    assert result.step_outputs
    assert result == run_program(program, {"x": "999"}, **keywords)


def test_code_that_mypy_cannot_follow_still_passes_it(tmp_path):
    narrowed = """
      step r { route "m" { "p" on "a" -> x on "b" -> end } }
      step x { llm "m" { "" + (steps.r.output == "b") } }
      if inputs.x == "a" { if inputs.x == "b" || 1 == 2 { return "never" } } else { return "" }
      if inputs.x == "c" { return "never" }
      let empty = []
      for nothing in empty { step y { llm "m" { nothing } } }
    """
    for number, steps in enumerate([else_ifs(100), deep_blocks(0), nested_routes(20), narrowed]):
        (tmp_path / f"m{number}.py").write_text(compile_source(thread(steps)))
    assert mypy_errors(tmp_path) == []


@pytest.mark.parametrize("make", [v1_case, typed_case])
def test_a_module_is_what_black_makes_of_the_whole(make):
    mode = black.Mode(target_versions={black.TargetVersion.PY311})
    for seed in range(effort(7)):
        program = parsed(make(random.Random(seed)))
        assert generate(program) == black.format_str(generate(program, formatted=False), mode=mode)


def test_ints_and_described_inputs_are_written_plainly():
    source = """thread T {
      inputs {
        /// How many.
        n: int min 1
      }
      steps { step a { llm "m" { "Give " + inputs.n } }  step b { llm "m" { "" + inputs.n } } }
      emit text { steps.a.output + steps.b.output }
    }"""
    code = compile_source(source)
    assert 'n: Annotated[int, rt.Bounds(min=1), "How many."]' in code and 'f"Give {n}"' in code
    assert module_from_code(code).run({"n": 3}, llm_client=Replies()).output == "Give 33"
