"""Rows and results as spreadsheets and other programs save them."""

import csv
import json

import pytest

from tests.cli.workflows import HELLO, TYPED
from tests.files.samples import with_files

ORDER = """type Order { item: string, count: int, price: float?, rush: bool, tags: [string] }
thread Orders {
  inputs { item: string, count: int = 1, price: float?, rush: bool = false, tags: [string] = [] }
  emit value {
    Order(item = inputs.item, count = inputs.count, price = inputs.price, rush = inputs.rush,
          tags = inputs.tags)
  }
}
"""
CLEAN = 'item,count,price,rush\n"007,\n""é""",2,1.5,true\ntea,,,\n'
ORDERS = [
    {"item": '007,\n"é"', "count": 2, "price": 1.5, "rush": True, "tags": []},
    {"item": "tea", "count": 1, "price": None, "rush": False, "tags": []},
]


@pytest.fixture
def batch(cli, write):
    def batch(rows, *more, source=ORDER, name="rows.csv"):
        write("flow.thread", source)
        return cli("batch", "flow.thread", "--inputs", write(name, rows), "--store=runs.db", *more)

    return batch


def outputs(done):
    assert done.code == 0, done.err
    return [json.loads(line)["output"] for line in done.out.splitlines()]


@pytest.mark.parametrize(
    "rows",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        'item;count;price;rush\n"007,\n""é""";2;1,5;TRUE\ntea;;;\n',
        'item\tcount\tprice\trush\n"007,\n""é"""\t 2 \t1.5\tTrue\ntea\n',
        'sep=|\nrush|price|count|item\nTRUE|1.5|2.00|"007,\n""é"""\n|||tea',
        '\n,,,,\n Item , count,PRICE,"rush",\n"007,\n""é""",2,1.5,true,\n,,,,\n\ntea,,,,\n, ,,,\n',
    ],
)
def test_csv_is_read_however_it_was_saved(batch, rows):
    assert outputs(batch(rows)) == ORDERS


def test_a_cell_may_be_large_or_hold_json(batch):
    [order] = outputs(batch(f'item,tags\n{"x" * 200_000},"[""a""]"\n'))
    assert (len(order["item"]), order["tags"]) == (200_000, ["a"])


@pytest.mark.parametrize(
    "rows, message",
    [
        ("item;price\na;1.234", "could have thousands or decimals"),
        ('item,price\na,"1,234"', "could have thousands or decimals"),
        ("item,count\na,1.000", "could have thousands or decimals"),
        ("item,count\na,1.23457E+11", "is not a plain whole number"),
        ("item,price\na,$5", "`$5` of price is not a plain number"),
        ("item,rush\na,maybe", "is not true or false"),
        ("item\na,b", "column 2 holds `b` and has no name"),
        ("item,count\nitem,count", "repeats the header"),
    ],
)
def test_a_cell_is_never_guessed_at(batch, rows, message):
    code, out, err = batch(rows + "\nfine\n")
    assert [json.loads(line)["status"] for line in out.splitlines()] == ["invalid", "completed"]
    assert code == 1 and err.startswith("rows.csv:2: ") and message in err


@pytest.mark.parametrize(
    "rows, message",
    [
        ("Orders of May\nitem\na", "no column for `item`"),
        ("item,cuont\na,2", "not inputs: `cuont`"),
        ("item,Item\na,b", "the column `item` twice"),
        ('item\na\n"b\nc\n', "line 3: a quote is never closed"),
        ("item\na\né".encode("cp1252"), "not UTF-8 text: see line 3"),
        ("item\na".encode("utf-16"), "not UTF-8 text"),
        ("item,count\n", "holds no rows"),
        ("", "holds no rows"),
    ],
)
def test_a_wrong_file_is_refused_before_any_row_runs(batch, rows, message):
    code, out, err = batch(rows)
    assert (code, out) == (2, "") and message in err


def test_results_in_csv_keep_text_as_text(batch):
    guarded = ["=1+1", " @SUM(A1)", "-2+3", "\t=A1", "+A1"]
    plain = ["42", "-2", "+4930123", "007", "3.10", "1e5", "1" * 16, "1/2", "'tis", 'é, "x";\ny']
    rows = "".join(json.dumps({"item": item, "count": -3}) + "\n" for item in guarded + plain)
    assert batch(rows + "{}", "-o", "out.csv", name="rows.jsonl").code == 1
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        *results, invalid = csv.DictReader(file)
    assert [row["output.item"] for row in results] == [f"'{item}" for item in guarded] + plain
    assert {(row["status"], row["output.count"], row["output.tags"]) for row in results} == {
        ("completed", "-3", "[]")
    }
    assert (invalid["line"], invalid["error"]) == ("16", "missing input: item")


@pytest.mark.parametrize("number", ["3.10", "0.00001", "-0", "1E3", "1e999"])
def test_a_number_given_for_text_stays_as_it_was_written(batch, cli, number):
    done = batch(f'{{"name": {number}}}', source=HELLO, name="rows.jsonl")
    assert outputs(done) == [f"Hello, {number}"]
    assert cli("flow.thread", "--inputs", "rows.jsonl").out == f"Hello, {number}\n"


def test_spaces_around_a_label_do_not_count(batch):
    orders = outputs(batch("item, size, note\ntea, l, hot\nmilk, ,\n", source=TYPED))
    assert [(order["size"], order["note"]) for order in orders] == [("l", " hot"), ("s", None)]


def test_a_file_that_changes_during_a_batch_is_not_run_as_the_old_one(cli, write):
    tool = "tool pay(scan: file) -> string writes"
    step = "step s { tool pay { scan = inputs.scan } }"
    write("t.thread", with_files(step, "text { steps.s.output }", inputs="scan: file", before=tool))
    write("rows.csv", "\n".join(["scan", *(str(write(name, name)) for name in "abcdefgh")]))
    paying = """from pathlib import Path
def pay(scan):
    print("paid", scan.data.decode())
    if scan.name == "a":
        Path("g").write_text("edited")
        Path("h").unlink()
    return "ok"
"""
    files = "t.thread", "--inputs", "rows.csv", "--store", "s.db"
    batch = "batch", *files, "--tools", write("paying.py", paying), "--concurrency", 1
    first = cli(*batch).err
    assert "rows.csv:8: a file of this row was changed" in first
    assert "rows.csv:9: input scan: cannot read the file" in first
    assert (first + cli(*batch).err).count("paid edited") == 1
