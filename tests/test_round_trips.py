"""Every row that goes into `predict` comes out, with its values as they were."""

import csv
import json
import math
import random
import stat
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill
from openpyxl.utils.escape import unescape
from pyarrow import parquet

import uqlit
from test_formats import NUMBERED
from test_students import fitted

KINDS = [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"]
PIECES = [
    "text",
    "NA",
    "null",
    "00501",
    "1e5",
    "café",
    "🙂",
    '"',
    '27"',
    "'",
    ",",
    ";",
    "|",
    "\\",
    " ",
    "#N/A",
]
PIECES += ["\r", "\r\n", "\n", "\u2028", "\x85", "<b>", "&amp;"]
VALUES = {
    "id": [1234567890123456789, -(2**62), 7],
    "count": [0, -3, 501],
    "share": [0.1 + 0.2, 1e-300, -2.5],
    "flag": [True, False],
    "day": [date(2024, 2, 29), date(1999, 12, 31)],
    "moment": [datetime(2024, 2, 29, 13, 5, 9)],
}
# The columns that a format has no type for, and so holds as text
AS_TEXT = {".csv": VALUES, ".tsv": VALUES, ".jsonl": ["day", "moment"], ".parquet": [], ".xlsx": []}


@pytest.fixture(scope="module")
def student(encoder, sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    fitted(encoder, sample).save(folder)
    return folder


def awkward_rows(seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randrange(4)))

    def value(name):
        return chance.choice([*VALUES[name], None])

    rows = [{"text": text(), **{name: value(name) for name in VALUES}, "note": text()} for _ in range(30)]
    return [{**row, "last": f"row {number}"} for number, row in enumerate(rows)]


def as_held(rows, kind):
    """`rows`, as a file of this kind holds them."""

    def held(name, value):
        if value in (None, ""):
            return None
        is_long = kind == ".xlsx" and name == "id" and abs(int(value)) > 10**15
        return str(value) if is_long or name in AS_TEXT[kind] else value

    return [{name: held(name, value) for name, value in row.items()} for row in rows]


def write(rows, path):
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows), "utf-8")
    elif path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append([v.replace("\r", "_x000D_") if isinstance(v, str) else v for v in row])
        for cell in (cell for row in book.active for cell in row if isinstance(cell.value, float)):
            cell.value, cell.data_type = repr(cell.value), "n"  # with all 17 digits
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(table)


def sheet_value(cell):
    if cell.number_format == "yyyy-mm-dd":
        return cell.value.date()
    return unescape(cell.value) if isinstance(cell.value, str) else cell.value


def read(path):
    """The rows of a file, by a reader that is not uqlit's."""
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = ([sheet_value(cell) for cell in row] for row in openpyxl.load_workbook(path).active)
        return [dict(zip(header, row)) for row in rows]
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("given", KINDS)
def test_awkward_tables_go_from_every_format_to_every_format(given, seed, run, student, tmp_path):
    rows = as_held(awkward_rows(seed), given)
    write(rows, tmp_path / f"in{given}")
    for wanted in KINDS:
        out = tmp_path / f"out{wanted}"
        status, _, errors = run("predict", student, tmp_path / f"in{given}", "--out", out)
        assert status == 0, errors
        found = read(out)
        expected = as_held(rows, wanted)
        if (given, wanted) == (".xlsx", ".parquet"):  # short and long ids share one column
            expected = [{**row, "id": row["id"] and str(row["id"])} for row in expected]
        inputs = [{name: None if row[name] == "" else row[name] for name in rows[0]} for row in found]
        assert repr(inputs) == repr(expected), wanted  # by `repr`, 1 is not True
        assert [row["status"] == "empty" for row in found] == [
            not (row["text"] or "").strip() for row in rows
        ]


def test_a_workbook_keeps_its_number_formats(run, student, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "postcode", "share"])
    book.active.append([1984, 501, 0.25])
    book.active["B2"].number_format = "00000"
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "in.xlsx")
    for kind in (".xlsx", ".jsonl", ".csv"):
        assert run("predict", student, tmp_path / "in.xlsx", "--out", tmp_path / f"out{kind}")[0] == 0
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][:3]
    assert [(c.value, c.number_format) for c in cells] == [(1984, "General"), (501, "00000"), (0.25, "0%")]
    assert read(tmp_path / "out.jsonl")[0]["postcode"] == read(tmp_path / "out.csv")[0]["postcode"] == "00501"


def test_parquet_rounds_nothing(run, student, tmp_path):
    rows = [
        {"text": "a", "x": 2**60 + 1, "y": 1.5, "z": math.inf},
        {"text": "b", "x": 0.5, "y": True, "z": 1},
    ]
    write(rows, tmp_path / "in.jsonl")
    assert run("predict", student, tmp_path / "in.jsonl", "--out", tmp_path / "out.parquet")[0] == 0
    found = [[row[name] for name in "xyz"] for row in read(tmp_path / "out.parquet")]
    assert found == [[str(2**60 + 1), "1.5", math.inf], ["0.5", "true", 1.0]]

    moment = pd.Timestamp("2024-02-29 13:05:09.123456789", tz="UTC")
    pd.DataFrame({"text": ["a"], "at": [moment]}).to_parquet(tmp_path / "in.parquet")
    assert run("predict", student, tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")[0] == 0
    assert read(tmp_path / "out.parquet")[0]["at"] == moment


@pytest.mark.parametrize("command", ["trust", "check"])
def test_answers_keep_their_fields(command, run, model_folder, tmp_path):
    row = {"prompt": "Why?\r\nSay.", "response": 42, "day": date(2024, 2, 29), "count": 3}
    write([{**row, "prompt": None}, row], tmp_path / "in.xlsx")
    flags = ["--model", model_folder, "--judge", "exact", "--max-new-tokens", 2]
    for kind, day in [(".jsonl", "2024-02-29"), (".parquet", row["day"])]:
        assert run(command, tmp_path / "in.xlsx", *flags, "--out", tmp_path / f"out{kind}")[0] == 0
        empty, found = read(tmp_path / f"out{kind}")
        assert empty["status"] == "empty"
        assert [found[name] for name in row] == [row["prompt"], "42", day, 3]


@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_table_may_be_its_own_output_and_stays_private(kind, run, student, tmp_path):
    path = tmp_path / f"rows{kind}"
    write([{"text": "fine", "id": "007"}], path)
    path.chmod(0o600)
    assert run("predict", student, path, "--out", path)[0] == 0
    assert [(row["id"], row["status"]) for row in read(path)] == [("007", "ok")]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def workbook_with(change):
    def save(path):
        book = openpyxl.Workbook()
        book.active.append(["text", "count"])
        book.active.append(["fine", 1])
        change(book.active)
        book.save(path)

    return save


@pytest.mark.parametrize(
    ("kind", "save", "lost"),
    [
        (".xlsx", workbook_with(lambda sheet: sheet.parent.create_sheet()), "other sheets"),
        (".xlsx", workbook_with(lambda sheet: sheet.append(["more", "=B2+1"])), "formulas"),
        (".xlsx", workbook_with(lambda sheet: sheet.insert_rows(1)), "title"),
        (".xlsx", workbook_with(lambda s: setattr(s["A2"], "comment", Comment("Why?", "me"))), "comments"),
        (".xlsx", workbook_with(lambda s: setattr(s["A2"], "fill", PatternFill("solid"))), "formatting"),
        (".csv", lambda path: path.write_text("March\nid,text\n1,fine"), "title"),
        (".csv", lambda path: path.write_text("text\n@home"), "apostrophe"),
        (".parquet", lambda path: NUMBERED.to_parquet(str(path)), "numbers of the labels"),
    ],
)
def test_an_input_that_holds_more_is_not_replaced(kind, save, lost, run, student, tmp_path):
    path = tmp_path / f"rows{kind}"
    save(path)
    before = path.read_bytes()
    (tmp_path / f"link{kind}").symlink_to(path)
    status, _, errors = run("predict", student, path, "--out", tmp_path / f"link{kind}")
    assert status != 0 and lost in errors
    assert path.read_bytes() == before


def test_saving_again_keeps_a_student_private(student, tmp_path):
    loaded = uqlit.load(student)
    loaded.save(tmp_path / "out")
    (tmp_path / "out").chmod(0o700)
    (tmp_path / "out" / "head.safetensors").chmod(0o640)
    loaded.save(tmp_path / "out")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o700
    assert stat.S_IMODE((tmp_path / "out" / "head.safetensors").stat().st_mode) == 0o640


def test_the_working_folder_is_not_replaced(student, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(uqlit.InputError, match="you are in it"):
        uqlit.load(student).save(".")


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "config.json"])
def test_a_student_that_lacks_a_file_is_refused(name, student, tmp_path):
    uqlit.load(student).save(tmp_path / "out")
    (tmp_path / "out" / "encoder" / name).unlink()
    with pytest.raises(uqlit.InputError, match="Cannot load the student"):
        uqlit.load(tmp_path / "out")
