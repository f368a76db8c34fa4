"""The sampler for a plain model: levels that jump under normal noise, in any number of columns.

A step draws a few candidate places, and with the present changes they cut the series into blocks. A block's
count and mean are all that matters of it, so the general updates run on blocks in place of points, and their
cost doesn't grow with the series. Each place is a candidate with a known probability, and dividing a change's
weight by it makes this an exact Gibbs step given the candidates.
"""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.changepoints.structural import noise, passes, windows
from jaxrj.changepoints.structural.background import Background, Point
from jaxrj.changepoints.structural.state import OWN, SHARED, Data
from jaxrj.changepoints.target import Observing
from jaxrj.jump.padded import in_any_chain, take
from jaxrj.jump.stream import Stream
from jaxrj.run.protocol import Observation, StepInfo

BLOCKS = 4  # the room for blocks, for each change that there is room for


class PlainData(NamedTuple):
    priors: Data  # with nothing for each point
    sums: Any  # (3, size + 1, columns): prefix sums of the counts, the values and their squares


class PlainState(NamedTuple):
    """Segments in order, the first starting at 0."""

    starts: Any  # (slots + 1,), padded with n
    level_marks: Any  # (slots + 1, columns), as are the next two
    level: Any
    jumps: Any
    sd: Any  # (columns,)
    k: Any


def _compress(flags: Array, count: int) -> Array:
    """The indices of the first `count` true flags, padded with their length."""
    return jnp.searchsorted(jnp.cumsum(flags, dtype=jnp.int32), jnp.arange(1, count + 1)).astype(jnp.int32)


@dataclasses.dataclass(frozen=True)
class PlainSampler(Observing):
    """Its tuning is the probability that each place is a candidate."""

    slots: int = 16
    unrolls = False

    def loglikelihood(self, state: PlainState, data: PlainData) -> Array:
        return -state.k * windows.change_cost(data.priors.n)

    def step(
        self, key: Array, state: PlainState, data: PlainData, tuning: Array, inverse_temperature: Array
    ) -> tuple[PlainState, StepInfo]:
        stream, priors = Stream.from_key(key), data.priors
        t = jnp.arange(self.size)
        present = take(state.starts, jnp.searchsorted(state.starts, t)) == t
        candidates = (t < priors.n) & (present | (stream.uniform((self.size,)) < tuning))
        places = jnp.minimum(_compress(candidates, BLOCKS * self.slots), priors.n)
        segment = jnp.searchsorted(state.starts, places, side="right") - 1
        options = jnp.where(
            ((state.starts[segment] == places) & (places < priors.n))[:, None], state.level_marks[segment], 0
        )
        counts, totals, squares = jnp.diff(data.sums[:, jnp.append(places, priors.n)], axis=1)[..., None]

        # From here on, arrays end in an axis of one chain, as the general updates expect.
        columns = passes.each(stream, len(state.sd), 1).at(jnp.zeros(1, int))
        blocks = candidates.sum(dtype=jnp.int32)
        changes = priors.changes._replace(discount=(1 - inverse_temperature) * windows.change_cost(priors.n))
        short = priors._replace(n=jnp.minimum(in_any_chain(blocks), len(places)), changes=changes)
        model = Background.of(short, jnp.int32(0), False, False, jnp.zeros((SHARED + OWN, len(state.sd), 1)))
        nothing = jnp.zeros((len(places), 1, 1))
        points = Point(totals / jnp.maximum(counts, 1e-9), counts / state.sd[:, None] ** 2, *[nothing] * 3)
        grid = windows.Grid(places[:, None], -jnp.log(take(tuning, places))[:, None], priors.n)
        one = stream.fork().at(jnp.zeros(1, int))
        cuts = windows.draw_cuts(one, blocks, jnp.ones((len(places), 1), bool))
        marks = (options > 0).sum(axis=1, dtype=jnp.int32)[:, None]
        options, marks, k = windows.resample(
            one, model, points, options[..., None], marks, state.k[None], cuts, short, grid
        )
        level, _, jumps, _, _ = model.draw_paths(columns, points, options)

        left = jnp.sum(squares - level * (2 * totals - level * counts), axis=0)
        sd = noise.draw_sds(
            passes.each(columns, 1), priors.noise, state.sd[None, :, None], counts.sum(axis=0), left
        )
        kept = _compress((marks[:, 0] > 0) | (places == 0), self.slots + 1)
        used = (kept < len(places))[:, None]
        starts = jnp.where(used[:, 0], take(places, kept), priors.n)
        options, level, jumps = (
            jnp.where(used, take(each[..., 0], kept), 0) for each in (options, level, jumps)
        )
        overflow = (blocks > len(places)) | (k[0] >= self.slots)
        return PlainState(starts, options, level, jumps, sd[0, :, 0], k[0]), StepInfo({}, overflow)

    def observe(self, state: PlainState, data: PlainData) -> Observation:
        locations = jnp.where(state.starts[1:] < data.priors.n, state.starts[1:], -1)
        snapshot = {"locations": locations, "marks": state.level_marks > 0}
        snapshot |= {"level": state.level.astype(jnp.float32), "jumps": state.jumps.astype(jnp.float32)}
        return Observation({"k": state.k, "noise": jnp.squeeze(state.sd)}, snapshot, self.events(locations))
