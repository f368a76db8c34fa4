"""A density regression bound to data: starts, tuning and growth for the driver."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.step_size import Adaptation
from jaxrj.jump.stream import Stream
from jaxrj.jump.walk import GaussianApproximation
from jaxrj.measures.components.base import MOST_RELATIVE
from jaxrj.measures.description import DensityDescription
from jaxrj.measures.fit import DensityFit
from jaxrj.measures.prior.jumps import Jumps
from jaxrj.measures.sampler.parameters import BANDWIDTH, moves
from jaxrj.measures.sampler.smoother import Smoother
from jaxrj.measures.sampler.target import State, Target, Tuning
from jaxrj.results.diagnostics import Diagnostics
from jaxrj.results.record import Arrays, Record
from jaxrj.run.inputs import bucket
from jaxrj.run.protocol import Ensemble, Observation, Plan

_MOST_SWEEPS, _AFFORDABLE = 2**16, 2500  # a run gives up after so many, or sooner with more observations
_MOST_ATOMS = 2**20
_KEPT_ATOMS = 2**18  # over all the draws that a fit predicts from
_QUANTILES = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.85])
_PARAMETER_STEPS = Adaptation(acceptance=0.3, gain=1.0, sizes=(0.0, 5.0), factors=(0.3, 2.0))
_ATOM_STEPS = Adaptation(acceptance=0.4, gain=1.5, sizes=(0.0, 30.0))
_MOST_ROUNDS = 4
_BANDWIDTH_MOVES = 3  # in a sweep, and twice as many where a third of them are sharpenings


@compiled.jit
def _background(target: Target) -> jax.Array:
    return target.component.log_prior_predictive(target.y, target.x)


class DensityProblem:
    def __init__(
        self,
        model: DensityDescription,
        y: NDArray[Any],
        x: NDArray[Any],
        box: NDArray[Any],
        observed: Arrays,
    ) -> None:
        """`model` is settled, `y` has no gaps, and `box` holds each covariate's least and greatest."""
        self.model, self.y, self.x, self.observed = model, y, x, observed
        self.target = Target.of(model, Jumps.of(model.kernel, model.marginal, x.shape[1]), y, x, box)
        self.guess = np.concatenate(
            [
                model.kernel.free_near(model.kernel.guess(x)),
                model.marginal.free_near({"mass": 0.5}),
                model.component.free_near(model.component.guess(y)),
            ]
        )
        process = self.target.process(self.guess)
        if not (expected := process.expected(process.cutoff)) < _MOST_ATOMS:
            raise ValueError(
                f"This model needs about {expected:.2g} atoms to cover x. Check that {model.kernel.field} "
                "is in the units of x, lower mass, or fit distant groups of x apart."
            )
        steps = _MOST_SWEEPS * min(_AFFORDABLE / len(y), 1.0) ** 1.5
        # Roughly. A short series may say little of its number of atoms, and leave room for many more.
        occupied = max(expected, 48) if model.kernel.one_sided else max(expected / 6, 11)
        self.plan = Plan(
            block=4,
            device_chains=1024,
            warmup=(32, 64, 128, 256) if steps > 4096 else (32, 64, 128),
            first_check=int(np.clip(steps / 4, 128, 1024)),
            first_draws=int(min(2 * steps, 16384)),
            work=steps * (occupied + 1),
            snapshot_bytes=2**26,
            padding={"atoms": np.nan},
        )

    def first_atoms(self, rng: np.random.Generator, free: NDArray[Any]) -> NDArray[Any]:
        """Spread over the data, and rather too many, as a spare atom dies more easily than a missing one is
        born. They share one broad component, so the first allocation goes by place alone."""
        process, (n, d) = self.target.process(free), self.x.shape
        offsets = (
            (self.x - process.low) * np.array(process.rates) * min(max(process.mass, 1.0), 4.0) ** (1 / d)
        )
        order = rng.permutation(n)
        cells = np.floor(offsets * math.sqrt(d) + rng.random(d))[order]
        places = self.x[order[np.unique(cells, axis=0, return_index=True)[1]]]
        if process.kernel.one_sided:
            places = places - 1 / process.rates[0] / min(max(process.mass, 1.0), 4.0)
        log_jumps = np.maximum(np.log(rng.uniform(0.3, 1.0, len(places))), process.cutoff + 1.5)
        own = self.model.component.at(self.target.split(free)[2]).broad_atom(self.y, d)
        return np.column_stack([places, log_jumps, np.tile(own, (len(places), 1))])

    def start(self, rng: np.random.Generator, superchains: int) -> Ensemble:
        free = self.guess + 0.3 * rng.standard_normal((superchains, len(self.guess)))
        atoms = [self.first_atoms(rng, own) for own in free]
        counts = np.array([len(own) for own in atoms], np.int32)
        process = self.target.process(self.guess)
        expected = max(float(process.expected(process.cutoff)), counts.max())
        capacity = bucket(int(expected + 8 * math.sqrt(expected) + 8), 128)
        padded = np.stack([np.resize(own, (capacity, own.shape[1])) for own in atoms])
        states = State(padded, counts, free, counts, counts, np.zeros(superchains))
        moved, rest = self.target.sizes[1], len(self.guess) - self.target.sizes[1]
        approximation = GaussianApproximation.of(self.guess[moved:], np.eye(rest))
        bandwidth_moves = np.int32(_BANDWIDTH_MOVES * (len(moves(self.target)) - 1))
        root = 2 * np.eye(self.target.sizes[0]) / math.sqrt(expected)
        # Overlapping atoms mix slowly when they hold many observations. In a series they hardly overlap.
        rounds = np.int32(1 if self.model.kernel.one_sided else np.clip(len(self.y) / 100, 1, _MOST_ROUNDS))
        prior = self.model.marginal.learnt().get("mass")
        leeway = np.var(np.log(prior.quantile(np.array([0.16, 0.84])))) if prior else np.float64(0)
        tuning = Tuning(
            approximation,
            root,
            np.float64(1 / math.sqrt(expected)),
            leeway,
            bandwidth_moves=bandwidth_moves,
            rounds=rounds,
            strides=np.array([4.0, 1.5, 1.0]),
            **self._sizes(counts, counts, counts),
        )
        target = self.target
        if not rest:
            target = target._replace(background=np.asarray(_background(target)))
            if target.background.min() + math.log(self.y.std() or 1.0) < 20 - MOST_RELATIVE:
                raise ValueError(
                    f"y holds {target.y.flat[target.background.argmin()]:g}, which the component's fixed "
                    "prior all but rules out. Put that prior on the scale of y, or leave its parameters out."
                )
        return Ensemble(Smoother(in_turn=compiled.on_cpu()), target, tuning, states)

    def _sizes(self, needed: Any, counts: Any, occupied: Any) -> dict[str, Any]:
        return {
            "needed": np.maximum(np.quantile(needed, _QUANTILES), 1).astype(np.int32),
            "atom_updates": np.float64(np.mean(counts) / 2 + 2 + min(len(self.y) / 8, 32)),
            "fineness": np.float64(0.5 * math.log(max(len(self.y) / np.mean(occupied), 4.0))),
        }

    def adapt(self, ensemble: Ensemble, record: Record) -> Ensemble:
        recent = {name: a[:, a.shape[1] // 2 :] for name, a in record.snapshots().items()}
        tuning, (first, moved) = jax.tree.map(np.asarray, ensemble.tuning), self.target.sizes
        free = recent["free"].reshape(recent["needed"].size, -1)
        root = tuning.kernel
        acceptance = {name: (a + 1) / (b + 1) for name, (a, b) in record.moves.items()}
        if first:
            size = _PARAMETER_STEPS.update(np.abs(np.linalg.det(root)) ** (1 / first), acceptance[BANDWIDTH])
            values = [prior.constrain(free[:, i]) for i, prior in enumerate(self.model.kernel.priors())]
            root = GaussianApproximation.of(np.zeros(first), root @ root.T).refit(np.log(values).T).root
            root = root * size / np.abs(np.linalg.det(root)) ** (1 / first)
        rates = np.array([(a + 1) / (b + 2) for a, b in (record.moves[name] for name in ("jump", "place"))])
        tuning = tuning._replace(
            component=tuning.component.refit(free[:, moved:]),
            kernel=root,
            sharpening=_PARAMETER_STEPS.update(tuning.sharpening, acceptance.get("sharpen", 1.0)),
            strides=np.append(_ATOM_STEPS.update(tuning.strides[:2], rates), tuning.strides[2]),
            **self._sizes(recent["needed"], ensemble.states.count, record.scalars["k"][:, -1]),
        )
        return dataclasses.replace(ensemble, tuning=tuning)

    def grow(self, ensemble: Ensemble) -> Ensemble:
        atoms = ensemble.states.atoms
        if atoms.shape[1] > _MOST_ATOMS:
            raise ValueError(
                f"The chains need more than {atoms.shape[1]:,} atoms. Give mass and "
                f"{self.model.kernel.field} priors that keep them from extreme values."
            )
        states = ensemble.states._replace(atoms=np.concatenate([atoms, atoms], axis=1))
        return dataclasses.replace(ensemble, states=states)

    def _draws(self, scalars: Arrays, atoms: Any) -> tuple[Arrays, Arrays]:
        d = self.x.shape[1]
        states = {"places": atoms[..., :d], "log_jumps": atoms[..., d], "atoms": atoms[..., d + 1 :]}
        return {name: values for name, values in scalars.items() if name != "loglikelihood"}, states

    def position(self, stream: Stream, seen: Observation, data: Target) -> dict[str, Any]:
        scalars, states = self._draws(seen.scalars, seen.snapshot["atoms"])
        return scalars | states

    def finish(
        self, rng: np.random.Generator, ensemble: Ensemble, record: Record, diagnostics: Diagnostics
    ) -> DensityFit:
        atoms = record.snapshots()["atoms"]
        counts = np.isfinite(atoms[..., 0]).sum(axis=2)
        stride = math.ceil(counts.size / max(_KEPT_ATOMS / max(counts.mean(), 16), 1024))
        atoms = atoms[:, ::stride, : max(counts[:, ::stride].max(), 1)]
        scalars, states = self._draws(record.scalars, atoms)
        states = {name: array.copy() for name, array in states.items()}
        results = self.target.jumps.arrays()
        notes = {"seed": int(rng.integers(2**31))}
        return DensityFit(
            self.model, self.observed, scalars, states, record.kept[::stride], diagnostics, results, notes
        )
