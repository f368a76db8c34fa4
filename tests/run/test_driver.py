import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrj
from jaxrj.jump import compiled
from jaxrj.run import chunk, machine, many, rounds
from tests.run.toy import Walk, WalkProblem, same

Y = [5.0, 7.0]


def test_default_run_converges_to_the_target():
    fit = jaxrj.sample(Walk(), Y)
    assert fit.converged
    assert fit.diagnostics.probability_error < 0.01
    expected = stats.poisson.pmf(np.arange(len(fit.k_probability)), 6)
    assert (abs(fit.k_probability - expected) < 4 * np.sqrt(0.25 / fit.diagnostics.ess["k"])).all()
    assert fit.results["parity"][1] == pytest.approx((fit.draws["k"] % 2).mean())


def test_frozen_chains_are_reported():
    with pytest.warns(jaxrj.ConvergenceWarning, match="R-hat"):
        fit = jaxrj.sample(Walk(frozen=True), Y, chains=32)
    assert not fit.converged
    assert "NOT CONVERGED" in str(fit)


def test_a_full_array_grows_and_changes_no_draw():
    same(jaxrj.sample(Walk(capacity=4), Y, chains=32), jaxrj.sample(Walk(), Y, chains=32))


def test_draws_do_not_depend_on_chunks_rounds_or_blocks(monkeypatch):
    whole = jaxrj.sample(Walk(), Y, chains=37, seed=3)
    monkeypatch.setattr(rounds, "_CHUNKS", 1)
    monkeypatch.setattr(WalkProblem, "plan", dataclasses.replace(WalkProblem.plan, block=5))
    same(whole, jaxrj.sample(Walk(), Y, chains=37, seed=3))
    assert not np.array_equal(whole.draws["k"][:, :9], jaxrj.sample(Walk(), Y, chains=37).draws["k"][:, :9])


@pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")
def test_states_are_thinned_to_the_budget(monkeypatch):
    monkeypatch.setattr(
        WalkProblem, "plan", dataclasses.replace(WalkProblem.plan, snapshot_bytes=64 * 32 * 10)
    )
    fit = jaxrj.sample(Walk(), Y, chains=32, draws=100, warmup=7)
    assert fit.draws["k"].shape == (32, 100)
    assert fit.diagnostics.warmup == 7
    assert 5 <= len(fit.kept) <= 10
    np.testing.assert_array_equal(fit.draws["filled"].sum(axis=2), fit.draws["k"][:, fit.kept])


def test_chains_are_batched_to_fit_the_device(monkeypatch):
    whole, sizes = jaxrj.sample(Walk(), Y, chains=32), []

    def needed(program, blocks, *_):
        sizes.append(blocks.seeds.size)
        return 100 * blocks.seeds.size

    monkeypatch.setattr(chunk, "bytes_needed", needed)
    monkeypatch.setattr(machine, "device_memory", lambda device: 550)
    same(whole, jaxrj.sample(Walk(), Y, chains=32))
    assert sizes[:2] == [16, 5]


def test_what_cannot_fit_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="fewer chains or draws"):
        jaxrj.sample(Walk(), Y, chains=10**6, draws=10**9)
    monkeypatch.setattr(machine, "device_memory", lambda device: 10)
    with pytest.raises(ValueError, match="One chain needs"):
        jaxrj.sample(Walk(), Y, chains=2)


@pytest.mark.parametrize(
    "bad", [{"chains": 0}, {"chains": 1}, {"draws": 2.5}, {"warmup": -1}, {"seed": "a"}, {"tempering": "yes"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        jaxrj.sample(Walk(), Y, **bad)


def test_sampling_leaves_jax_as_it_was():
    jaxrj.sample(Walk(), Y)
    assert jax.numpy.zeros(1).dtype == np.float32


def test_many_series_keep_their_order_and_names():
    ys = {"b": [9.0, 9.0, 9.0], "a": Y, 3: [1.0, 1.0]}
    fits = jaxrj.sample_many(Walk(), ys)
    assert list(fits) == list(ys)
    for name, fit in fits.items():
        mean = np.mean(ys[name])
        assert fit.draws["k"].mean() == pytest.approx(mean, abs=4 * np.sqrt(mean / fit.diagnostics.ess["k"]))
    assert list(jaxrj.sample_many(Walk(), pd.DataFrame({"u": Y, "v": Y}))) == ["u", "v"]
    assert jaxrj.sample_many(Walk(), []) == []


def test_each_series_has_its_own_random_numbers():
    first, second = jaxrj.sample_many(Walk(), [Y, Y], chains=32)
    same(first, jaxrj.sample(Walk(), Y, chains=32))
    assert not np.array_equal(first.draws["k"][:, :9], second.draws["k"][:, :9])


@pytest.mark.parametrize("on_cpu", [True, False])
def test_series_that_share_calls_give_the_same_fits(monkeypatch, on_cpu):
    ys = [[1.0, 1.0], Y, [20.0, 22.0], [2.0, 3.0], [0.1, 0.2]] * 4
    apart, widths = jaxrj.sample_many(Walk(capacity=4), ys, chains=16), set()

    def watched(program, blocks, *inputs, run=chunk.run_chunk):
        widths.add((program.in_turn, len(blocks.seeds)))
        return run(program, blocks, *inputs)

    monkeypatch.setattr(chunk, "run_chunk", watched)
    monkeypatch.setattr(compiled, "on_cpu", lambda: on_cpu)
    monkeypatch.setattr(many, "cores", lambda: 1)
    monkeypatch.setattr(many, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(many, "_WIDTH", {on_cpu: 4})
    for one, other in zip(apart, jaxrj.sample_many(Walk(capacity=4), ys, chains=16), strict=True):
        same(one, other)
    assert widths == {(on_cpu, 4)}


@pytest.mark.parametrize(("cores", "count"), [(2, 32), (2, 5000), (64, 32), (64, 1000), (16, 200)])
def test_every_core_gets_several_batches(monkeypatch, cores, count):
    monkeypatch.setattr(many, "cores", lambda: cores)
    monkeypatch.setattr(compiled, "on_cpu", lambda: True)
    batches = many._batches(dict.fromkeys(range(count), 50), many._machines(count))
    assert sorted(index for batch in batches for index in batch) == list(range(count))
    assert len(batches) >= min(count, 2 * cores)


def test_a_bad_series_is_named_before_any_work(monkeypatch):
    monkeypatch.setattr(WalkProblem, "start", lambda *_: pytest.fail("work began"))
    with pytest.raises(ValueError, match=r"Series 'late': y\[1\] is infinite"):
        jaxrj.sample_many(Walk(), {"early": Y, "late": [1.0, np.inf]})
    with pytest.raises(ValueError, match="xs has 1 entries for 2 series"):
        jaxrj.sample_many(Walk(), [Y, Y], [[0, 1]])
