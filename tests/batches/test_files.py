import csv
import io
import json
import re
import tempfile
import tracemalloc
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, TypedDict

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from orchestrator import START, StateGraph
from orchestrator.client.batches import FileOptions
from orchestrator.client.batches.checking import CheckedRows
from orchestrator.client.batches.columns import Columns
from orchestrator.client.batches.delimited import read_delimited
from orchestrator.client.batches.files import read_file
from orchestrator.client.inputs import InputRules
from orchestrator.errors import InvalidInput
from orchestrator.graph.manifest import describe


class Order(BaseModel):
    code: str
    count: int
    price: float = 0
    due_date: date | None = None
    at: datetime | None = None
    exact: Decimal = Decimal(0)
    urgent: bool = False
    size: Literal["small", "large"] = "small"
    tags: list[str] = []


class Note(TypedDict):
    text: str


def manifest_of(schema):
    return describe("graph", StateGraph(schema).add_node("node", lambda state: {}).add_edge(START, "node").compile())


MANIFESTS = {schema: manifest_of(schema) for schema in (Order, Note, dict)}
CLEAN = [{"code": "007", "count": 12, "price": 1.5}, {"code": "Zoë\n2", "count": 3, "price": 1234.25}]
CSV = 'code,count,price\n007,12,1.5\n"Zoë\n2",3,1234.25\n'
JSONL = "".join(json.dumps(row) + "\n" for row in CLEAN)


@pytest.fixture
def read(tmp_path):
    async def read(name, content=None, schema=Order, part=1, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with tempfile.TemporaryFile() as spool:
            rows = CheckedRows(InputRules(MANIFESTS[schema]), spool)
            await rows.take(read_file(tmp_path / name, MANIFESTS[schema], FileOptions(**options)), name)
            return [row[part] for row in rows]

    return read


SAVED_FORMS = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": 'sep=;\ncode;count;price\n007;12;1,5\n"Zoë\n2";3;1.234,25',
    "titles.csv": "Orders, April\n,,\n\n" + CSV + ",,\n\n",
    "headers.csv": CSV.replace("code,count,price", " CODE ,Count,\xa0Price"),
    "typed.csv": '"code", "count", "price"\n007, 12, 1.5\n"Zoë\n2", 3, "1,234.25"\n',
    "margins.csv": ',code,count,price,\n, 007 ,12.0,1.5,\n,"Zoë\n2",3,1234.25,\n',
    "joined.csv": CSV.replace("1.5\n", "1.5\n\ufeffcode,count,price\n"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "tabs.csv": CSV.replace(",", "\t"),
    "clean.jsonl": JSONL,
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace("code", "Code"),
    "list.json": json.dumps(CLEAN, indent=2),
    "lines.json": JSONL.replace("12,", '"12",'),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
async def test_a_file_as_people_save_it_gives_the_same_runs(read, name):
    assert json.dumps(await read(name, SAVED_FORMS[name])) == json.dumps(CLEAN)


@pytest.mark.parametrize(
    ("column", "cell", "options", "value"),
    [
        ("price", "1.234", {}, 1.234),
        ("price", "1,234", {"decimal": ","}, 1.234),
        ("price", "1,234", {"decimal": "."}, 1234),
        ("price", "-1\u202f234,5", {}, -1234.5),
        ("price", "1,234,567", {}, 1234567),
        ("price", "0,125", {}, 0.125),
        ("exact", "0.10", {}, "0.10"),
        ("due_date", "23/04/2027", {}, "2027-04-23"),
        ("due_date", "4/23/2027", {}, "2027-04-23"),
        ("due_date", "03/04/2027", {"dates": "dmy"}, "2027-04-03"),
        ("due_date", "03/04/2027", {"dates": "mdy"}, "2027-03-04"),
        ("due_date", "April 3rd, 2027", {}, "2027-04-03"),
        ("at", "4/23/2027 12:05 AM", {}, "2027-04-23T00:05:00"),
        ("at", "2027-04-23T14:30:00Z", {}, "2027-04-23T14:30:00+00:00"),
        ("urgent", "Yes", {}, True),
        ("size", " LARGE", {}, "large"),
        ("tags", "[]", {}, []),
    ],
)
async def test_the_schema_decides_a_cells_type(read, column, cell, options, value):
    rows = await read("a.csv", f'code,count,{column}\n1e3,007,"{cell}"\n', **options)
    assert rows == [{"code": "1e3", "count": 7, column: value}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'code,count\na,1\nb,"1,234"', "Line 3, column 'count': '1,234' is 1234 or a fraction"),
        ("a.csv", "code,count\na,1.000", "'1.000' is 1000 or a fraction"),
        ("a.csv", "code;count;price\na;1;1.234", "'1.234' is 1234 or a fraction"),
        ("a.tsv", "code\tcount\tprice\na\t1\t1.234\nb\t1\t2,5", "also has decimal commas"),
        ("a.csv", "code,count,due date\na,1,03/04/2027", "column 'due date': '03/04/2027' is 03 April or 04 March"),
        ("a.jsonl", '{"code": "a", "count": 1, "due_date": "03/04/2027"}', "Line 1, key 'due_date'"),
        ("a.csv", "code,count,due_date\na,1,23/04/27", "year of four digits"),
        ("a.csv", "code,count\na,1.5", "'1.5' is not a whole number"),
        ("a.csv", "code,count\na,1.23457E+15", "lost digits"),
        ("a.csv", "code,count,price\na,1,NaN", "'NaN' is not a number"),
        ("a.csv", "code,count\na,", "Line 2, column 'count': The cell is empty"),
        ("a.csv", "code,count\na,1,b", "Line 2: The cell 'b' has no header"),
        ("a.csv", "code,count,price\na,1", "Line 2: It has 2 of the header's 3 cells"),
        ("a.csv", 'code,count\n"a,1\nb,2\n', "Line 2 has a quote that is not closed"),
        ("a.csv", "code,count\na,1\nTotal,1", "Line 3: It looks like the totals"),
        ("a.csv", "code,count,prise\na,1,2", "no input field 'prise'. Did you mean 'price'?"),
        ("a.csv", "code,count,Code\na,1,b", "are both 'code'"),
        ("a.csv", "code,price\na,1", "required field 'count'"),
        ("a.csv", "a,1\nb,2", "No header names an input field"),
        ("a.csv", "code,count\n", "There are no rows"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.jsonl", JSONL.encode("utf-16-le"), "not UTF-8"),
        ("a.jsonl", JSONL + "\n{'code': 1}\n", "line 4 is not valid JSON"),
        ("a.jsonl", JSONL + "[1]", "Line 3: A row is an object"),
        ("a.jsonl", '{"code": "a", "code": "b"}', "'code' is there twice"),
        ("a.jsonl", '{"code": null, "count": 1}', "It is null"),
        ("a.json", json.dumps(CLEAN)[:-1], "cut short"),
        ("a.xlsx", CSV, "not an xlsx workbook"),
        ("a.xls", CSV, "must end in"),
        ("missing.csv", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
async def test_a_bad_or_ambiguous_file_is_refused_with_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        await read(name, content)


async def test_several_problems_are_named_at_once_but_not_thousands(read):
    with pytest.raises(InvalidInput, match=r"(?s)Line 2,.*Line 11,.*There are more\.$") as refusal:
        await read("a.csv", "code,count\n" + "a,many\n" * 5000)
    assert len(str(refusal.value)) < 1000


async def test_other_columns_are_mapped_or_kept(read):
    content, options = "ID,Part,count\n01,a,2\n", {"columns": {"part": "code"}, "keep": ["id"]}
    assert await read("a.csv", content, **options) == [{"code": "a", "count": 2}]
    assert await read("a.csv", content, part=2, **options) == [{"id": "01"}]
    assert await read("a.csv", "ID,text\n01,a\n", Note, part=2) == [{"ID": "01"}]


async def test_a_graph_without_a_schema_gets_every_column_as_text(read):
    rows = await read("a.csv", "A title\nName;Note\nAnn;007\nBo;a, b\n", dict)
    assert rows == [{"Name": "Ann", "Note": "007"}, {"Name": "Bo", "Note": "a, b"}]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["A4"].number_format = "000"
    book.save(path)


async def test_a_workbook_gives_what_its_cells_show(read, tmp_path):
    rows = [["Orders"], [], ["Code", "Count", "Price", "Due date"], [7, 12, 1.234, date(2027, 4, 3)], [1.5, "3"]]
    workbook(tmp_path / "a.xlsx", about=[["Made in April"]], orders=rows)
    assert await read("a.xlsx", decimal=",") == [
        {"code": "007", "count": 12, "price": 1.234, "due_date": "2027-04-03"},
        {"code": "1.5", "count": 3},
    ]


async def test_a_workbook_with_two_likely_sheets_or_no_value_in_a_cell_is_refused(read, tmp_path):
    workbook(tmp_path / "a.xlsx", old=[["text"], ["=1+1"], ["#N/A"]], new=[["text"], ["b"]])
    with pytest.raises(InvalidInput, match="--sheet"):
        await read("a.xlsx", schema=Note)
    with pytest.raises(InvalidInput, match=r"(?s)Row 2, column 'text': Its formula has no .*Row 3.*#N/A"):
        await read("a.xlsx", schema=Note, sheet="old")
    assert await read("a.xlsx", schema=Note, sheet="new") == [{"text": "b"}]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text('ab,;|\t"\n é', min_size=1).map(str.strip).filter(bool), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_any_delimiter(texts, delimiter):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows([("code", "count"), *((t, 1) for t in texts)])
    rows = read_delimited(file, Columns(MANIFESTS[Order], FileOptions()), ",;\t|")
    assert [row.values["code"] for row in rows] == texts


def test_a_json_list_on_one_line_is_read_without_holding_it(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps([{"text": f"{n} " + "é" * 300} for n in range(3000)]))
    tracemalloc.start()
    numbers = [int(row.values["text"].split()[0]) for row in read_file(path, MANIFESTS[Note], FileOptions())]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert numbers == list(range(3000))
    assert peak < path.stat().st_size / 5
