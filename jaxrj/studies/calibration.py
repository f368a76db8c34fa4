"""`calibrate`: simulation-based calibration (Talts and others 2018).

Parameters drawn from the prior are, given data drawn from them, one more draw from the posterior. So under a
right sampler their rank among its draws is uniform.
"""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.priors.settings import integer
from jaxrj.results import text
from jaxrj.run.progress import progress_bar
from jaxrj.run.simulation import simulate
from jaxrj.studies.batches import SIZE, batches, check_sampling, digest, fit_each, seed_for
from jaxrj.studies.ledger import Ledger
from jaxrj.studies.quantities import DRAWS, evaluate
from jaxrj.studies.uniformity import Uniformity

if TYPE_CHECKING:
    import pandas

LEVEL = 0.01


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """`ranks` has, for each quantity, the truth's rank among `draws` draws in each replicate. `converged`
    says whether each replicate's fit did."""

    ranks: dict[str, NDArray[Any]]
    converged: NDArray[Any]
    draws: int = DRAWS

    @functools.cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(len(self.converged), self.draws + 1)

    @functools.cached_property
    def p_values(self) -> dict[str, float]:
        """For each quantity alone, the chance of ranks this uneven under a right sampler."""
        return {name: self.uniformity.p_value(ranks) for name, ranks in self.ranks.items()}

    @property
    def p_value(self) -> float:
        """For all the quantities together, by Bonferroni's bound."""
        return min(1.0, len(self.ranks) * min(self.p_values.values()))

    @property
    def passed(self) -> bool:
        """A right sampler fails at most one time in a hundred."""
        return self.p_value >= LEVEL

    def to_pandas(self) -> "pandas.DataFrame":
        """One row a quantity. Uniform ranks have a `mean_rank` of 0.5, and a tenth of them `outer`."""
        import pandas

        return pandas.DataFrame(self._rows(), columns=["quantity", "p_value", "mean_rank", "outer"])

    def _rows(self) -> list[tuple[str, float, float, float]]:
        rows = []
        for name, ranks in self.ranks.items():
            edge = np.minimum(ranks, self.draws - ranks)  # a rank that straddles the 5% mark counts in part
            outer = np.clip(0.05 * (self.draws + 1) - edge, 0, 1).mean()
            rows.append((name, self.p_values[name], ranks.mean() / self.draws, outer))
        return rows

    def __repr__(self) -> str:
        count, worst = len(self.converged), min(self.p_values, key=self.p_values.__getitem__)
        verdict = "Calibrated: no sign of a fault" if self.passed else f"NOT CALIBRATED: worst is {worst}"
        rows = [[name, f"{p:.2g}", f"{mean:.3f}", f"{outer:.3f}"] for name, p, mean, outer in self._rows()]
        lines = [
            f"{verdict}, over {count:,} replicates (p = {self.p_value:.2g}).",
            *text.table(["quantity", "p", "mean rank (0.5)", "outside 90% (0.1)"], rows),
        ]
        if failed := count - int(self.converged.sum()):
            lines.append(
                f"{failed:,} fits did not converge. They are ranked too: leaving them out would bias."
            )
        return "\n".join(lines)

    def plot(self) -> Any:
        """Each quantity's ranks, against the band that a right sampler stays in."""
        from jaxrj.plots.calibration import plot_calibration

        return plot_calibration(self)


def rank(rng: np.random.Generator, values: NDArray[Any]) -> int:
    """Of the first value among the rest. Ties are broken at random, or a discrete quantity would fail; values
    that differ by rounding error alone are ties."""
    tied = np.isclose(values[1:], values[0], rtol=1e-11, atol=0, equal_nan=True)
    return int(np.count_nonzero((values[1:] < values[0]) & ~tied) + rng.integers(tied.sum() + 1))


def calibrate(
    model: Any,
    x: Any,
    replicates: int = 1000,
    *,
    data: Any = None,
    quantities: Callable[..., dict[str, float]] | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **sampling: Any,
) -> Calibration:
    """Check that a model's sampler and its simulator agree. Print the result, or `plot` it.

    Args:
        model: any that `simulate` accepts. Parameters left out take unit-scale defaults, to draw and to fit.
        x, data: where to simulate, as for `simulate`. A few dozen points test the most for their cost.
        replicates: data sets to simulate and fit.
        quantities: `(parameters, y, x) -> dict` of further numbers to rank, for one draw's parameters.
        seed, checkpoint, progress, sampling: as for `study`.
    """
    replicates, seed = integer("replicates", replicates, 1), integer("seed", seed)
    check_sampling(sampling)
    if isinstance(model, type) or not hasattr(model, "for_simulation"):
        raise ValueError(f"model must be a model, such as jaxrj.Changepoints(family), not {model!r}.")
    if quantities is not None and not callable(quantities):
        raise ValueError(f"quantities must be a function of (parameters, y, x), not {quantities!r}.")
    model = model.for_simulation(x)
    ledger = Ledger(checkpoint, kind="calibration", seed=seed, model=model, quantities=quantities)
    ledger.require("sampling", sampling)

    def simulated(batch: range) -> dict[int, Any]:
        whole = simulate(model, x, seed=seed_for(seed, "data", batch.start), replicates=SIZE, data=data)
        parts = {"y": whole.y, "parameters": whole.parameters, "signal": whole.signal}
        return {
            number: dataclasses.replace(whole, **jax.tree.map(lambda array, row=row: array[row], parts))
            for row, number in enumerate(batch)
        }

    if checkpoint is not None:
        ledger.require("data", digest(simulated(range(1))[0].y))
    results = []
    with progress_bar(progress) as report:
        for batch in batches(replicates):
            if str(batch) not in ledger.results:
                truths, ranked = simulated(batch), []
                fits = fit_each(model, truths, seed_for(seed, "fit", batch.start), sampling)
                rng = np.random.default_rng(seed_for(seed, "ties", batch.start))
                for fit, truth in zip(fits, truths.values(), strict=True):
                    ranks = {name: rank(rng, v) for name, v in evaluate(fit, truth, quantities).items()}
                    ranked.append((bool(fit.converged), ranks))
                ledger.add(str(batch), ranked)
            results += ledger.results[str(batch)]
            report("Replicates", batch.stop, replicates)
    converged, each = zip(*results, strict=True)
    return Calibration({name: np.array([own[name] for own in each]) for name in each[0]}, np.array(converged))
