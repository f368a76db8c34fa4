"""Moves of the kernel's and the marginal's parameters, together with all the atoms.

Given every atom, those parameters can hardly move. So only the atoms with the highest peaks are kept, and
they are carried along; the rest are integrated out, and drawn afresh from the prior afterwards. The moves
here are reversible for the prior, so that the sampler need only weigh their end result by the likelihood.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrj.jump import padded
from jaxrj.jump.accept import Proposal, transition
from jaxrj.jump.stream import Stream
from jaxrj.measures.prior.jumps import TOP
from jaxrj.measures.prior.process import Process
from jaxrj.measures.sampler.atom_updates import noise
from jaxrj.measures.sampler.sums import KernelMixture
from jaxrj.measures.sampler.target import State, Target, Tuning, each, row, with_row

BANDWIDTH = "stretch"  # the bandwidth move's name in diagnostics and checkpoints


class Kept(NamedTuple):
    free: Array
    places: Array  # (dimensions, capacity)
    log_jumps: Array
    log_prior: Array


def _highest(peaks: Array, count: Array, wanted: Array, cutoff: Array) -> Array:
    """A level that `wanted` of the peaks are above, by bisection."""

    def above(level: Array) -> Array:
        return jnp.sum(peaks > level, dtype=jnp.int32)

    def unfinished(turn: Array, carry: tuple[Array, Array, Array]) -> Array:
        return (carry[2] > wanted) & (turn < 64)

    def halve(turn: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, high, found = carry
        middle = (low + high) / 2
        enough = above(middle) >= wanted
        raised = enough & unfinished(turn, carry)
        return (
            jnp.where(raised, middle, low),
            jnp.where(enough, high, middle),
            jnp.where(raised, above(middle), found),
        )

    return padded.loop(unfinished, halve, (cutoff, jnp.float64(TOP), count))[0]


def _floor(process: Process, peaks: Array, keeps: Array, partial: Array) -> tuple[Array, Array]:
    """The level above which the kept atoms are all that there are, and whether they pass the cutoff."""
    lowest = jnp.where(keeps, peaks, jnp.inf).min()
    return jnp.where(partial, lowest, process.cutoff), lowest > process.cutoff


def log_prior(
    target: Target, free: Array, places: Array, log_jumps: Array, keeps: Array, partial: Array
) -> Array:
    """The joint density of the parameters and the kept atoms."""
    process, (kernel, marginal, _) = target.process(free), target.split(free)
    floor, allowed = _floor(process, process.peak(places, log_jumps), keeps, partial)
    atoms = jnp.where(keeps, process.log_intensity(log_jumps), 0.0).sum() - process.expected(floor)
    return jnp.where(
        allowed, atoms + target.kernel.log_prior(kernel) + target.marginal.log_prior(marginal), -jnp.inf
    )


def _rate_ratios(target: Target, old: Array, new: Array) -> Array:
    before, after = (jnp.stack(target.kernel.at(target.split(f)[0]).rates(len(target.x))) for f in (old, new))
    return before / after


def _stride(stream: Stream, size: int) -> Array:
    """Symmetric, and never near zero: a tiny step would cost as much as a useful one."""
    u = 2 * stream.uniform((size,)) - 1
    return jnp.sign(u) * jnp.exp(-1.2 * jnp.abs(u))


def _rescaled(target: Target, free: Array, log_factors: dict[int, Array]) -> tuple[Array, Array]:
    """With the values at some entries multiplied, and the log Jacobian. It is NaN outside their priors."""
    priors, entries, jacobian = target.kernel.priors() + target.marginal.priors(), list(free), jnp.float64(0)
    for index, log_factor in log_factors.items():

        def scale(entry: Array, prior: Any = priors[index], log_factor: Array = log_factor) -> Array:
            return prior.unconstrain(prior.constrain(entry) * jnp.exp(log_factor))

        entries[index], slope = jax.jvp(scale, (entries[index],), (jnp.float64(1),))
        jacobian += jnp.log(slope)
    return jnp.stack(entries), jacobian


def _lighter(
    target: Target, tuning: Tuning, free: Array, log_factor: Array, keeps: Array
) -> tuple[Array, Array]:
    """`_rescaled`, dividing the mass if it is learnt. It yields as far as the atoms outweigh its prior."""
    names = enumerate(target.marginal.learnt(), target.sizes[0])
    share = 1 - 1 / (1 + keeps.sum() * tuning.leeway)
    return _rescaled(target, free, {index: -share * log_factor for index, name in names if name == "mass"})


def _carried(target: Target, kept: Kept, keeps: Array, free: Array) -> tuple[Kept, Array]:
    """The atoms under new parameters, and the log Jacobian. Those outside the box keep their standardised
    distance from it. Under an exponential kernel even those near the cutoff are kept. Its log goes as one
    over the mass, so their distance must too, or they would pin the mass."""
    ratios = _rate_ratios(target, kept.free, free)
    if target.kernel.power == 1:
        ratios *= target.process(kept.free).mass / target.process(free).mass
    nearest = jnp.clip(kept.places, target.low[:, None], target.high[:, None])
    outside = jnp.sum((kept.places != nearest) & keeps[None, :], axis=1)
    moved = kept._replace(free=free, places=nearest + (kept.places - nearest) * ratios[:, None])
    return moved, jnp.sum(outside * jnp.log(ratios))


def bandwidth_move(
    stream: Stream, target: Target, tuning: Tuning, kept: Kept, keeps: Array
) -> tuple[Kept, Array]:
    """A step in the kernel's parameters, with the mass that expects as many atoms as before."""
    step = (tuning.kernel * _stride(stream, len(tuning.kernel))[None, :]).sum(axis=1)
    free, of_kernel = _rescaled(target, kept.free, dict(enumerate(step)))
    before, after = (target.process(position).volume(1.0) for position in (kept.free, free))
    free, of_mass = _lighter(target, tuning, free, jnp.log(after / before), keeps)
    moved, of_places = _carried(target, kept, keeps, free)
    return moved, of_kernel + of_mass + of_places


def sharpen(stream: Stream, target: Target, tuning: Tuning, kept: Kept, keeps: Array) -> tuple[Kept, Array]:
    """Raise every weight at every x to one power. Each atom still leads where it led, and only the handovers
    sharpen. Small weights spread out on a log scale, as they would under a smaller mass."""
    log_power = tuning.sharpening * _stride(stream, 1)[0]
    decays = range(target.sizes[0] if target.kernel.power == 2 else 0)  # a box is its own power
    free, of_kernel = _rescaled(target, kept.free, dict.fromkeys(decays, log_power))
    free, of_mass = _lighter(target, tuning, free, log_power, keeps)
    moved = kept._replace(free=free, log_jumps=kept.log_jumps * jnp.exp(log_power))
    return moved, of_kernel + of_mass + keeps.sum() * log_power


def moves(target: Target) -> tuple[str, ...]:
    """Those that apply, in the order of `propose_parameters`' kinds. Under a Gaussian kernel or a box, the
    atoms that matter have jumps of many sizes, which a power can act on."""
    learns_kernel, power = bool(target.sizes[0]), target.kernel.power
    sharpens = learns_kernel if power == 2 else power == math.inf and "mass" in target.marginal.learnt()
    return ("slide",) + (BANDWIDTH,) * learns_kernel + ("sharpen",) * sharpens


def _flat_directions(target: Target) -> int:
    first, second = target.sizes
    return 1 + (second + len(target.x) if target.kernel.power == 2 else second - first)


def slide(stream: Stream, target: Target, kept: Kept, keeps: Array) -> tuple[Kept, Array]:
    """A step that changes no ratio of the kept atoms' weights at any x: in one parameter of the marginal, or
    in the scale of the jumps. Under a Gaussian kernel those ratios are log-linear in x, so the atoms can
    also move together, or draw apart as the decay falls."""
    (first, second), d, count = target.sizes, len(target.x), keeps.sum()
    size = 4 * jnp.exp(-2 * stream.uniform()) * noise(stream) / jnp.sqrt(count + 1.0)
    direction = second - stream.below(_flat_directions(target))  # the scale, then parameters, then covariates
    free = kept.free + size * ((jnp.arange(len(kept.free)) == direction) & (direction < second))
    lift = jnp.where(direction == second, size, 0.0)
    if target.kernel.power != 2:
        return _carried(target, kept._replace(log_jumps=kept.log_jumps + lift), keeps, free)
    rates = jnp.stack(target.kernel.at(free[:first]).rates(d))[:, None]
    ratios = _rate_ratios(target, kept.free, free)[:, None]
    centre = jnp.where(keeps[None, :], kept.places, 0.0).sum(axis=1, keepdims=True) / jnp.maximum(count, 1)
    old = (kept.places - centre) * rates * ratios
    new = old * ratios + jnp.where(jnp.arange(d) == -1 - direction, size / 2, 0.0)[:, None]
    log_jumps = kept.log_jumps + (new * new - old * old).sum(axis=0)
    tops = [jnp.where(keeps, values, -1e300).max() for values in (kept.log_jumps, log_jumps)]
    moved = kept._replace(
        free=free, places=centre + new / rates, log_jumps=log_jumps + (tops[0] - tops[1]) + lift
    )
    return moved, 2 * jnp.maximum(count - 1, 0) * jnp.log(ratios).sum()


def _replenish(
    stream: Stream,
    mixture: KernelMixture,
    process: Process,
    floor: Array,
    wanted: Array,
    atoms: Array,
    count: Array,
) -> tuple[Array, Array]:
    """Append the prior's atoms that peak under `floor`. Jumps come in falling order, so the reach of one
    bounds that of the next. The count may pass the capacity."""
    streams, d = stream.fork(), len(process.rates)

    def step(turn: Array, carry: Any) -> Any:
        atoms, count, tail, previous, going = carry
        stream, margin = streams.at(turn), process.reach(previous)
        tail = tail - jnp.log(stream.uniform()) / (process.mass * process.volume(margin))
        log_jump = process.jumps.invert_tail(process.row, jnp.log(tail))
        place = jnp.stack(process.scatter(stream.uniform((d,)), margin))
        peak = process.peak(place, log_jump)
        going &= (log_jump > process.cutoff) & (count <= len(atoms))
        joins, old = going & (peak > process.cutoff) & (peak < floor), row(atoms, count)

        def new() -> Array:
            own = mixture.component.draw(stream, mixture.component.no_statistics(d))
            return jnp.concatenate([place, log_jump[None], own])

        return with_row(atoms, count, lax.cond(joins, new, lambda: old)), count + joins, tail, log_jump, going

    start = atoms, count, jnp.float64(0), jnp.float64(TOP), wanted
    return padded.loop(lambda _, carry: carry[-1], step, start)[:2]


def propose_parameters(
    stream: Stream, mixture: KernelMixture, tuning: Tuning, state: State, kind: Array
) -> tuple[State, Array]:
    """A candidate by one of `moves`, and whether it differs. Its count may pass the capacity."""
    target, process = mixture.target, mixture.process
    choices, rescales = len(tuning.needed), kind > 0
    wanted = padded.take(tuning.needed, jnp.where(rescales, choices - 1, stream.below(choices)))
    # A chain that needs far more atoms than most would otherwise lose some at every proposal, and stick.
    wanted = (wanted * jnp.exp(2 * stream.uniform() ** 3)).astype(jnp.int32) + stream.below(2)
    places, log_jumps, _ = target.fields(state.atoms.T)
    peaks = jnp.where(jnp.arange(len(log_jumps)) < state.count, process.peak(places, log_jumps), -math.inf)
    keeps, partial = peaks > _highest(peaks, state.count, wanted, process.cutoff), state.count >= wanted
    streams = stream.fork()

    def step(turn: Array, live: Array, carry: tuple[Kept, Array]) -> tuple[Kept, Array]:
        """Turn -1 only evaluates the start."""
        (kept, moved), stream = carry, streams.at(turn + 1)
        proposals = {
            "slide": lambda: slide(stream, target, kept, keeps),
            BANDWIDTH: lambda: bandwidth_move(stream, target, tuning, kept, keeps),
            "sharpen": lambda: sharpen(stream, target, tuning, kept, keeps),
        }
        branches = [lambda: (kept, jnp.float64(math.inf)), *(proposals[name] for name in moves(target))]
        candidate, jacobian = lax.switch((turn >= 0) * (1 + kind), branches)
        density = log_prior(target, candidate.free, candidate.places, candidate.log_jumps, keeps, partial)
        log_ratio = jnp.where(live, density - kept.log_prior + jacobian, -math.inf)
        kept, info = transition(
            stream.uniform(), kept, Proposal(candidate._replace(log_prior=density), log_ratio)
        )
        return kept, moved | (info.is_accepted & (turn >= 0))

    steps = jnp.where(rescales, 1, 2 * _flat_directions(target) ** 2).astype(jnp.int32)
    kept, moved = each(
        -1, steps, step, (Kept(state.free, places, log_jumps, jnp.float64(0)), jnp.bool_(False))
    )
    carried = jnp.concatenate(
        [kept.places.T, kept.log_jumps[:, None], state.atoms[:, len(places) + 1 :]], axis=1
    )

    def gather(slot: Array, live: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        atoms, count = carry
        takes = live & row(keeps, slot)
        return with_row(atoms, count, jnp.where(takes, row(carried, slot), row(atoms, count))), count + takes

    atoms, count = each(0, state.count * moved, gather, (state.atoms, jnp.int32(0)))
    process = target.process(kept.free)
    floor, _ = _floor(process, process.peak(kept.places, kept.log_jumps), keeps, partial)
    atoms, count = _replenish(stream, mixture, process, floor, partial & moved, atoms, count)
    return jax.tree.map(jnp.asarray, state._replace(atoms=atoms, count=count, free=kept.free)), moved
