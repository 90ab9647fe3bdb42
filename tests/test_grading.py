"""Grading answers against references, and judging scores against the verdicts. All cases are model-written."""

import datetime
import io
import json
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import uqlit
from uqlit.checking.grader import grade
from uqlit.core.messages import InputError
from uqlit.data import datasets
from uqlit.data.tables import read_table

# A reference, the responses that give it, and those that do not.
CASES = [
    ("5", ["5", "It is 5.", "five", "5.0", "+5", "5km", "(5)", "**5**", "$5$", "3-5", "5个", "- 5"], []),
    ("5", [], ["15", "-5", "−5", "5.2", "0.5", ".5", "5,000", "1/5", "5:30", "2^5", "5²", "B5", "5th"]),
    (5, [], ["fifty-five", "twenty five", "five hundred", "5 million", "minus five", "five point two", ""]),
    (-5, ["-5", "x=-5", "x = −5", "negative five", "是-5"], ["5", "3-5", "-5.5"]),
    (12.0, ["twelve", "Twelve.", "12", "１２", "十二"], ["1, 2", "1 2", "twelve thousand", "112"]),
    ("twelve", ["12 nerves"], ["21"]),
    (0, ["0", "zero", "0.0"], ["10", "0.1", ""]),
    ("1,000", ["1000", "one thousand", "a thousand", "1e3"], ["1", "1,000,000", "100"]),
    ("0.5", [".5", "1/2", "½", r"$\frac{1}{2}$", "0.50"], ["5", "0.55", "1/0"]),
    ("3/4", ["3/4 time", "0.75"], ["6/8", "4/3"]),
    (1e-7, ["0.0000001"], ["1", "7"]),
    ("1.5 million", ["1,500,000", "one point five million", "150万"], ["1.5", "1.5 billion"]),
    (200, ["between one hundred and two hundred"], ["two hundred and five"]),
    (10**30 + 1, [str(10**30 + 1)], [str(10**30)]),
    (Decimal("2.50"), ["2.5"], ["25"]),
    ("50%", ["50 percent", "fifty per cent"], ["150%", "50 people"]),
    ("$5", ["5 dollars", "$5.00"], ["£5", "$50"]),
    ("1914-1918", ["from 1914 to 1918", "1914–1918"], ["1914"]),
    ("1930s", ["the 1930's"], ["1930", "1940s"]),
    ("July 4, 1776", ["the 4th of July 1776"], ["July 14, 1776"]),
    (datetime.date(1776, 7, 4), ["1776-07-04", "4 July 1776"], ["1776-04-07"]),
    ("third", ["3rd"], ["23rd", "twenty-third", "3"]),
    ("second", ["in seconds", "The second."], ["2", "a minute"]),
    ("(3, 4)", ["(3,4)"], ["(4, 3)"]),
    ("Gödel", ["Godel", "GÖDEL's", "Go\u0308del"], ["Gödelian"]),
    ("Lodz", ["Łódź"], []),
    ("the cell wall", ["Cell walls.", "a cell-wall"], ["cell", "wall", "stem cells", "the wall of a cell"]),
    ("gases", ["a gas"], ["gasoline"]),
    ("virus", ["viruses"], ["antivirus"]),
    ("bacteria", ["a bacterium"], []),
    ("leaf", ["leaves"], []),
    ("bodies", ["the body"], ["antibodies"]),
    ("India", [], ["indium", "Indiana"]),
    ("alkane", ["alkanes"], ["alkene"]),
    ("Ares", ["Ares did."], ["They are."]),
    ("polar", ["It is polar."], ["non-polar", "nonpolar"]),
    ("anion", ["anions"], ["an ion"]),
    ("inorganic", [], ["in organic matter"]),
    ("Moonwalk", ["moon walk"], []),
    ("U.S.A.", ["the USA"], []),
    ("H2O", ["H₂O"], ["H2O2"]),
    ("C", ["C.", "It is c"], ["C++", "C#", "cat"]),
    ("C++", ["in C++."], ["C"]),
    ("T", ["T"], ["I don't know"]),
    ("S", ["S"], ["It's O"]),
    ("A", ["A", "a", "A.", "(A)", "A) Paris", "**A**", "Answer: A", "The answer is A.", "答案是A"], []),
    ("A", [], ["B", "A dog", "It is a B", "B. A mammal", "Paris", "A+", "", "mañana", "A 5 kg mass"]),
    ("the", ["The.", 'The word is "the".'], ["The word is an.", "cat", ""]),
    ("I", ["I", "The symbol is I."], ["I think it is Fe", "Well, I'm not sure", "II", "So I say Fe"]),
    ("He", ["He", "Its symbol is He."], ["He is called Ne.", "Ask who he is"]),
    ("US", ["the US", "US", "the U.S."], ["Tell us.", "Russia"]),
    ("No", ["no", "No, it is not.", "The answer is no.", "False"], ["Yes, no doubt", "I have no idea"]),
    (True, ["True", "Yes."], ["False", "No"]),
    ("The Who", ["The Who", "It was the Who, in 1965"], ["I do not know who sang it"]),
    ("vitamin A", ["Vitamin A is"], ["vitamin C", "vitamin"]),
    ("A minor", ["in A minor"], ["E minor"]),
    ("北京", ["首都是北京。"], ["南京", "北方的京城"]),
    ("五", ["有五个", "5"], ["十五个", "五十", "五点二"]),
    ("统一", ["秦统一六国"], []),
    ("서울", ["수도는 서울입니다"], ["부산"]),
    ("काम", ["यह काम है"], ["कम", "कीमा"]),
    ("Москва", ["Это МОСКВА."], []),
    ("?", ["?", 'It is "?".'], ["What?", ""]),
    ("Mercury (planet)", ["Mercury"], ["planet"]),
    ("iron (III)", ["iron(III)"], ["iron (II)"]),
    ("Latin Language", ["Latin"], ["language"]),
    ("Chile and Argentina", ["Argentina and Chile"], ["Chile"]),
    ("heat or light", ["light"], ["sound"]),
    (["Rome", None, 7], ["rome", "seven"], ["Milan", "None"]),
]


@pytest.mark.parametrize(("reference", "right", "wrong"), CASES, ids=[str(case[0]) for case in CASES])
def test_a_response_is_right_if_it_gives_the_reference(reference, right, wrong):
    responses = right + wrong
    verdicts = grade(responses, [reference] * len(responses))
    assert [response for response, verdict in zip(responses, verdicts) if verdict == 1] == right


def test_every_reference_gives_itself():
    references = [case[0] for case in CASES if isinstance(case[0], str)] + ["The The", "To be or not to be"]
    assert [text for text in references if not grade([text], [text])[0]] == []


def test_a_row_without_a_reference_has_no_verdict():
    missing = [None, "", " ", np.nan, pd.NA, pd.NaT, [], [""], "[]", np.array([])]
    assert np.isnan(grade(["Rome"] * len(missing), missing)).all()
    assert grade([None, 5], ["Rome", "five"]).tolist() == [0, 1]


@pytest.mark.parametrize("form", ["json in csv", "list in csv", "array in csv", "parquet", "jsonl"])
def test_lists_of_references_survive_a_file(form, tmp_path):
    lists = [["Rome", "l'Urbe"], ["Paris"], ["Bern", "Berne"]]
    cells = {"json in csv": map(json.dumps, lists), "array in csv": map(np.array, lists)}.get(form, lists)
    table = pd.DataFrame({"text": ["L'Urbe", "Rome", "Bern"], "answers": list(cells)})
    path = tmp_path / f"rows.{form.split()[-1]}"
    if form == "parquet":
        table.to_parquet(path)
        assert grade(table.text, pd.read_parquet(path).answers).tolist() == [1, 0, 1]
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_csv(path, index=False)
    assert grade(table.text, read_table(path).answers).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("responses", "references", "message"),
    [
        (["a", "b"], ["a"], "1 references for 2 responses"),
        (["a"], "a", "references must be a list"),
        ("a", ["a"], "responses must be a list"),
        (["a"], [{"text": ["a"]}], "row 1 is a dict"),
    ],
)
def test_bad_references_are_refused(responses, references, message):
    with pytest.raises(InputError, match=message):
        grade(responses, references)


@pytest.mark.parametrize("piece", ["9", "1,", "1.", "$ ", "a ", "hundred ", "(", "[", "一", "[''", " "])
def test_a_degenerate_text_is_graded_quickly(piece):
    text = piece * 3000 + "]"
    start = time.process_time()
    assert grade([text, "Paris"], ["Paris", text]).tolist() == [0, 0]
    assert time.process_time() - start < 2


def test_the_question_sets_come_from_their_sources(monkeypatch):
    systems = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
    replies = {f"answer_{name}": name for name in systems} | {f"judge_{name}": True for name in systems}
    trivia = [
        {"question": f"Q{n}", "golden_answer": "a/b", "improper": n < 50, **replies} for n in range(1100)
    ]
    for row in trivia:
        row["judge_fid"] = "nan" if row["improper"] else False
    files = {"TQ.json": trivia, "trainmodel.json": [{"qId": "1", "qText": "why?", "answers": ["x", "y"]}]}
    monkeypatch.delenv("UQLIT_DATA", raising=False)
    monkeypatch.setattr(datasets, "_download", lambda url: io.StringIO(json.dumps(files[url.split("/")[-1]])))

    assert uqlit.load_benchmark("webquestions").to_dict("records") == [
        {"prompt": "why?", "answers": ["x", "y"]}
    ]
    train, test = (uqlit.load_benchmark("evouna", split) for split in ("train", "test"))
    assert len(train) == len(test) == 2000 and set(train.prompt).isdisjoint(test.prompt)
    assert (train.response == train.system).all() and (train.correct == (train.system != "fid")).all()
    assert train.answers[0] == ["a", "b"]
