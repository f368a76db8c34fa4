import json
import os
from pathlib import Path

import numpy as np
import pytest

import jaxrj

EXPONENTIAL = ("--family", "exponential")


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_text_says_what_was_read_and_dates_the_changes(run, stepped):
    result = run("changepoints", stepped, *EXPONENTIAL)
    read = result.stdout.splitlines()[0]
    for part in ("90 rows", "1 missing", "[red]cost $_$", "2024-01-01 to 2024-03-30"):
        assert part in read
    assert "30  2024-01-31" in result.stdout
    assert not result.stderr


def test_json_from_standard_input_matches_the_library(run, stepped):
    found = strict(
        run("changepoints", "-", *EXPONENTIAL, "--json", "--seed", 3, input=stepped.read_bytes()).stdout
    )
    series = jaxrj.read_series(stepped)
    fit = jaxrj.sample(jaxrj.Changepoints(jaxrj.families.Exponential()), series.y, series.x, seed=3)
    assert (found["n"], found["missing"], found["family"], found["converged"]) == (90, 1, "exponential", True)
    assert found["k_probability"] == fit.k_probability.tolist()
    assert [(c["index"], c["x"]) for c in found["changes"]] == [(30, "2024-01-31"), (60, "2024-03-01")]
    assert found["changes"][0]["after"] == fit.changes[0].after


def test_show_reprints_and_replots_under_the_files_names(run, stepped):
    first = run("changepoints", stepped, *EXPONENTIAL, "--save", "fit.nc").stdout
    assert run("show", "fit.nc").stdout + "Wrote fit.nc.\n" == first
    shown = run("show", "-", "--json", "--min-size", 10, "--plot", "a.SVG", input=Path("fit.nc").read_bytes())
    assert [change["index"] for change in strict(shown.stdout)["changes"]] == [30]
    assert "<!-- [red]cost $_$ -->" in Path("a.SVG").read_text()
    assert "--at is for density" in run("show", "fit.nc", "--at", 1, status=2).stderr
    assert "not a saved fit" in run("show", stepped, status=2).stderr


def test_time_none_keeps_the_order_of_the_rows(run, stepped):
    header, *rows = stepped.read_text().splitlines()
    stepped.write_text("\n".join([header, *rows[:19:-1]]))
    for time, expected in (("date", [10, 40]), ("none", [30, 60])):
        found = strict(run("changepoints", stepped, *EXPONENTIAL, "--time", time, "--json").stdout)
        assert [change["index"] for change in found["changes"]] == expected


@pytest.mark.filterwarnings("always::jaxrj.ConvergenceWarning")
def test_an_unconverged_run_has_status_3_and_still_reports(run, stepped):
    result = run("changepoints", stepped, *EXPONENTIAL, "--draws", 1, "--json", "--save", "fit.nc", status=3)
    assert strict(result.stdout)["converged"] is False
    assert result.stderr.startswith("Warning: NOT CONVERGED")
    assert "NOT CONVERGED" in run("show", "fit.nc", status=3).stdout


def test_a_likely_sentinel_is_pointed_out(run, table):
    y = 50 + np.random.default_rng(0).exponential(size=60)
    y[[7, 40]] = -1
    path = table({"rtt": y})
    assert "--missing -1" in run("changepoints", path, *EXPONENTIAL, "--min-length", 61, status=2).stderr
    result = run("changepoints", path, *EXPONENTIAL, "--missing", -1, "--json")
    assert (strict(result.stdout)["missing"], result.stderr) == (2, "")


def test_groups_are_fitted_together_and_a_hopeless_one_is_named(run, table):
    noise = np.random.default_rng(0).exponential(0.3, (2, 40))
    y = [*(noise[0] + 9 * (np.arange(40) >= 10)), *(noise[1] + 9 * (np.arange(40) >= 25)), 1.0]
    path = table({"host": ["../a"] * 40 + ["..?A"] * 40 + ["lonely"], "y": y})
    result = run("changepoints", path, *EXPONENTIAL, "--by", "host", "--json", "--save", "f.nc", status=2)
    found = {label: [c["index"] for c in fit["changes"]] for label, fit in strict(result.stdout).items()}
    assert found == {"../a": [10], "..?A": [25]}
    assert "'lonely'" in result.stderr
    assert sorted(os.listdir()) == ["data.csv", "f-.._A-2.nc", "f-.._a.nc"]


def test_trials_choose_the_binomial_family(run, table):
    trials = np.tile([100, 1000], 30)
    sales = np.random.default_rng(0).binomial(trials, np.repeat([0.1, 0.5], 30))
    result = run("changepoints", table({"sales": sales, "visits": trials}), "--trials", "visits", "--json")
    found = strict(result.stdout)
    assert (found["family"], [c["index"] for c in found["changes"]]) == ("binomial", [30])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--plot", "nowhere/a.png"], "no folder nowhere"),
        (["--plot", "a.xyz"], ".png"),
        (["--plot", "a.png", "--save", "./a.png"], "same file"),
        (["--save", "."], "name of a file"),
        (["--save", "-"], "name of a file"),
        (["--save", "data.csv"], "overwrite the input"),
        (["--save", "link.nc"], "overwrite the input"),
        (["--column", "price"], "No column is named 'price'"),
        (["--family", "cauchy"], "gaussian"),
        (["--family", "gaussian", "--trials", "date"], "--family binomial"),
        (["--family", "binomial"], "--trials"),
        (["--chains", "0"], "--chains"),
        (["--min-size", "nan"], "--min-size"),
    ],
)
def test_mistakes_are_refused_before_sampling(run, stepped, monkeypatch, arguments, cause):
    monkeypatch.setattr("jaxrj.cli.changepoints.start_jax", pytest.fail)
    os.link(stepped, "link.nc")
    before = stepped.read_bytes()
    result = run("changepoints", stepped, *arguments, status=2)
    assert cause in result.stderr
    assert (result.stdout, stepped.read_bytes()) == ("", before)
