import pytest

from runtime_support import ScriptedClient
from tests.lsp.support import CHILD, MAIN, SHARED, edited, excerpt, marking
from threadlang import compile_source, parse_program, run_program
from threadlang.lsp import generated, navigation
from threadlang.lsp.diagnostics import diagnostics, quick_fixes
from threadlang.lsp.hover import hover
from threadlang.lsp.project import Refusal
from threadlang.lsp.rename import rename

FILES = {"main": MAIN, "shared": SHARED, "child": CHILD}
BROKEN = MAIN.replace('    let note = "none"', '    let note = "none"\n    step half { llm }')


def test_the_sample_is_clean(editor):
    assert diagnostics(editor.project, editor.open(MAIN)[0]) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("+ inputs.question", "+ inputs.qestion"),
        ("+ inputs.question", "+ question"),
        ("steps.read.output.team ==", "steps.raed.output.team =="),
        ("steps.read.output.team ==", "steps.read.ouptut.team =="),
        ("${steps.read.output.team}", "${steps.read.output.teem}"),
        ('== "bug"', '== "bugs"'),
        ("returns Ticket", "retruns Ticket"),
        ("returns Ticket", "returns Tiket"),
        ("question: string", "question: str"),
        ("-> quick", "-> quik"),
        ("order = note", "ordr = note"),
        ("order = note", "order = nte"),
        ("tool lookup", "tool lokup"),
        ("call Child", "call Chld"),
        ("agent strong", "agent strng"),
        ("agent strong", 'agent "strong"'),
        ("inputs.question  then -> end }", "inputs.question  }"),
        ('"""Team: ${steps.read.output.team}"""', '"Team: {steps.read.output.team}"'),
        ('"""Team: ${steps.read.output.team}"""', '"Team: ${steps.read.output.team}"'),
        ('"calm 😀" }', '"calm 😀" spare = "x"}'),
    ],
)
def test_a_quick_fix_gives_what_was_meant(editor, right, wrong, newline):
    meant = MAIN.replace("\n", newline)
    text = meant.replace(right, wrong, 1)
    document, _ = editor.open(text)
    (found,) = diagnostics(editor.project, document)
    (action,) = quick_fixes(document, found.range)
    assert edited(text, action.edit.changes[editor.uri("main")]) == meant


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ('/// a\n/// b\nthread T { emit text { "" } }', "// a\n// b\nthread"),
        ('thread T { emit text { lenn("a") } }', 'len("a")'),
        (
            'tool "a-b"() -> int thread T { steps { step s { tool a_b {} } } emit text { "" } }',
            '"a-b" {',
        ),
        (
            'thread T { steps { if true { step s { llm "m" { "" } } } }'
            " emit text { steps.s.output } }",
            "steps.s.output? }",
        ),
        (
            'thread T { steps {\n step r { route "m" { "" on "a" -> a on "b" -> b } }\n'
            ' step a {\n  llm "m" {\n    "" # why\n  }\n }\n'
            ' step b { llm "m" { "" } } } emit text { "" } }',
            '"" # why\n    then -> end\n  }',
        ),
    ],
)
def test_other_quick_fixes(editor, text, fixed):
    document, _ = editor.open(text)
    (action,) = quick_fixes(document, diagnostics(editor.project, document)[0].range)
    text = edited(text, action.edit.changes[editor.uri("main")])
    assert fixed in text
    assert diagnostics(editor.project, editor.open(text)[0]) == []


@pytest.mark.parametrize("child", [CHILD.replace("inputs.topic", "inputs.tpic"), "thread {", "\0"])
def test_an_error_in_an_import_shows_at_the_import(editor, child):
    editor.open(MAIN)
    (editor.folder / "child.thread").write_text(child)
    (found,) = diagnostics(editor.project, editor.project.document(editor.uri("main")))
    assert excerpt(MAIN, found.range) == '"child.thread"'
    assert found.related_information[0].location.uri == editor.uri("child")


@pytest.mark.parametrize("text", [MAIN, BROKEN], ids=["whole", "broken"])
@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("step re§ad", "step read: Ticket"),
        ("step re§ad", "😀 Be calm 😀: ${inputs.question}\n\nReply with only a JSON value"),
        ("steps.re§ad", "4 model calls"),
        ("st§ep pick", "easy"),
        ("ag§ent strong", "Earlier turns:\n\n```threadlang\ninputs.past\n"),
        ("Read §it.", "Attached:\n\n```threadlang\nscan\n"),
        ("returns Tic§ket", "score: int min 1 max 5"),
        ("returns Tic§ket", "What a \\*customer\\* asks for."),
        ("output.te§am", "field team: Team\n```\n\nWho takes it."),
        ('"b§ug"', '"refund" | "bug"'),
        ("llm fa§st", 'openai "gpt-5-mini"'),
        ("tool look§up", "-> Ticket\n```\n\nFinds an order."),
        ("call Ch§ild", "thread Child(topic: string) -> string"),
        ("attach sc§an", "variable scan: file"),
        ("problem.mes§sage", "string"),
        ("read.out§put.team ==", "Ticket"),
    ],
)
def test_hover(editor, text, place, expected):
    assert expected in hover(*editor.open(marking(text, place))).contents.value


def test_hover_counts_the_passes_of_a_loop_and_a_called_workflow(editor):
    looped = hover(*editor.open(marking(MAIN, "step lo§ok"))).contents.value
    assert "2 model calls each time, and 8 in a run" in looped
    assert "2 model calls." in hover(*editor.open(marking(MAIN, "step qu§ick"))).contents.value


@pytest.mark.parametrize(
    ("contract", "reply"),
    [
        ("returns [int]", "[1]"),
        ('expect { one_of "a" means "the first", "b"  max_chars 3 }', "a"),
        ('expect { matches "[0-9]+" }', "1"),
    ],
)
def test_hover_shows_the_prompt_that_a_run_sends(editor, contract, reply):
    marked = f"""thread T {{ context {{ c = "```" }}
      steps {{ step §s {{ llm "m" {{ "Say\\n" + context.c  {contract} }} }} }}
      emit text {{ "" }} }}"""
    client = ScriptedClient({"s": reply})
    run_program(parse_program(marked.replace("§", "")), {}, client)
    assert (
        f"````text\n{client.requests[0].prompt}\n````" in hover(*editor.open(marked)).contents.value
    )


@pytest.mark.parametrize(
    ("place", "file", "line"),
    [
        ("-> qu§ick", "main", "step quick"),
        ("steps.re§ad", "main", "step read"),
        ('== "ea§sy"', "main", 'on "easy"'),
        ('== "b§ug"', "shared", "type Team"),
        ("agent str§ong", "shared", "model strong"),
        ('"delete-§file"', "shared", 'tool "delete-file"'),
        ("to§pic = ", "child", "inputs { topic"),
        ('import "chi§ld', "child", "thread Child"),
    ],
)
def test_definition(editor, place, file, line):
    (found,) = navigation.definitions(editor.project, *editor.open(marking(BROKEN, place)))
    assert found.uri == editor.uri(file)
    assert line in (FILES | {"main": BROKEN})[file].splitlines()[found.range.start.line]


def test_a_step_with_a_broken_header_is_still_known(editor):
    marked = "thread T { steps { step half { llm } } emit text { steps.ha§lf.output } }"
    (found,) = navigation.definitions(editor.project, *editor.open(marked))
    assert found.range.start.character == marked.index("half")


def test_outline(editor):
    (thread,) = navigation.outline(editor.open(BROKEN)[0])
    names = "question past scans tone note half read pick quick slow scan look problem find"
    assert [each.name for each in thread.children] == names.split()
    declared = navigation.outline(editor.open(SHARED, "shared")[0])
    assert [each.name for each in declared[3].children] == ["team", "score"]


def renamed(editor, file, place, name):
    document, offset = editor.open(marking(FILES[file], place), file)
    changes = rename(editor.project, document, offset, name).changes
    return {key: edited(text, changes.get(editor.uri(key), [])) for key, text in FILES.items()}


@pytest.mark.parametrize(
    ("file", "place", "old", "typed", "new"),
    [
        ("shared", "type Tic§ket", "Ticket", "Case", "Case"),
        ("main", "llm fa§st", "fast", "cheap", "cheap"),
        ("shared", "pa§th:", "path", "place", "place"),
        ("main", "step sl§ow", "slow", "étape", "étape"),
        ("main", "let no§te", "note", "memo", "memo"),
        ("child", "to§pic:", "topic", "theme", "theme"),
        ("child", "thread Ch§ild", "Child", "Kid", "Kid"),
        ("shared", '"b§ug"', '"bug"', 'a "fault"', '"a \\"fault\\""'),
        ("main", 'on "ea§sy"', '"easy"', "simple", '"simple"'),
        ("main", "tool look§up", "lookup", "look-up", '"look-up"'),
        ("main", '"delete-§file"', '"delete-file"', "remove", "remove"),
    ],
)
def test_rename_across_files(editor, file, place, old, typed, new):
    expected = {key: text.replace(old, new) for key, text in FILES.items()}
    assert renamed(editor, file, place, typed) == expected


def test_a_field_that_a_union_shares_is_renamed_in_each_record(editor):
    found = renamed(editor, "shared", "Refusal { te§xt", "words")
    assert found["shared"] == SHARED.replace("text:", "words:")
    assert found["main"] == MAIN.replace("?.text", "?.words")


def test_rename_leaves_a_namesake_in_an_unrelated_file(editor):
    (editor.folder / "other.thread").write_text('import "child.thread"\ntool lookup() -> int')
    document, offset = editor.open(marking(MAIN, "tool look§up"))
    changes = rename(editor.project, document, offset, "find").changes
    assert set(changes) == {editor.uri("main"), editor.uri("shared")}


@pytest.mark.parametrize(
    ("marked", "name", "why"),
    [
        (marking(MAIN, "step re§ad"), "pick", "duplicate step"),
        (marking(MAIN, "step re§ad"), "two words", "not a valid name"),
        (marking(MAIN, "let no§te"), "if", "error"),
        (marking(MAIN, "problem.mes§sage"), "words", "built in"),
        (
            'thread T { steps { step a { agent "m" { tools [ calcu§lator ] "" } } }'
            " emit text { steps.a.output } }",
            "adder",
            "built in",
        ),
        (
            'thread T { steps { let §a = "" let b = "" } emit text { a + b } }',
            "b",
            "already in use",
        ),
        ('thread T { steps { let §a = "" let = a } emit text { a } }', "b", "syntax error hides"),
        (
            'thread T { steps { step r { route "m" { "" on "§a" -> end else -> end } }'
            ' let x = steps.r.output } emit value { x == "a" } }',
            "b",
            "plain text",
        ),
        (
            'thread T { inputs { x: "§a" | "c" } emit value { contains(["a"], inputs.x) } }',
            "b",
            "plain text",
        ),
        (
            'thread T { inputs { x: "§a" | "c" } context { t = "a" }'
            " emit value { inputs.x == context.t } }",
            "b",
            "plain text",
        ),
    ],
)
def test_a_rename_that_would_change_the_meaning_is_refused(editor, marked, name, why):
    with pytest.raises(Refusal, match=why):
        rename(editor.project, *editor.open(marked), name)


def test_from_a_step_to_its_function(editor):
    source = """thread T { steps {
      step class { llm "m" { "a" } }
      step run { llm "m" { "b" } }
    } emit text { steps.class.output } }"""
    with pytest.raises(Refusal, match="no generated module"):
        generated.function_of(editor.project, *editor.open(marking(source, '"§a"')))
    module = editor.folder / "out" / "any_name.py"
    module.parent.mkdir()
    code = compile_source(source, editor.folder / "main.thread")
    module.write_text(code + "\nraise SystemExit('it was imported')\n")
    for place, sends in [('"§a"', '"a"'), ("step r§un", '"b"'), ("steps.cl§ass", '"a"')]:
        found = generated.function_of(editor.project, *editor.open(marking(source, place) + "}"))
        assert found.uri == module.as_uri()
        header, body = code.splitlines()[found.range.start.line :][:2]
        assert header.startswith(f"async def {excerpt(code, found.range)}(") and sends in body
    with pytest.raises(Refusal, match="no function for `added`"):
        generated.function_of(editor.project, *editor.open(source.replace("run", "ad§ded")))


def test_a_module_belongs_to_one_of_the_sources_of_its_name(editor):
    def modules(source):
        found = generated.modules(editor.project, editor.project.document(editor.uri(source)))
        return [path.relative_to(editor.folder).parent.as_posix() for path in found]

    def save(name, text):
        (editor.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (editor.folder / name).write_text(text)

    for version in ("v-1", "v2", "draft"):
        save(f"flows/{version}/a.thread", CHILD.replace('"m"', f'"{version}"'))
    for folder in ("gen/v_1", "gen/v2", "gen"):
        save(f"{folder}/a_flow.py", compile_source(CHILD.replace('"m"', '"v2"'), "a.thread"))
    assert modules("flows/v-1/a") == ["gen/v_1"]
    assert modules("flows/v2/a") == ["gen/v2", "gen"]
    assert modules("flows/draft/a") == []
