"""Every model's chunk, as an accelerator would run it, lowers for CUDA. No GPU is needed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from jaxrj.jump import compiled
from jaxrj.measures.filtering import advance
from jaxrj.run import chunk


class Exported(Exception):
    pass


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
    def export(program, *arguments):
        run = jax.jit(lambda leaves: jax.tree.leaves(chunk.run_blocks(program, *structure.unflatten(leaves))))
        leaves, structure = jax.tree.flatten(arguments)
        assert len(arguments[0].seeds) == 4
        raise Exported(jax.export.export(run, platforms=["cuda"])(leaves))

    monkeypatch.setattr(compiled, "on_cpu", lambda: False)
    monkeypatch.setattr(chunk, "run_chunk", export)
    y, data = np.random.default_rng(0).integers(1, 20, 40), {"trials": 20} if name == "Binomial" else None
    with pytest.raises(Exported) as stopped:
        jaxrj.sample_many(MODELS[name], [y] * 2, data=data, chains=4, tempering=name == "tempered")
    (program,) = stopped.value.args
    assert program.platforms == ("cuda",)
    assert "callback" not in program.mlir_module()


def test_the_particle_filter_lowers_for_cuda(monkeypatch):
    run_chunk = advance.run_chunk

    def export(*arguments):
        def leaves(values):
            return jax.tree.leaves(run_chunk.__wrapped__(*jax.tree.unflatten(structure, values)))

        values, structure = jax.tree.flatten(arguments)
        raise Exported(jax.export.export(jax.jit(leaves), platforms=["cuda"])(values))

    monkeypatch.setattr(advance, "run_chunk", export)
    with pytest.raises(Exported) as stopped:
        jaxrj.particle_filter(MODELS["volatility"], np.random.default_rng(0).normal(size=40))
    assert stopped.value.args[0].platforms == ("cuda",)
    assert "callback" not in stopped.value.args[0].mlir_module()
