"""The commands on density regression. Its chains are cut short, so their status is "not converged"."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxrj
from jaxrj.cli.demo import _DATA

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    sample = jaxrj.sample

    def short(model, *arrays, **options):
        if isinstance(model, jaxrj.DensityRegression):
            options |= {"chains": 2, "warmup": 32, "draws": 8}
        return sample(model, *arrays, **options)

    monkeypatch.setitem(vars(jaxrj), "sample", short)


def test_density_predicts_where_it_is_asked_and_is_shown_again(run, table):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 100)
    y = 3 * x + rng.normal(size=100)
    x[3] = y[4] = np.nan
    path = table({"dose $_$": x, "effect": y})
    names = "--y", "effect", "--x", "dose $_$"
    text = run("density", path, *names, "--save", "fit.nc", "--plot", "a.svg", status=3).stdout
    assert "99 rows" in text
    assert "1 more that lack an x" in text
    assert "<!-- dose $_$ -->" in Path("a.svg").read_text()
    assert text.startswith(run("show", "fit.nc", status=3).stdout)

    found = json.loads(run("show", "fit.nc", "--at", 2, "--at", 8, "--json", status=3).stdout)
    assert (found["n"], found["missing"]) == (99, 1)
    medians = [point["quantiles"]["0.5"] for point in found["predictions"]]
    assert medians == pytest.approx([6, 24], abs=1)  # one standard deviation of the noise
    assert "--at needs one number" in run("density", path, *names, "--at", "1,2", status=2).stderr


def test_volatility_turns_prices_into_percent_returns(run, table):
    returns = np.random.default_rng(0).normal(size=120) * np.repeat([0.3, 3.0], 60)
    days = np.datetime64("2024-01-01") + np.arange(121, dtype="m8[D]")
    prices = 50 * np.exp(np.cumsum([0, *returns]) / 100)
    path = table({"date": days[::-1], "close": prices[::-1]})
    found = json.loads(run("volatility", path, "--filter", "--json", "--save", "fit.nc").stdout)
    fit = jaxrj.load("fit.nc")
    np.testing.assert_allclose(fit.observed["y"], returns, atol=1e-9)
    assert (found["n"], found["x"], found["unit"]) == (120, "2024-05-01", "percent")
    assert 2 < found["volatility"] < 4
    assert found["annual_volatility"] == pytest.approx(found["volatility"] * 365.25**0.5)
    loss = found["value_at_risk"]["0.99"]
    assert fit.cdf([-loss], "2024-05-01")[0] == pytest.approx(0.01, abs=1e-4)
    assert "value at risk, 97.5%" in run("show", "fit.nc", "--level", 0.975).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["volatility", "--column", "r"], "--returns"),
        (["volatility", "--column", "r", "--returns", "--level", "99"], "0.99"),
        (["density", "--y", "date", "--x", "r"], "holds dates"),
        (["density", "--y", "r", "--x", "R"], "different columns"),
    ],
)
def test_mistakes_name_their_remedy(run, table, arguments, cause):
    path = table({"date": np.datetime64("2024-01-01") + np.arange(3, dtype="m8[D]"), "r": [0.1, -0.2, 0.3]})
    assert cause in run(*arguments, path, status=2).stderr


def test_the_demo_finds_the_known_changes_and_draws_both_models(run):
    run("demo", status=3)
    known = np.flatnonzero(np.diff(jaxrj.read_series(_DATA / "steps.csv", "kilobytes", "run").y)) + 1
    fit = jaxrj.load("jaxrj-demo/changepoints.nc")
    assert all(fit.probability_between(at - 5, at + 5) > 0.9 for at in known.tolist())
    for name in ("changepoints", "density"):
        assert Path("jaxrj-demo", f"{name}.png").read_bytes().startswith(b"\x89PNG")
