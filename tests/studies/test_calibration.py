import dataclasses

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.changepoints.sampler.collapsed import Collapsed
from jaxrj.changepoints.target import Target
from jaxrj.studies import batches
from jaxrj.studies.calibration import rank
from jaxrj.studies.uniformity import Uniformity

MODEL = jaxrj.Changepoints(families.Exponential(2.0, 1.0, origin=0.0), priors.Poisson(2), k_max=5)


def test_ties_are_broken_evenly():
    rng = np.random.default_rng(0)
    ranks = np.array([rank(rng, 0.1 * rng.poisson(0.3, 8)) for _ in range(2000)])
    assert Uniformity(2000, 8).p_value(ranks) > 1e-4
    assert {rank(rng, np.array([0.1 + 0.2, 0.3, 0.0, 1.0])) for _ in range(40)} == {1, 2}


def test_the_test_has_its_stated_size_and_agrees_with_its_band():
    rng, test = np.random.default_rng(1), Uniformity(200, 64)
    samples = rng.integers(64, size=(2000, 200))
    rejected = np.array([test.p_value(ranks) < 0.05 for ranks in samples])
    assert abs(rejected.mean() - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 2000)
    low, high = test.band(0.05)
    shares = np.array([test.histogram(ranks).cumsum()[:-1] / 200 for ranks in samples])
    assert (((shares < low) | (shares > high)).any(axis=1) == rejected).mean() > 0.995


def test_a_right_sampler_passes_and_a_broken_ratio_is_flagged(monkeypatch):
    run = {"chains": 64, "warmup": 32, "draws": 1}
    report = jaxrj.calibrate(MODEL, 16, 96, **run)
    assert report.p_value > 1e-3, report
    assert "96 fits did not converge" in str(report)

    @dataclasses.dataclass(frozen=True)
    class Recompiled(Collapsed):
        """Of another class, so that neither program is taken for the other."""

    usual = Target.count_ratio
    monkeypatch.setattr(
        Target, "count_ratio", lambda self, new, old: usual(self, new, old) + 0.7 * (new - old)
    )
    monkeypatch.setattr("jaxrj.changepoints.sampler.problem.Collapsed", Recompiled)
    broken = jaxrj.calibrate(MODEL, 16, 96, **run)
    assert not broken.passed
    assert broken.p_values["k"] < 1e-4
    assert str(broken).startswith("NOT CALIBRATED")


def test_a_sampler_that_ignores_the_data_is_flagged(monkeypatch):
    def fits_to_other_data(model, ys, xs, *, data, seed, progress):
        others = jaxrj.simulate(model, 16, seed=seed, replicates=len(ys)).y
        return {i: jaxrj.exact(model, y, draws=63) for i, y in zip(ys, others, strict=True)}

    monkeypatch.setattr(batches, "sample_many", fits_to_other_data)
    assert jaxrj.calibrate(MODEL, 16, 32).p_values["distance to y"] < 1e-6


def test_fits_have_the_unit_scale_defaults_that_the_data_came_from(monkeypatch):
    def look(model, *arguments, **options):
        assert model.family == families.Exponential().with_defaults(None)
        raise KeyboardInterrupt

    monkeypatch.setattr(batches, "sample_many", look)
    with pytest.raises(KeyboardInterrupt):
        jaxrj.calibrate(jaxrj.Changepoints(families.Exponential()), 16, 1)


def test_a_report_resumes_and_is_drawn(exact_fits, tmp_path):
    def lowest(parameters, y, x):
        return {"cost in $": np.nanmin(parameters["heights"])}

    options = {"quantities": lowest, "checkpoint": tmp_path / "ranks.json"}
    jaxrj.calibrate(MODEL, 10, 32, **options)
    report = jaxrj.calibrate(MODEL, 10, 40, **options)
    assert exact_fits == [32, 8]
    np.testing.assert_equal(report.ranks, jaxrj.calibrate(MODEL, 10, 40, quantities=lowest).ranks)
    with pytest.raises(ValueError, match="its data"):
        jaxrj.calibrate(MODEL, 11, 40, **options)

    assert report.to_pandas().quantity.tolist() == list(report.ranks)
    figure = report.plot()
    figure.savefig(tmp_path / "ranks.png")
    assert figure.axes[-1].get_title("left").startswith("cost in $ (p = ")
    plt.close(figure)


@pytest.mark.thorough
def test_a_model_of_ones_own():
    def loglikelihood(items, active, shared, y, x):
        total = jnp.sum(jnp.where(active, items["size"], 0.0))
        return jax.scipy.stats.norm.logpdf(y["seen"], total * x, shared["noise"]).sum()

    def simulate(key, items, active, shared, x):
        total = jnp.sum(jnp.where(active, items["size"], 0.0))
        return {"seen": total * x + shared["noise"] * jax.random.normal(key, x.shape)}

    item, shared = {"size": priors.Gamma(4, 4)}, {"noise": priors.Gamma(8, 8)}
    model = jaxrj.Model(loglikelihood, item, shared, priors.Poisson(2), 4, simulate)
    report = jaxrj.calibrate(model, np.ones(3), 32, chains=64, warmup=96, draws=1)
    assert {"k", "noise", "sum of size", "log-likelihood"} <= report.ranks.keys()
    assert report.p_value > 1e-3, report


@pytest.mark.thorough
def test_a_density_regression():
    model = jaxrj.DensityRegression(
        kernels.OrnsteinUhlenbeck(0.5), marginals.Dirichlet(1.0), components.Normal(0.0, 0.2, 3.0, 1.0)
    )
    run = {"chains": 16, "warmup": 48, "draws": 64}
    report = jaxrj.calibrate(model, np.linspace(0, 2, 6), 16, **run)
    assert {"k", "first level", "distance to y"} <= report.ranks.keys()
    assert report.p_value > 1e-3, report

    def generate(seed):
        return jaxrj.simulate(model, np.linspace(0, 2, 6), seed=seed)

    with pytest.warns(jaxrj.ConvergenceWarning):
        table = jaxrj.study(generate, {"oudp": model}, {}, 2, ["k", "predictive"], **run | {"draws": 8})
    assert np.isfinite(table.set_index("score")["mean"][["k_bias", "log_predictive"]]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": jaxrj.Changepoints()}, "family must be named"),
        ({"model": families.Exponential()}, "model must be"),
        ({"replicates": 0}, "replicates"),
        ({"draws": 20}, "Ranks need 63 draws"),
        ({"quantities": "k"}, "quantities must be"),
        ({"quantities": lambda parameters, y, x: 1.0}, "must return a dict"),
    ],
)
def test_bad_arguments_are_named(exact_fits, change, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.calibrate(**{"model": MODEL, "x": 8, "replicates": 1} | change)
