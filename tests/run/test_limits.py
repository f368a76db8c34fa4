import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrj
from jaxrj.jump.cost import operations
from jaxrj.run import limits, machine
from jaxrj.run.protocol import Plan
from tests.run.toy import Walk, same


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "4096", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"},
        ),
        ("0::/not/mounted/here", {"memory.max": "4096", "cpu.max": "100000 100000"}),
        (
            "4:memory:/job\n1:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "4096",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_control_groups_limit_memory_and_cores(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_quota", limits._quota.__wrapped__)
    assert (limits.host_memory(), limits.cores()) == (4096, 1)


def test_a_backend_may_give_no_account_of_memory(monkeypatch):
    whole = jaxrj.sample(Walk(), [5.0, 7.0], chains=32)
    monkeypatch.setattr(jax.stages.Compiled, "memory_analysis", lambda self: None)
    monkeypatch.setattr(machine, "device_memory", lambda device: 4e5)
    same(whole, jaxrj.sample(Walk(), [5.0, 7.0], chains=32))
    monkeypatch.setattr(machine, "device_memory", lambda device: 10)
    with pytest.raises(ValueError, match="One chain needs"):
        jaxrj.sample(Walk(), [5.0, 7.0], chains=32)


@pytest.mark.parametrize(("cores", "chains"), [(2, 8), (3, 12), (5, 16), (9, 32)])
def test_default_superchains_are_of_one_size(monkeypatch, cores, chains):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine.compiled, "on_cpu", lambda: True)
    assert machine.Machine([None]).default_chains(Plan(block=4)) == chains


def test_operations_count_loops_and_products():
    def power(matrix):
        return jax.lax.scan(lambda product, _: (product @ matrix, None), matrix, length=7)[0]

    assert operations(jax.make_jaxpr(power)(jnp.eye(10)).jaxpr) == 7 * 10**3


def test_a_models_cost_follows_its_work():
    def bumps(items, active, shared, y, x):
        return -jnp.sum((y - jnp.sum(active * jnp.exp(-((x[:, None] - items["at"]) ** 2)), axis=1)) ** 2)

    own, y = (
        jaxrj.Model(bumps, item={"at": jaxrj.priors.Normal(0, 1)}),
        np.random.default_rng(0).normal(size=50_000),
    )
    plain, robust = (
        jaxrj.Changepoints(family()) for family in (jaxrj.families.Gaussian, jaxrj.families.Robust)
    )
    with jax.enable_x64(True):
        short, long = (own.bind(y[:n], y[:n], None).plan.cost for n in (500, 50_000))
        costs = [
            model.bind(y, None, None).plan.cost
            for model, y in ((plain, y[:99]), (robust, y[:99]), (plain, y.reshape(-1, 50)))
        ]
    assert short < 1 < long == pytest.approx(100 * short, rel=0.01)
    assert costs[0] < 1 < costs[1] < costs[2]
