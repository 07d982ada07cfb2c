"""What to write instead, when a syntax error comes from the habits of another language.

These only replace the hint of an error that is reported anyway, so no word here is reserved.
"""

from .lexer import NO_SUBTRACTION, Token

_CONTAINS = "write `contains(list, item)` or `contains(text, part)`"
_NO_BREAK = "leave a pass with `then -> end` or the workflow with `return`, or filter with `if`"
_CHOICE = "bind a variable in each arm: `if condition { let x = a } else { let x = b }`"
_LIST_TYPE = "write a list type as `[string]`"
_FOR_ATTACH = ("image", "file", "pdf", "document", "attachment")

_OPERATORS = {
    "and": "write `a && b`",
    "or": "write `a || b`, or `a ?? b` for a value that may be null",
    "not": "write `!condition`",
    "in": _CONTAINS,
    "contains": _CONTAINS,
}
_WORDS = {
    **_OPERATORS,
    **dict.fromkeys(["elif", "elsif", "elseif"], "write `else if`"),
    **dict.fromkeys(["break", "continue"], _NO_BREAK),
    **dict.fromkeys(["var", "const", "val"], "write `let name = value`"),
    **dict.fromkeys(["raise", "throw"], "end the workflow with `return value`"),
    "enum": 'write labels as `type Size = "small" | "large"`',
    "of": "write `for item in list { ... }`",
}
_GENERIC_TYPES = {
    **dict.fromkeys(["list", "List", "array", "Array", "Vec"], _LIST_TYPE),
    **dict.fromkeys(["Optional", "Option"], "write a type that may be null as `string?`"),
    **dict.fromkeys(["dict", "Dict", "Map"], "declare a record: `type Name { field: string }`"),
    "Literal": 'write labels as `"low" | "high"`',
}
_FUNCTIONS = {
    **dict.fromkeys(["length", "size", "count"], "write `len(list)` or `len(text)`"),
    **dict.fromkeys(["includes", "has", "contains"], _CONTAINS),
    **dict.fromkeys(["append", "push"], "write `flatten([list, [item]])`, or collect with `yield`"),
    **dict.fromkeys(["concat", "extend"], "write `flatten([a, b])`"),
    **dict.fromkeys(["map", "filter"], "write `let kept = for x in list { yield x if condition }`"),
    **dict.fromkeys(["str", "string", "toString"], '`"" + value` is any value as text'),
    **dict.fromkeys(["slice", "take"], "write `take(list, count)`"),
    **{name: f"write `{name}(list)`" for name in ("first", "last", "flatten", "sum")},
    "join": 'write `join(list, ", ")`',
    "format": 'fill values in with `"""... ${name} ..."""`',
    "enumerate": "write `for n, item in list { ... }`, which counts from 1",
    "range": "loop over a list, or repeat with `while true limit 5 { ... }`",
    "not": _OPERATORS["not"],
}


def instead_of_function(name: str) -> str | None:
    """For a function, method or property that other languages have."""
    return _FUNCTIONS.get(name)


def instead_of(tokens: list[Token], index: int) -> str | None:
    """For the token at `index`, which the parser did not expect."""
    earlier, before, token, after = (
        tokens[at] if 0 <= at < len(tokens) else tokens[-1] for at in range(index - 2, index + 2)
    )
    touches = before.end == token.start
    ends_value = before.kind in ("name", "number", "string") or before.text in (")", "]")
    if token.text == "not" and after.text == "in":
        return "write `!contains(list, item)`"
    if token.text in _WORDS and ends_value | (token.text != "in") and earlier.text != "for":
        return _WORDS[token.text]
    if token.text == "of" or (before.text in _OPERATORS and before.text != "in"):
        return _WORDS.get(before.text) or _WORDS[token.text]
    if token.text in ("attach", "history") and after.text == "{":
        return f"write `{token.text} inputs.name`, with no braces"
    if token.text.removesuffix("s") in _FOR_ATTACH and after.text == "inputs":
        return "send a file with `attach inputs.name`"
    if (earlier.text, token.text) == ("[", "for"):
        return _FUNCTIONS["map"]
    if token.kind == "number" and token.text.startswith("-") and ends_value:
        return NO_SUBTRACTION
    if token.kind in ("string", "template") and before.text == "f" and touches:
        return _FUNCTIONS["format"]
    if token.text in ("[", "<") and before.text in _GENERIC_TYPES:
        return _GENERIC_TYPES[before.text]
    if token.text == "[" and after.text == "]" and touches:
        return _LIST_TYPE
    if (token.text, before.text) == ("=", "==") and touches:
        return "compare with `==`"
    if (token.text, after.text) == ("?", "."):
        return "write `value.field`, which is null if the value is"
    if (token.text == "?" and not touches) or (
        token.text == "else" and ends_value and after.text != "->"
    ):
        return _CHOICE
    if after.text == "+" and tokens[index + 2].text == "=":
        return 'bind it again: `let n = sum([n, 1])`, or `let text = text + "more"`'
    return None
