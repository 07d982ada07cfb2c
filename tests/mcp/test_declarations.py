"""Whatever schemas a server has, its declarations compile and its values fit them."""

from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from runtime_support.tools.mcp import McpTool
from runtime_support.tools.mcp_schema import from_server, read_schema, to_server
from tests.support import examples
from threadlang.cli.mcp import declarations
from threadlang.frontend import analyze

words = st.sampled_from(
    ["a", "A", "a-b", "a_b", "2", "", "type", "string", "result", 'x"\\\n', "é²", "\x1b", "/ x"]
)
leaves = st.one_of(
    st.sampled_from([True, {}, {"$ref": "#"}, {"$ref": "#/properties/a"}, {"type": ["null"]}]),
    st.builds(dict, type=st.sampled_from(["string", "integer", "number", "null", "object"])),
    st.builds(dict, enum=st.lists(words | st.none() | st.integers(0, 1), max_size=3)),
)


def objects(inner):
    properties = st.dictionaries(words, inner, max_size=3)
    parts = {"required": st.lists(words, max_size=2), "title": words, "description": words}
    return st.builds(dict, type=st.just("object"), properties=properties, **parts)


schemas = st.recursive(
    leaves,
    lambda inner: (
        objects(inner)
        | st.builds(dict, type=st.just("array"), items=inner)
        | st.builds(dict, anyOf=st.lists(inner, max_size=3))
    ),
    max_leaves=6,
)


def errors(name, takes, gives):
    listed = types.Tool(name=name, description=name, input_schema=takes, output_schema=gives)
    text = declarations([McpTool(None, listed)])
    return analyze(text + '\nthread T { emit text { "" } }').errors


@examples(60)
@given(st.sampled_from(["a", "a-b", "2", "type", "é²", "a b"]), objects(schemas), objects(schemas))
def test_declarations_compile(name, takes, gives):
    assert errors(name, takes, gives) == ()


def test_a_schema_that_is_too_deep_becomes_json():
    schema = {"type": "string"}
    for _ in range(40):
        schema = {"type": "object", "properties": {"a": {"type": "array", "items": schema}}}
    assert errors("deep", schema, schema) == ()


def test_keys_that_are_no_names_and_optional_arguments():
    properties = {"dry-run": {"type": "boolean"}, "limit": {"type": "integer"}}
    taken = read_schema({"properties": properties})
    assert to_server({"dry_run": True, "limit": None}, taken) == {"dry-run": True}
    assert from_server({"dry-run": True, "more": 1}, taken) == {"dry_run": True}
