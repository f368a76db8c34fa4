"""`algorithm`: a model's tuned kernel, for the caller's own loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrj.jump.per_device import per_device
from jaxrj.jump.runtime import double_precision
from jaxrj.jump.stream import Stream
from jaxrj.priors.settings import integer
from jaxrj.run.driver import require_model
from jaxrj.run.machine import Machine, local_devices
from jaxrj.run.protocol import Ensemble, Model, StepInfo
from jaxrj.run.run import Run
from jaxrj.run.schedule import Request

if TYPE_CHECKING:
    from blackjax import SamplingAlgorithm


class State(NamedTuple):
    """`position` is one draw, under the names of `fit.draws`. A step reads only `chain`."""

    position: dict[str, Array]
    chain: Any


def _for_any_chains(step_chains: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """One chain's step, which under `vmap` hands `step_chains` all the chains at once."""
    together = jax.custom_batching.custom_vmap(step_chains)

    @together.def_vmap
    def _(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def merged(has_axis: bool, x: Array) -> Array:
            x = x if has_axis else jnp.broadcast_to(x, (size, *x.shape))
            return x.reshape(size * x.shape[1], *x.shape[2:])

        results = together(*jax.tree.map(merged, tuple(batched), arguments))
        results = jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    def step(key: Array, state: Any) -> Any:
        return jax.tree.map(lambda x: x[0], together(*jax.tree.map(lambda x: x[None], (key, state))))

    return step


def _traceable(tree: Any) -> Any:
    """Arrays stay on the host until a trace needs them, so that they suit whatever devices it is for."""
    return jax.tree.map(jnp.asarray, tree)


def _kernel(ensemble: Ensemble) -> Callable[[Array, Any], tuple[Any, StepInfo]]:
    sampler: Any = ensemble.sampler
    step = getattr(sampler, "step_chains", sampler.step)

    def frozen(key: Array, state: Any) -> Any:
        return step(key, state, *_traceable((ensemble.data, ensemble.tuning)), jnp.float64(1))

    return _for_any_chains(frozen) if hasattr(sampler, "step_chains") else frozen


def _require_x64() -> None:
    if not jax.enable_x64.value:
        raise ValueError("The kernels need double precision. Call them inside `with jax.enable_x64(True):`.")


def algorithm(
    model: Model, y: Any, x: Any = None, *, data: Any = None, seed: int = 0, enlarge: int = 0
) -> "SamplingAlgorithm":
    """The kernel that `sample` runs, as a `blackjax.SamplingAlgorithm` that is tuned and then frozen.

    Args:
        model, y, x, data: as for `sample`.
        seed: for the warm-up, which this call runs.
        enlarge: how many more times to lengthen the padded arrays, each time by a factor of 2 or 4.

    `init(None, key)` gives the last state of one of the warm-up's chains, and `step(key, state)` a new state
    and an info. Both are pure, and need `jax.enable_x64(True)`. `info.overflow` says that the chain needed
    longer arrays, so that its draws from then on are not from the posterior.
    """
    from blackjax import SamplingAlgorithm

    require_model(model)
    request, enlarge = Request(draws=1, seed=seed, tempering=False), integer("enlarge", enlarge)
    with double_precision():
        problem = model.bind(y, x, data)
        ensemble = Run(problem, request, Machine(local_devices())).warm_up()
        for _ in range(enlarge):
            ensemble = problem.grow(ensemble)
    ensemble = Ensemble(ensemble.sampler, *jax.device_get((ensemble.data, ensemble.tuning, ensemble.states)))
    kernel = _kernel(ensemble)

    def described(key: Array, chain: Any) -> State:
        own = _traceable(ensemble.data)
        return State(problem.position(Stream.from_key(key), ensemble.sampler.observe(chain, own), own), chain)

    @jax.jit
    @per_device
    def init(position: None, rng_key: Array) -> State:
        _require_x64()
        if position is not None:
            raise ValueError("init takes None for a position, and gives a start of its own: init(None, key).")
        for_chain, for_position = jax.random.split(rng_key)
        states = _traceable(ensemble.states)
        chosen = jax.random.randint(for_chain, (), 0, len(jax.tree.leaves(states)[0]))
        return described(for_position, jax.tree.map(lambda x: x[chosen], states))

    @jax.jit
    @per_device
    def step(rng_key: Array, state: State) -> tuple[State, StepInfo]:
        _require_x64()
        for_chain, for_position = jax.random.split(rng_key)
        chain, info = kernel(for_chain, state.chain)
        return described(for_position, chain), info

    return SamplingAlgorithm(init, step)
