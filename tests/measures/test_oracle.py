"""The posterior on five points, beside prior partitions weighted by their evidence."""

import pytest

from experiments.density_oracle import cases, compare


@pytest.mark.parametrize(
    "name",
    [
        "mass-0.2",
        "mass-2",
        *(pytest.param(name, marks=pytest.mark.thorough) for name in ("Gaussian-2-NGG", "shared")),
    ],
)
def test_the_smoother_agrees_with_the_oracle(name):
    rows, coclustering_error = compare(*cases()[name], replicates=40_000, draws=1600)
    assert coclustering_error < 0.02
    for quantity, (ours, exact, error) in rows.items():
        assert abs(ours - exact) < 4 * error, quantity
        if "density" in quantity:
            assert error < 0.03 * exact, f"{quantity} is too rough to tell"
