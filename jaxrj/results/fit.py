"""What every fit has: draws, diagnostics, a summary and a saved form."""

import abc
import dataclasses
import functools
import html
import json
import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from jaxrj.priors.counts import COUNT_NAMES
from jaxrj.priors.settings import decode, encode
from jaxrj.results import storage
from jaxrj.results.caveats import Qualified, noted
from jaxrj.results.diagnostics import Diagnostics, superchains
from jaxrj.results.record import Arrays

if TYPE_CHECKING:
    import xarray


class Deferred(functools.partial[Any]):
    """A field of a fit that is computed when it is first read, from arrays that take less room."""


@dataclasses.dataclass(eq=False, repr=False)
class Fit(Qualified):
    """A posterior. A subclass keeps its arrays in `results` and its plain values in `notes`, and so is saved
    and loaded with no code of its own."""

    kind: ClassVar[str]

    model: Any  # with its defaults settled
    observed: Arrays  # "y", "x" and any further data
    scalars: Arrays  # (chains, draws, ...)
    states: Arrays  # (chains, len(kept), ...)
    kept: NDArray[Any]  # the draws that `states` belong to
    diagnostics: Diagnostics
    results: Arrays = dataclasses.field(default_factory=dict)
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __getattribute__(self, name: str) -> Any:
        if isinstance(value := super().__getattribute__(name), Deferred):
            value = vars(self)[name] = value()
        return value

    @property
    def draws(self) -> Arrays:
        """Arrays `(chains, draws, ...)`. Padded states may be thinned, to the draws numbered in `kept`."""
        return self.scalars | self.states

    @property
    def converged(self) -> bool:
        return self.diagnostics.converged

    def _findings(self) -> list[dict[str, str]]:
        found = []
        if reason := self.diagnostics.stopped:
            cause = "An interrupt" if reason == "interrupt" else "The time limit"
            found.append(noted(reason, f"{cause} stopped the run before its end."))
        if self.diagnostics.warming_up:
            found.append(
                noted("warm-up", "These draws are from warm-up, and may remember the chains' starts.")
            )
        return found + [noted("not converged", self.verdict())] * (not self.converged)

    @property
    def k_probability(self) -> NDArray[Any]:
        """Entry k is P(k | y)."""
        if "k_probability" in self.results:
            return self.results["k_probability"]
        return np.bincount(self.scalars["k"].ravel()) / self.scalars["k"].size

    @abc.abstractmethod
    def summary(self) -> str: ...

    @abc.abstractmethod
    def plot(self) -> Any:
        """A matplotlib figure."""

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def verdict(self) -> str:
        """One sentence on whether the draws can be trusted."""
        found = self.diagnostics
        run = f"{found.chains:,} chains × {found.draws:,} draws"
        if not self.converged:
            return f"NOT CONVERGED after {run}: {'; '.join(found.problems)}. Treat the results as rough."
        rhat, ess = max(found.nested_rhat.values(), default=1.0), min(found.ess.values())
        return f"Converged: {run}, nested R-hat at most {rhat:.3f}, at least {ess:,.0f} effective draws."

    def describe_count(self, noun: str) -> str:
        probability = self.k_probability
        low, high = np.searchsorted(np.cumsum(probability), [0.05, 0.95])
        mode = int(probability.argmax())
        return (
            f"Number of {noun}: most probably {mode} (P = {probability[mode]:.2f}), 90% in {low} to {high}."
        )

    def describe_parameters(self) -> list[str]:
        lines = []
        for name, values in self.scalars.items():
            if name not in ("k", *COUNT_NAMES) and values.ndim == 2:  # P(k) speaks for those
                low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
                lines.append(f"{name}: {median:.4g} (90% in {low:.4g} to {high:.4g})")
        return lines

    def to_datatree(self) -> "xarray.DataTree":
        """The fit in ArviZ's layout. Thinned states are in the group `states`, and what `arviz.rhat_nested`
        needs in `sample_stats`."""
        observed = {name: array for name, array in self.observed.items() if name == "y"}
        groups = {
            "posterior": storage.draws_group(self.scalars, np.arange(self.diagnostics.draws)),
            "states": storage.draws_group(self.states, self.kept),
            "observed_data": storage.group(observed),
            "constant_data": storage.group({name: a for name, a in self.observed.items() if name != "y"}),
            "results": storage.group(self.results),
        }
        chains = groups["posterior"].chain
        groups["sample_stats"] = storage.group(
            {"superchain": superchains(len(chains))}, ("chain",), {"chain": chains}
        ).assign_attrs(monitored=[name for name in self.scalars if name in self.diagnostics.ess])
        details = {"model": self.model, "diagnostics": vars(self.diagnostics), "notes": self.notes}
        return storage.tree(self.kind, groups, json.dumps(encode(details)))

    def _with_log_likelihood(
        self, values: NDArray[Any], posterior: Arrays, draws: NDArray[Any]
    ) -> "xarray.DataTree":
        """The tree for `arviz.loo`. `values` are `(chains, draws, *y.shape)` with NaN in gaps, and
        `posterior` has the same `draws`. Gaps are left out of `log_likelihood` and `observed_data` alike."""
        tree, seen = Fit.to_datatree(self), ~np.isnan(values[0, 0])
        rows, *columns = np.nonzero(seen)
        places = {"y_dim_0": np.flatnonzero(seen)}
        places |= {"row": ("y_dim_0", rows), "column": ("y_dim_0", columns[0])} if columns else {}
        tree["posterior"] = storage.draws_group(posterior, draws)
        tree["observed_data"] = storage.group({"y": self.observed["y"][seen]}, coords=places)
        tree["log_likelihood"] = storage.draws_group({"y": values[:, :, seen]}, draws).assign_coords(places)
        del tree.attrs["jaxrj_format"]  # it is no longer the whole fit
        return tree

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write netCDF that `jaxrj.load` and ArviZ open. An existing file is replaced only once the new one
        is whole."""
        storage.write(self.to_datatree(), path)

    @classmethod
    def from_datatree(cls, tree: "xarray.DataTree") -> Self:
        details = decode(json.loads(tree.attrs["jaxrj_details"]))
        return cls(
            model=details["model"],
            observed=storage.arrays(tree["observed_data"]) | storage.arrays(tree["constant_data"]),
            scalars=storage.arrays(tree["posterior"]),
            states=storage.arrays(tree["states"]),
            kept=np.asarray(tree["states/draw"]),
            diagnostics=Diagnostics(**details["diagnostics"]),
            results=storage.arrays(tree["results"]),
            notes=details["notes"],
        )
