"""A form that is sent as it was shown gives its default, whatever the type."""

import random
from collections import defaultdict

from threadlang.server.forms import Form

NULL = {"type": "null"}
SCALARS = [
    ({"type": "string"}, ["", " a ", "\nb\r\nc", "none", "é\0"]),
    ({"type": "integer"}, [0, -3, 2**63 + 1]),
    ({"type": "number"}, [0.0, 1e-7, 2.5]),
    ({"type": "boolean"}, [True, False]),
    ({"type": "string", "enum": ["no", "yes"]}, ["no", "yes"]),
]


def record(rng, depth, tag=None):
    members = {f"f{at}": typed(rng, depth - 1) for at in range(rng.randrange(3))}
    if tag:
        members = {"type": ({"type": "string", "enum": [tag]}, lambda: tag), **members}
    schema = {"type": "object", "properties": {key: each[0] for key, each in members.items()}}
    return schema, lambda: {key: make() for key, (_, make) in members.items()}


def typed(rng, depth):
    """A schema, and a function that makes values of it."""
    kind = rng.choice(["scalar", "list", "record", "union"] if depth else ["scalar"])
    if kind == "scalar":
        schema, values = rng.choice(SCALARS)
        members = [(schema, lambda: rng.choice(values))]
    elif kind == "list":
        items, make = typed(rng, depth - 1)
        schema = {"type": "array", "items": items}
        members = [(schema, lambda: [make() for _ in range(rng.randrange(3))])]
    else:
        members = [record(rng, depth, tag) for tag in ([None] if kind == "record" else "AB")]
    if rng.random() < 0.3:
        members.append((NULL, lambda: None))
    schema = {"anyOf": [each for each, _ in members]} if members[1:] else members[0][0]
    return schema, lambda: rng.choice(members)[1]()


def send(field, posted):
    """What a browser posts."""
    if field.kind == "list":
        for at in range(len(field.parts)):
            posted[field.name].append(str(at))
    elif field.kind != "record" and (field.kind != "checkbox" or field.value == "yes"):
        text = field.value.replace("\r\n", "\n").replace("\n", "\r\n").replace("\0", "\ufffd")
        posted[field.name] = [text]
    if field.is_empty_text:
        posted["empty"].append(field.name)
    for part in field.parts:
        send(part, posted)
    return posted


def test_an_untouched_form_gives_its_default():
    rng = random.Random(1)
    for _ in range(500):
        schema, make = typed(rng, 3)
        form = Form(schema, default := make())
        assert repr(form.value(send(form.fields(default), defaultdict(list)))) == repr(default)


def test_a_form_with_an_added_item_can_be_shown_whatever_the_item_is():
    rng = random.Random(2)
    for _ in range(200):
        form = Form({"type": "array", "items": typed(rng, 2)[0]}, None)
        assert len(form.fields(form.value({"add": ["value"]})).parts) == 1
