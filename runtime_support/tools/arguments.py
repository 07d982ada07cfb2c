"""A tool's validator: the schema of its arguments, and the way from their JSON to a call."""

from __future__ import annotations

import dataclasses
import types
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from ..contracts.files import with_files
from ..contracts.schemas import referred
from ..contracts.values import plain, tags_of
from .forms import DeclaredTool
from .signature import Arguments, Signature, fields_of, is_field

if TYPE_CHECKING:
    from .hints import Hints

_UNIONS = (Union, types.UnionType)
_DEMAND_NOTHING = (
    *(Any, object, str, types.NoneType, *_UNIONS),
    *(list, abc.Sequence, abc.Collection, abc.Iterable),
)
_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
)


class Validator(NamedTuple):
    schema: Mapping[str, Any]
    read: Callable[[Mapping[str, Any]], Arguments]
    """Raises `ValueError` if the arguments do not fit."""
    preview: Callable[[Mapping[str, Any]], Mapping[str, Any]] = plain
    """The JSON of what `read` makes of arguments that fit."""


def for_mapping(schema: Mapping[str, Any], declared: DeclaredTool | None) -> Validator:
    """For a `Tool`, which takes one mapping. A declaration takes the place of its schema."""
    if declared:
        return Validator(
            declared.spec.parameters,
            lambda given: (
                (with_files(plain(typed_arguments(declared, given), tags=declared.tags)),),
                {},
            ),
        )

    def read(given: Mapping[str, Any]) -> Arguments:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        # With an empty registry, a `$ref` to a URL is an error and never a download.
        for problem in Draft202012Validator(schema, registry=Registry()).iter_errors(given):
            raise ValueError(f"{problem.message} - at `{problem.json_path}`")
        return (plain(given),), {}

    return Validator(schema, read)


@lru_cache(maxsize=1024)
def for_function(signature: Signature, declared: DeclaredTool | None) -> Validator:
    """For a function, whose hints have a say with or without a declaration."""
    return _for_declared(signature, declared) if declared else _for_undeclared(signature)


def _for_undeclared(signature: Signature) -> Validator:
    rest = [signature.rest] if signature.rest else []
    parameters = [
        p.replace(annotation=signature.hint(p)) for p in (*signature.named.values(), *rest)
    ]
    schema: dict[str, Any] = {"type": "object", "properties": {}}
    hints = None
    if signature.named or any(p.annotation is not Any for p in parameters):
        hints = _hints(parameters)
        schema |= {"required": [], **hints.schema}
    elif not rest:
        schema |= {"required": [], "additionalProperties": False}
    # `**kwargs` must not let in a bound argument, or one that should have come by its alias.
    closed = {*signature.bound_keywords, *signature.named} - schema["properties"].keys()

    def read(given: Mapping[str, Any]) -> Arguments:
        given = plain(given)
        _refuse(given.keys() & closed if rest else () if hints else given)
        if hints is None or signature.validates_itself:
            return (), dict(given)
        return signature.arranged(hints.validate(given))

    return Validator(schema, read, hints.preview if hints else plain)


def _for_declared(signature: Signature, declared: DeclaredTool) -> Validator:
    """The declaration is checked first. pydantic then reads the parameters that ask for more."""
    parameters = {name: _resolved(signature, p) for name, p in signature.named.items()}
    aliases = {f.alias: k for k, p in parameters.items() for f in fields_of(p, p.annotation)}
    keywords = {}
    for name in declared.parameters:
        keyword = declared.keywords.get(name, name)
        keywords[name] = keyword if keyword in parameters else aliases.get(name, keyword)
    types_of = {keywords[name]: shape.annotation for name, shape in declared.parameters.items()}
    optional = {name: p for name, p in parameters.items() if _has_default(p)}
    signature.require([*types_of, *optional])
    demanding = {name: p for name, p in parameters.items() if _demands(p, types_of.get(name))}
    hints = _hints([*demanding.values()], declared=True) if demanding else None

    def declared_values(given: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name, value in typed_arguments(declared, given).items():
            default = optional.get(keywords[name])
            # A model or a step leaves an argument out by giving null, so null asks for the
            # default too, unless the hint allows None.
            keeps_null = default is None or (name in given and _takes_none(default.annotation))
            if value is not None or keeps_null:
                values[keywords[name]] = value
        return values

    def for_hints(values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            k: _json_for(p, values[k], types_of[k]) for k, p in demanding.items() if k in values
        }

    def read(given: Mapping[str, Any]) -> Arguments:
        values = declared_values(given)
        if hints and not signature.validates_itself:
            values |= hints.validate(for_hints(values))
        return signature.arranged(values)

    def preview(given: Mapping[str, Any]) -> Mapping[str, Any]:
        hinted = hints.preview(for_hints(declared_values(given))) if hints else {}
        return {name: hinted.get(keywords[name], value) for name, value in given.items()}

    schema = declared.spec.parameters
    if hints:
        found = hints.schema["properties"]
        limits = {"properties": {name: found.get(key, {}) for name, key in keywords.items()}}
        schema = _with_limits(schema, limits, hints.schema)
    return Validator(schema, read, preview)


def _hints(parameters: list[Parameter], *, declared: bool = False) -> Hints:
    from .hints import Hints

    return Hints(parameters, declared=declared)


def _refuse(names: abc.Iterable[str]) -> None:
    for name in sorted(names):
        raise ValueError(f"there is no parameter `{name}`")


def require_object(arguments: Mapping[str, Any] | str) -> Mapping[str, Any]:
    if isinstance(arguments, str):
        raise ValueError(f"the arguments must be a JSON object, not {arguments[:200]!r}")
    return arguments


def typed_arguments(
    declared: DeclaredTool | None, arguments: Mapping[str, Any] | str
) -> dict[str, Any]:
    """The value of each declared parameter in turn. With no declaration, the arguments as given."""
    given = require_object(arguments)
    if declared is None:
        return {**given}
    _refuse(given.keys() - declared.parameters.keys())
    return {
        name: shape.convert(given.get(name), f"$.{name}")
        for name, shape in declared.parameters.items()
    }


def _resolved(signature: Signature, parameter: Parameter) -> Parameter:
    try:
        return parameter.replace(annotation=signature.hint(parameter))
    except NameError:  # Imported for mypy alone, so it is the generated module's class.
        return parameter.replace(annotation=Any)


def _has_default(parameter: Parameter) -> bool:
    if parameter.default is not parameter.empty and not is_field(parameter.default):
        return True
    return any(not each.is_required() for each in fields_of(parameter, parameter.annotation))


def _takes_none(hint: Any) -> bool:
    if get_origin(hint) in (Annotated, *_UNIONS):
        return any(map(_takes_none, get_args(hint)))
    return hint in (Any, object, types.NoneType)


def _parts(hint: Any) -> Iterator[Any]:
    """The classes and notes that a hint is made of."""
    if get_origin(hint) in (None, Literal):
        yield hint
        return
    yield get_origin(hint)
    for inner in get_args(hint):
        yield from _parts(inner)


def _demands(parameter: Parameter, declared: Any) -> bool:
    """Whether the parameter wants anything but a value of the declared type, as it is."""
    if fields_of(parameter, parameter.annotation):
        return True
    met = [*_parts(declared), *_DEMAND_NOTHING]
    if declared is None or all(part in met for part in _parts(parameter.annotation)):
        return False
    try:
        _hints([parameter], declared=True)
    except TypeError:  # A class that JSON cannot give, such as a protocol that the record meets.
        return False
    return True


def _json_for(parameter: Parameter, value: object, declared: Any) -> object:
    """A field that is written `from` is `from_` to a dataclass, and `from` to anything else."""
    if tags := tags_of(declared):
        return plain(value, tags=tags)
    if any(map(dataclasses.is_dataclass, _parts(parameter.annotation))):
        import msgspec

        return msgspec.to_builtins(value)
    return plain(value)


def _with_limits(
    schema: Mapping[str, Any], hinted: Mapping[str, Any], root: Mapping[str, Any]
) -> Mapping[str, Any]:
    """A declaration's schema, with the limits that the schema of the hints has in each place."""
    merged = partial(_with_limits, root=root)
    if "$ref" in hinted:
        hinted = referred(root, hinted["$ref"]) | hinted
    if sum(arm.get("type") != "null" for arm in schema.get("anyOf", ())) > 1:
        return schema  # A union. Its limits are enforced all the same.
    if "anyOf" in schema:
        return {**schema, "anyOf": [merged(schema["anyOf"][0], hinted), *schema["anyOf"][1:]]}
    arms = [arm for arm in hinted.get("anyOf", ()) if arm.get("type") != "null"]
    result = dict(merged(schema, arms[0]) if len(arms) == 1 else schema)
    if "$ref" in schema:  # Its other uses may have other limits. They are enforced all the same.
        return schema
    result |= {key: hinted[key] for key in _LIMITS if key in hinted}
    if "enum" in schema:
        result["enum"] = [each for each in schema["enum"] if each in result["enum"]]
    if "description" in hinted:
        result.setdefault("description", hinted["description"])
    if "items" in result:
        result["items"] = merged(result["items"], hinted.get("items", {}))
    if "properties" in result:
        found = hinted.get("properties", {})
        result["properties"] = {
            name: merged(each, found.get(name, {})) for name, each in result["properties"].items()
        }
    return result
