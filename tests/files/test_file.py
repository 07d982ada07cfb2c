"""`File`: what it knows of its bytes, and the JSON that gives one."""

import base64
import hashlib
import json
from dataclasses import dataclass

import pytest

from runtime_support import InputError, Shape, plain
from runtime_support.contracts import files
from runtime_support.contracts.files import File
from runtime_support.contracts.shapes import Mismatch

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0"


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (PNG, "image/png"),
        (JPEG, "image/jpeg"),
        (b"GIF89a\1\0\1\0", "image/gif"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "image/webp"),
        (b"%PDF-1.4\n", "application/pdf"),
        (b"GIFT ideas", "text/plain"),
        (b"BMW parts", "text/plain"),
        ("\ufeffcafé".encode(), "text/plain"),
        (b"\0\0\0\x18ftypheic\0\0\0\0", "image/heif"),
    ],
)
def test_the_bytes_tell_the_media_type_whatever_the_name(tmp_path, data, media_type):
    (path := tmp_path / "scan.png").write_bytes(data)
    file = File.from_path(path)
    assert (file.name, file.media_type, file.data) == ("scan.png", media_type, data)


def test_a_stated_media_type_stands_unless_the_bytes_are_another_image():
    assert File(b"a,b", "Text/CSV; charset=utf-8").media_type == "text/csv"
    assert File(JPEG, "image/png").media_type == "image/jpeg"
    assert File(b"\0\0\0\x18ftypheic\0\0\0\0", "image/jpeg").media_type == "image/heif"
    with pytest.raises(InputError, match="is not a media type"):
        File(PNG, "png")


def test_a_name_keeps_no_folder():
    assert File(PNG, name="../../x/scan.png").name == File(PNG, name="C:\\x\\scan.png").name


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 8)
    (path := tmp_path / "big.png").write_bytes(PNG)
    with pytest.raises(InputError, match="'big.png' is over the limit"):
        File.from_path(path)


@dataclass(frozen=True)
class Order:
    scan: File | None
    pages: list[File]


def test_its_json_has_the_hash_and_leads_back_to_the_same_file():
    file, shape = File(PNG, name="a.png"), Shape(Order)
    shown = {"name": "a.png", "media_type": "image/png", "size": len(PNG)}
    shown["sha256"] = hashlib.sha256(PNG).hexdigest()
    order = Order(file, [file])
    assert plain(order) == plain(shape.snapshot(order)) == {"scan": shown, "pages": [shown]}
    assert shape.convert(plain(order)).pages[0] is file
    assert shape.convert(shape.snapshot(order)).scan is file


def test_json_gives_a_file_in_base64():
    sent = {"name": "a.png", "data": base64.encodebytes(PNG * 20).decode()}
    assert Shape(File).convert(sent) == File(PNG * 20, name="a.png")


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        ("scan.png", "Expected a file, got `str`"),
        ({"path": "scan.png"}, "Expected a file"),
        (json.loads(json.dumps(plain(File(PNG)))), "Expected a file"),
        ({"data": "AAAA", "path": "scan.png"}, "no other key"),
        ({"data": 5}, "a string for each"),
        ({"data": "data:image/png;base64,AAAA"}, "not base64"),
    ],
)
def test_neither_a_path_nor_a_hash_gives_a_file(sent, problem):
    with pytest.raises(Mismatch, match=problem):
        Shape(File).convert(sent)
