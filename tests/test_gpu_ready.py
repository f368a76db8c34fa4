"""Every model's chunk, as an accelerator would run it, lowers for CUDA. No GPU is needed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.measures.filtering import advance
from jaxrj.run.chunk import Block
from jaxrj.run.tempering import tempered
from jaxrj.run.together import run_stacked


def bumps(items, active, shared, y, x):
    return -0.5 * jnp.sum((y - jnp.where(active, items["height"], 0).sum()) ** 2) / shared["variance"]


FAMILIES = [families.Exponential(shared_noise=False), families.Gaussian("both", True), families.Robust()]
FAMILIES += [
    families.Poisson(),
    families.Binomial(),
    families.Gamma(),
    families.Linear(),
    families.Structural(),
]
MODELS = {family.name: jaxrj.Changepoints(family) for family in FAMILIES} | {
    "plain": jaxrj.Changepoints(
        families.Structural(None, False, False, False, 1, False, responses=[families.Response()]), period=()
    ),
    "green": jaxrj.Changepoints(families.Exponential(), moves="green"),
    "tempered": jaxrj.Changepoints(families.Exponential(), k_max=5),
    "density": jaxrj.DensityRegression(marginal=marginals.NGG()),
    "volatility": jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(), component=components.Volatility()),
    "own": jaxrj.Model(
        bumps, item={"height": priors.Normal(0, 1)}, shared={"variance": priors.Gamma(2, 2)}, k_max=4
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_chunk_of_two_series_lowers_for_cuda(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        data = {"trials": 20} if name == "Binomial" else None
        problem = MODELS[name].bind(rng.integers(1, 20, 40).astype(float), None, data)
        start = (tempered(problem) if name == "tempered" else problem).start(rng, 4)
        tally = np.zeros((4, start.sampler.event_count(start.data)), np.int32)
        block = Block(start.states, np.arange(4, dtype=np.uint64), np.arange(4, dtype=np.int32), tally)
        calls = [(block, start.data, start.tuning, np.int64(0), np.int64(2))] * 2
        program = jax.export.export(
            jax.jit(lambda calls: jax.tree.leaves(run_stacked(start.sampler, 2, calls))), platforms=["cuda"]
        )(calls)
    assert program.platforms == ("cuda",)
    assert "callback" not in program.mlir_module()


def test_the_particle_filter_lowers_for_cuda(monkeypatch):
    run_chunk = advance.run_chunk

    def export(*arguments):
        def leaves(values):
            return jax.tree.leaves(run_chunk.__wrapped__(*jax.tree.unflatten(structure, values)))

        values, structure = jax.tree.flatten(arguments)
        raise StopIteration(jax.export.export(jax.jit(leaves), platforms=["cuda"])(values))

    monkeypatch.setattr(advance, "run_chunk", export)
    with pytest.raises(StopIteration) as stopped:
        jaxrj.particle_filter(MODELS["volatility"], np.random.default_rng(0).normal(size=40))
    assert stopped.value.value.platforms == ("cuda",)
    assert "callback" not in stopped.value.value.mlir_module()
