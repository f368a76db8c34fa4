"""Time limits and interrupts, on a clock that each round of steps moves on by a second."""

import dataclasses
import time
from types import SimpleNamespace

import numpy as np
import pytest

import jaxrj
from jaxrj.run import progress, rounds
from jaxrj.run.machine import Machine
from tests.run.toy import Walk, WalkProblem, same

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")
Y = [5.0, 7.0]


@pytest.fixture
def clock(monkeypatch):
    clock, advance = SimpleNamespace(now=0, interrupt=np.inf), rounds.advance

    def tick(machine, goals, seconds):
        if clock.now >= clock.interrupt:
            clock.interrupt = np.inf
            raise KeyboardInterrupt
        clock.now += 1
        return advance(
            machine, [goal._replace(draws=min(goal.draws, goal.chains.draws + 8)) for goal in goals]
        )

    monkeypatch.setattr(rounds, "advance", tick)
    for module in "run.run", "run.many", "studies.study":
        monkeypatch.setattr(f"jaxrj.{module}.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def codes(fit):
    return [caveat.code for caveat in fit.caveats]


def test_a_limit_that_is_not_reached_changes_nothing():
    same(jaxrj.sample(Walk(), Y), jaxrj.sample(Walk(), Y, seconds=1e4))


def test_a_limit_returns_the_first_draws_of_the_whole_run(clock):
    fit = jaxrj.sample(Walk(), Y, chains=32, warmup=16, draws=10**12, seconds=40)
    assert (clock.now, codes(fit)) == (40, ["time limit"])
    whole = jaxrj.sample(Walk(), Y, chains=32, warmup=16, draws=38 * 8)
    np.testing.assert_equal(fit.draws, whole.draws)


@pytest.mark.parametrize(("seconds", "draws"), [(1e-9, 8), (2, 16), (3, 16)])
def test_draws_from_warm_up_are_marked(clock, seconds, draws):
    """The last case is one round into sampling, when warm-up still has more to show."""
    with pytest.warns(jaxrj.ConvergenceWarning, match="from warm-up"):
        fit = jaxrj.sample(Walk(), Y, chains=32, warmup=16, seconds=seconds)
    assert codes(fit) == ["time limit", "warm-up", "not converged"]
    assert fit.draws["k"].shape == (32, draws)


@pytest.mark.parametrize("taken", range(6))
def test_an_interrupt_always_has_a_fit(clock, taken):
    clock.interrupt = taken
    with pytest.raises(jaxrj.Interrupted) as caught:
        jaxrj.sample(Walk(), Y, chains=32)
    assert caught.value.has_draws == bool(taken)
    assert codes(caught.value.fit) == ["interrupt", "warm-up", "not converged"]


def test_a_run_in_instalments_is_the_whole_run(clock, tmp_path):
    fits = [jaxrj.sample(Walk(), Y, chains=32, seconds=3, checkpoint=tmp_path / "run")]
    while fits[-1].diagnostics.stopped:
        fits.append(jaxrj.sample(Walk(), Y, chains=32, seconds=3, checkpoint=tmp_path / "run"))
    assert len(fits) > 2
    same(fits[-1], jaxrj.sample(Walk(), Y, chains=32))


def test_many_series_share_the_time(clock):
    fits = jaxrj.sample_many(Walk(), [Y] * 12, chains=16, warmup=0, draws=10**9, seconds=240)
    assert clock.now <= 240 + len(fits)
    assert all("time limit" in codes(fit) and fit.diagnostics.draws > 8 for fit in fits)


def test_a_series_that_outlasts_its_share_gets_the_time_that_others_leave(clock, monkeypatch):
    monkeypatch.setattr("jaxrj.run.many._machines", lambda count: [Machine((None,), whole=False)])
    ys = [[40.0, 40.0]] * 2 + [[0.1, 0.1]] * 6
    whole = jaxrj.sample_many(Walk(), ys, chains=16)
    for one, other in zip(
        whole, jaxrj.sample_many(Walk(), ys, chains=16, seconds=clock.now + 1), strict=True
    ):
        same(one, other)


def test_an_interrupt_keeps_the_finished_series(clock):
    whole = jaxrj.sample_many(Walk(), dict.fromkeys("abcdefghijkl", Y), chains=16, warmup=0, draws=16)
    clock.interrupt = clock.now + 12
    with pytest.raises(jaxrj.Interrupted) as caught:
        jaxrj.sample_many(Walk(), dict.fromkeys(whole, Y), chains=16, warmup=0, draws=16)
    assert list(caught.value.fit) == list(whole)
    finished = {name: fit for name, fit in caught.value.fit.items() if fit and not fit.diagnostics.stopped}
    assert finished
    for name, fit in finished.items():
        same(fit, whole[name])


def test_a_study_stops_with_the_replicates_that_it_has_and_keeps_only_whole_ones(clock, tmp_path):
    def run(**options):
        models, score = {"a": Walk(), "b": Walk(capacity=32)}, lambda fit, truth: fit.draws["k"].mean()
        return jaxrj.study(
            lambda seed, k: SimpleNamespace(y=[k, k]), models, {"k": [2.0]}, 40, score,
            chains=2, warmup=0, draws=16, **options,
        )  # fmt: skip

    with pytest.warns(jaxrj.ConvergenceWarning, match="after 64 of 80 fits.*cut short"):
        assert list(run(seconds=1, checkpoint=tmp_path / "study").replicates) == [32, 32]
    assert run(checkpoint=tmp_path / "study").equals(run())


@pytest.mark.parametrize("seconds", [0, -1, "10", np.nan])
def test_a_bad_limit_is_named(seconds):
    with pytest.raises(ValueError, match="seconds"):
        jaxrj.sample(Walk(), Y, seconds=seconds)


def test_costly_steps_are_fewer(monkeypatch):
    def steps(cost):
        monkeypatch.setattr(WalkProblem, "plan", dataclasses.replace(WalkProblem.plan, cost=cost))
        found = jaxrj.sample(Walk(frozen=True), Y, chains=32).diagnostics
        return found.warmup + found.draws

    assert steps(10) == steps(1) // 10


@pytest.mark.parametrize(("show", "logs"), [(None, True), (False, False)])
def test_a_long_run_off_a_terminal_logs_lines(monkeypatch, capsys, show, logs):
    monkeypatch.setattr(progress, "_FIRST_LINE", 0.01)
    seen = ""
    with progress.progress_bar(show) as report:
        report("Sampling", 1200, 5000)
        for _ in range(3000 if logs else 10):
            if "5,000\n" not in (seen := seen + capsys.readouterr().err):
                time.sleep(0.01)
    assert ("Sampling 1,200/5,000\n" in seen) == logs
