"""The same table, saved in many ways, gives the same graph."""

import gzip
import json
import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from hinctl import InputError
from tests.support import TASK, Compiled, one_column, with_task

HEADER = ["id", "name", "price", "tags", "y", "part"]
ROWS = [
    ["007", 'Zoë "Z", €', 2.5, "a|b", "a", "train"],
    ["7", "O'Neil; x", 1234.0, "b", "b", "valid"],
    ["8", None, None, None, "a", "test"],
]
CLEAN = 'id,name,price,tags,y,part\n007,"Zoë ""Z"", €",2.5,a|b,a,train\n7,O\'Neil; x,1234,b,b,valid\n8,,,,a,test\n'
SEMICOLONS = (
    'id;name;price;tags;y;part\n007;"Zoë ""Z"", €";2,5;a|b;a;train\n7;"O\'Neil; x";1.234;b;b;valid\n8;;;;a;test\n'
)
BODY = CLEAN.partition("\n")[2]
LINES = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS)


def schema(settings=""):
    columns = "{name: category, price: number, tags: {type: set, sep: '|'}}"
    return f"tables: {{t: {{key: id, columns: {columns}, {settings}}}}}\n{TASK}"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    compiled = Compiled(tmp_path_factory.mktemp("clean"), schema(), {"t": CLEAN})
    assert compiled.edges("t.name") == {("007", 'Zoë "Z", €'), ("7", "O'Neil; x")}
    assert compiled.weights("t/numbers") == {("007", "price"): 2.5, ("7", "price"): 1234, ("8", "price"): None}
    return compiled.fingerprint


SAVED = {
    "semicolons and decimal commas": ("", {"t": SEMICOLONS}),
    "excel's sep line": ("", {"t": "sep=;\n" + SEMICOLONS}),
    "tabs": (
        "",
        {"t.tsv": SEMICOLONS.replace(";", "\t").replace("l\t", "l;").replace("2,5", "2.5").replace("1.234", "1234")},
    ),
    "byte-order mark and CRLF": ("", {"t": "\ufeff" + CLEAN.replace("\n", "\r\n")}),
    "title rows": ("", {"t": "Sales, 2024\n\nExported today,,,,,\n,,,,,\n" + CLEAN}),
    "empty rows": ("", {"t": CLEAN.replace("\n", "\n\n,,,,,\n")}),
    "padded cells": (
        "",
        {"t": CLEAN.replace("007,", " 007\u00a0, ").replace(",2.5,", ",\t2.5 ,").replace("id,", " id ,")},
    ),
    "other letter case": ("", {"T.CSV": CLEAN.replace("id,name", "ID,Name").replace("train", "TRAIN")}),
    "a trailing separator": ("", {"t": CLEAN.replace("\n", ",\n")}),
    "grouped digits and currency": ("", {"t": CLEAN.replace("2.5", "$2.50").replace("1234", '"$1,234.00"')}),
    "null markers": ("nulls: [missing]", {"t": CLEAN.replace("8,,,", "8,\\N,NA,missing")}),
    "mixed line ends, blanks and spare cells": ("", {"t": CLEAN.replace("valid\n", "valid,,\r\n  \n")}),
    "decomposed accents and hard spaces": ("", {"t": CLEAN.replace("ë ", "e\u0308\u00a0")}),
    "a total row": ("", {"t": CLEAN + "Total,,1236.5,,,\n"}),
    "gzip": ("", {"t.csv.gz": gzip.compress(CLEAN.encode())}),
    "cp1252": ("encoding: cp1252", {"t": CLEAN.encode("cp1252")}),
    "utf-16": ("encoding: utf-16", {"t": CLEAN.encode("utf-16")}),
    "names for no header": ("header: [id, name, price, tags, y, part]", {"t": BODY}),
    "skip and delimiter": ("skip: 1, delimiter: ';', decimal: ','", {"t": "a;b;c;d;e;f\n" + SEMICOLONS}),
    "parquet": ("", {"t": pa.table(list(zip(*ROWS, strict=True)), names=HEADER)}),
    "json lines": ("", {"t.jsonl": LINES}),
    "gzipped json lines with a mark": ("", {"t.ndjson.gz": gzip.compress(LINES.encode("utf-8-sig"))}),
    "a glob": (
        "source: 'p*.csv'",
        {"p1": CLEAN.replace("8,,,,a,test\n", ""), "p2": "part,y,ID,name,price,tags\ntest,a,8,,,\n"},
    ),
    "brackets in the name": ("source: 't [1].csv'", {"t [1].csv": CLEAN, "t 1.csv": "other\n"}),
    "where": (
        "where: \"coalesce(price, 0) < 10000 AND id <> '07'\"",
        {"t": CLEAN + "9,n,20000,,a,test\n07,n,1,,a,test\n"},
    ),
    "sql": (
        "sql: \"SELECT * FROM 'raw.csv' JOIN keep USING (id) WHERE rank > 9 -- a comment\"",
        {"raw": CLEAN + "9,n,1,,a,test\n", "keep": "id,rank\n007,10\n7,100\n8,11\n9,9\n"},
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_same_graph(build, clean, name):
    settings, files = SAVED[name]
    assert build(schema(settings), **files).fingerprint == clean


@pytest.mark.parametrize(("file", "connect"), [("shop.sqlite", sqlite3.connect), ("shop.duckdb", duckdb.connect)])
def test_same_graph_from_a_database(build, clean, tmp_path, file, connect):
    with closing(connect(tmp_path / file)) as database:
        database.execute("CREATE TABLE T (id TEXT, name TEXT, price DOUBLE, tags TEXT, y TEXT, part TEXT)")
        database.executemany("INSERT INTO T VALUES (?, ?, ?, ?, ?, ?)", ROWS)
        database.commit()
    assert build(schema()).fingerprint == build(schema(f"source: '{file}#T'")).fingerprint == clean
    with pytest.raises(InputError, match=r"has no table 'tt'\. Did you mean 'T'"):
        build(schema(f"source: '{file}#tt'"))


@pytest.mark.parametrize(
    ("settings", "files", "message"),
    [
        ("", {"t": CLEAN.encode("cp1252")}, r"t\.csv.* not UTF-8.*'encoding'"),
        ("", {"t": CLEAN.encode("utf-16")}, r"t\.csv.* not UTF-8.*'encoding'"),
        ("", {"t": (CLEAN + "9,n,1,,a,test\n" * 30_000).encode() + b"\xe9,n,1,,a,test\n"}, r"line 30005.*'encoding'"),
        ("", {"t": CLEAN + "9,n,1,,a,test,extra\n" * 5}, r"t\.csv, line 5: the header has 6 cells"),
        ("", {"t": CLEAN + '9,"open,1,,a,test\n'}, r"t\.csv, line 5: a quoted cell is not closed"),
        ("", {"t": ""}, "is empty"),
        ("", {"t": CLEAN.replace("price", "prise")}, "no column 'price'. Did you mean 'prise'"),
        ("", {"t": CLEAN.replace("tags", "name")}, "2 columns named 'name'"),
        ("", {"t.parquet": b"not parquet"}, r"Cannot read .*t\.parquet"),
        ("", {"t.csv.gz": gzip.compress(CLEAN.encode())[:40]}, r"Cannot read .*t\.csv\.gz"),
        ("", {"t.jsonl": LINES + "{oops\n"}, r"t\.jsonl.*not JSON"),
        ("source: t.xlsx", {"t.xlsx": b"PK"}, "Save it as"),
        ("source: 'p*.csv'", {"p1": CLEAN, "p2": "id\n9\n"}, "differ in the columns"),
        ("where: nope > 1", {"t": CLEAN}, "'where' fails.*nope"),
        ("where: 'true); DROP TABLE x; --'", {"t": CLEAN}, "'where' fails"),
        ("sql: \"COPY t TO 'out.csv'\"", {"t": CLEAN}, "one SELECT"),
    ],
)
def test_faults_name_their_cause(build, settings, files, message):
    with pytest.raises(InputError, match=message):
        build(schema(settings), **files)


def test_no_type_is_decided_from_a_sample(build):
    customers = "id,price\n" + "".join(f"{number},{number}\n" for number in range(1, 30_001)) + "007,2.5\n"
    tables = "t: {key: id, columns: {x: {ref: c}}}, c: {key: id, columns: {price: number}}"
    compiled = build(f"tables: {{{tables}}}\n{TASK}", t=with_task(x=["007", "7"]), c=customers)
    assert compiled.result["nodes"]["c"] == 30_001
    assert compiled.edges("t.x") == {("1", "007"), ("2", "7")}
    assert compiled.weights("c/numbers")["007", "price"] == 2.5


def test_lists_in_json_and_written_out(build, tmp_path):
    rows = [{"id": 1, "x": ["p", "q, r"], "y": "a", "part": "train"}, {"id": 2, "y": "b", "part": "valid", "x": [7]}]
    expected = {("1", "p"), ("1", "q, r"), ("2", "7")}
    assert build(one_column("set"), **{"t.jsonl": "\n".join(map(json.dumps, rows))}).edges("t.x") == expected
    (tmp_path / "t.jsonl").unlink()
    assert build(one_column("set"), t=with_task(x=["['p', 'q, r']", "[7]"])).edges("t.x") == expected


def test_names_and_values_are_text_everywhere(build):
    table, column, value = "se\"le'ct; [red] 表", 'from "x" -- y', "'); DROP TABLE t; --"
    described = {
        "tables": {table: {"source": "t.csv", "key": "id", "columns": {column: "category", "no": "number"}}},
        "task": {"predict": f"{table}.y", "split": {"column": "part"}},
    }
    compiled = build(json.dumps(described), t=with_task(**{column: [value, "[/red]"], "no": [1, 2]}))
    assert compiled.edges(f"{table}.{column}") == {("1", value), ("2", "[/red]")}
