"""`threadlang mcp`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated

from runtime_support import McpTool, SchemaField, SchemaType
from runtime_support.limits import DEFAULT_MCP_SECONDS, MAX_STRING_CHARS

from ..syntax.formatter import format_source
from ..syntax.names import is_name, is_tool_name
from ..terminal import note, printable, shortened, write_result
from .commands import Argument, UsageError
from .flags import McpTimeoutFlag, open_server
from .shell import shell_line


def mcp(
    words: Annotated[
        list[str], Argument(metavar="COMMAND_OR_URL", help="Quote a command that has flags.")
    ],
    mcp_timeout: McpTimeoutFlag = DEFAULT_MCP_SECONDS,
) -> None:
    """Print the declarations of an MCP server's tools, to paste or import.

    A tool `writes` unless its server marks it read-only, and is `idempotent` if it says so.
    """
    offered = open_server(words[0] if len(words) == 1 else shell_line(words), mcp_timeout)
    tools = []
    for name in offered.names():
        if is_tool_name(name) and isinstance(tool := offered.get(name), McpTool):
            tools.append(tool)
        else:
            note(f"warning: {name!r} is left out, since a workflow cannot name such a tool")
    if not tools:
        raise UsageError(f"{offered} has no tools to declare")
    write_result(declarations(tools).rstrip("\n"))


def declarations(tools: Iterable[McpTool]) -> str:
    writer = _Writer()
    declared = [writer.tool(tool) for tool in tools]
    return format_source("\n\n".join([*writer.records.values(), *declared]))


class _Writer:
    def __init__(self) -> None:
        self.records: dict[str, str] = {}
        self._names: dict[int, str] = {}
        """By the id of a record's fields, which all references to one schema share."""

    def tool(self, tool: McpTool) -> str:
        spec = tool.spec
        name = spec.name if is_name(spec.name) else _quoted(spec.name)
        parameters = self._members(tool.takes.fields, spec.name)
        returns = self._type(tool.gives, f"{spec.name} result")
        effects = " writes" + " idempotent" * spec.idempotent if spec.side_effects else ""
        return f"{_doc(spec.description)}tool {name}({parameters}) -> {returns}{effects}"

    def _members(self, fields: Mapping[str, SchemaField], owner: str) -> str:
        members = []
        for name, field in fields.items():
            type_ = replace(field.type, nullable=field.type.nullable or not field.required)
            doc = _doc(f"{type_.doc}\n{_json_note(type_)}")
            members.append(f"{doc}{name}: {self._type(type_, f'{owner} {name}')}")
        if any(member.startswith("///") for member in members):
            return "\n{}\n".format(",\n".join(members))
        return ", ".join(members)

    def _type(self, type_: SchemaType, place: str) -> str:
        if type_.item:
            text = f"[{self._type(type_.item, place)}]"
        elif type_.fields:
            text = self._record(type_, place)
        elif type_.labels and all(label.isprintable() for label in type_.labels):
            text = " | ".join(map(_quoted, dict.fromkeys(type_.labels)))
        else:
            text = type_.kind if type_.kind in ("int", "float", "bool") else "string"
        return text + "?" * type_.nullable

    def _record(self, type_: SchemaType, place: str) -> str:
        if id(type_.fields) not in self._names:
            words = re.findall(r"[A-Za-z0-9]+", type_.title or place)
            base = "".join(word[0].upper() + word[1:] for word in words)
            name = base = base if is_name(base) else f"Record{base}"
            members, number = self._members(type_.fields, base), 1
            while self.records.setdefault(name, text := f"type {name} {{ {members} }}") != text:
                number += 1
                name = f"{base}{number}"
            self._names[id(type_.fields)] = name
        return self._names[id(type_.fields)]


def _json_note(type_: SchemaType) -> str:
    if type_.item:
        return _json_note(type_.item).replace("Written", "Each is written")
    if type_.kind != "json":
        return ""
    return "Written as text or JSON." if type_.takes_text else "Written as JSON."


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))


def _doc(text: str) -> str:
    lines = shortened(printable(text), MAX_STRING_CHARS // 2).strip().splitlines()
    return "".join(f"/// {line.strip()}".rstrip() + "\n" for line in lines)
