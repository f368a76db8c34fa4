"""A user's model bound to data: starts, tuning and the fit, for the driver."""

import dataclasses
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxrj.custom import probe, trees
from jaxrj.custom.description import ModelDescription
from jaxrj.custom.fit import ModelFit
from jaxrj.custom.sampler import ModelSampler, State
from jaxrj.custom.target import Data, Position, Target
from jaxrj.custom.tuning import first_tuning, retune
from jaxrj.jump.stream import Stream
from jaxrj.priors.arrays import namespace
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Arrays, Record
from jaxrj.run.protocol import Ensemble, Observation, Plan

_CANDIDATES = 16  # draws from the prior, of which a superchain starts at the best
_COSTLY = 2048  # k_max × data size from which shorter arrays repay their compilation
_USUAL_K = 16  # a generous k_max costs no more than this, since the likelihood gets shorter arrays
_CHEAP_LIKELIHOOD = 2**18  # operations
_MONITORS = ("log-likelihood", "item sums")


class ModelProblem:
    def __init__(self, model: ModelDescription, target: Target, data: Data, observed: Arrays) -> None:
        self.model, self.target, self.data, self.observed = model, target, data, observed
        probe.check_traceable(target, data)
        self.cost = target.k_max * max((array.size for array in observed.values()), default=1)
        self.plan = Plan(
            block=16,
            device_chains=int(np.clip(2 ** (26 - self.cost.bit_length()), 32, 1024)),
            chunk=4,
            warmup=(4, 4, 4, 8, 20),
            first_check=96,
            work=2.0**16,
            cost=probe.count_operations(target, data) * min(1, _USUAL_K / target.k_max) / _CHEAP_LIKELIHOOD,
            snapshot_bytes=2**25,
            events="P(k)",
            tempers=True,
        )

    def _prior_draws(self, rng: np.random.Generator, superchains: int) -> Position:
        """`_CANDIDATES` for each superchain, whose k spread over the prior from its least value up."""
        target, count = self.target, superchains * _CANDIDATES
        allowed = np.flatnonzero(np.isfinite(self.data.log_count))
        cumulative = special.softmax(self.data.log_count[allowed]).cumsum()
        highest = max(int(np.searchsorted(cumulative, 0.97)), 3)
        k = allowed[np.linspace(0, min(highest, len(allowed) - 1), superchains).round().astype(int)]
        shared = target.shared.draw(rng, {}, 1, count)[:, 0]
        items = target.item.draw(rng, target.shared.with_fixed(shared), target.k_max, count)
        items, shared = (
            np.nan_to_num(target.item.unconstrain(items), posinf=0, neginf=0),
            np.nan_to_num(target.shared.unconstrain(shared), posinf=0, neginf=0),
        )
        return Position(items, k.repeat(_CANDIDATES).astype(np.int32), shared)

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        groups = max(superchains, 16)
        drawn = self._prior_draws(rng, groups)
        target = probe.narrowed(self.target, drawn, self.data) if self.cost >= _COSTLY else self.target
        sampler = ModelSampler(target, probe.has_gradient(self.target, self.data))
        score = probe.check_values(target, drawn, self.data, trees.describe_gaps(self.observed))
        merit = np.where(np.isfinite(score.log_prior), score.loglikelihood, -np.inf)
        best = merit.reshape(groups, -1).argmax(axis=1) + _CANDIDATES * np.arange(groups)
        spare = rng.choice(np.flatnonzero(np.isfinite(merit)), groups)
        best = np.where(np.isfinite(merit[best]), best, spare)
        best = best[((np.arange(superchains) + 0.5) * groups / superchains).astype(int)]
        positions = jax.tree.map(lambda x: x[best], drawn)
        flat = positions._replace(items=0 * positions.items, shared=0 * positions.shared)
        is_mass = probe.find_mass(target, drawn, self.data)
        tuning = first_tuning(sampler, self.data, float(positions.k.mean()), is_mass)
        return Ensemble(sampler, self.data, tuning, State(positions, merit[best], positions, flat))

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        old = jax.tree.map(np.asarray, ensemble.tuning)
        assert isinstance(ensemble.sampler, ModelSampler)
        return dataclasses.replace(ensemble, tuning=retune(ensemble.sampler, self.data, old, record))

    def grow(self, ensemble: Ensemble) -> Ensemble:
        """The arrays hold k_max items already."""
        return ensemble

    def _draws(self, rng: Any, scalars: Arrays, snapshots: Arrays) -> tuple[Arrays, Arrays]:
        target, xp = self.target, namespace(scalars["k"])
        scalars = {name: values for name, values in scalars.items() if name not in _MONITORS}
        scalars |= self.model.count.draw_parameters(rng, scalars["k"], target.k_max, target.k_max)
        active = (np.arange(target.k_max) < snapshots["k"][..., None])[..., None]
        values = target.item.constrain(xp.where(active, snapshots["items"], 0.0))
        return scalars, target.item.named(xp.where(active, values, np.nan))

    def position(self, stream: Stream, seen: Observation, data: Data) -> dict[str, Any]:
        scalars, states = self._draws(stream, seen.scalars, seen.snapshot)
        return scalars | states

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: Record, diagnostics: Diagnostics
    ) -> ModelFit:
        target, (scalars, states) = self.target, self._draws(rng, record.scalars, record.snapshots())
        padding = target.item.with_fixed(target.item.constrain(target.padding()))
        results = {
            "k_probability": record.event_probability(ensemble.sampler.event_count(ensemble.data)),
            "loglikelihood": record.scalars["log-likelihood"],
        }
        results |= {f"padding.{name}": np.array(value) for name, value in padding.items()}
        results |= {f"fixed.{name}": np.array(value) for name, value in target.shared.fixed.items()}
        notes = {"shared": tuple(target.shared.shapes)}
        return ModelFit(self.model, self.observed, scalars, states, record.kept, diagnostics, results, notes)
