"""The filter's loop: observe until the weights are uneven, then resample and move the learnt parameters."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxrj.jump import compiled
from jaxrj.jump.padded import take, widen
from jaxrj.jump.runtime import double_precision
from jaxrj.jump.stream import Stream
from jaxrj.measures.filtering.arrivals import Arrivals, tables
from jaxrj.measures.filtering.cloud import Cloud, Outcome, Row, Setting, observe
from jaxrj.measures.model import DensityRegression
from jaxrj.measures.prior.marginals.integrals import LevyIntegrals
from jaxrj.priors.settings import replace

SPILL = 1e-3  # slots are added once the smallest atom that a particle holds has this share, on average
_CHUNK = 1024
OPENING = 12  # observations, for which there may be more particles than later
_UNEVEN = 0.5  # of the particles: fewer effective ones than this are resampled
_JITTER = 0.2  # of the parameters' variance is drawn afresh at each resampling


class Progress(NamedTuple):
    """All that the filter carries from one observation to the next."""

    cloud: Cloud
    steps: Any
    effective: Any


def at(model: DensityRegression, free: Any) -> DensityRegression:
    """The model with its learnt parameters fixed at unconstrained values, `(parameters, ...)`."""
    ends = np.cumsum([0] + [len(part.priors()) for part in model.parts])
    kernel, marginal, component = (part.at(free[ends[i] : ends[i + 1]]) for i, part in enumerate(model.parts))
    return replace(model, kernel=kernel, marginal=marginal, component=component)


def capacity(atoms: float) -> int:
    """The first of 4, 6, 8, 12, 16, 24, … that holds them: similar models share a compiled program."""
    power = 1 << (max(int(np.ceil(atoms)), 4) - 1).bit_length()
    return power * 3 // 4 if 4 < atoms <= power * 3 // 4 else power


def _select(stream: Stream, cloud: Cloud, count: int) -> Cloud:
    from blackjax.smc import resampling

    ancestors = resampling.systematic(stream.key(), jnp.exp(cloud.log_weight), count)
    new = jax.tree.map(lambda array: jnp.take(array, ancestors, axis=-1, mode="clip"), cloud)
    return new._replace(log_weight=jnp.full(count, -np.log(count)))


@functools.partial(compiled.jit, static_argnums=2)
def _thin(seed: Array, cloud: Cloud, count: int) -> Progress:
    thinned = _select(Stream(seed).at(0), cloud, count)  # nothing is resampled before the first step
    return Progress(thinned, jnp.int64(OPENING), jnp.float64(count))


def _resample(stream: Stream, model: DensityRegression, cloud: Cloud, effective: Array) -> Cloud:
    """Parameters are shrunk towards their mean and jittered, which keeps their mean and covariance (Liu and
    West 2001). When few particles survive, they are spread out again, as their covariance says little."""
    weights, (learnt, count) = jnp.exp(cloud.log_weight), cloud.free.shape
    new = _select(stream, cloud, count)
    if not learnt:
        return new
    mean = (cloud.free @ weights)[:, None]
    centred, before = cloud.free - mean, cloud.free - cloud.free.mean(axis=1, keepdims=True)
    spread = _JITTER * (centred * weights) @ centred.T + before @ before.T / count / (
        1 + (effective / 4) ** 2
    )
    noise = jnp.linalg.cholesky(spread + 1e-12 * jnp.eye(learnt)) @ stream.normal((learnt, count))
    free = mean + np.sqrt(1 - _JITTER) * (new.free - mean) + noise
    if "variance" in model.component.learnt():
        shared = at(model, free).component.variance ** -0.5
        new = new._replace(atoms=(*new.atoms[:-1], jnp.broadcast_to(shared, new.shares.shape)))
    return new._replace(free=free)


def _is_cramped(cloud: Cloud) -> Any:
    return cloud.spilled.mean() > 2 * SPILL


@compiled.jit
def run_chunk(
    model: DensityRegression,
    integrals: LevyIntegrals | None,
    seed: Array,
    progress: Progress,
    rows: Row,
    count: Array,
) -> tuple[Progress, Array]:
    """Through the first `count` rows, or until more slots are needed. It also returns, for each row, its
    `Outcome` and then the means of the learnt parameters before it."""
    first, streams, particles = progress.steps, Stream(seed), len(progress.cloud.dust)

    def is_unfinished(state: tuple[Progress, Array]) -> Array:
        return (state[0].steps < first + count) & ((state[0].steps == first) | ~_is_cramped(state[0].cloud))

    def is_uneven(progress: Progress) -> Array:
        return progress.effective < _UNEVEN * particles

    def stretch(state: tuple[Progress, Array]) -> tuple[Progress, Array]:
        (cloud, begun, effective), refresh = state[0], is_uneven(state[0])
        resample = functools.partial(_resample, streams.at(2 * begun), model, effective=effective)
        cloud = lax.cond(refresh, resample, lambda cloud: cloud, cloud)
        fixed = at(model, cloud.free)
        setting = Setting(fixed.kernel.rates(1)[0], Arrivals.of(fixed.marginal, integrals), fixed.component)
        priors = [prior for part in model.parts for prior in part.priors()]
        values = jnp.array([prior.constrain(row) for prior, row in zip(priors, cloud.free, strict=True)])

        def step(state: tuple[Progress, Array]) -> tuple[Progress, Array]:
            (cloud, steps, _), record = state
            means = values.reshape(-1, particles) @ jnp.exp(cloud.log_weight)
            stream, row = streams.at(2 * steps + 1), jax.tree.map(lambda column: column[steps - first], rows)
            cloud, outcome = observe(stream, cloud, setting, integrals, row, refresh & (steps == begun))
            record = lax.dynamic_update_index_in_dim(
                record, jnp.append(jnp.stack(outcome), means), steps - first, 0
            )
            return Progress(cloud, steps + 1, outcome.effective), record

        def goes_on(state: tuple[Progress, Array]) -> Array:
            """A step always follows a resampling, wherever the series is cut."""
            return ((state[0].steps == begun) | is_unfinished(state)) & ~is_uneven(state[0])

        start = Progress(cloud, begun, jnp.asarray(particles, float)), state[1]
        return lax.while_loop(goes_on, step, start)

    record = jnp.zeros((len(rows.y), len(Outcome._fields) + len(progress.cloud.free)))
    return lax.while_loop(is_unfinished, stretch, (progress, record))


def _with_room(cloud: Cloud) -> Cloud:
    if not _is_cramped(cloud):
        return cloud

    def grown(arrays: Any, fill: float) -> Any:
        return jax.tree.map(lambda a: widen(a, capacity(len(cloud.shares) + 1), fill, axis=0), arrays)

    shares, statistics = grown((cloud.shares, cloud.statistics), 0.0)
    return cloud._replace(
        shares=shares, statistics=statistics, atoms=grown(cloud.atoms, 1.0), spilled=0 * cloud.spilled
    )


def advance(
    model: DensityRegression, seed: int, particles: int, progress: Progress, rows: Row
) -> tuple[Progress, NDArray[Any]]:
    """`run_chunk` through all the rows. The answer doesn't depend on how a series is cut into calls."""
    integrals, records, done = tables(model.marginal), [], 0
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    with double_precision():
        while done < len(rows.y):
            index, before = np.arange(done, done + _CHUNK), int(progress.steps)
            chunk = jax.tree.map(functools.partial(take, index=index), rows)
            progress = progress._replace(cloud=_with_room(progress.cloud))
            if before == OPENING and len(progress.cloud.dust) > particles:
                progress = jax.tree.map(np.asarray, _thin(key, progress.cloud, particles))
            most = OPENING - before if len(progress.cloud.dust) > particles else _CHUNK
            result = run_chunk(model, integrals, key, progress, chunk, min(len(rows.y) - done, most))
            progress, record = jax.tree.map(np.asarray, result)
            records.append(record[: progress.steps - before])
            done += len(records[-1])
    return progress, np.concatenate(records)
