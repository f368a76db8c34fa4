"""The likelihood with allocations summed out: a numerator and a denominator for each observation.

The denominator is the total weight at x. The numerator weights each atom by its density at y, relative to
the prior predictive, so the dust adds the same to both. One atom changes only the tiles that it reaches.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump import elementary
from jaxrj.measures.components import Component
from jaxrj.measures.components.base import MOST_RELATIVE
from jaxrj.measures.prior.process import Process
from jaxrj.measures.sampler.target import TILE, State, Target, each, row, with_row

# Where no atom passes the cutoff, the dust is in truth one or two atoms and not the prior predictive. That is
# rare a priori, but data that look like the prior predictive would seek it out, so it is all but ruled out.
_BARE = 1e-30
_GROUP = 16  # divides every capacity
_CANCELLED = 1e-8  # a sum that subtractions shrink by more than this is added up again


class ObservationSums(NamedTuple):
    numerator: Array  # (tiles, TILE)
    denominator: Array


class _Product(NamedTuple):
    """Running products of positive numbers, which take one logarithm at the end and can't overflow."""

    mantissa: Array
    exponent: Array

    @classmethod
    def one(cls) -> "_Product":
        return cls(jnp.ones(TILE), jnp.zeros(TILE, jnp.int64))

    def times(self, factor: Array) -> "_Product":
        bits = lax.bitcast_convert_type(self.mantissa * factor, jnp.int64)
        power = (bits >> 52) - 1023
        return _Product(lax.bitcast_convert_type(bits - (power << 52), jnp.float64), self.exponent + power)

    def log(self) -> Array:
        return jnp.log(self.mantissa.prod()) + self.exponent.sum() * math.log(2)


class KernelMixture(NamedTuple):
    """The data, with every parameter fixed."""

    target: Target
    process: Process
    component: Component
    background: Array

    @classmethod
    def of(cls, target: Target, free: Array, background: Array | None = None) -> "KernelMixture":
        component = target.component.at(target.split(free)[2])
        if background is None:
            background = target.background
        if background is None:

            def fill(tile: Array, _: Array, array: Array) -> Array:
                return with_row(array, tile, component.log_prior_predictive(*target.points(tile)))

            background = each(0, target.used, fill, jnp.zeros(target.y.shape))
        return cls(target, target.process(free), component, background)

    def tiles(self, atom: Array, present: Any = True) -> tuple[Array, Array]:
        """The range of tiles that an atom reaches."""
        place, log_jump, _ = self.target.fields(atom)
        reach = self.process.reach(log_jump) / self.process.rates[0]
        first = self.target.index_near(place[0] - (0.0 if self.process.kernel.one_sided else reach))
        last = self.target.index_near(place[0] + reach, later=1)
        return first // TILE, jnp.where(present, (last + TILE - 1) // TILE, 0)

    def seen(self, tile: Array) -> Array:
        return jnp.arange(TILE, dtype=jnp.int32) < self.target.n - tile * TILE

    def terms(self, atom: Array, tile: Array, live: Array) -> ObservationSums:
        """What an atom adds to one tile."""
        (place, log_jump, own), (y, x) = self.target.fields(atom), self.target.points(tile)
        log_weight = log_jump + self.process.log_kernel(x, place)
        counts = (log_weight > self.process.cutoff) & self.seen(tile) & live
        relative = self.component.log_density(own, y, x) - row(self.background, tile)
        exponents = log_weight + jnp.where(relative > MOST_RELATIVE, MOST_RELATIVE, relative), log_weight
        return ObservationSums(*(elementary.exp(jnp.where(counts, e, -jnp.inf)) for e in exponents))

    def _effective(self, sums: ObservationSums) -> Array:
        bare = sums.denominator < self.process.dust + 0.5 * jnp.exp(self.process.cutoff)
        return jnp.where(bare, _BARE * sums.denominator, sums.numerator)

    def _ratio(self, new: ObservationSums, old: ObservationSums) -> Array:
        return self._effective(new) * old.denominator / (self._effective(old) * new.denominator)

    def gain(self, sums: ObservationSums, atom: Array, present: Any) -> Array:
        """The change in log likelihood from adding an atom."""

        def step(tile: Array, live: Array, total: _Product) -> _Product:
            old, terms = _tile(sums, tile), self.terms(atom, tile, live)
            return total.times(self._ratio(ObservationSums(*map(jnp.add, old, terms)), old))

        return each(*self.tiles(atom, present), step, _Product.one()).log()

    def _add(self, sums: ObservationSums, atom: Array, first: Array, last: Array) -> ObservationSums:
        def step(tile: Array, live: Array, sums: ObservationSums) -> ObservationSums:
            return _with_tile(
                sums, tile, ObservationSums(*map(jnp.add, _tile(sums, tile), self.terms(atom, tile, live)))
            )

        return each(first, last, step, sums)

    def add(self, sums: ObservationSums, atom: Array, present: Any) -> ObservationSums:
        return self._add(sums, atom, *self.tiles(atom, present))

    def remove(
        self,
        sums: ObservationSums,
        peaks: ObservationSums,
        atoms: Array,
        count: Array,
        slot: Array,
        atom: Array,
        present: Array,
    ) -> tuple[ObservationSums, ObservationSums, Array]:
        """The sums without `atom`, which is in `slot`, their `peaks`, and its gain over them. A sum's
        rounding error follows its peak: the largest that it has been since it was last added up."""

        # Each turn reads the next one's tile after it has written: XLA copies an array that is read before.
        def step(tile: Array, live: Array, carry: Any) -> Any:
            (sums, peaks, old, peak, total, lost), terms = carry, self.terms(atom, tile, live)
            new = ObservationSums(
                *(jnp.maximum(a - b, self.process.dust) for a, b in zip(old, terms, strict=True))
            )
            peak = ObservationSums(*map(jnp.maximum, peak, old))
            for after, most in zip(new, peak, strict=True):
                lost = jnp.minimum(lost, jnp.where(live, after - _CANCELLED * most, 0.0))
            sums, peaks = _with_tile(sums, tile, new), _with_tile(peaks, tile, peak)
            following = _tile(sums, tile + 1), _tile(peaks, tile + 1)
            return sums, peaks, *following, total.times(self._ratio(old, new)), lost

        first, last = self.tiles(atom, present)
        start = sums, peaks, _tile(sums, first), _tile(peaks, first), _Product.one(), jnp.zeros(TILE)
        sums, peaks, _, _, total, lost = each(first, last, step, start)

        def clear(tile: Array, live: Array, sums: ObservationSums) -> ObservationSums:
            dust = ObservationSums(*(jnp.where(live, self.process.dust, a) for a in _tile(sums, tile)))
            return _with_tile(sums, tile, dust)

        def repair(
            _: Array, live: Array, carry: tuple[ObservationSums, ObservationSums, Array]
        ) -> tuple[ObservationSums, ObservationSums, Array]:
            end = jnp.where(live, last, 0)
            sums, peaks = (each(first, end, clear, part) for part in carry[:2])
            sums = self._refill(sums, atoms, count, first, end, slot)
            return sums, peaks, jnp.where(live, self.gain(sums, atom, live), carry[2])

        return each(0, (lost.min() < 0).astype(jnp.int32), repair, (sums, peaks, total.log()))

    def _fill(
        self, sums: ObservationSums, atoms: Array, slots: Any, tiles: Any, without: Any = -1
    ) -> ObservationSums:
        """Add a range of slots to a range of tiles."""

        def step(index: Array, live: Array, sums: ObservationSums) -> ObservationSums:
            atom = row(atoms, index)
            begin, end = self.tiles(atom, live & (index != without))
            return self._add(sums, atom, jnp.maximum(begin, tiles[0]), jnp.minimum(end, tiles[1]))

        return each(slots[0], slots[1], step, sums)

    def _refill(
        self, sums: ObservationSums, atoms: Array, count: Array, first: Array, last: Array, without: Array
    ) -> ObservationSums:
        """`_fill` for a few tiles, which passes over far atoms a group at a time."""
        low, high = row(self.target.x[0], first)[0], row(self.target.x[0], last - 1)[-1]

        def step(group: Array, live: Array, sums: ObservationSums) -> ObservationSums:
            begin = group * _GROUP
            place, log_jump, _ = self.target.fields(lax.dynamic_slice_in_dim(atoms, begin, _GROUP).T)
            reach = self.process.reach(log_jump) / self.process.rates[0]
            near = live & jnp.any((place[0] - reach <= high) & (place[0] + reach >= low))
            return self._fill(
                sums, atoms, (begin, near * jnp.minimum(begin + _GROUP, count)), (first, last), without
            )

        return each(0, (count + _GROUP - 1) // _GROUP, step, sums)

    def sums(self, state: State) -> ObservationSums:
        dust = jnp.full(self.target.y.shape, self.process.dust)
        return self._fill(ObservationSums(dust, dust), state.atoms, (0, state.count), (0, len(dust)))

    def loglikelihood(self, sums: ObservationSums) -> Array:
        def step(tile: Array, live: Array, total: Array) -> Array:
            own = _tile(sums, tile)
            terms = elementary.log(self._effective(own) / own.denominator) + row(self.background, tile)
            return total + jnp.where(self.seen(tile), terms, 0.0)

        return each(0, self.target.used, step, jnp.zeros(TILE)).sum()


def _tile(sums: ObservationSums, tile: Array) -> ObservationSums:
    return ObservationSums(*(row(array, tile) for array in sums))


def _with_tile(sums: ObservationSums, tile: Array, values: ObservationSums) -> ObservationSums:
    return ObservationSums(*(with_row(array, tile, value) for array, value in zip(sums, values, strict=True)))
