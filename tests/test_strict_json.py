import pytest

from threadlang.strict_json import InvalidJSON, read_json


def test_numbers_can_be_read_as_they_were_written():
    document = b'\xef\xbb\xbf[3.10, 0.00001, -0, 1E3, 12, true, "x"]'
    assert read_json(document) == [3.1, 1e-5, 0, 1000.0, 12, True, "x"]
    written = ["3.10", "0.00001", "-0", "1E3", "12", True, "x"]
    assert read_json(document, numbers_as_text=True) == written


@pytest.mark.parametrize(
    "document, message",
    [
        ('{"a": [1, {"b": 1, "b": 2}]}', r"`b` appears twice in \$\.a\[1\]$"),
        ('{"a": {"b": 1, "b": 2}, "a": 3}', r"`a` appears twice in \$$"),
        ("[NaN]", "`NaN` is not a finite number"),
        ("[1e999]", "`1e999` is not a finite number"),
        ("1" * 5000, "too many digits"),
        ("[" * 100_000, "nested too deeply"),
        (b'"caf\xe9"', "not UTF-8 text: see byte 5"),
        ('{\n"a": }', "line 2, column 6"),
    ],
    ids=range(8),
)
def test_a_refusal_names_its_cause(document, message):
    with pytest.raises(InvalidJSON, match=message):
        read_json(document)
