"""`rjmcmc`, its moves and `check_move`; and `Model`'s own jumps, under the same checker."""

import dataclasses

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import special, stats

import jaxrj
from jaxrj import moves, priors
from jaxrj.custom.involution import autodiff_log_jacobian
from jaxrj.custom.jumps import Births, Splits
from jaxrj.custom.target import Position
from jaxrj.jump.mixture import fit_mixture
from jaxrj.jump.stream import Stream
from jaxrj.moves import Padded

CAPACITY = 4
LOG_COUNT = np.log([0.1, 0.4, 0.2, 0.2, 0.1])


def log_count(k):
    return jnp.where((k >= 0) & (k <= CAPACITY), jnp.asarray(LOG_COUNT)[k], -jnp.inf)


def draw_count(key):
    return jax.random.categorical(key, LOG_COUNT)


def log_prior(heights):
    """Log-normal heights."""
    logs = jnp.log(jnp.where(heights.active, heights.values, 1.0))
    return log_count(heights.k) + jnp.sum(norm.logpdf(logs) - logs, where=heights.active)


def draw_prior(key):
    first, second = jax.random.split(key)
    return Padded(jnp.exp(jax.random.normal(first, (CAPACITY,))), draw_count(second))


def green(birth_probability=0.5):
    """Green's birth and death: a height becomes two of the same geometric mean, in the ratio (1 - u) / u."""

    def draw(key, heights):
        keys = jax.random.split(key, 3)
        birth = jax.random.bernoulli(keys[0], birth_probability).astype(int)
        slot = jax.random.randint(keys[1], (), 0, heights.k - 1 + birth)
        return {"slot": slot, "u": Padded(jax.random.uniform(keys[2], (1,)), birth)}

    def logdensity(heights, auxiliary):
        slots = heights.k - 1 + auxiliary["u"].k
        return jnp.where(slots > 0, jnp.log(0.5 / slots), -jnp.inf)

    def apply(heights, auxiliary):
        slot, (u, birth) = auxiliary["slot"], auxiliary["u"]
        one, other, root = heights.take(slot), heights.take(slot + 1), jnp.sqrt((1 - u[0]) / u[0])
        born = heights.put(slot, one / root).insert(slot + 1, one * root)
        merged = heights.remove(slot + 1).put(slot, jnp.sqrt(one * other))
        back = {"slot": slot, "u": Padded((one / (one + other))[None], 1 - birth)}
        return moves.where(birth, born, merged), back

    return moves.Involution(draw, logdensity, apply)


def test_autodiff_gives_greens_jacobian():
    auxiliary = {"slot": 1, "u": Padded(jnp.array([0.2]), 1)}
    found = autodiff_log_jacobian(
        green().apply, Padded(jnp.array([5.0, 3.0, jnp.nan, jnp.nan]), 2), auxiliary
    )
    assert found == pytest.approx(np.log((1.5 + 6.0) ** 2 / 3.0), rel=1e-5)


BIRTH = moves.BirthDeath(lambda key: 2 * jax.random.exponential(key), lambda height: -height / 2 - jnp.log(2))


@pytest.mark.parametrize(
    "move",
    [
        green(),
        BIRTH,
        moves.SplitMerge(0.7),
        moves.RandomWalk(1.0),
        moves.Within(lambda f: blackjax.mala(f, 0.05)),
    ],
    ids=lambda move: type(move).__name__,
)
def test_right_moves_pass(move):
    assert "passed" in jaxrj.check_move(move, log_prior, draw_prior)


def elliptical(loglikelihood):
    return blackjax.elliptical_slice(loglikelihood, mean=jnp.zeros(CAPACITY), cov=jnp.ones(CAPACITY))


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (elliptical, "prior of its own"),
        (lambda f: blackjax.mgrad_gaussian(f, covariance=jnp.eye(CAPACITY)), "prior of its own"),
        (lambda f: blackjax.mclmc(f, L=1.0, step_size=0.1), "no acceptance step"),
    ],
)
def test_a_kernel_with_another_target_is_refused(algorithm, message):
    kernel = jaxrj.rjmcmc(log_prior, moves.Within(algorithm))
    with pytest.raises(ValueError, match=message):
        jax.jit(kernel.step)(jax.random.key(0), kernel.init(Padded(jnp.ones(CAPACITY), 2)))


def test_elliptical_slice_is_right_once_its_prior_is_taken_out():
    move = moves.Within(lambda f: elliptical(lambda x: f(x) + x @ x / 2))
    assert "passed" in jaxrj.check_move(move, log_prior, draw_prior)


def spoilt(change):
    return dataclasses.replace(green(), apply=lambda *given: change(*green().apply(*given)))


class NoJacobian(moves.Jump):
    def propose(self, key, position):
        return position._replace(values=position.values * jnp.exp(0.3 * jax.random.normal(key))), 0.0


@pytest.mark.parametrize(
    ("move", "check"),
    [
        (spoilt(lambda new, back: (new, back | {"u": back["u"]._replace(k=1)})), "dimension matching"),
        (spoilt(lambda new, back: (new._replace(values=1.01 * new.values), back)), "round trip"),
        (dataclasses.replace(green(), log_jacobian=lambda *_: 0.0), "Jacobian"),
        (green(birth_probability=0.55), "prior recovery"),
        (NoJacobian(), "prior recovery"),
        (dataclasses.replace(BIRTH, logdensity=lambda height: jnp.nan), "prior recovery"),
    ],
)
def test_wrong_moves_fail_the_right_check(move, check):
    with pytest.raises(moves.MoveError, match=f"^{check} failed") as caught:
        jaxrj.check_move(move, log_prior, draw_prior)
    assert caught.value.check == check


def test_rjmcmc_finds_a_closed_form_under_blackjax_and_vmap():
    def logdensity(position):
        items = position["items"]
        heights = jnp.where(items.active, items.values["height"], 0.0)
        prior = log_count(items.k) + jnp.sum(norm.logpdf(heights), where=items.active)
        return prior + norm.logpdf(position["offset"]) + norm.logpdf(3.0, position["offset"] + heights.sum())

    birth = moves.BirthDeath(
        lambda key: {"height": jax.random.normal(key)}, lambda item: norm.logpdf(item["height"])
    )
    algorithm = jaxrj.rjmcmc(logdensity, [birth, moves.Within(lambda f: blackjax.mala(f, 0.3))])
    assert isinstance(algorithm, blackjax.SamplingAlgorithm)
    start = {"items": Padded({"height": jnp.zeros(CAPACITY)}, 0), "offset": 0.0}

    def chain(key):
        return blackjax.util.run_inference_algorithm(key, algorithm, 150, initial_position=start)

    last, (_, info) = jax.vmap(chain)(jax.random.split(jax.random.key(0), 2000))
    expected = special.softmax(LOG_COUNT + stats.norm.logpdf(3.0, 0, np.sqrt(2 + np.arange(5))))
    assert stats.chisquare(np.bincount(last.position["items"].k), 2000 * expected).pvalue > 1e-4
    assert info.is_accepted.shape == (2000, 150, 2)
    assert not info.overflow.any()


def test_a_full_list_is_reported_and_not_silently_a_prior():
    algorithm = jaxrj.rjmcmc(lambda heights: -0.1 * heights.k, BIRTH)
    keys, full = jax.random.split(jax.random.key(0), 20), algorithm.init(Padded(jnp.ones(2), 2))
    states, info = jax.jit(jax.vmap(algorithm.step, (0, None)))(keys, full)
    assert info.overflow.any()
    assert states.position.k.max() == 2


@dataclasses.dataclass
class ModelJump(moves.Jump):
    jump: object

    def propose(self, key, position):
        at = Position(position.values, position.k.astype(jnp.int32), jnp.zeros(0))
        proposal = self.jump(Stream.from_key(key), at)
        return Padded(*proposal.position[:2]), proposal.log_ratio


@pytest.mark.parametrize("kind", ["birth", "split", "split a mass"])
def test_a_models_jumps_recover_the_prior(kind):
    item = {"mass": priors.Gamma(1, 2), "place": priors.Normal(0, 1)}
    layout, rng = jaxrj.Model(lambda *_: 0.0, item).target().item, np.random.default_rng(0)

    def jump(stream, position):
        mixture = jax.tree.map(jnp.asarray, fit_mixture(rng, rng.normal(0.1, [0.3, 1.0], (60, 2)), 3))
        if kind == "birth":
            births = Births(mixture, jnp.array([0.1, 0.9, 0.5]))
            return births.propose(stream, position, births.death_rate_of(position.items))[0]
        splits = Splits(mixture, jnp.array([0.5, 0.5]), jnp.array([kind == "split a mass", False]))
        return splits.propose(stream, layout, position, stream.uniform() < 0.5)[0]

    def logdensity(items):
        each = jax.vmap(lambda item: layout.log_prior(item, {}))(items.values)
        return log_count(items.k) + jnp.sum(each, where=items.active)

    def draw(key):
        keys = jax.random.split(key, 3)
        values = [jax.random.exponential(keys[0], (CAPACITY,)) / 2, jax.random.normal(keys[1], (CAPACITY,))]
        return Padded(layout.unconstrain(jnp.stack(values, axis=1)), draw_count(keys[2]))

    assert "passed" in jaxrj.check_move(ModelJump(jump), logdensity, draw)


def test_split_refuses_a_field_that_it_cannot_halve():
    algorithm = jaxrj.rjmcmc(lambda items: log_count(items.k), [moves.SplitMerge(0.7)])
    state = algorithm.init(Padded({"kind": jnp.zeros(CAPACITY, int), "size": jnp.ones(CAPACITY)}, 1))
    with pytest.raises(ValueError, match="integer or boolean"):
        algorithm.step(jax.random.key(0), state)
