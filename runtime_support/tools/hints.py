"""Type hints as pydantic reads them."""

import dataclasses
import json
import operator
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_jsonable_python

from ..contracts.annotations import TAG, members_of, non_null
from .booleans import booleans_for_numbers
from .signature import fields_of, is_field

_PROBLEMS_TOLD = 10
_MSGSPEC_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")


class Hints:
    """Validates keyword arguments against parameters whose hints are resolved.

    A class that pydantic does not know is a `TypeError`, and any other bad hint a `ValueError`.

    Arguments go by their aliases. Those of a `declared` tool go by their names as well, and its
    schema may have gaps, since the declaration's is the one that a model sees.
    """

    def __init__(self, parameters: list[Parameter], *, declared: bool = False) -> None:
        collect: Any = lambda **values: values  # noqa: E731
        self._names = {
            field.alias: each.name
            for each in parameters
            for field in fields_of(each, each.annotation)
            if not declared
        }
        parameters = [_for_pydantic(each) for each in parameters]
        collect.__annotations__ = {each.name: each.annotation for each in parameters}
        collect.__signature__ = Signature(parameters, __validate_parameters__=False)
        self._by_name = declared
        writer = _PartialSchema if declared else _Schema
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(collect)
            self.schema = self._adapter.json_schema(by_alias=not declared, schema_generator=writer)
        except pydantic.PydanticUserError as error:
            unknown_class = isinstance(error, pydantic.PydanticSchemaGenerationError)
            kind = TypeError if unknown_class else ValueError
            raise kind(error.message.partition(". ")[0]) from error
        except SchemaError as error:  # A pattern that pydantic cannot compile, for one.
            raise ValueError(str(error)) from error

    def validate(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The value of every parameter, defaults included. Raises `ValueError`."""
        # As JSON, so that a strict model takes a date as text and a tuple as a list.
        text = json.dumps(given)
        read = partial(self._adapter.validate_json, text, by_name=self._by_name or None)
        if "true" in text or "false" in text:
            try:
                read(strict=True)  # Only then does pydantic refuse to take `true` for 1.
            except pydantic.ValidationError as error:
                if errors := [*filter(_is_bool_for_number, error.errors())]:
                    raise _invalid(errors) from None
            for path in booleans_for_numbers(given, self.schema):
                raise ValueError(f"Input should be a number, not true or false - at `{path}`")
        try:
            values: dict[str, Any] = read()
        except pydantic.ValidationError as error:
            raise _invalid(error.errors()) from None
        return values

    def preview(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The JSON of what each given argument becomes. A default stays out: it may be a key."""
        values = self.validate(given)
        return {
            key: _as_json(values.get(self._names.get(key, key), value), value)
            for key, value in given.items()
        }


def _as_json(value: Any, given: object) -> Any:
    """A validated value, written the same in every process, since an answer belongs to that text.

    So a set is sorted, and a field that was not `given` is left out: it may hold a time or an id.
    """
    members = given if isinstance(given, dict) else {}
    if isinstance(value, pydantic.BaseModel):
        value = {name: each for name, each in value if name in value.model_fields_set}
    elif members is given and (
        dataclasses.is_dataclass(value) or isinstance(value, msgspec.Struct)
    ):
        fields = getattr(value, "__struct_fields__", getattr(value, "__dataclass_fields__", ()))
        value = {key: getattr(value, key) if key in fields else members[key] for key in members}
    if isinstance(value, dict) and value:
        keys = to_jsonable_python(dict.fromkeys(value), serialize_unknown=True)
        pairs = zip(keys, value.values(), strict=False)
        return {key: _as_json(each, members.get(key)) for key, each in pairs}
    if isinstance(value, set | frozenset):
        return sorted((_as_json(each, None) for each in value), key=json.dumps)
    if isinstance(value, list | tuple) and isinstance(given, list) and len(value) == len(given):
        return [*map(_as_json, value, given)]
    if isinstance(value, pydantic.SecretStr | pydantic.SecretBytes | Iterator):
        return given
    return to_jsonable_python(value, inf_nan_mode="strings", fallback=lambda _: given)


def _is_bool_for_number(error: Mapping[str, Any]) -> bool:
    return type(error["input"]) is bool and error["type"] in ("int_type", "float_type")


def _invalid(errors: Sequence[Mapping[str, Any]]) -> ValueError:
    return ValueError("; ".join(map(_problem, errors[:_PROBLEMS_TOLD])))


def _problem(error: Mapping[str, Any]) -> str:
    if error["type"] == "unexpected_keyword_argument":
        return f"there is no parameter `{error['loc'][-1]}`"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
    return f"{error['msg']} - at `${path}`"


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        """A title would only repeat the name, and be paid for in every request."""
        return False


class _PartialSchema(_Schema):
    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> dict[str, Any]:
        return {}


def _for_pydantic(parameter: Parameter) -> Parameter:
    default = parameter.default
    if not (default is parameter.empty or is_field(default)):
        # From a factory, a default is not copied, and stays out of the schema: it may be a key.
        default = pydantic.Field(default_factory=lambda: parameter.default)
    return parameter.replace(
        kind=parameter.kind if parameter.kind is parameter.VAR_KEYWORD else parameter.KEYWORD_ONLY,
        annotation=_readable(parameter.annotation, {}),
        default=default,
    )


def _readable(hint: Any, copies: dict[Any, Any]) -> Any:
    """The hint, with stand-ins for the parts that pydantic would refuse or pass over."""
    if isinstance(hint, msgspec.Meta):
        return pydantic.Field(**{k: getattr(hint, k) for k in (*_MSGSPEC_LIMITS, "description")})
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        convert = pydantic.AfterValidator(lambda value: msgspec.convert(value, hint))
        fields = {
            each.encode_name: _key(each.type, each.required)
            for each in msgspec.structs.fields(hint)
        }
        return Annotated[_typed_dict(hint, fields, copies), convert]
    if typing.is_typeddict(hint):  # Before Python 3.12, pydantic refuses that of `typing`.
        fields = {
            key: _key(each, key in hint.__required_keys__)
            for key, each in typing.get_type_hints(hint, include_extras=True).items()
        }
        return _typed_dict(hint, fields, copies)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _dataclass(hint, copies)
    origin, inside = get_origin(hint), get_args(hint)
    if origin in (None, Literal):
        return hint
    readable = tuple(_readable(each, copies) for each in inside)
    records = members_of(non_null(hint) or hint)
    if len({frozenset(each.__dataclass_fields__) for each in records.values()}) < len(records):
        readable = tuple(  # pydantic tells dataclasses apart by their fields alone.
            Annotated[each, _unless_named([name for name in records if records[name] is not own])]
            for each, own in zip(readable, inside, strict=True)
        )
    if all(map(operator.is_, readable, inside)):
        return hint
    if origin is types.UnionType:
        return reduce(operator.or_, readable)
    return origin[readable if len(readable) > 1 else readable[0]]


def _unless_named(others: list[str]) -> object:
    def check(given: object) -> object:
        if isinstance(given, dict) and given.get(TAG) in others:
            raise ValueError(f"this is a {given[TAG]}")
        return given

    return pydantic.BeforeValidator(check)


def _dataclass(hint: Any, copies: dict[Any, Any]) -> Any:
    """A dataclass with a field that needs a stand-in is read as a dict, and then built."""
    if hint not in copies:
        copies[hint] = hint
        hints = typing.get_type_hints(hint, include_extras=True)
        fields = [each for each in dataclasses.fields(hint) if each.init]
        if any(_readable(hints[f.name], copies) is not hints[f.name] for f in fields):
            del copies[hint]
            members = {f.name: _key(hints[f.name], f.default is f.default_factory) for f in fields}
            build = pydantic.AfterValidator(lambda values: hint(**values))
            copies[hint] = Annotated[_typed_dict(hint, members, copies), build]
    return copies[hint]


def _key(hint: Any, required: bool) -> Any:
    return hint if required else typing.NotRequired[hint]


def _typed_dict(original: type, fields: dict[str, Any], copies: dict[Any, Any]) -> Any:
    if original not in copies:
        make: Any = typing_extensions.TypedDict
        copy = copies[original] = make(original.__name__, fields)
        copy.__doc__ = original.__doc__
        copy.__pydantic_config__ = getattr(original, "__pydantic_config__", {})
        # Filled in afterwards, because a field may mention the class itself.
        copy.__annotations__ = {key: _readable(each, copies) for key, each in fields.items()}
    return copies[original]
