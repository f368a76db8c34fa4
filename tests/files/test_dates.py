import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxrj import read_columns, read_series


@pytest.fixture
def read(save):
    return lambda cells: read_series(save("when;v\n" + "".join(f"{c};{i}\n" for i, c in enumerate(cells))))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-19 10:00:00 +0100",
        "Tue Mar 19 10:00:00 2024 +0100",
        "Tue Mar 19 10:00:00 CET 2024",
        "Tue, 19 Mar 2024 01:30:00 -0730",
        "2024-03-19T09:00Z",
        "20240319T090000Z",
        "19/Mar/2024:10:00:00 +0100",
        "Tue Mar 19 2024 10:00:00 GMT+0100 (Central European Standard Time)",
        "2024-03-19 10:00:00.000000000 +0100 CET",
        "March 19th, 2024 at 9:00 a.m.",
        "2024-03-19 10:00 BST",
        "2024-03-19 02:00 PDT",
        "2024-03-19 09:00 IST",  # India's, Ireland's or Israel's, so it stays as written
        "2024-03-19 09:00 CST",
    ],
)
def test_one_instant_in_many_spellings(read, cell):
    assert read([cell, cell]).x[0] == np.datetime64("2024-03-19T09:00")


@pytest.mark.parametrize(
    ("cells", "first", "last"),
    [
        (["Nov-99", "Dec-99", "Jan-00"], "1999-11", "2000-01"),
        (["21-Jan", "21-Feb"], "2021-01", "2021-02"),
        (["Jan-67", "Jul-68", "Jan-69"], "1967-01", "1969-01"),
        (["15/01/48", "15/01/49", "15/01/50"], "1948-01-15", "1950-01-15"),
        (["19-Mar-68", "19-Mar-69"], "1968-03-19", "1969-03-19"),
        (["Q4 2023", "Q1 2024"], "2023-10", "2024-01"),
        ([f"1/1/{year % 100:02}" for year in range(1890, 2024)], "1890", "2023"),
        ([f"{month}/1/{year}" for year in (2020, 2021) for month in range(1, 13)], "2020", "2021-12"),
        ([f"1/{month}/{year}" for year in (2020, 2021) for month in range(1, 13)], "2020", "2021-12"),
        ([f"{d:02}/{m:02}/23" for m in (1, 2) for d in range(1, 29)], "2023", "2023-02-28"),
        (["2024-10-27 01:30 BST", "2024-10-27 01:00 GMT"], "2024-10-27T00:30", "2024-10-27T01:00"),
        (["2024-11-03 01:30 CDT", "2024-11-03 01:00 CST"], "2024-11-03T06:30", "2024-11-03T07:00"),
        (
            [f"2024-10-27 {t}" for t in ("2:00", "2:30", "2:00", "2:30", "3:00")],
            "2024-10-27T02",
            "2024-10-27T03",
        ),
    ],
)
def test_rows_in_order_stay_in_order(read, cells, first, last):
    series = read(cells)
    assert_array_equal(series.y, range(len(cells)))
    assert (series.x[0], series.x[-1]) == (np.datetime64(first), np.datetime64(last))
    assert_array_equal(read(cells[::-1]).y, range(len(cells))[::-1])


def test_shuffled_two_digit_years_stay_together(read):
    years = read([f"1/15/{year}" for year in (99, 45, "02", 70, 60, 85)]).x.astype("M8[Y]").astype(str)
    assert list(years) == ["1945", "1960", "1970", "1985", "1999", "2002"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["Jan-30", "Jan-31", "Feb-01", "Feb-02"], "day without a year"),
        (["2024-10-27 01:30 IST", "2024-10-27 01:00 GMT"], "IST' has an unknown time zone"),
        (["2024-03-19 10:00 +0100", "2024-03-19 11:00"], "row 2.*lacks one"),
        (["2024-03-19 11:00", "2024-03-19 12:00", "2024-03-19 01:00"], "AM or PM"),
        (["95/01/01", "95/01/02"], "year first"),
        (["2024-02-28", "2024-02-30"], "row 2.*no date"),
        (["2024-03-19 10:00 Europe/Paris"] * 2, "not a date"),
        (["19. März 2024", "18. März 2024"], "no date"),
    ],
)
def test_doubtful_times_are_refused(read, cells, cause):
    with pytest.raises(ValueError, match=cause):
        read(cells)


def test_a_missing_date_is_nat_in_a_plain_column(save):
    days = read_columns(save("d,v\n,1\n1/15/99,2\nNA,3\n1/15/00,4\n"), ["d"])["d"]
    assert_array_equal(days, np.array(["NaT", "1999-01-15", "NaT", "2000-01-15"], "M8[D]"))
