"""Files as people save them: each gives the rows of a clean one, or a message that names the cause."""

import csv
import datetime
import io
import json
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest

import uqlit
from test_students import fitted
from uqlit.commands.plan import FileLayout
from uqlit.core import limits
from uqlit.data.tables import Source, get_column, read_table
from uqlit.data.writers import write_table

TEXTS = ["NA", "007", 'two\nlines, a; and "quotes"', "café", "null", "=1+1"]
LABELS = ["bad", "good"] * 3
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS)]
FRAME = pd.DataFrame(ROWS)
NUMBERED = datasets.Dataset.from_dict(
    {"text": TEXTS, "label": [0, 1] * 3},
    datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"])),
)
MESSY = [["Reviews, March"], [], [" Text ", "LABEL", "", ""], *FRAME.values.tolist(), ["", ""], []]


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return "\ufeff" + text.getvalue().replace("two\n", "two\r\n")


def workbook(*sheets):
    def write(path):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(path)

    return write


LINES = "\ufeff" + "\r\n".join(map(json.dumps, ROWS)) + "\r\n\r\n"
FORMS = {
    "clean.csv": FRAME.to_csv(index=False),
    "commas.csv": delimited(MESSY),
    "semicolons.CSV": "sep=;\n" + delimited(MESSY, ";")[1:],
    "tabs.csv": delimited(MESSY, "\t"),
    "tabs.tsv": delimited(MESSY, "\t"),
    "export.txt": delimited(MESSY, "\t"),
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 3, "data": ROWS}),
    "pandas.json": FRAME.to_json(),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "clean.parquet": FRAME.to_parquet,
    "numbered.parquet": lambda path: NUMBERED.to_parquet(str(path)),
    "pandas.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "messy.xlsx": workbook([["Notes"]], MESSY),
}


def saved(name, content, folder):
    path = folder / name
    if callable(content):
        content(path)
    elif isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(name, tmp_path):
    path = saved(name, FORMS[name], tmp_path)
    assert FileLayout().read(path) == (TEXTS, LABELS) and read_table(path).shape == (6, 2)


@pytest.mark.parametrize(
    "content", ['NA\r\n\r\n007\r\nGood, but "slow\r\n', '\ufefftext\nNA\n007\nGood, but "slow']
)
def test_one_text_a_line(content, tmp_path):
    assert list(read_table(saved("a.txt", content, tmp_path)).text) == ["NA", "007", 'Good, but "slow']


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "Text, please\nGood\ntext", ["Text, please", "Good", "text"]),
        ("a.txt", "Good, but slow\nBad, but fast", ["Good, but slow", "Bad, but fast"]),
        ("a.txt", "text\nyes,no\nno,yes", ["yes,no", "no,yes"]),
        ("a.csv", "Export\nMarch\nid,text\n1,a", ["a"]),
        ("a.csv", "Export\n\ntext\na", ["a"]),
        ("a.csv", 'text\na\n""\n\nb\n""\n', ["a", "", "b", ""]),
        ("a.csv", "text,label\na,x\n,\nb,y\n,\n,\n", ["a", "", "b"]),
        ("a.xlsx", workbook([["text"], ["a"], [], ["b"], [" "]]), ["a", "", "b"]),
        ("a.jsonl", '{"text": ""}\n{"text": "a"}\n\n{"text": null}\n{}', ["", "a", "", ""]),
        ("a.json", '["a", "", null]', ["a", "", ""]),
        ("a.parquet", pd.DataFrame({"text": ["a", "", None]}).to_parquet, ["a", "", ""]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_every_row_is_read(name, content, texts, tmp_path):
    assert FileLayout().read(saved(name, content, tmp_path)).texts == texts


def test_a_hub_data_set_has_its_label_names(monkeypatch):
    def load(*names, split):
        if (*names, split) != ("some/reviews", "english", "test"):
            raise FileNotFoundError("There is no such data set.")
        return NUMBERED

    monkeypatch.setattr(datasets, "load_dataset", load)
    assert FileLayout().read(Path("hf:some/reviews:english:test")) == (TEXTS, LABELS)
    with pytest.raises(uqlit.InputError, match="hf:NAME:SPLIT"):
        read_table("hf:some/reviews")


def test_columns_from_python():
    teacher = uqlit.ArrayTeacher(NUMBERED["text"], [[[0.9, 0.1]], [[0.1, 0.9]]] * 3, ["good", "bad"])
    for texts, labels in [(TEXTS, LABELS), (FRAME.text, FRAME.label), (NUMBERED["text"], NUMBERED["label"])]:
        assert uqlit.evaluate(teacher.predict(texts), labels)["accuracy"] == 0
    for whole in (FRAME, NUMBERED):
        with pytest.raises(uqlit.InputError, match="not a whole table"):
            teacher.predict(whole)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nok,a\nGood, but slow,b\n", "line 3: 3 cells under 2 columns"),
        ("a.csv", 'text,label\n"never closed,a\nok,b\n', "line 2"),
        ("a.csv", "text,Text\na,b\n", "2 columns named"),
        ("a.csv", "id,type,message\n1,image,Look\n2,text,Great chair\n3,text,Awful", "no column 'text'"),
        ("a.csv", ",type,message\n0,text,Look\n1,image,Great chair", "no column 'text'"),
        ("a.csv", "id,type\n\n1,image\n\n2,text\n\n3,image", "no column 'text'"),
        ("a.csv", "id,tags\n1,image|text|video\n2,a|b|c", "no column 'text'"),
        ("a.csv", "type\nimage\ntext\nvideo", "no column 'text'"),
        ("a.xlsx", workbook([["id", "type"], [1, "text"], [2, "image"]]), "no column 'text'"),
        ("a.tsv", 'id\ttext\n1\tfine\n2\t"Big screen\n3\tok\n4\tit has 27"\n5\tbad', "line 3: a quote"),
        ("a.tsv", 'text\tlabel\n"Big screen\tgood\nit has 27"\tbad\n', "line 2: a quote"),
        ("a.tsv", 'text\tlabel\n"Big screen\nit has 27"\n', "line 2: a quote"),
        ("a.tsv", 'text\n"Big screen\nit has 27"\n', "line 2: a quote"),
        ("a.txt", "id,text,label\n1,good,positive", "looks like a table"),
        ("a.txt", 'Export\n"id";"Text"\n1;good', "looks like a table"),
        ("a.txt", "id\treview\n1\tgood", "looks like a table"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "'text' twice"),
        ("a.csv", "text\n", "no rows"),
        ("a.csv", "", "no column"),
        ("a.csv", "text\ncafé".encode("cp1252"), "--encoding"),
        ("a.csv", "text\ncafé".encode("utf-16"), "--encoding"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", '{"text": "a\\ud83d"}', "half of an emoji"),
        ("a.jsonl", '{"text": ["a"]}', "is a list, not a text"),
        ("a.json", '{"text": ["a", "b"], "label": ["c"]}', "unequal length"),
        ("a.json", "[1, 2]", "holds no rows"),
        ("a.json", "", "is not JSON"),
        ("a.xlsx", "text\na", "not an .xlsx workbook"),
        ("a.xlsx", workbook(MESSY, MESSY), "on the sheets"),
        ("a.xlsx", workbook([["review"], ["a"]]), "found: 'review'"),
        ("a.xls", "", "Save it as .csv or .xlsx"),
        ("a.parquet", FRAME.to_parquet()[:-20], "not a whole Parquet file"),
        ("deep.json", lambda path: path.write_text("[" * 200_000), "levels of JSON nesting"),
        ("deep.jsonl", '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "levels of JSON nesting"),
        ("long.txt", lambda path: path.write_text("a" * (limits.TEXT.most + 1)), "characters in a text"),
        ("wide.csv", lambda path: path.write_text("text" + ",c" * 2000 + "\na"), "2,000 columns"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unclear_file_is_refused(name, content, message, tmp_path):
    with pytest.raises(uqlit.InputError, match=message):
        FileLayout().read(saved(name, content, tmp_path))


def test_a_named_encoding(tmp_path):
    path = saved("a.txt", FORMS["export.txt"].encode("utf-16-le"), tmp_path)
    assert FileLayout(encoding="utf-16").read(path) == (TEXTS, LABELS)


def test_numbers_as_labels_get_their_names(run, model_folder, tmp_path):
    path = saved("a.xlsx", workbook([["text", "label"], ["a", 1], ["b", "1.0"], ["c", 0.0], ["d"]]), tmp_path)
    named = FileLayout(label_names="0=bad, or worse, 1.0=good").read(path)
    assert named.labels == ["good", "good", "bad, or worse", ""]
    command = ["distill", path, "--out", tmp_path / "out", "--model", model_folder, "--epochs", 0]
    assert "--label-names 0=NAME,1=NAME" in run(*command)[2]
    assert "Cannot read --label-names" in run(*command, "--label-names", "bad,good")[2]
    assert run(*command, "--label-names", "0=bad,1=good")[0] == 0
    assert "--label-names" in run("evaluate", tmp_path / "out", path)[2]
    assert run("evaluate", tmp_path / "out", path, "--label-names", "0=bad,1=good")[0] == 0


def test_the_commands_give_the_same_for_every_form(run, encoder, model_folder, sample, tmp_path):
    fitted(encoder, sample).save(tmp_path / "student")
    trust = ["--prompt-column", "text", "--model", model_folder, "--judge", "exact", "--max-new-tokens", 2]
    outputs = set()
    for name, content in FORMS.items():
        path = saved(name, content, tmp_path)
        predicted = run("predict", tmp_path / "student", path)[1].partition("\n")[2].replace("\r", "")
        scored = [json.loads(line) for line in run("trust", path, *trust)[1].splitlines()]
        outputs.add((predicted, tuple((row["prompt"], row["trust"]) for row in scored)))
    assert len(outputs) == 1
    assert [prompt for prompt, _ in outputs.pop()[1]] == TEXTS


AWKWARD = [*TEXTS, " spaced ", "\x1b[2J", "_x0041_", "<b>🙂</b>", "tab\there", "#N/A", "@home", "1e5", "-3"]


@pytest.mark.parametrize("kind", [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"])
def test_tables_survive_a_round_trip(kind, tmp_path):
    table = pd.DataFrame({"text": AWKWARD})
    path = tmp_path / f"out{kind}"
    write_table([table[:4], table[4:]], path)
    marked = [f"'{text}" if text[0] in "=@" and kind in (".csv", ".tsv") else text for text in AWKWARD]
    assert get_column(read_table(path), "text", path) == marked
    if kind == ".xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_parquet_takes_columns_that_change_along_the_file(tmp_path):
    rows = [{"text": "a", "id": 1, "empty": {}}, {"text": "b", "id": "x", "more": {"deep": [1.5]}}]
    source = Source(saved("in.jsonl", "\n".join(map(json.dumps, rows)), tmp_path))
    write_table(source.chunks(1), tmp_path / "out.parquet", source)
    assert read_table(tmp_path / "out.parquet").to_numpy().tolist() == [
        ["a", "1", "{}", None],
        ["b", "x", None, {"deep": [1.5]}],
    ]


@pytest.mark.parametrize("kind", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_dates_pass_through(kind, tmp_path):
    pd.DataFrame({"text": ["a"], "day": [datetime.date(2020, 2, 29)]}).to_parquet(tmp_path / "in.parquet")
    source = Source(tmp_path / "in.parquet")
    write_table(source.chunks(), tmp_path / f"out{kind}", source)
    assert str(read_table(tmp_path / f"out{kind}").day[0]) == "2020-02-29"


TASK = 'labels = ["bad", "très bon"]\nprompts = ["""Review:\n{text}"""]\n'


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TASK.replace("\n", "\r\n"),
        "# Mine\n\n" + TASK.replace("labels", " Labels ").replace('"bad"', '" bad "'),
    ],
)
def test_a_task_file_as_people_save_it(content, tmp_path):
    assert uqlit.Task.load(saved("a.toml", content, tmp_path)) == uqlit.Task(
        ["bad", "très bon"], "Review:\n{text}"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TASK.encode("cp1252"), "--encoding"),
        ("labels = [“bad”, “good”]", "straight quotes"),
        ("labels = [0, 1]", "words in quotes"),
        ('labels = "bad, good"', "list"),
        ('labels = ["bad", "Bad"]', "occurs twice"),
        ('labels = ["a", "b"]\nLabels = ["c", "d"]', "twice"),
        ('label = ["a", "b"]', "unknown key 'label'"),
        (TASK.replace("{text}", "{review}"), "must contain {text}"),
        ("format = 2\n" + TASK, "Upgrade uqlit"),
        ("", "no labels"),
    ],
)
def test_an_unclear_task_file_is_refused(content, message, tmp_path):
    with pytest.raises(uqlit.InputError, match=message):
        uqlit.Task.load(saved("a.toml", content, tmp_path))


def test_distill_learns_from_every_form(run, model_folder, tmp_path):
    """`test_every_form_reads_alike` covers the rows; this is the rest of the way, once for each reader."""
    out = tmp_path / "out"
    flags = ["--out", out, "--model", model_folder, "--epochs", 1, "--recipe", "paper"]
    adapters = set()
    for name in ("semicolons.CSV", "wrapped.json", "numbered.parquet", "messy.xlsx"):
        path = saved(name, FORMS[name], tmp_path)
        assert run("distill", path, *flags)[0] == 0
        adapters.add((out / "adapter" / "adapter_model.safetensors").read_bytes())
    assert len(adapters) == 1
