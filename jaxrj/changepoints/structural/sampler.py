"""One step of the general model's sampler: four sweeps of a partially collapsed Gibbs sampler."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.structural import background, noise, passes, shifts, shocks, windows
from jaxrj.changepoints.structural.background import Background, Point
from jaxrj.changepoints.structural.state import COEFFICIENT, SHARED, Data, State, Tuning
from jaxrj.changepoints.target import Observing
from jaxrj.jump import elementary
from jaxrj.jump.compiled import once
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import Observation, StepInfo

SWEEPS = 4


@dataclasses.dataclass(frozen=True)
class StructuralSampler(Observing):
    """Terms 1 to `factors` are the loadings of common factors. `slots` is the room for changes in a draw."""

    slots: int = 64
    autocorrelated: bool = True
    factors: int = 0
    monitored: int = 1  # the columns of y, which come before any for their zeros
    wanders: bool = True
    covariates: int = 0
    unrolls = False

    def loglikelihood(self, state: State, data: Data) -> Array:
        """Tempering makes changes cheaper, which is what lets short segments come and go."""
        return -state.k * windows.change_cost(data.n)

    def step(
        self, key: Array, state: State, data: Data, tuning: Tuning, inverse_temperature: Array
    ) -> tuple[State, StepInfo]:
        keys, states = jax.tree.map(lambda x: x[None], (key, state))
        return jax.tree.map(lambda x: x[0], self.step_chains(keys, states, data, tuning, inverse_temperature))

    def step_chains(
        self, keys: Array, states: State, data: Data, tuning: Tuning, inverse_temperature: Array
    ) -> tuple[State, StepInfo]:
        seeds, state = Stream.from_key(keys).seed(), jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), states)
        discount = (1 - inverse_temperature) * windows.change_cost(data.n)
        data = data._replace(changes=data.changes._replace(discount=discount))
        streams = Stream(seeds)

        def sweep(index: Array, carry: Any) -> Any:
            turn = SWEEPS * state.turn[0] + index
            *rest, accepted = self._sweep(streams.at(index), carry[0], carry[1], data, tuning, turn)
            return *rest, carry[2] + accepted.sum(axis=0, dtype=jnp.int32)

        start = state, state.regression, jnp.zeros_like(state.k)
        state, _, accepted = lax.fori_loop(jnp.int32(0), jnp.int32(SWEEPS), sweep, start)
        state = _rebalance(passes.each(streams.at(SWEEPS), state.level.shape[1], 1), state, data)
        state = self._summarise(state._replace(turn=state.turn + 1), data)
        proposed = jnp.full_like(accepted, SWEEPS * state.level.shape[1] * tuning.proposals)
        info = StepInfo(
            {"parameters": (accepted, proposed)}, state.k >= self.slots, jnp.zeros_like(state.k, bool)
        )
        return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), state), info

    def _sweep(
        self, stream: Stream, state: State, regression: Array, data: Data, tuning: Tuning, turn: Array
    ) -> tuple[State, Array, Array]:
        """`regression` is `state.regression`, kept up to date. Every other sweep is the slope's, and the
        other terms take turns in between."""
        others = data.terms.count - 1
        term = jnp.where((turn % 2 == 1) & (others > 0), 1 + turn // 2 % jnp.maximum(others, 1), 0)
        state, offsets, precision = self._update_noise(stream, state, regression, data, tuning, turn)
        if self.factors:
            factor, cuts = 1 + turn % self.factors, windows.draw_cuts(stream, data.n, tuning.cuts)
            residuals = state.values - offsets - state.level - state.trend - state.memory - regression
            state, added = shifts.redraw_factor(stream, state, factor, residuals, precision, cuts, data)
            regression += added
        columns, slope = passes.each(stream, state.level.shape[1], 1), term == 0
        path, loading, mean = passes.row((state.paths, state.loadings, data.terms.mean), term)
        regressor = jnp.where(slope, 0.0, loading)
        regression -= regressor * (path - mean)
        y = state.values - offsets - regression
        points = Point(
            y - jnp.where(slope, 0.0, state.trend), precision, regressor, data.elapsed, state.shocks
        )
        options = state.level_marks + COEFFICIENT * passes.row(state.term_marks, term)

        state, points, accepted = self._update_parameters(columns, state, points, options, data, tuning, term)
        model = self._background(data, term, jnp.concatenate([state.free, passes.row(state.term_free, term)]))
        cuts = windows.draw_cuts(stream, data.n, tuning.cuts)
        options, marks, k = windows.resample(stream, model, points, options, state.marks, state.k, cuts, data)
        if self.wanders:
            kept = state.shocks, options, marks, k
            drawn, options, marks, k = lax.cond(
                turn % SWEEPS == 0, lambda: shocks.resample(stream, model, points, *kept[1:]), lambda: kept
            )
            state, points = state._replace(shocks=drawn), points._replace(shock=drawn)
        if data.regressors is not None:
            state, added = _update_block(columns, state, model, points, options, turn)
            points, regression = points._replace(y=points.y - added), regression + added

        level, trend, jumps, path, memory = model.draw_paths(columns, points, options)
        marked = (options >= COEFFICIENT).astype(options.dtype)
        state = state._replace(
            level=level,
            trend=jnp.where(slope, trend, state.trend),
            jumps=jumps,
            memory=memory,
            level_marks=options - COEFFICIENT * marked,
            paths=passes.with_row(state.paths, term, path + mean),
            term_marks=passes.with_row(state.term_marks, term, marked),
            marks=marks,
            k=k,
        )
        return state, regression + regressor * path, accepted

    def _background(self, data: Data, term: Array, free: Array) -> Background:
        return Background.of(data, term, self.autocorrelated, True, free)

    def _update_parameters(
        self,
        stream: Stream,
        state: State,
        points: Point,
        options: Array,
        data: Data,
        tuning: Tuning,
        term: Array,
    ) -> tuple[State, Point, Array]:
        """The noise's scale moves with the background's parameters, as either can explain the same
        variation."""
        scale = self._log_scale(state, data)

        def logdensity(position: Array) -> Array:
            ratio, free = elementary.exp(position[0] - scale), position[1:]
            prior = noise.log_prior(data.noise, state.mixture.sds * ratio) + background.log_logistic(free)
            return prior + self._background(data, term, free).loglikelihood(points, options, 1 / ratio**2)

        position = jnp.concatenate([scale[None], state.free, passes.row(state.term_free, term)])
        position, accepted = background.update_parameters(stream, position, logdensity, tuning, term)
        ratio = elementary.exp(position[0] - scale)
        state = state._replace(
            mixture=state.mixture._replace(sds=state.mixture.sds * ratio),
            free=position[1 : 1 + SHARED],
            term_free=passes.with_row(state.term_free, term, position[1 + SHARED :]),
        )
        return state, points._replace(precision=points.precision / ratio**2), accepted

    def _update_noise(
        self, stream: Stream, state: State, regression: Array, data: Data, tuning: Tuning, turn: Array
    ) -> tuple[State, Array, Array]:
        """Also each point's noise's mean and precision. Changes of scale, shifts and lifts take turns."""
        columns = passes.each(stream, state.level.shape[1], 1)
        cuts = windows.draw_cuts(stream, data.n, tuning.cuts)
        rest = state.trend + state.memory + regression
        residuals = state.values - state.level - rest
        bare = state._replace(paths=None, loadings=None, term_marks=None)  # which a branch would only copy
        moves = (
            lambda: bare,
            lambda: shifts.shift(stream, bare, residuals, cuts, data),
            lambda: shifts.lift(columns, bare, residuals, data),
        )
        moved = lax.switch(jnp.where(turn % 2 == 1, 1, turn % SWEEPS), moves)
        state = moved._replace(paths=state.paths, loadings=state.loadings, term_marks=state.term_marks)
        fitted, known = state.level + rest, data.weight * state.precision
        values = lax.cond(
            data.censored,
            lambda: noise.impute(columns, state.mixture, state.values, fitted, known, data),
            lambda: state.values,
        )
        mixture, offsets, precision = noise.draw_mixture(columns, state.mixture, values - fitted, known, data)
        residuals, precision = values - fitted - offsets, precision * data.weight

        def rescale() -> tuple[Array, ...]:
            kind = noise.Scale.of(data.noise.odds, residuals)
            points = 0.5 * (data.weight > 0), 0.5 * precision * residuals**2
            drawn = windows.resample(
                stream, kind, points, state.noise_marks, state.marks, state.k, cuts, data
            )
            factor = kind.draw_precision(columns, points, drawn[0], data.n)
            return *drawn, jnp.where(data.noise.odds > 0, factor, 1.0)

        kept = state.noise_marks, state.marks, state.k, state.precision
        noise_marks, marks, k, factor = lax.cond(turn % 2 == 0, rescale, lambda: kept)
        state = state._replace(
            values=values, mixture=mixture, noise_marks=noise_marks, marks=marks, k=k, precision=factor
        )
        return state, offsets, precision * factor

    def _log_scale(self, state: State, data: Data) -> Array:
        """A measure of the noise that the data determine, and that follows any rescaling of the mixture."""
        mixture, inside = state.mixture, jnp.arange(self.size)[:, None, None] < data.n
        stride = -(-self.size // 128)
        factor = passes.log(jnp.where(inside, state.precision, 1.0)[::stride])
        count = jnp.sum(inside[::stride])
        return (
            jnp.sum(mixture.weights * elementary.log(mixture.sds), axis=0) - 0.5 * factor.sum(axis=0) / count
        )

    def _summarise(self, state: State, data: Data) -> State:
        def add(t: Array, carry: Any, given: Any) -> Any:
            (rank, jumped, total, squares), (marks, smooth, jump) = carry, given
            rank, jumped = rank + (marks > 0), jumped + jump
            return (rank, jumped, total + smooth - jumped, squares + (smooth - jumped) ** 2), rank

        start = jnp.zeros_like(state.k), state.level[0], 0 * state.level[0], 0 * state.level[0]
        given = state.marks, state.level + state.trend + state.memory, state.jumps
        (*_, total, squares), rank = passes.along(add, start, given, data.n)
        centre = noise.median(state.mixture)
        found = noise.describe(once(state.residuals(self.factors) - centre), data.weight > 0)
        wander = jnp.sqrt(jnp.maximum(squares / data.n - (total / data.n) ** 2, 1e-20))
        statistics = [centre, *found, wander, self._log_scale(state, data)]
        return state._replace(rank=rank, statistics=jnp.stack(statistics))

    def observe(self, state: State, data: Data) -> Observation:
        rank = jnp.where(jnp.arange(self.size) < data.n, state.rank, self.slots + 1)
        edges = jnp.searchsorted(rank, jnp.arange(self.slots + 1)).astype(jnp.int32)
        locations, starts = jnp.where(edges[1:] < data.n, edges[1:], -1), edges[:-1]
        marks = [state.level_marks[starts][:, None], state.noise_marks[starts][:, None]]
        segments = {
            "level": state.level[starts] + state.trend[starts] + state.statistics[0],
            "jumps": state.jumps[starts],
            "precision": state.precision[starts],
            "paths": state.paths[:, starts].swapaxes(0, 1),
            "earlier": state.paths[:, jnp.maximum(starts - 1, 0)].swapaxes(0, 1),
        }
        snapshot = segments | {
            "locations": locations,
            "marks": jnp.concatenate([*marks, state.term_marks[:, starts].swapaxes(0, 1)], axis=1) > 0,
            "free": jnp.concatenate([state.statistics[4:], state.free]),
            "term_free": state.term_free,
            "shared": jnp.concatenate(state.coefficients)[: self.covariates],
        }
        scalars = {"noise": state.statistics[1], "correlation": state.statistics[2]}
        if self.wanders:
            scalars["wander"] = state.statistics[3]
        scalars = {name: x[: self.monitored] if self.monitored > 1 else x[0] for name, x in scalars.items()}
        return Observation({"k": state.k} | scalars, snapshot, self.events(locations))


def _rebalance(stream: Stream, state: State, data: Data) -> State:
    def add(t: Array, sums: Any, given: Any) -> Any:
        starts = (given[0] > 0) | (t == 0)
        return (sums[0] + starts, sums[1] + starts * given[1]), None

    sums = passes.along(add, (0 * state.level[0],) * 2, (state.noise_marks, state.precision), data.n)[0]
    ratio = noise.rebalance(stream, data.noise, state.mixture.sds, *sums)
    mixture = state.mixture._replace(sds=state.mixture.sds * jnp.sqrt(ratio))
    return state._replace(mixture=mixture, precision=state.precision * ratio)


def _update_block(
    stream: Stream, state: State, model: Background, points: Point, options: Array, turn: Array
) -> tuple[State, Array]:
    """Draw one block of shared coefficients, and return what that adds to the fit. A cycle's block stays as
    it is while its amplitude is integrated out, so the order is such that each comes up in the slope's
    sweeps."""
    regressors = model.data.regressors
    assert regressors is not None
    count = regressors.count
    block = (turn + turn // count * (1 - count % 2)) % count
    values, owner, variances, old = passes.row((*regressors[1:], state.coefficients), block)
    factor = jnp.where(owner == 0, 1.0, passes.row(state.paths, owner))
    products = model.products(points, options, values[..., None, None], factor)
    new = background.draw_coefficients(stream, products, old, variances)
    new = jnp.where((owner > 0) & (owner == model.term), old, new)
    added = once(sum(values[:, i, None, None] * step for i, step in enumerate(once(new - old))))
    loadings = passes.with_row(state.loadings, owner, passes.row(state.loadings, owner) + added)
    return state._replace(
        coefficients=passes.with_row(state.coefficients, block, new), loadings=loadings
    ), factor * added
