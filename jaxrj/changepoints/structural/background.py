"""The updates in which the level, one term and the autoregression are integrated out.

Given each point's component of the noise and the other terms, the model is linear and Gaussian. So changes,
the background's parameters and a block of shared coefficients are drawn with those paths integrated out, and
then the paths are drawn afresh.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.changepoints.structural import kalman, passes
from jaxrj.changepoints.structural.kalman import Message, System
from jaxrj.changepoints.structural.state import BLOCK, COEFFICIENT, SHOCK_ODDS, Data, Tuning
from jaxrj.jump import elementary
from jaxrj.jump.compiled import once
from jaxrj.jump.stream import Stream


class Point(NamedTuple):
    """Of one point, or of all."""

    y: Array  # less all that is held fixed
    precision: Array
    regressor: Array
    elapsed: Array
    shock: Array


class Parameters(NamedTuple):
    """Each is uniform between its bounds, the standard deviations on the log scale."""

    log_innovation: Any
    persistence: Any  # these two set the autoregression's partial autocorrelations
    second_partial: Any
    log_wander: Any  # of the level, in one unit of time
    tail: Any  # 1 / the index of the wander's tail: normal at 0 and below, and Cauchy's at 1 and above
    log_step: Any  # of the term, in one unit of time
    log_first: Any  # of the term's first value

    @property
    def partials(self) -> tuple[Any, Any]:
        """The first runs from 0.3, below which the autoregression would be more noise, to where it remembers
        about ten points, above which it would be more wander."""
        most = 1 - 0.1 * (1 + self.second_partial) / (1 - self.second_partial)
        most = elementary.namespace(most).minimum(most, 0.93)  # a slower swing would be more trend
        return 0.3 + self.persistence * (most - 0.3), self.second_partial

    @property
    def growth(self) -> Any:
        """What each unit of a shock adds to the log variance of a step of the wander."""
        return 2 * math.log(SHOCK_ODDS) * elementary.namespace(self.tail).clip(self.tail, 0.0, 1.0)


def gain(gradient: Array, information: Array, variance: Array) -> tuple[Array, Array]:
    """(a, b), where the Bayes factor of a normal jump with this variance is exp(a) √b."""
    shrinkage = 1 / (1 + variance * information)
    return 0.5 * gradient**2 * variance * shrinkage, shrinkage


class Background(NamedTuple):
    """The state-space model at one setting of the parameters. As `windows.Messages`, its options are jumps
    in the level, the term or both."""

    data: Data
    term: Array
    autocorrelated: bool
    term_jumps: bool
    partials: tuple[Array, Array]
    innovation: tuple[Array, Array, Array]  # variances at the first point, the second and the rest
    wander: Array
    growth: Array
    most_inflation: Array
    term_step_variance: Array
    first: Array
    jump_variance: Array
    odds: Array

    @classmethod
    def of(cls, data: Data, term: Array, autocorrelated: bool, term_jumps: bool, free: Array) -> "Background":
        terms = data.terms
        low, high, jump, odds = passes.row((terms.low, terms.high, terms.jump_variance, terms.odds), term)
        values = Parameters(*once(low + (high - low) / (1 + elementary.exp(-free))))
        innovation, wander, step, first = (elementary.exp(2 * values[i]) for i in (0, 3, 5, 6))
        second = innovation / (1 - values.second_partial**2)
        stationary = second / (1 - values.partials[0] ** 2), second, innovation
        return cls(
            data,
            term,
            autocorrelated,
            term_jumps,
            values.partials,
            stationary,
            wander,
            once(values.growth),
            jnp.maximum(data.shock_variance / wander, 1.0),
            step,
            first,
            jump,
            odds,
        )

    @property
    def blank(self) -> Message:
        zero = jnp.zeros_like(self.wander)
        return Message.of([zero] * (4 if self.autocorrelated else 2), lambda i, j: zero)

    def marks(self, option: Any) -> Any:
        return 1 * ((option != 0) & (option != COEFFICIENT)) + 1 * (option >= COEFFICIENT)

    def jump(self, option: Array) -> tuple[Array, Array]:
        """The variances that an option adds to the level and the term."""
        _, small, large = self.data.level_variances
        size = jnp.where(option >= COEFFICIENT, option - COEFFICIENT, option)
        level = jnp.where(size == 1, small, jnp.where(size == 2, large, 0.0))
        return once((level, jnp.where(option >= COEFFICIENT, self.jump_variance, 0.0)))

    def inflation(self, shock: Array) -> Array:
        return jnp.minimum(passes.exp(self.growth * shock), self.most_inflation)

    def step_variance(self, point: Point) -> Array:
        """Of the level's wander."""
        return self.wander * point.elapsed * self.inflation(point.shock)

    def system(self, t: Array, point: Point, option: Array | None = None) -> System:
        variances = [
            jnp.where(t == 0, self.data.level_variances[0], self.step_variance(point)),
            jnp.where(t == 0, self.first, self.term_step_variance * point.elapsed),
        ]
        if option is not None:
            variances = [usual + added for usual, added in zip(variances, self.jump(option), strict=True)]
        lags: tuple[Array, ...] = ()
        if self.autocorrelated:  # the first two points start it from its stationary law
            second = jnp.where(t > 1, self.partials[1], 0.0)
            lags = self.partials[0] * (1 - second), second
            variances.append(jnp.where(t > 1, self.innovation[2], jnp.where(t, *self.innovation[1::-1])))
        elapsed = jnp.where(self.term == 0, point.elapsed, 0.0)
        elapsed, lags, noises = once((elapsed, lags, tuple(variances)))
        return System(elapsed, lags, noises, point.regressor, point.y, point.precision)

    def predict(self, message: Message, t: Array, point: Point) -> Message:
        return kalman.predict(message, self.system(t, point))

    def update(self, message: Message, t: Array, point: Point, option: Array) -> Message:
        return kalman.update(kalman.widened(message, self.jump(option)), self.system(t, point))[0]

    def update_back(self, message: Message, t: Array, point: Point) -> Message:
        return kalman.update_back(message, self.system(t, point))

    def predict_back(self, message: Message, t: Array, point: Point, option: Array) -> Message:
        return kalman.predict_back(message, self.system(t, point, option))[0]

    def gains(self, forward: Message, backward: Message) -> list[tuple[Array, Array]]:
        (level, term), (information, cross, own) = kalman.score(forward, backward)
        information, own = jnp.maximum(information, 0.0), jnp.maximum(own, 0.0)  # against rounding

        alone = gain(term, own, self.jump_variance)
        # With a jump in the term allowed, less is known of the level's.
        lost = cross * self.jump_variance * alone[1]
        beside = level - lost * term, jnp.maximum(information - lost * cross, 0.0)
        sizes, odds = self.data.level_variances[1:], self.data.level_odds
        found = [(*gain(level, information, size), odds) for size in sizes] + [(*alone, self.odds)]
        for exponent, shrinkage in (gain(*beside, size) for size in sizes):
            found.append((exponent + alone[0], shrinkage * alone[1], odds * self.odds))
        found = found if self.term_jumps else found[: len(sizes)]
        return [(a, odds * jnp.sqrt(shrinkage)) for a, shrinkage, odds in found]

    def loglikelihood(self, points: Point, options: Array, factor: Array) -> Array:
        """Of each column, with the noise's precision multiplied by `factor`."""

        def add(t: Array, carry: Any, given: Any) -> Any:
            point, option = given
            system = self.system(t, point._replace(precision=point.precision * factor), option)
            message, innovation, weight = kalman.update(kalman.predict(carry[0], system), system)
            term = passes.log(jnp.where(point.precision > 0, weight, 1.0)) - weight * innovation**2
            return (message, carry[1] + 0.5 * term), None

        return passes.along(add, (self.blank, 0 * factor), (points, options), self.data.n)[0][1]

    def products(self, points: Point, options: Array, regressors: Array, factor: Array) -> Array:
        """The inner products, under the inverse covariance, of each of `regressors` times `factor`: with y,
        and then with each other."""
        series = jnp.zeros((BLOCK + 1, *points.y.shape[1:]))

        def add(t: Array, carry: Any, given: Any) -> Any:
            point, option, regressors, factor = given
            system = self.system(
                t, point._replace(y=once(jnp.concatenate([point.y[None], regressors * factor]))), option
            )
            message, innovation, weight = kalman.update(kalman.predict(carry[0], system), system)
            return (message, carry[1] + (weight * innovation)[1:, None] * innovation[None]), None

        start = self.blank._replace(vector=[series] * len(self.blank.vector)), series[1:, None] * series
        return passes.along(add, start, (points, options, regressors, factor), self.data.n)[0][1]

    def draw_paths(self, stream: Stream, points: Point, options: Array) -> tuple[Array, ...]:
        """The level, the slope's share of it, the level's jumps, the term and the autoregression."""
        n, streams = self.data.n, stream.fork()

        def look_back(t: Array, message: Message, given: Any) -> Any:
            system = self.system(t, *given)
            return kalman.predict_back(kalman.update_back(message, system), system)

        laws = passes.along(look_back, self.blank, (points, options), n, reverse=True)[1]

        def go_forward(t: Array, carry: Any, given: Any) -> Any:
            (before, trend), (point, option, laws) = carry, given
            system = self.system(t, point, option)
            normals = list(map(passes.normal, streams.uniforms_at(t, 4)))
            state, entered = kalman.advance(before, system, laws, normals)
            trend += system.elapsed * before[1]
            # What entered the level is a jump and a step of its wander.
            share = self.jump(option)[0] / (system.variances[0] + 1e-300)
            jump = share * entered + jnp.sqrt(share * self.step_variance(point)) * normals[3]
            memory = state[2] if self.autocorrelated else 0 * jump
            return (state, trend), (state[0] - trend, trend, jump, state[1], memory)

        return passes.along(go_forward, (self.blank.vector, 0 * self.wander), (points, options, laws), n)[1]


def log_logistic(free: Array) -> Array:
    """The prior density of unconstrained parameters."""
    return jnp.sum(-jnp.abs(free) - 2 * elementary.log(1 + elementary.exp(-jnp.abs(free))), axis=0)


def update_parameters(
    stream: Stream, position: Array, logdensity_fn: Any, tuning: Tuning, term: Array
) -> tuple[Array, Array]:
    """Metropolis-Hastings steps for each column's `position`, `(p, columns, chains)`, and how many were
    accepted. A step moves some of the coordinates in which the tuned normal law is standard: to independent
    heavy-tailed values, or by a random walk. Or it redraws some of the bounded parameters from their
    prior."""
    centre, root, inverse = passes.row((tuning.centre, tuning.root, tuning.inverse_root), term)
    streams, bounded = stream.fork(), jnp.arange(len(position))[:, None, None] > 0

    def step(turn: Array, carry: Any) -> Any:
        """Turn 0 only evaluates the start."""
        (position, old, accepted), stream = carry, streams.at(turn)
        own = passes.each(stream, len(position))
        standard, u = once((jnp.sum(inverse * (position - centre)[None], axis=1), own.uniform()))
        logistic = once(0.55 * elementary.log(u / (1 - u)))
        independent, share = stream.uniform() < 0.6, 0.3 + 0.9 * stream.uniform()
        moved = jnp.where(independent, logistic, standard + (1.5 - share) * logistic)
        moved = once(jnp.where((own.uniform() < share) & (turn > 0), moved, standard))
        correction = jnp.where(independent, log_logistic(standard / 0.55) - log_logistic(moved / 0.55), 0.0)
        candidate = position + jnp.sum(root * (moved - standard)[None], axis=1)
        redrawn = jnp.where((own.uniform() < 0.3) & bounded, logistic / 0.55, position)
        from_prior = (stream.uniform() < 0.2) & (turn > 0)
        candidate = once(jnp.where(from_prior, redrawn, candidate))
        correction = jnp.where(from_prior, log_logistic(position) - log_logistic(redrawn), correction)
        new = logdensity_fn(candidate)
        taken = (turn == 0) | (elementary.log(stream.uniform()) < new - old + correction)
        return (
            jnp.where(taken, candidate, position),
            jnp.where(taken, new, old),
            accepted + (taken & (turn > 0)),
        )

    start = position, 0 * position[0], jnp.zeros(position.shape[1:], jnp.int32)
    position, _, accepted = lax.fori_loop(jnp.int32(0), tuning.proposals + 1, step, start)
    return position, accepted


def draw_coefficients(stream: Stream, products: Array, old: Array, variances: Array) -> Array:
    """A block of coefficients. `products` has their regressors' inner products with the residuals and with
    each other. Each pair's prior variance is drawn first, from among `variances`."""
    uniforms, squares = passes.each(stream, BLOCK // 2).uniform(), old[::2] ** 2 + old[1::2] ** 2
    ridge = jnp.repeat(1 / passes.choose_variance(uniforms, variances, 2, squares), 2, axis=0)
    identity, rows = jnp.eye(BLOCK)[..., None, None], jnp.arange(BLOCK)[:, None, None]
    normals = passes.normal(passes.each(stream, BLOCK).uniform())

    def eliminate(i: Array, system: tuple[Array, Array]) -> tuple[Array, Array]:
        """Gauss-Jordan elimination, with the noise that makes the solution a draw added on the way back."""
        matrix, vector = system
        line, value, normal = passes.row((matrix, vector, normals), i)
        column = lax.dynamic_index_in_dim(matrix, i, 1, False)
        pivot = passes.row(line, i)
        noise, factor = jnp.sqrt(pivot) * normal, jnp.where(rows == i, 0.0, column / pivot)
        vector = (
            vector - factor * jnp.where(rows < i, value + noise, value) + jnp.where(rows == i, noise, 0.0)
        )
        return matrix - factor[:, None] * line[None], vector

    system = products[:, 1:] + identity * ridge, products[:, 0] - ridge * old
    matrix, vector = lax.fori_loop(0, BLOCK, eliminate, system)
    return old + vector / jnp.sum(matrix * identity, axis=1)
