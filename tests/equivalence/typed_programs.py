"""Random well-typed programs over every construct of the extended language."""

from dataclasses import dataclass, field, replace

from tests.equivalence.programs import (
    LABELS,
    NAMES,
    RULES,
    STRINGS,
    Case,
    chance,
    literal,
    quoted,
    sample_value,
)
from threadlang.syntax.names import RESERVED

FILES = {
    "scan": {"name": "scan.png", "media_type": "image/png", "data": "iVBORw0KGgo="},
    "pages": [{"name": "a.txt", "media_type": "text/plain", "data": "YQ=="}],
}
ATTACHED = [
    "attach inputs.scan",
    "attach inputs.pages attach inputs.absent",
    "attach [inputs.absent ?? inputs.scan] attach first(inputs.pages)",
]
SCALARS = ["string", "int", "float", "bool"]
PROBLEM = ("record", "Problem", (("step", "string"), ("message", "string")))


def tool_name(name):
    return f'"{name}"' if "-" in name else name


def meant(label):
    return quoted(label) + f" means {quoted(STRINGS[len(label)] + label)}" * (len(label) % 2)


def written(type_):
    match type_:
        case ("labels", labels):
            return " | ".join(map(meant, labels))
        case ("list", item):
            return f"[{written(item)}]"
        case ("nullable", inner):
            return f"{written(inner)}?"
        case ("record" | "union", name, _):
            return name
    return type_


def nullable(type_):
    return type_ if type_[0] == "nullable" else ("nullable", type_)


@dataclass(frozen=True)
class Env:
    readable: tuple = ()
    """Each expression that is certain to have a value, with its type."""
    maybe: tuple = ()
    """Each step output that may be missing, with its type."""
    own: tuple = ()
    """The variables that may be rebound."""
    may_return: bool = True
    may_test: bool = True
    """False inside a test, which a second one could contradict."""

    def having(self, text, type_):
        return replace(self, readable=(*self.readable, (text, type_)))

    def after(self, inner):
        """This scope after a block that may not have run."""
        steps = [each for each in (*inner.readable, *inner.maybe) if each[0].startswith("steps.")]
        new = [each for each in steps if each not in self.readable and each not in self.maybe]
        return replace(self, maybe=(*self.maybe, *new))


@dataclass
class Maker:
    rng: object
    name: str
    callee: object = None
    records: list = field(default_factory=list)
    unions: list = field(default_factory=list)
    tools: dict = field(default_factory=dict)

    def __post_init__(self):
        self.unused = self.rng.sample(NAMES, len(NAMES))
        self.variables = self.rng.sample([name for name in NAMES if name != "len"], 12)
        self.count = 0
        self.tools_of_tests = {}
        self.model_outputs = set()
        self.has_files = self.name == "Main" and chance(self.rng, 30)
        self.risk = ""
        """What starts a prompt inside a `try`, so that the model often refuses it."""
        self.budget = self.rng.randint(2, 14 if self.name == "Main" else 3)

    def attached(self):
        return self.rng.choice(ATTACHED) if self.has_files and chance(self.rng, 60) else ""

    def history(self, env):
        """The conversation of an earlier model step, or else a short one that is written out."""
        read = [
            text.replace(".output", ".messages") + mark
            for found, mark in ((env.readable, ""), (env.maybe, "?"))
            for text, _ in found
            if text in self.model_outputs
        ]
        if not chance(self.rng, 35 if read else 5):
            return ""
        return "history " + self.rng.choice(read or ['[Message(role = "user", text = "Hi")]'])

    def fresh(self, pool):
        self.count += 1
        return pool.pop() if pool else f"n{self.count}"

    def type(self, depth=0):
        rng, kind = self.rng, self.rng.randint(0, 9)
        if kind == 9 and depth < 2:
            return nullable(self.type(depth + 1))
        if kind == 8 and depth < 2:
            return ("list", self.type(depth + 1))
        if kind >= 6 and self.records:
            return rng.choice(self.records + self.unions * 2)
        return ("labels", tuple(rng.sample(LABELS, 2))) if kind == 5 else rng.choice(SCALARS)

    def members(self, most):
        return tuple((n, self.type()) for n in self.rng.sample(NAMES, self.rng.randint(1, most)))

    # Expressions

    def paths(self, found):
        for text, type_ in found:
            yield text, type_
            record = type_[1] if type_[0] == "nullable" else type_
            if record[0] == "record":
                wrap = nullable if record is not type_ else lambda each: each
                yield from self.paths([(f"{text}.{name}", wrap(each)) for name, each in record[2]])

    def any_value(self, env, depth=0):
        """An expression whose type is evident wherever it stands, and that type."""
        rng = self.rng
        if chance(rng, 70):
            return rng.choice([*self.paths(env.readable)])
        type_ = rng.choice(["string", "bool", "int", *self.records])
        return self.value(env, type_, depth + 1), type_

    def value(self, env, type_, depth=0):
        rng = self.rng
        exact = [text for text, each in self.paths(env.readable) if each == type_]
        if exact and (depth > 2 or chance(rng, 45) or type_[0] == "union"):
            return rng.choice(exact)
        absent = [
            text for text, each in self.paths(env.readable + env.maybe) if each == nullable(type_)
        ] + [text for text, each in self.paths(env.maybe) if each == type_]
        if absent and depth < 4 and chance(rng, 50):
            return f"({rng.choice(absent)} ?? {self.value(env, type_, depth + 1)})"
        if depth < 3 and chance(rng, 25) and (call := self.function(env, type_, depth + 1)):
            return call
        match type_:
            case "string" if depth < 2 and chance(rng, 60):
                return f"({self.text(env, depth + 1)})"
            case "bool" if depth < 3:
                return self.condition(env, depth + 1)
            case "int" if chance(rng, 50):
                sized = [t for t, e in self.paths(env.readable) if e == "string" or e[0] == "list"]
                return f"len({rng.choice(sized)})"
            case ("list", item):
                items = [self.value(env, item, depth + 1) for _ in range(rng.randint(0, 2))]
                return f"[{', '.join(items)}]"
            case ("nullable", inner):
                return "null" if chance(rng, 40) else self.value(env, inner, depth + 1)
            case ("record", "Problem", _):
                return 'Problem(step = "a", kind = "tool", message = "b")'
            case ("record", name, fields):
                return f"{name}({self.arguments(env, fields, depth + 1)})"
        return literal(sample_value(rng, type_))

    def function(self, env, type_, depth):
        """A call of a built-in function that gives this type, if there is one."""
        rng = self.rng
        items, (_, item) = rng.choice([*self.lists(env)] or [("[1, 2]", ("list", "int"))])
        one, one_type = rng.choice([*self.paths(env.readable)])
        if chance(rng, 30):
            items, item = f"[{one}, {one}]", one_type
        if type_ == nullable(item):
            return f"{rng.choice(['first', 'last'])}({items})"
        if type_ == ("list", item):
            return rng.choice([f"take({items}, inputs.count)", f"flatten([{items}, {items}])"])
        if type_ == item and item[0] != "list":
            return f"(first({items}) ?? {self.value(env, type_, 3)})"
        if type_ == "bool":
            return rng.choice(
                [f"contains({items}, {self.value(env, item, 3)})", 'contains(inputs.text, "e")']
            )
        simple = {"string": f'join({items}, ", ")', "int": f"sum([len({items}), inputs.count, -1])"}
        return simple.get(type_)

    def lists(self, env):
        for text, each in self.paths(env.readable):
            if (listed := each[1] if each[0] == "nullable" else each)[0] == "list":
                yield text, listed

    def arguments(self, env, members, depth=0):
        given = [each for each in members if each[1][0] != "nullable" or chance(self.rng, 70)]
        return ", ".join(f"{name} = {self.value(env, each, depth)}" for name, each in given)

    def text(self, env, depth=0):
        rng = self.rng
        terms = [quoted(rng.choice(STRINGS)), self.any_value(env, depth)[0]]
        terms += [f"{rng.choice(env.maybe)[0]}?" for _ in range(bool(env.maybe))]
        if depth == 0 and chance(rng, 15):
            return f'"""\n  Look at\n    ${{{rng.choice(env.readable)[0]}}} \\${{this}}\n  """'
        order = rng.sample(terms, len(terms))
        if terms[0] not in order[:2]:  # Two numbers or two lists cannot start a `+`.
            order.reverse()
        return " + ".join(order)

    def condition(self, env, depth=0):
        rng, kind = self.rng, self.rng.randint(0, 7)
        if kind >= 6 and depth < 3:
            operator = rng.choice([" && ", " || "])
            parts = [self.condition(env, depth + 1) for _ in range(rng.randint(2, 3))]
            return f"({operator.join(parts)})"
        if kind == 5 and depth < 3:
            return f"(!{self.condition(env, depth + 1)})"
        text, type_ = rng.choice([*self.paths(env.readable)])
        if type_ == "bool" and kind < 3:
            return text
        operators = ["==", "!=", *(["<", "<=", ">", ">="] if type_ in ("int", "float") else [])]
        return f"({text} {rng.choice(operators)} {self.value(env, type_, 3)})"

    # Statements

    def step(self, env, jump=""):
        """A step's name, its text and the type of its output."""
        rng, name = self.rng, self.fresh(self.unused)
        kind = rng.choice(["llm", "llm", "typed", "typed", "agent", "tool", "call", "approve"])
        type_ = "string"
        if kind == "tool":
            tool, (parameters, type_) = rng.choice([*self.tools.items()])
            body = f"tool {tool_name(tool)} {{ {self.arguments(env, parameters)} {jump} }}"
        elif kind == "call" and self.callee:
            scalars = [(n, each) for n, each in self.callee.inputs]
            type_ = self.callee.output
            body = f"call {self.callee.name} {{ {self.arguments(env, scalars)} {jump} }}"
        elif kind == "approve" and chance(rng, 40):
            type_ = self.type()
            default = f"default {self.value(env, type_)}" * chance(rng, 70)
            body = f"ask {{ {self.text(env)} {default} returns {written(type_)} {jump} }}"
        elif kind == "approve":
            type_, body = "bool", f"approve {{ {self.text(env)} {jump} }}"
        else:
            items = [self.risk + self.text(env), self.attached(), self.history(env)]
            self.model_outputs.add(f"steps.{name}.output")
            items += [f"system {{ {self.text(env)} }} max_tokens 50"] * chance(rng, 20)
            items += ['temperature 0.5 reasoning "high"'] * chance(rng, 10)
            if kind == "typed" or (kind == "agent" and chance(rng, 50)):
                type_ = self.type()
                items.append(f"returns {written(type_)} retries {rng.randint(1, 3)}")
            elif kind == "llm" and chance(rng, 15):
                items.append('expect { one_of ["first, of all", "#" + inputs.count] }')
            elif chance(rng, 30):
                check = f"check vet{self.name}"
                given = f"{check}(against = {self.value(env, 'string', 1)})"
                items.append(f"expect {{ {rng.choice([*RULES, check, given, given])} }}")
            if kind == "agent":
                items.append(f"tools [lookup{' approve' * chance(rng, 20)}, {self.offered(env)}]")
            word = "agent" if kind == "agent" else "llm"
            body = f"{word} {self.model()} {{ {' '.join(items)} {jump} }}"
        return name, f"step {name} {{ {body} }}", type_

    def offered(self, env):
        """A declared tool for an agent. Its parameters hide variables from an `approve if`."""
        tool, (parameters, _) = self.rng.choice([*self.tools.items()])
        if chance(self.rng, 40):
            return tool_name(tool) + " approve" * chance(self.rng, 50)
        own = [each for each in parameters if each[0] not in RESERVED]
        names = {name for name, _ in own}
        seen = [each for each in env.readable if each[0].partition(".")[0] not in names]
        inner = replace(env, readable=(*seen, *own * 5))
        return f"{tool_name(tool)} approve if {self.condition(inner)}"

    def model(self):
        owner = self.callee.name if self.callee and chance(self.rng, 30) else self.name
        return self.rng.choice(['"m"', '"m"', f"quick{owner}", f"sure{owner}"])

    def block(self, env, depth):
        """The text of some statements, and the scope at their end."""
        rng, lines = self.rng, []
        jumps = []  # Each is a mark in the text that awaits its target, and the scope there.
        for _ in range(rng.randint(1, 6 if depth == 0 else 3)):
            if (budget := self.budget) <= 0:
                break
            self.budget = budget - 1
            if depth < 3 and chance(rng, 50):
                text, env = self.compound(env, depth)
                lines.append(text)
                continue
            landing = [jump for jump in jumps if chance(rng, 60)]
            for jump in landing:
                jumps.remove(jump)
                env = self.meet(jump[1], env)
            marks = [f"@{self.fresh([])}@" for _ in range(3)]
            if chance(rng, 25):
                name, labels = self.fresh(self.unused), tuple(rng.sample(LABELS, 2))
                has_else = chance(rng, 50)
                marks = marks[: 2 + has_else]
                heads = [*(f"on {meant(label)}" for label in labels), "else"]
                arms = " ".join(
                    f"{head} -> {mark}" for head, mark in zip(heads, marks, strict=False)
                )
                arms += f" {self.attached()} {self.history(env)}"
                self.model_outputs.add(f"steps.{name}.output")
                text = f"step {name} {{ route {self.model()} {{ {self.text(env)} {arms} }} }}"
                type_ = "string" if has_else else ("labels", labels)
            else:
                marks = marks[: chance(rng, 10)]
                name, text, type_ = self.step(env, "".join(f"then -> {mark}" for mark in marks))
            for mark, _ in landing:
                lines = [line.replace(mark, name) for line in lines]
            env = env.having(f"steps.{name}.output", type_)
            jumps += [(mark, env) for mark in marks]
            lines.append(text)
        for mark, earlier in jumps:
            lines = [line.replace(mark, "end") for line in lines]
            env = self.meet(earlier, env)
        return "\n".join(lines), env

    def meet(self, one, other):
        both = tuple(each for each in one.readable if each in other.readable)
        own = tuple(each for each in one.own if each in other.own)
        return replace(one, readable=both, own=own).after(one).after(other)

    def bound(self, env, name, type_):
        return replace(env.having(name, type_), own=(*env.own, (name, type_)))

    def compound(self, env, depth):
        rng = self.rng
        kind = rng.choice(
            ["let", "let", "if", "if", "for", "for", "while", "parallel", "try", "try"]
        )
        if env.may_test and chance(rng, 30) and (tested := self.tested(env, depth)):
            return tested
        if kind == "let" and env.own and chance(rng, 50):
            name, type_ = rng.choice(env.own)
            return f"let {name} = {self.value(env, type_)}", env
        if kind == "let":
            name, (text, type_) = self.fresh(self.variables), self.any_value(env)
            return f"let {name} = {text}", self.bound(env, name, type_)
        if kind == "if":
            return self.conditional(env, depth)
        if kind == "try":
            return self.try_(env, depth)
        if kind == "for":
            text, name, type_, env = self.loop(env, depth)
            return text, self.bound(env, name, type_) if name else env
        if kind == "while":
            body, inner = self.block(env, depth + 1)
            return f"while {self.condition(env)} limit 2 {{\n{body}\n}}", env.after(inner)
        members, joined = [], env
        for _ in range(rng.randint(1, 3)):
            if chance(rng, 25):
                apart = replace(env, own=(), may_return=False)
                text, name, type_, _ = self.loop(apart, depth + 1, named=True)
                joined = self.bound(joined, name, type_)
            else:
                name, text, type_ = self.step(env)
                joined = joined.having(f"steps.{name}.output", type_)
            members.append(text)
        return "parallel {\n" + "\n".join(members) + "\n}", joined

    def try_(self, env, depth):
        rng, shared = self.rng, self.fresh(self.variables)
        outer, self.risk = self.risk, '"Risky" + '
        body, passed = self.block(env, depth + 1)
        self.risk = outer
        problem = self.fresh(self.variables) if chance(rng, 70) else ""
        caught = env.after(passed)
        caught = caught.having(problem, PROBLEM) if problem else caught
        start = f"let {shared} = {self.text(caught)} + {problem or 0}"
        handler, handled = self.block(caught, depth + 1)
        body = f"let {shared} = {self.text(env)}\n{body}"
        after = self.bound(env, shared, "string")
        if env.may_return and chance(rng, 15):
            body += f"\nreturn {self.result(passed)}"
        elif env.may_return and chance(rng, 15):
            handler = f"return {self.result(caught)}"
            after, handled = self.bound(passed, shared, "string"), env
        text = f"try {{\n{body}\n}} catch {problem} {{\n{start}\n{handler}\n}}"
        return text, after.after(passed).after(handled)

    def tested(self, env, depth):
        """A block that uses a value as what a test has shown it to be, if any can be tested."""
        rng, tests = self.rng, []
        for text, type_ in self.paths(env.readable):
            inner = type_[1] if type_[0] == "nullable" else type_
            if inner[0] == "union":
                tests += [
                    (f"{text} is {r[1]}", f"{text}.{r[2][0][0]}", r[2][0][1]) for r in inner[2]
                ]
            if inner is not type_:
                tests.append((f"{text} != null", text, inner))
        if not tests:
            return None
        (test, text, type_), tool, name = rng.choice(tests), self.fresh([]), self.fresh([])
        tool += self.name
        self.tools_of_tests[tool] = f"tool {tool}(value: {written(type_)}) -> string"
        body, inner = self.block(replace(env, own=(), may_test=False), depth + 1)
        body = f"{{\n{body}\nstep {name} {{ tool {tool} {{ value = {text} }} }}\n}}"
        other = self.condition(env)
        forms = [f"if {test} && {other} {body}", f"if {other} || !({test}) {{ }} else {body}"]
        return rng.choice([*forms, f"while {test} limit 1 {body}"]), env.after(inner)

    def conditional(self, env, depth):
        rng, joined, arms = self.rng, env, []
        heads = [f"if {self.condition(env)}" for _ in range(rng.randint(1, 3))]
        shared = self.fresh(self.variables) if chance(rng, 40) else None
        heads += [""] * (bool(shared) or chance(rng, 40))
        for number, head in enumerate(heads):
            body, inner = self.block(env, depth + 1)
            start = f"let {shared} = {self.text(env)}\n" if shared else ""
            if env.may_return and number == 0 and chance(rng, 30):
                body += f"\nreturn {self.result(env)}"
            arms.append(f"{head} {{\n{start}{body}\n}}")
            joined = joined.after(inner)
        return " else ".join(arms), self.bound(joined, shared, "string") if shared else joined

    def loop(self, env, depth, named=False):
        rng, parallel = self.rng, chance(self.rng, 50)
        lists = [(text, item) for text, (_, item) in self.lists(env)]
        items, item = rng.choice([*lists, ("[1, 2.5]", "float")])
        variable = self.fresh(self.variables)
        inner = replace(env, own=(), may_return=False) if parallel else env
        inner = inner.having(variable, item)
        if chance(rng, 30):
            counter = self.fresh(self.variables)
            inner, variable = inner.having(counter, "int"), f"{counter}, {variable}"
        body, inner = self.block(inner, depth + 1)
        head = f"{'parallel ' * parallel}for {variable} in {items}{' limit 2' * chance(rng, 10)}"
        name = type_ = None
        if named or chance(rng, 60):
            name, (text, type_) = self.fresh(self.variables), self.any_value(inner)
            head, type_ = f"let {name} = {head}", ("list", type_)
            body += f"\nyield {text}" + f" if {self.condition(inner)}" * chance(rng, 40)
        return f"{head} {{\n{body}\n}}", name, type_, env if parallel else env.after(inner)

    def result(self, env):
        return self.text(env) if self.output == "string" else self.value(env, self.output)

    # The file

    def source(self):
        rng, lines = self.rng, [f'import "{self.callee.name}.thread"'] if self.callee else []
        self.records += self.callee.records if self.callee else []
        self.unions += self.callee.unions if self.callee else []
        for name in rng.sample(["Finding", "Result", "class", "draft"], rng.randint(0, 2)):
            name += "Inner" * (self.name != "Main")
            members = self.members(3)
            fields = "\n".join(f'/// The "{n}"\\\n{n}: {written(each)}' for n, each in members)
            lines.append(f'/// Holds """ and \\N "\ntype {name} {{\n{fields}\n}}')
            self.records.append(("record", name, members))
        if len(fit := [r for r in self.records if "type" not in dict(r[2])][-3:]) > 1:
            lines.append(f"type Either{self.name} = {' | '.join(r[1] for r in fit)}")
            self.unions.append(("union", f"Either{self.name}", tuple(fit)))
        for name in rng.sample(["fetch", "class", "list", "x²", "2-a.b"], 2):
            name += "Inner" * (self.name != "Main")
            self.tools[name] = parameters, result = self.members(2), self.type()
            listed = ", ".join(f"{n}: {written(each)}" for n, each in parameters)
            effects = " writes idempotent" * chance(rng, 30)
            lines.append(f"tool {tool_name(name)}({listed}) -> {written(result)}{effects}")
        quick = f'{{ reasoning "low" fallback sure{self.name} }}'
        lines.append(f'model quick{self.name} = openai "small" {quick}')
        lines.append(f'model sure{self.name} = "large" {{ timeout 9 fallback "m" }}')
        lines.append(f"tool vet{self.name}(text: string, against: string?) -> string")
        self.inputs = (("text", "string"), ("items", ("list", self.type(1))), *self.members(2))
        self.inputs += tuple((union[1], union) for union in self.unions)
        self.output = rng.choice(["string", "string", "bool", *self.records])
        declared = ", ".join(f"{name}: {written(each)}" for name, each in self.inputs)
        given = [(f"inputs.{name}", each) for name, each in self.inputs]
        if self.has_files:
            declared += ", scan: file, pages: [file], absent: file?"
            given += [("inputs.scan.name", "string"), ("inputs.scan.media_type", "string")]
        env = Env((*given, ("inputs.count", "int"), ("context.tone", "string")))
        body, env = self.block(env, 0)
        emit = (
            rng.choice(["text", f"llm {self.model()}", "value"])
            if self.output == "string"
            else "value"
        )
        return "\n".join([*lines, *self.tools_of_tests.values()]) + (
            f"\nthread {self.name} {{\ninputs {{ {declared}, count: int min 0 max 9 = 2 }}\n"
            f'context {{ tone = "calm" }}\nsteps {{\n{body}\n}}\n'
            f"emit {emit} {{ {self.result(env)} }}\n}}\n"
        )


def typed_case(rng):
    callee = Maker(rng, "Inner") if chance(rng, 40) else None
    imports = {"Inner.thread": callee.source()} if callee else {}
    main = Maker(rng, "Main", callee)
    source = main.source()
    tools = {name: result for name, (_, result) in main.tools.items()} | {"vetMain": "verdict"}
    if callee:
        tools |= {name: result for name, (_, result) in callee.tools.items()}
        tools["vetInner"] = "verdict"
    for maker in filter(None, (main, callee)):
        tools |= dict.fromkeys(maker.tools_of_tests, "string")
    inputs = {name: sample_value(rng, each) for name, each in main.inputs}
    return Case(source, inputs | (FILES if main.has_files else {}), imports, tools)
