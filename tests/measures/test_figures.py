"""Figures show the numbers that the fit gives, under the user's own names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxrj
from jaxrj import components, kernels, marginals
from jaxrj.plots import density, maps, series

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")

RNG = np.random.default_rng(0)
RETURNS = pd.Series(RNG.standard_normal(60) * np.repeat([1, 4], 30), pd.date_range("2022-03-01", periods=60))
VOLATILITY = jaxrj.DensityRegression(
    kernels.OrnsteinUhlenbeck(0.05), marginals.Dirichlet(0.3), components.Volatility(1.0, 0.5)
)


@pytest.fixture(autouse=True)
def small_figures(monkeypatch):
    monkeypatch.setattr(density, "_ROWS", 6)
    monkeypatch.setattr(maps, "_SIDE", 6)
    grid = series.Line.grid
    monkeypatch.setattr(series.Line, "grid", lambda self, count: grid(self, min(count, 20)))
    yield
    plt.close("all")


def curve(axes, name):
    return next(line for line in axes.lines if line.get_label() == name).get_ydata()


def test_volatility_over_dates():
    fit = jaxrj.sample(VOLATILITY, RETURNS, chains=16, warmup=20, draws=4)
    figure = fit.plot(y_label="$ per $")
    figure.canvas.draw()
    heat, lower = figure.axes[:2]
    ends = RETURNS.index[[0, -1]]
    np.testing.assert_allclose(curve(heat, "5% and 95%")[[0, -1]], fit.quantile(0.05, ends), rtol=1e-3)
    np.testing.assert_allclose(curve(lower, "volatility")[[0, -1]], fit.sd(ends), rtol=1e-3)
    assert not heat.yaxis.label.get_parse_math()
    assert "NOT CONVERGED" in figure.get_suptitle()
    (line,) = fit.plot(kind="conditional", at="2022-03-10").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), fit.density(line.get_xdata(), "2022-03-10"))
    with pytest.raises(ValueError, match="kind must be"):
        fit.plot(kind="mean")


@pytest.mark.thorough
def test_maps():
    x = RNG.random((30, 2)) * [1, 100]
    parts = kernels.Gaussian((4.0, 4e-4)), marginals.Dirichlet(1.0), components.Normal(0.0, 0.1, 3.0, 1.0)
    fit = jaxrj.sample(jaxrj.DensityRegression(*parts), 6 * x[:, 0], x, chains=16, warmup=20, draws=4)
    panels = [
        axes for axes in fit.plot(quantiles=0.9, threshold=3, x_label=["a", "b"]).axes if axes.get_xlabel()
    ]
    assert [axes.get_title("left") for axes in panels] == ["90% quantile of y", "P(y > 3)"]
    mesh = panels[1].collections[0]
    np.testing.assert_allclose(mesh.get_array(), 1 - fit.cdf(3, np.asarray(mesh.get_coordinates())))
    fit.plot().canvas.draw()
    assert len(fit.plot(at=x[:2]).axes[0].lines) == 2
    with pytest.raises(ValueError, match="needs a threshold"):
        fit.plot(kind="exceedance")


def test_the_filter_with_a_crash_out_of_frame():
    y = np.concatenate([np.tile(RETURNS, 10), [-500.0, np.nan]])
    filtered = jaxrj.particle_filter(VOLATILITY, y, particles=4096)
    figure = filtered.plot()
    figure.canvas.draw()
    assert figure.axes[0].get_ylim()[0] > -500
    np.testing.assert_array_equal(figure.axes[-1].lines[0].get_ydata(), filtered.effective_particles)
