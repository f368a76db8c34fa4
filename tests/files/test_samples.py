"""Whole files of each format. `expected.json` has the values of each text file, or why it is refused."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxrj import read_groups, read_series

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
DAYS = np.arange("2023-05-11", "2023-05-15", dtype="M8[D]")


@pytest.mark.parametrize("name", EXPECTED)
def test_text_files(name):
    expected, encoding = EXPECTED[name], "cp1252" if "1252" in name else "utf-8"
    if "y" in expected:
        series = read_series(SAMPLES / name, expected["column"], encoding=encoding)
        assert_array_equal(series.y, np.array(expected["y"], float))
    else:
        with pytest.raises(ValueError, match=expected["refusal_naming"]):
            read_series(SAMPLES / name, expected["column"])


def test_a_workbook_is_read_from_its_one_visible_sheet_of_data():
    for decimal in (None, ","):
        series = read_series(SAMPLES / "with_notes.xlsx", decimal=decimal)
        assert_array_equal(series.y, [1.125, 2.25, np.nan, 4])
        assert_array_equal(series.x, DAYS, strict=True)


def test_several_sheets_need_a_name():
    with pytest.raises(ValueError, match=r"'North', 'South'.*--sheet"):
        read_series(SAMPLES / "two_sheets.xlsx")
    with pytest.raises(ValueError, match="lacks that sheet: East"):
        read_series(SAMPLES / "two_sheets.xlsx", sheet="East")
    assert_array_equal(read_series(SAMPLES / "two_sheets.xlsx", sheet="South").y, [5, 6, 7, 8])


def test_parquet_gaps_and_zones(tmp_path):
    time = "TIMESTAMPTZ '2023-05-11 10:00+01' + to_hours(i)"
    table = duckdb.sql(f"SELECT {time} AS t, if(i = 1, -('nan'::DOUBLE), 1.125) AS v FROM range(3) r(i)")
    table.write_parquet(str(tmp_path / "data"))
    series = read_series(tmp_path / "data")
    assert_array_equal(series.y, [1.125, np.nan, 1.125])
    assert series.x[0] == np.datetime64("2023-05-11T09:00")


RECORDS = [{"day": "2023-05-12", "v": 1.125}, {"v": None, "day": "2023-05-11"}, {"day": "2023-05-13"}]


@pytest.mark.parametrize("text", [json.dumps(RECORDS, indent=2), "\n".join(map(json.dumps, RECORDS))])
def test_json_records(save, text):
    series = read_series(save(text))
    assert_array_equal(series.y, [np.nan, 1.125, np.nan])
    assert_array_equal(series.x, DAYS[:3], strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"t": 1, "v": 2},', "ends before its list"),
        ('{"t": 1, "v": 2}\n{"t": 2, "v"', "damaged"),
        ('[{"d": "01-02-2024", "v": 1}, {"d": "02-02-2024", "v": 2}]', "--day-first"),
    ],
)
def test_json_refusals(save, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_series(save(text))


def test_a_long_table_is_read_by_its_label():
    assert list(read_groups(SAMPLES / "long_table.csv", "name")["save"].y[:3]) == [1.34, 1.33, 1.34]
