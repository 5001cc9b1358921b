import random
import sqlite3
from contextlib import closing

import duckdb
import pytest

import hinctl
from hinctl import InputError
from hinctl.schema.models import read_schema
from tests.support import SHOP, Compiled, write_tables

COUNT = 200


def table(count=COUNT, **makers):
    draw = random.Random(0)
    rows = [[make(row, draw) for make in makers.values()] for row in range(count)]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in [makers, *rows])


def serial(row, draw):
    return row + 1


def below(limit):
    return lambda row, draw: draw.randint(1, limit)


def label(row, draw):
    return draw.choice("ab")


@pytest.fixture
def infer(tmp_path):
    def infer(target="t.y", folder=None, **tables):
        write_tables(tmp_path / "tables", tables)
        folder, written = folder or tmp_path / "tables", tmp_path / "inferred.yaml"
        hinctl.init(folder, target=target, output=written, force=True)
        return read_schema(written)

    return infer


def references(schema):
    return {
        f"{name}.{column}": reading.ref
        for name, table in schema.tables.items()
        for column, reading in table.readings
        if reading.ref
    }


def test_column_types(infer):
    columns = {
        "price": (lambda row, draw: round(draw.random() * 99, 2), "number"),
        "zip": (lambda row, draw: f"{draw.randrange(30):05}", "category"),
        "born": (lambda row, draw: f"{draw.randint(13, 28)}/0{draw.randint(1, 9)}/1990", "date"),
        "lap": (lambda row, draw: f"1:{draw.randrange(60):02}.{draw.randrange(999)}", "duration"),
        "tags": (lambda row, draw: ";".join(draw.sample("pqrstu", draw.randint(1, 3))), "set"),
        "listed": (lambda row, draw: draw.sample("pqrstu", 2), "set"),
        "place": (lambda row, draw: draw.choice(["Paris, France", "Rome, Italy", "Lyon, France"]), "category"),
        "review": (
            lambda row, draw: " ".join(draw.choices(["so", "very", "good,", "bad", "film", "a", "b"], k=19)),
            "text",
        ),
        "embedding": (lambda row, draw: [draw.random(), draw.random()], "vector"),
        "url": (lambda row, draw: f"https://example.org/{row % 9}", "ignore"),
        "token": (lambda row, draw: f"x{draw.getrandbits(40):x}", "ignore"),
        "same": (lambda row, draw: "1", "ignore"),
        "nothing": (lambda row, draw: "\\N", "ignore"),
    }
    inferred = infer(t=table(id=serial, **{name: make for name, (make, _) in columns.items()}, y=label)).tables["t"]
    assert inferred.key == ["id"]
    assert {name: readings[0].type for name, readings in inferred.columns.items()} == {
        name: kind for name, (_, kind) in columns.items()
    }
    assert inferred.columns["tags"][0].sep == ";"


def test_foreign_keys_need_more_than_small_integers(infer):
    schema = infer(
        t=table(
            id=serial,
            HOME_TEAM_ID=below(20),
            teamid=below(20),
            manager=below(50),
            teams=below(5),
            owner=lambda r, d: f"u{d.randrange(9)}",
            y=label,
        ),
        Teams=table(20, id=serial, rank=below(9)),
        accounts=table(9, login=lambda row, draw: f"u{row}", age=below(90)),
        team_profile=table(20, team_id=serial, size=below(9)),
    )
    assert references(schema) == {
        "t.HOME_TEAM_ID": "Teams",
        "t.teamid": "Teams",
        "t.manager": "t",
        "t.owner": "accounts",
        "team_profile.team_id": "Teams",
    }


def test_dangling_values_are_kept_and_counted(infer, tmp_path):
    schema = infer(
        t=table(id=serial, shop_id=lambda row, draw: "ghost" if row < 3 else row % 5 + 1, y=label),
        shop=table(5, id=serial),
    )
    assert schema.tables["t"].columns["shop_id"][0].dangling == "keep"
    assert "3 rows have no parent ('ghost')" in (tmp_path / "inferred.yaml").read_text()
    assert hinctl.atomize(tmp_path / "tables", target="t.y", output=tmp_path / "a.hin")["edges"] == {"t->shop": COUNT}


def test_whole_floats_from_pandas_find_their_parent(infer):
    schema = infer(
        t=table(id=serial, shop_id=lambda row, draw: f"{row % 5}.0" if row % 5 else "", y=label),
        shop=table(5, id=serial),
    )
    assert (references(schema), schema.tables["t"].columns["shop_id"][0].dangling) == ({"t.shop_id": "shop"}, "error")


def test_composite_keys_and_references_to_them(infer, tmp_path):
    line = {"t_id": lambda row, draw: row // 2 + 1, "line": lambda row, draw: row % 2 + 1}
    schema = infer(
        t=table(id=serial, y=label),
        lines=table(**line, size=below(5), price=below(50)),
        returns=table(40, id=serial, **line, reason=label),
    )
    assert schema.tables["lines"].key == ["t_id", "line"]
    assert [(reading.ref, reading.further) for reading in schema.tables["returns"].columns["t_id"]] == [
        ("t", []),
        ("lines", ["line"]),
    ]
    assert hinctl.atomize(tmp_path / "tables", target="t.y", output=tmp_path / "a.hin")["edges"]["returns->lines"] == 40


@pytest.mark.parametrize(("file", "connect"), [("a.db", sqlite3.connect), ("a.duckdb", duckdb.connect)])
def test_declared_keys_are_believed(infer, tmp_path, file, connect):
    (tmp_path / "tables").mkdir()
    with closing(connect(tmp_path / "tables" / file)) as database:
        database.execute("CREATE TABLE p (a INT, b INT, PRIMARY KEY (a, b))")
        database.execute(
            "CREATE TABLE t (y TEXT, n INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (v, u) REFERENCES p (a, b))"
        )
        database.execute("INSERT INTO p VALUES (1, 2)")
        database.executemany("INSERT INTO t VALUES (?, ?, 2, 1)", [("ab"[row % 2], row) for row in range(40)])
        database.commit()
    schema = infer()
    assert (schema.tables["t"].key, schema.tables["p"].key) == (["n"], ["a", "b"])
    assert [(reading.ref, reading.further, reading.dangling) for reading in schema.tables["t"].columns["v"]] == [
        ("p", ["u"], "error")
    ]


def test_the_shop_is_inferred_as_it_is_written(infer, tmp_path):
    tables = {file.name: file.read_bytes() for file in SHOP.glob("*.csv")}
    inferred, written = infer("customer.hobby", **tables), read_schema(SHOP / "schema.yaml")
    assert references(inferred) == references(written)
    assert (inferred.tables["wish"].edge, inferred.tables["wish"].weight) == (["customer_id", "product_id"], "priority")
    one_step = hinctl.atomize(tmp_path / "tables", target="customer.hobby", output=tmp_path / "a.hin")
    two_steps = hinctl.atomize(tmp_path / "tables", schema=tmp_path / "inferred.yaml", output=tmp_path / "b.hin")
    assert one_step["fingerprint"] == two_steps["fingerprint"]


def test_columns_left_out_of_a_written_schema_are_inferred(tmp_path):
    tables = {"t": table(id=serial, shop_id=below(5), size=below(99), y=label), "shop": table(5, id=serial, city=label)}
    edges = Compiled(tmp_path, "tables: {t: {key: id}, shop: {key: id}}\ntask: {predict: t.y}", tables).result["edges"]
    assert set(edges) == {"t->shop", "t->t/numbers", "t->t/quantiles", "shop->shop.city"}


@pytest.mark.parametrize(
    ("make", "kind"),
    [(below(3), "classify"), (below(99), "regress"), (lambda r, d: d.choice(["a", "a|b", "b"]), "multilabel")],
)
def test_kinds(infer, make, kind):
    assert infer(t=table(id=serial, x=below(9), y=make)).task.kind == kind


def test_the_kind_ignores_test_rows(infer):
    task = infer(
        t=table(
            id=serial, fold=lambda r, d: "test" if r > 99 else "train", y=lambda r, d: d.random() if r > 99 else r % 2
        )
    ).task
    assert (task.kind, task.split.column) == ("classify", "fold")


def test_an_ambiguous_column_is_written_for_the_user_to_settle(infer, tmp_path):
    infer(t=table(id=serial, day=lambda row, draw: f"0{row % 9 + 1}/02/2024", y=label))
    assert "TO SETTLE" in (tmp_path / "inferred.yaml").read_text()
    with pytest.raises(InputError, match="date_format"):
        hinctl.atomize(tmp_path / "tables", target="t.y", output=tmp_path / "a.hin")


def test_odd_names_survive_the_written_schema(infer):
    names = ["no", "007", "a: b # c", "it's", "[red]", "名前", "two\nlines", "null"]
    assert list(infer(t=table(id=serial, **dict.fromkeys(names, below(9)), y=label)).tables["t"].columns) == names


def test_init_keeps_a_schema_that_is_there(tmp_path):
    write_tables(tmp_path, {"t": table(id=serial, y=label), "schema.yaml": "mine"})
    with pytest.raises(InputError, match="--force"):
        hinctl.init(tmp_path, target="t.y")
    assert (tmp_path / "schema.yaml").read_text() == "mine"


def test_f1(infer, data, tmp_path):
    schema = infer("drivers.nationality", data / "f1")
    assert {name: " ".join(table.key) for name, table in schema.tables.items()} == {
        "circuits": "circuitId",
        "constructor_results": "constructorResultsId",
        "constructor_standings": "constructorStandingsId",
        "constructors": "constructorId",
        "driver_standings": "driverStandingsId",
        "drivers": "driverId",
        "pit_stops": "raceId driverId stop",
        "qualifying": "qualifyId",
        "races": "raceId",
        "results": "resultId",
        "seasons": "year",
        "sprint_results": "resultId",
        "status": "statusId",
    }
    parents = {"raceId": "races", "driverId": "drivers", "constructorId": "constructors", "statusId": "status"}
    parents |= {"circuitId": "circuits", "year": "seasons"}
    expected = {
        f"{file.stem}.{column}": parents[column]
        for file in (data / "f1").iterdir()
        for column in file.read_text("utf-8").partition("\n")[0].split(",")
        if parents.get(column, file.stem) != file.stem
    }
    assert (references(schema), len(expected)) == (expected, 21)
    assert (
        hinctl.atomize(data / "f1", schema=tmp_path / "inferred.yaml", output=tmp_path / "a.hin")["nodes"]["drivers"]
        == 865
    )


def test_chinook(infer, data):
    schema = infer("Customer.Country", data / "chinook")
    assert len(references(schema)) == 11
    assert references(schema)["Employee.ReportsTo"] == references(schema)["Customer.SupportRepId"] == "Employee"
    assert schema.tables["PlaylistTrack"].key == schema.tables["PlaylistTrack"].edge == ["PlaylistId", "TrackId"]
    assert schema.tables["Invoice"].columns["BillingCountry"][0].type == "ignore"


def test_raw_imdb(infer, data):
    schema = infer("movie_metadata.genres", data / "imdb-raw")
    columns = schema.tables["movie_metadata"].columns
    assert (schema.task.kind, schema.task.sep, schema.task.split.group) == ("multilabel", "|", ["movie_imdb_link"])
    assert {columns[f"actor_{number}_name"][0].node_type for number in (1, 2, 3)} == {"actor"}
    assert [reading.type for reading in columns["plot_keywords"]] == ["set", "text"]


def test_freebase(infer, data):
    schema = infer("movie.genre", data / "freebase")
    assert [schema.tables[f"movie_{role}"].edge for role in ("actor", "writer")] == [
        ["movie_id", "actor_id"],
        ["movie_id", "writer_id"],
    ]


def test_ordinary_columns_are_not_taken_for_ids_codes_or_weights(infer):
    schema = infer(
        t=table(
            id=serial, key=below(12), lines_of_code=below(9999), phone_calls=below(300), t_number=below(COUNT), y=label
        ),
        homes=table(id=serial, t_id=below(COUNT), city=label, built=lambda row, draw: draw.randint(1900, 2000)),
    )
    assert (schema.task.split.group, references(schema)) == ([], {"homes.t_id": "t"})
    assert [schema.tables["t"].columns[name][0].type for name in ("lines_of_code", "phone_calls")] == ["number"] * 2
    assert schema.tables["homes"].edge is None


def test_a_leak_has_no_say_in_the_split(infer):
    copies = {"a": lambda row, draw: row % 150, "b": lambda row, draw: row % 50}
    schema = infer(t=table(id=serial, **copies, y_copy=lambda row, draw: row % 2, y=lambda row, draw: row % 2))
    assert schema.task.split.group == ["a", "b"]


def test_few_kinds_of_keyless_row_are_still_split_evenly(tmp_path):
    write_tables(tmp_path, {"t": table(1000, a=label, b=label, y=label)})
    assert hinctl.atomize(tmp_path, target="t.y", output=tmp_path / "a.hin")["split"]["test"] == pytest.approx(
        200, abs=45
    )


@pytest.mark.parametrize(
    ("labels", "kind", "classes"),
    [
        (["0", "1.0", "NA", "1", "0.0"], "classify", ["0", "1"]),
        (["['a', 'b']", "['b']", "[]"], "multilabel", ["a", "b"]),
        (["Yes, often", "No, never", "No", "Yes, never", "No, often"], "classify", None),
    ],
)
def test_labels_as_people_write_them(tmp_path, labels, kind, classes):
    write_tables(tmp_path, {"t": table(id=serial, x=below(9), y=lambda row, draw: draw.choice(labels))})
    hinctl.atomize(tmp_path, target="t.y", output=tmp_path / "a.hin")
    target = hinctl.inspect(tmp_path / "a.hin")["target"]
    assert (target["kind"], target["classes"]) == (kind, classes or sorted(labels))


def test_files_that_are_not_part_of_the_database(infer, caplog):
    files = {
        "t": table(id=serial, x=below(9), y=label),
        "test": table(id=serial, x=below(9)),
        "empty": "",
        "a.xlsx": b"PK",
    }
    schema = infer(**files, bare="1,0.51\n2,0.7\n")
    assert (list(schema.tables), schema.tables["bare"].header) == (["bare", "t"], False)
    assert all(name in caplog.text for name in ("Left out test", "empty.csv", "a.xlsx"))


def test_null_in_a_foreign_key_is_no_parent(infer):
    schema = infer(t=table(id=serial, shop_id=lambda row, draw: row % 5 or "NULL", y=label), shop=table(5, id=serial))
    assert (references(schema), schema.tables["t"].columns["shop_id"][0].dangling) == ({"t.shop_id": "shop"}, "error")


def test_a_table_as_the_target_stands_for_its_links(tmp_path):
    schema = hinctl.init(SHOP, target="WISH", output=tmp_path / "schema.yaml")["schema"]
    assert schema["task"] == {"link": ["wish"]}
    assert schema["tables"]["wish"]["edge"] == ["customer_id", "product_id"]
    assert hinctl.atomize(SHOP, target="wish", output=tmp_path / "a.hin")["split"]["test"] > 100
    with pytest.raises(hinctl.InputError, match=r"Name one of its columns, as in customer\."):
        hinctl.init(SHOP, target="customer", output=tmp_path / "other.yaml")
