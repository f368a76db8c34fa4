"""polars and xarray objects give what the same pandas ones do."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import jaxrj
from jaxrj.run import inputs
from jaxrj.run.checkpoint import Checkpoint
from jaxrj.run.frames import as_pandas, has_index
from jaxrj.run.schedule import Request

DAYS = np.arange("2024-03-01", "2024-03-25", dtype="M8[D]")
A, B = np.random.default_rng(0).normal(size=(2, 24)) + 8 * (np.arange(24) >= 12)
GAUSSIAN = jaxrj.Changepoints(jaxrj.families.Gaussian())
TABLES = {
    "polars": pl.DataFrame({"a": A, "day": DAYS, "b": B}),
    "lazy": pl.LazyFrame({"day": DAYS, "a": A, "b": B}),
    "dataset": xr.Dataset({"a": ("day", A), "b": ("day", B)}, {"day": DAYS}),
    "array": xr.DataArray(np.c_[A, B], {"day": DAYS, "site": ["a", "b"]}),
    "time last": xr.DataArray([A, B], {"site": ["a", "b"], "day": DAYS}),
}


@pytest.mark.parametrize(
    ("y", "x"),
    [
        (xr.DataArray(A, {"day": DAYS}, name="load"), None),
        (xr.DataArray(A, {"day": ("row", DAYS), "row": range(24)}, "row", "load"), None),
        (xr.DataArray(A, name="load"), xr.DataArray(DAYS)),
        (pl.Series("load", A), pl.Series(DAYS)),
        (pl.Series("load", A), pl.Series(DAYS.astype("M8[us]")).dt.convert_time_zone("Asia/Tokyo")),
        (pl.DataFrame({"day": DAYS, "load": A}), None),
    ],
)
def test_a_series_keeps_its_times_and_name(y, x):
    problem = GAUSSIAN.bind(y, x)
    assert_array_equal(problem.observed["y"], A)
    assert_array_equal(problem.observed["x"], DAYS)
    assert problem.notes["y_label"] == "load"


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_times_and_column_names(name):
    problem = GAUSSIAN.bind(TABLES[name])
    assert_array_equal(problem.observed["y"], np.c_[A, B])
    assert_array_equal(problem.observed["x"], DAYS)
    assert problem.notes["y_label"] == ["a", "b"]
    data = {"covariates": TABLES[name]}
    assert inputs.covariate_names(data) == ["a", "b"]
    assert_array_equal(inputs.further(data, ("covariates",), 24)["covariates"], np.c_[A, B])


def test_nulls_are_gaps_and_text_is_refused():
    for values in ([1, None, 0], [True, None, False]):
        assert_array_equal(inputs.observations(pl.Series(values)), [1, np.nan, 0])
    with pytest.raises(ValueError, match=r"y\[0\] is '1', which is not a real number"):
        inputs.observations(pl.Series(["1", "2"]))
    with pytest.raises(ValueError, match="share one dimension"):
        inputs.observations(xr.Dataset({"a": ("t", A), "b": ("u", B)}))


@pytest.mark.parametrize("data", [pl.DataFrame({"trials": [5, 6]}), xr.Dataset({"trials": ("t", [5, 6])})])
def test_a_table_serves_as_data(data):
    assert_array_equal(inputs.further(data, ("trials",), 2)["trials"], [5, 6])


def test_only_an_index_or_a_coordinate_gives_times():
    own = [pd.Series(A), xr.DataArray(A, {"t": range(24)}), TABLES["polars"]]
    assert [has_index(y) for y in (*own, pl.Series(A), xr.DataArray(A), A)] == [True] * 3 + [False] * 3


def test_dates_stay_a_column_outside_a_series():
    assert list(as_pandas(TABLES["polars"])) == ["a", "day", "b"]


@jax.enable_x64(True)
def test_a_model_gets_its_array_as_it_was_given():
    model = jaxrj.Model(lambda *_: jnp.zeros(()), item={"a": jaxrj.priors.Normal(0, 1)}, k_max=2)
    assert_array_equal(model.bind(TABLES["time last"]).observed["y"], [A, B])
    assert_array_equal(model.bind(TABLES["dataset"]).observed["x"], DAYS)


def test_a_checkpoint_knows_the_coordinate(tmp_path):
    def fingerprint(y):
        return vars(
            Checkpoint(tmp_path / "run", GAUSSIAN, (y, None, None), Request(None, None, None, 0, None))
        )

    first = fingerprint(xr.DataArray(A, {"t": np.arange(24)}))
    assert first == fingerprint(pd.Series(A)) != fingerprint(xr.DataArray(A, {"t": 2 * np.arange(24)}))


def test_many_series_and_their_predictions():
    fits = jaxrj.sample_many(GAUSSIAN, TABLES["polars"])
    assert {name: fit.changes[0].x for name, fit in fits.items()} == {"a": DAYS[12], "b": DAYS[12]}
    expected = fits["a"].predictive_draws(DAYS[:3], 5, 0)
    for x in (pl.Series(DAYS[:3]), xr.DataArray(DAYS[:3])):
        assert_array_equal(fits["a"].predictive_draws(x, 5, 0), expected)
