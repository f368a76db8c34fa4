"""Separators, headers, quotes and long tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxrj import read_series

Y = [151, 148, 150, 149]


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("t v\n1 151\n2 148\n3 150\n4 149\n", Y),
        ("10 151\n20 148\n30 150\n40 149\n", Y),
        ("1,151\n2,148\n3,150\n4,149\n", Y),
        ("   t     v\n   1   151\n   5   148\n  12   150\n  13   149\n", Y),
        ("# t v\n1.0e+00 1.51e+02\n2.0e+00 1.48e+02\n", Y[:2]),
        ("2024-01-01 10:00 148\n2024-01-01 09:00 151\n", Y[:2]),
        ("1 151,5\n2 148,5\n3 150,5\n4 149,5\n", np.add(Y, 0.5)),
        ("v\n1 151\n1 148\n", [1151, 1148]),
        ("1 151\n1 148\n980\n", [1151, 1148, 980]),
        ("v\n1,5\n2,25\n", [1.5, 2.25]),
        ("v\n0,125\n0,250\n", [0.125, 0.25]),
        ('v\n"1,23,456.5"\n"2,000"\n', [123456.5, 2000]),
        ("12 ms\n13 ms\n", [12, 13]),
        ("151 148 150 149\n", Y),
        ("1,5;;3,5;4\n", [1.5, np.nan, 3.5, 4]),
        pytest.param(",".join(map(str, range(2000))), range(2000), id="one line"),
        ('0\n1.0\n""\n0.0\n3.0\n', [1, np.nan, 0, 3]),
        (",0\n0,151\n1,148\n", Y[:2]),
        (",0\n2024-01-01,151\n2024-01-02,148\n", Y[:2]),
        ("host,0\na,151.0\nb,148.0\n", Y[:2]),
        ("0\nTrue\nFalse\n", [1, 0]),
        ("0\n0\n1\n0\n", [0, 0, 1, 0]),
        (",t,v\n0,4,149\n1,3,150\n2,2,148\n3,1,151\n", Y),
        ("id,ok\n1,TRUE\n2,false\n3,\n4,True\n", [1, 0, np.nan, 1]),
        ("t,v,ok\n0,151,True\n1,148,False\n", Y[:2]),
        ('t,"v\n(ms)"\n0,151\n1,148\n', Y[:2]),
        ('t,v,note\n0,151,"see\n2024-01-01"\n1,148,5" pipe\n', Y[:2]),
        ('"t" ,"v" \n"0" ,"151" \n', Y[:1]),
        ("[°C]\n151\n148\n", Y[:2]),
    ],
)
def test_values(save, text, y):
    assert_array_equal(read_series(save(text)).y, y)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 151\n1 148\n1 200\n", "space may separate"),
        ("t a b\n1 5 6\n2 7\n3 8 9\n", "Line 3 lacks a cell"),
        ("0\n151\n148\n150\n", "header from pandas"),
        ("0\n0.3\n-1.2\n0.8\n", "header from pandas"),
        ("v\n$5\n€6\n", "row 2.*one unit"),
        ("v\n#NAME?\n1.5\n2\n", "row 1.*#NAME"),
        ('t,v,note\n0,1,"a\n1,2,b\n2,3,c"\n3,4,d\n', "Line 2.*quote"),
        ('name,v\n"a,1\nb",2\nc,3\n', "Line 2.*quote"),
        pytest.param(
            "t,v,n\n" + "0,1,a\n" * 3000 + '1,2,"b\n' + "2,3,c\n" * 9, "Line 3002.*quote", id="late"
        ),
    ],
)
def test_refusals(save, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_series(save(text))


RNG = np.random.default_rng(0)
ROWS, NOISE, RANDOM = np.arange(84), RNG.normal(size=84).round(2), RNG.integers(3, size=84)
DAYS = np.datetime64("2024-01-01") + ROWS.astype("m8[D]")
SECONDS = np.datetime64("2024-01-01T00:00:00") + 7 * ROWS.astype("m8[s]")


def table(**columns):
    return "\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)])


def named(codes, names="abcdefghijklmnopqrstuvwxyzABCD"):
    return [names[code] for code in codes]


LONG = {
    "in turn": table(job=named(ROWS % 3), v=NOISE),
    "in turn, with times": table(at=SECONDS, job=named(ROWS % 3), v=NOISE),
    "at random": table(at=SECONDS, job=named(RANDOM), v=NOISE + 9 * RANDOM),
    "stacked": table(at=DAYS[ROWS % 28], job=named(ROWS // 28), v=NOISE),
    "stacked by commit": table(commit=named(ROWS % 28), job=named(ROWS // 28), v=NOISE + 9 * (ROWS // 28)),
    "numbered": table(at=SECONDS, job=ROWS % 3, v=NOISE + 9 * (ROWS % 3)),
}
SINGLE = {
    "weekdays": table(at=DAYS, tag=named(ROWS % 7), v=NOISE + 9 * (ROWS % 7)),
    "weekends": table(at=DAYS, tag=named(ROWS % 7 // 5), v=NOISE + 9 * (ROWS % 7 // 5)),
    "offers": table(at=DAYS, tag=named(RANDOM), v=NOISE + 9 * RANDOM),
    "authors": table(at=SECONDS, tag=named(RANDOM), v=NOISE),
    "versions": table(tag=named(ROWS // 28), v=NOISE + 9 * (ROWS // 28)),
    "a covariate": table(at=DAYS, tag=RANDOM, v=NOISE + 9 * RANDOM),
}


@pytest.mark.parametrize("name", LONG)
def test_long_tables_are_not_pooled(save, name):
    with pytest.raises(ValueError, match="--by 'job'"):
        read_series(save(LONG[name]), "v")


@pytest.mark.parametrize("name", SINGLE)
def test_other_labels_leave_one_series(save, name):
    assert len(read_series(save(SINGLE[name]), "v").y) == 84


def test_naming_the_time_allows_labels_with_their_own_levels(save):
    assert_array_equal(read_series(save(LONG["at random"]), "v", "at").x, SECONDS)
