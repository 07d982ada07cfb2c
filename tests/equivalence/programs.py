"""Random programs that the checker accepts: tangled v1 graphs, and well-typed extended ones.

Each maker takes a `random.Random`, so Hypothesis can drive and shrink it, and a seed can too.
"""

import json
from dataclasses import dataclass, field

from hypothesis import strategies as st

NAMES = [
    *("draft", "review", "plan", "a", "A", "b", "class", "class_", "None", "run", "arun", "flow"),
    *("str", "list", "len", "rt", "ctx", "self", "from", "match", "_", "__debug__", "__x", "x²"),
    *("x2", "file", "ﬁle", "步骤", "Inputs", "WORKFLOW", "draft_output", "next_step", "group"),
    *("field", "Literal", "mro", "await", "emit", "found", "loop", "TYPE_CHECKING", "Result"),
]
KEYWORD_NAMES = ["step", "on", "then", "inputs", "tools", "if", "let", "return", "true"]
STRINGS = [
    *("", " ", "Summarize: ", '"""', "{x}", "{{ 1 }}", "{% raw %}", "\\N", 'quote"', "slash\\"),
    *(
        "\n",
        "\r\t",
        "# type: ignore",
        "# fmt: off",
        "\x0c\x1b\x7f",
        "\u2028\u202e",
        "北 🙂",
        "${x}",
    ),
    *("'", "%s", "a long sentence that goes on " * 4, "first line\n\n" + "second line " * 7),
]
LABELS = ["yes", "yes!", "no", "bug", "needs review", "straße", "是", 'a"b', "a\\b", "{x}", "None"]
RULES = ['matches "(?s).*"', 'matches "\\d{3}|[a-z ]+"', "max_chars 12", "nonempty"]


@dataclass
class Case:
    source: str
    inputs: dict
    imports: dict = field(default_factory=dict)
    """The source of each imported file, by its name."""
    tools: dict = field(default_factory=dict)
    """The result type of each declared tool."""

    def write(self, folder):
        """Save the sources, and give the path of the main one."""
        for name, source in {**self.imports, "main.thread": self.source}.items():
            (folder / name).write_text(source, "utf-8")
        return folder / "main.thread"


def quoted(text):
    for char, escape in zip('\\"\n\r\t', ["\\\\", '\\"', "\\n", "\\r", "\\t"], strict=True):
        text = text.replace(char, escape)
    return f'"{text}"'


def chance(rng, percent):
    return rng.randint(0, 99) >= 100 - percent


def v1_case(rng):
    names = rng.sample(NAMES + KEYWORD_NAMES, rng.randint(0, 12))
    context = rng.sample(NAMES, rng.randint(0, 2))
    inputs = rng.sample(NAMES + KEYWORD_NAMES, 3)
    jumpiness = rng.choice([0, 30, 60])

    def expression(earlier):
        def term():
            kind = rng.randint(0, 5)
            if kind >= 4 and earlier:
                optional = "?" if chance(rng, 50 + jumpiness * 3 // 4) else ""
                return f"steps.{rng.choice(earlier)}.output{optional}"
            if kind == 3 and context:
                return f"context.{rng.choice(context)}"
            return f"inputs.{rng.choice(inputs)}" if kind == 2 else quoted(rng.choice(STRINGS))

        return " + ".join(term() for _ in range(rng.choice([1, 2, 2, 3, 4, 14])))

    steps = []
    for index, name in enumerate(names):
        targets = [*names[index + 1 : index + 5], "end"]
        items = [expression(names[:index])]
        kind = "route" if chance(rng, jumpiness) else rng.choice(["llm", "llm", "llm", "agent"])
        if kind == "route":
            for label in rng.sample(LABELS, rng.randint(1, 4)):
                items.append(f"on {quoted(label)} -> {rng.choice(targets)}")
            items += [f"else -> {rng.choice(targets)}"] * chance(rng, 60)
        else:
            items += [f"then -> {rng.choice(targets)}"] * chance(rng, jumpiness)
        if kind == "agent":
            tools = rng.sample(["echo", "calculator", "lookup", "broken"], rng.randint(0, 3))
            items += [f"tools [{', '.join(tools)}]", f"max_iters {rng.randint(2, 5)}"]
        if kind == "llm" and chance(rng, 30):
            rules = rng.sample(RULES, rng.randint(1, 2))
            rules += [f"one_of {', '.join(map(quoted, rng.sample(LABELS, 2)))}"] * chance(rng, 30)
            items.append(f"expect {{ {' '.join(rules)} }}")
        steps.append(f'    step {name} {{ {kind} "m{index % 2}" {{ {" ".join(items)} }} }}\n')
    values = " ".join(f"{name} = {quoted(rng.choice(STRINGS))}" for name in context)
    emit = rng.choice(["text", "text", 'llm "m"'])
    source = (
        f"thread {rng.choice(NAMES)} {{\n  context {{ {values} }}\n"
        f"  steps {{\n{''.join(steps)}  }}\n"
        f"  emit {emit} {{ {expression(names)} }}\n}}\n"
    )
    return Case(source, {name: rng.choice(STRINGS) for name in inputs if chance(rng, 96)})


def sample_value(rng, type_):
    """JSON of a type, which is a scalar's name or a tuple that starts with its kind."""
    match type_:
        case ("labels", labels):
            return rng.choice(labels)
        case ("list", item):
            return [sample_value(rng, item) for _ in range(rng.choice([2, 0, 1, 3]))]
        case ("nullable", inner):
            return None if chance(rng, 40) else sample_value(rng, inner)
        case ("union", _, records):
            record = rng.choice(records)
            return {"type": record[1], **sample_value(rng, record)}
        case ("record", _, fields):
            return {name: sample_value(rng, each) for name, each in fields}
    pools = {"string": STRINGS, "int": [0, 1, -3], "float": [0.5, 2.0], "bool": [True, False]}
    return rng.choice(pools[type_])


def literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


def cases_from(make):
    return st.randoms(use_true_random=False).map(make)
