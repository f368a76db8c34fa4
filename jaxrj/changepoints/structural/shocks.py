"""The update of the heavy tail of the level's wander.

Each step of the wander is normal given its *shock*, a small geometric count that sets its variance. Going
forwards, each point's shock is drawn with the paths integrated out (Gerlach, Carter and Kohn 2000). A large
shock and a jump in the level explain the same thing, so the draw is among both.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrj.changepoints.structural import kalman, passes
from jaxrj.changepoints.structural.background import Background, Point, gain
from jaxrj.changepoints.structural.state import COEFFICIENT, SHOCK_PROBABILITIES, ChangePrior
from jaxrj.changepoints.structural.windows import log_split
from jaxrj.jump.compiled import once
from jaxrj.jump.padded import take
from jaxrj.jump.stream import Stream


def _log_marks(prior: ChangePrior, count: Array) -> Array:
    """The log weight of a change with `count` marks, apart from their own odds."""
    logs = [share + count * jnp.log(reach) for share, reach in zip(prior.log_share, prior.reach, strict=True)]
    return logs[0] if len(logs) == 1 else jnp.logaddexp(*logs)


def resample(
    stream: Stream, model: Background, points: Point, options: Array, marks: Array, k: Array
) -> tuple[Array, Array, Array, Array]:
    """New shocks, `options`, `marks` and `k`. Columns share the prior on changes, so at each point only one
    of them may gain or lose its jump."""
    data, prior, columns = model.data, model.data.changes, options.shape[1]
    streams, first = passes.each(stream, columns, 1), (stream.uniform() * columns).astype(jnp.int32)
    shocks = range(len(SHOCK_PROBABILITIES))
    factors = once([model.inflation(jnp.int32(shock)) for shock in shocks])

    def look_back(t: Array, carry: Any, given: Any) -> Any:
        (message, following), (point, option, here) = carry, given
        message = model.update_back(message, t, point)
        onward = model.predict_back(message, t, point, option), jnp.where(here > 0, t, following)
        return onward, (message, following)

    start = model.blank, jnp.zeros_like(k) + data.n
    later = passes.along(look_back, start, (points, options, marks), data.n, reverse=True)[1]

    def go_forward(t: Array, carry: Any, given: Any) -> Any:
        (message, previous, k), (point, option, here, (backward, following)) = carry, given
        size, (u, v, w) = option % COEFFICIENT, streams.uniforms_at(t, 3)
        needed = (here == 1) & (take(prior.log_weight, k - 1) == -jnp.inf)  # to keep k within its prior
        free = (jnp.arange(columns)[:, None] == (first + t) % columns) & ~needed
        others = here - jnp.sum(free & (size > 0), axis=0, dtype=jnp.int32)
        k -= (here > 0) & (others == 0)
        birth = take(prior.log_weight, k + 1) - take(prior.log_weight, k) + prior.discount
        birth += log_split(prior, previous, t, following)
        log_odds = _log_marks(prior, others + 1) + jnp.where(others > 0, -_log_marks(prior, others), birth)
        log_odds = once(jnp.where(free & (t > 0), log_odds, -jnp.inf))

        system = model.system(t, point._replace(shock=0 * size), option - size)
        message = kalman.predict(message, system)
        (gradient, _), (information, *_) = kalman.score(message, backward)
        # Beside a jump only two shocks are weighed: the present one, and otherwise draws from their prior
        # (Carlin and Chib 1995).
        beside, other = (passes.choose(each, list(SHOCK_PROBABILITIES)) for each in (u, w))
        beside = jnp.where(size > 0, point.shock, beside)
        usual = model.wander * point.elapsed
        variances = [usual * (factor - 1) for factor in factors]
        for shock in beside, other:
            variances += [usual * (model.inflation(shock) - 1) + each for each in data.level_variances[1:]]
        exponents, shrinkages = gain(gradient, jnp.maximum(information, 0.0), once(jnp.stack(variances)))
        exponents = once(exponents + jnp.stack([0 * usual for _ in shocks] + [log_odds] * 4))
        odds = jnp.append(SHOCK_PROBABILITIES, jnp.full(4, data.level_odds / 2))[:, None, None]
        weights = once(passes.exp(exponents - exponents.max(axis=0)) * jnp.sqrt(shrinkages) * odds)
        chosen = once(passes.choose(v, list(weights)))

        kept, jump = ~free & (size > 0), chosen - len(shocks)
        size = jnp.where(kept, size, jnp.where(jump < 0, 0, 1 + (jump & 1)))
        shock = once(jnp.where(size > 0, jnp.where(jump < 2, beside, other), chosen))
        added = usual * (model.inflation(shock) - 1) + model.jump(size)[0]
        message = kalman.update(kalman.widened(message, [once(added)]), system)[0]
        here = others + jnp.sum(free & (size > 0), axis=0, dtype=jnp.int32)
        carry = message, jnp.where(here > 0, t, previous), k + ((here > 0) & (others == 0))
        return carry, (shock, option - option % COEFFICIENT + size, here)

    outset = model.blank, jnp.zeros_like(k), k
    (*_, k), drawn = passes.along(go_forward, outset, (points, options, marks, later), data.n)
    return *drawn, k
