import gzip
import io
import sys

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxrj import read_columns, read_groups, read_series

Y = [2040.5, 1987.25, 2101.0, 3350.75]
DAYS = np.arange("2023-05-11", "2023-05-15", dtype="M8[D]")


def rows(sep=",", day="%Y-%m-%d", number=str, step=1):
    return "".join([f"{d.item():{day}}{sep}{number(y)}\n" for d, y in zip(DAYS, Y, strict=True)][::step])


def european(y):
    return f"{y:,}".translate(str.maketrans(",.", ".,"))


CLEAN = "date,load\n" + rows()


SPELLINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": "date\tload\n" + rows("\t"),
    "semicolons": "date;load\n" + rows(";", number=european),
    "thousands": "date,load\n" + rows(number=lambda y: f'"${y:,}"'),
    "spaced thousands": "date;load\n" + rows(";", number=lambda y: european(y).replace(".", "\u00a0")),
    "titles": "Load in 2023\nExported,2023-06-01\n\n" + CLEAN,
    "wide title": "Load, by day, in MW\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,\n  \n", 2) + ",\n",
    "padded names": " Date , LOAD \n" + rows(", "),
    "no header": rows(),
    "semicolons and no header": rows(";", number=european),
    "number as a name": "date,2023\n" + rows(),
    "newest first": "date,load\n" + rows(step=-1),
    "row numbers": ",date,load\n" + "".join(f"{i},{r}\n" for i, r in enumerate(rows().split())),
    **{
        day: "when;load\n" + rows(";", day)
        for day in ("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y")
    },
    "compact dates": "date,load\n" + rows(day="%Y%m%d"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_give_the_same_series(save, name):
    series = read_series(save(SPELLINGS[name]))
    assert_array_equal(series.y, Y)
    assert_array_equal(series.x, DAYS, strict=True)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2023-05", "2023-05-01"),
        ("202305", "2023-05-01"),
        ("May 2023", "2023-05-01"),
        ("2023-Q3", "2023-07-01"),
        ("45057", "2023-05-11"),
        ("1700000000", "2023-11-14T22:13:20"),
        ("1700000000250", "2023-11-14T22:13:20.250"),
        ("2023-05-11T10:00:00+02:00", "2023-05-11T08:00:00"),
        ("2023-05-11 01:30 PM", "2023-05-11T13:30:00"),
        ("5/13/2023 1:30 PM", "2023-05-13T13:30:00"),
    ],
)
def test_times(save, cell, expected):
    assert read_series(save(f"date,v\n{cell},1\n{cell},2\n")).x[0] == np.datetime64(expected)


@pytest.mark.parametrize(
    ("text", "options", "y"),
    [
        ("v\n1\n\nNA\n4\n\n", {}, [1, np.nan, np.nan, 4]),
        ("t,v\n0,null\n1,\n2,#N/A\n3,4\n", {}, [np.nan, np.nan, np.nan, 4]),
        ("v\n-1\n5\n-2\n", {"missing": [-1, -2]}, [np.nan, 5, np.nan]),
        ("v\n1,5\n2\n-0,25\n", {"decimal": ","}, [1.5, 2, -0.25]),
        ("1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("t;v\n0;1.250\n1;980\n", {"decimal": ","}, [1250, 980]),
        ("t;v\n0;1.250\n1;980\n", {"decimal": "."}, [1.25, 980]),
        ("t;v;w\n0;1.250;0,5%\n1;980;1,5%\n", {"column": "V"}, [1250, 980]),
        ("t,v\n0,1.250\n1,2.125\n", {}, [1.25, 2.125]),
        ("d,v\n01/02/2023,1\n02/01/2023,2\n", {"day_first": True}, [2, 1]),
        ("d,v\n01/02/2023,1\n02/01/2023,2\n", {"day_first": False}, [1, 2]),
        ("year,v\n2002,4\n2002,3\n2001,2\n2001,1\n", {}, [1, 2, 3, 4]),
        ("date,time,v\n2023-05-11,10:00,2\n2023-05-11,09:00,1\n2023-05-12,09:00,3\n", {}, [1, 2, 3]),
        ("release,v\n3.11.10,1\n3.10.14,2\n", {}, [1, 2]),
        ("commit,time\nabc,3\ndef,1\nfed,2\n", {}, [3, 1, 2]),
        ("time,v\n3,1\n1,2\n2,3\n", {"time": "time"}, [2, 3, 1]),
        ("time,v\n3,1\n1,2\n2,3\n", {"time": "none", "column": "2"}, [1, 2, 3]),
        ("".join(f"{1700000009 - i},{i}\n" for i in range(5)), {}, [4, 3, 2, 1, 0]),
        ("t;€\n0;1\n1;2\n".encode("cp1252"), {"encoding": "cp1252", "column": "€"}, [1, 2]),
    ],
)
def test_values_and_their_order(save, text, options, y):
    assert_array_equal(read_series(save(text), **options).y, y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (",\n,\n", "no data rows"),
        ("date,v\n", "no data rows"),
        ("year,v\n2001,\n2002,\n", "'v' has only gaps"),
        ("v\n1\n2\noffline\n3\n4\n", "row 3, column 'v': 'offline' is not a number"),
        (CLEAN.replace("2040.5", "offline"), "row 1, column 'load': 'offline'"),
        (CLEAN.replace("2101.0", "inf"), "row 3.*'inf'"),
        (CLEAN.replace("2101.0", "2,101.0"), "row 3.*thousands comma"),
        (CLEAN.replace("2023-05-12", ""), "row 2.*without a time"),
        (CLEAN + "Total,9479.5\n", "row 5.*'Total' starts a row that sums"),
        (CLEAN.replace("2023-05-11", "soon"), "row 1.*'soon'"),
        ("state,v\nup,offline\nup,1\nup,2\n", "row 1.*'offline'"),
        (CLEAN + CLEAN, "row 5.*'load'"),
        ("a,b\n1,2\n3,4\n", "'a', 'b'.*--column"),
        ("a,b,v\n2023-01-01,2023-01-02,1\n", "'a', 'b'.*--time"),
        ("time,v\n3,1\n1,2\n2,3\n", "not in order.*--time"),
        ("t;v\n0;1.250\n1;980\n", "'1.250'.*thousands.*--decimal"),
        ('t,v\n0,"1,250"\n1,980\n', "'1,250'.*--decimal"),
        ("t;v\n0;1.5\n1;2,5\n2;3.5\n", "row 2.*--decimal"),
        ("1,5\n2,5\n", "decimal comma.*--decimal"),
        ("d,v\n01/02/2023,1\n02/02/2023,2\n", "--day-first or --month-first"),
        ("d,v\n23/05/11,1\n23/05/12,2\n", "year first"),
        ("d,v\n13/02/2023,1\n14/02/2023,1\n02/15/2023,2\n", "row 3.*not in the order"),
        ("t,site,v\n0,a,1\n0,b,2\n1,a,3\n1,b,4\n", "'site'.*--by"),
        ("t,host,v\n0,a,1\n1,b,2\n2,a,3\n3,b,4\n", "'host'.*--by"),
        ("t,é\n0,1\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (b"PK\x03\x04", "not a workbook"),
        (SPELLINGS["gzip"][:30], "Cannot read"),
    ],
)
def test_refusals_name_the_cause(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_series(save(text))


def test_a_path_is_one_local_file(save, tmp_path):
    save("v\n1\n2\n", "a1.csv")
    assert_array_equal(read_series(save(CLEAN, "a[1].csv")).y, Y)
    with pytest.raises(ValueError, match="Cannot read"):
        read_series(tmp_path / "*.csv")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"3\n1\n2\n")))
    series = read_series("-")
    assert (list(series.y), list(series.x), series.column, series.time) == (
        [3, 1, 2],
        [0, 1, 2],
        "value",
        None,
    )


def test_parquet_numbers_are_not_ambiguous(tmp_path):
    source = duckdb.sql("SELECT DATE '2023-05-14' - i::INT AS day, 1.125 + i AS v FROM range(4) r(i)")
    source.write_parquet(str(tmp_path / "data"))
    series = read_series(tmp_path / "data")
    assert_array_equal(series.x, DAYS)
    assert_array_equal(series.y, [4.125, 3.125, 2.125, 1.125])


def test_groups_are_ordered_separately(save):
    path = save("t,region,v\n1,NA,2\n0,EU,3\n0,NA,1\n1,EU,-9\n")
    groups = read_groups(path, "Region", missing=-9)
    assert list(groups) == ["NA", "EU"]
    assert_array_equal([s.y for s in groups.values()], [[1, 2], [3, np.nan]])
    with pytest.raises(ValueError, match=r"'t', 'region', 'v'.*--by"):
        read_groups(path, "host")


def test_columns_keep_file_order(save):
    columns = read_columns(save("date,load\n" + rows(step=-1)), ["Load", "date"])
    assert_array_equal(columns["Load"], Y[::-1])
    assert_array_equal(columns["date"], DAYS[::-1])


def test_a_long_file_is_read_to_its_end_and_in_order(save):
    y = np.random.default_rng(0).normal(size=150_000)
    text = "v\n" + "\n".join(map(str, y))
    assert_array_equal(read_series(save(text)).y, y)
    with pytest.raises(ValueError, match="row 150001"):
        read_series(save(text + "\noffline"))


@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        (["1.5 ms", "", "2.25 ms"], None, [1.5, np.nan, 2.25]),
        (["0.5", "(1.5)", "($2.25)"], None, [0.5, -1.5, -2.25]),
        (["1.5", "Timeout", "it's down", "inf"], ["timeout", "it's down", "inf"], [1.5, *[np.nan] * 3]),
        (["1.5", "-3", "-4.0", "0"], "negative", [1.5, np.nan, np.nan, 0]),
        (["1.5", "-3.0", "-4"], ["-3"], [1.5, np.nan, -4]),
    ],
)
def test_decorated_and_declared_cells(save, cells, missing, expected):
    path = save("date,load\n" + "".join(f"{day},{cell}\n" for day, cell in zip(DAYS, cells, strict=False)))
    assert_array_equal(read_series(path, missing=missing).y, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,load\n2024-01-01,900 ms\n2024-01-02,1.1 s\n", "row 2.*'1.1 s' is not in ms"),
        ("build,load\na,1\nb,2\nc,4\nTotal,7\n", "row 4.*'Total'"),
    ],
)
def test_mixed_units_and_totals_are_refused(save, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_series(save(content))


def test_several_columns_and_further_data_follow_the_sorted_rows(save):
    path = save("date,a,b,visits\n2024-01-03,3,30,300\n2024-01-02,2,,200\n2024-01-01,1,10,100\n")
    series = read_series(path, ["B", "a"], data={"trials": "visits"})
    assert series.column == ("b", "a")
    assert_array_equal(series.y, [[10, 1], [np.nan, 2], [30, 3]])
    assert_array_equal(series.data["trials"], [100, 200, 300])
    with pytest.raises(ValueError, match="'a' is named twice"):
        read_series(path, ["a", "A"])


def test_names_and_labels_match_however_spaces_and_accents_are_encoded(save):
    path = save("site,dure\u0301e\nSão Paulo,1\nSão\u00a0Paulo,2\n")
    assert_array_equal(read_groups(path, "site", "durée")["São Paulo"].y, [1, 2])


@pytest.mark.parametrize("cell", ["#DIV/0!", "inf", "-Infinity", "<0.5", "about 4.5", "４．５"])
def test_a_spoilt_first_value_is_not_taken_for_the_header(save, cell):
    path = save(f"value\n{cell}\n1.5\n2.5\n3.5\n")
    with pytest.raises(ValueError, match="Data row 1, column 'value'"):
        read_series(path)
    assert read_series(save("inf\n1.5\n2.5\n")).column == "inf"


def test_a_first_zero_among_counts_is_a_value_only_where_others_are(tmp_path):
    (path := tmp_path / "counts.csv").write_text("0\n3\n9\n2\n7\n")
    with pytest.raises(ValueError, match="header from pandas"):
        read_series(path)
    path.write_text("0\n3\n0\n2\n7\n")
    assert read_series(path).y.tolist() == [0, 3, 0, 2, 7]
