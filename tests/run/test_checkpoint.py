import errno
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxrj
from jaxrj.run import checkpoint, rounds
from tests.run.toy import Walk, same

Y = [5.0, 7.0]
ADVANCE = rounds.advance


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Every round is one chunk, and is saved."""
    monkeypatch.setattr(rounds, "_CHUNKS", 1)
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
    return tmp_path / "run.checkpoint"


def fail_after(monkeypatch, count, error):
    left = iter(range(count))

    def advance(*arguments):
        advanced = ADVANCE(*arguments)
        if next(left, None) is None:
            raise error
        return advanced

    monkeypatch.setattr(rounds, "advance", advance)


@pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("settings", [{}, {"draws": 70}, {"draws": 40, "tempering": True}])
def test_a_run_broken_after_every_round_gives_the_same_draws(path, monkeypatch, error, settings):
    whole, fit, breaks = jaxrj.sample(Walk(capacity=4), Y, chains=32, **settings), None, 0
    while fit is None:
        fail_after(monkeypatch, 1, error)
        try:
            fit = jaxrj.sample(Walk(capacity=4), Y, chains=32, checkpoint=path, **settings)
        except error:
            breaks += 1
    assert breaks > 4
    same(whole, fit)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_killed_process_resumes(tmp_path):
    path = tmp_path / "run.checkpoint"
    script = f"""
import os, jaxrj, numpy
from jaxrj.run import checkpoint
from tests.run.toy import Walk
checkpoint.Checkpoint.is_due = lambda self: True
writes, savez = [], numpy.savez
def dying(file, **arrays):
    writes.append(savez(file, **arrays))
    if len(writes) == 7:
        file.truncate(100)
        os.kill(os.getpid(), 9)
numpy.savez = dying
jaxrj.sample(Walk(), {Y}, chains=32, checkpoint={str(path)!r})
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode
        == -signal.SIGKILL
    )
    same(jaxrj.sample(Walk(), Y, chains=32), jaxrj.sample(Walk(), Y, chains=32, checkpoint=path))
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupt_keeps_the_draws(path, monkeypatch):
    whole = jaxrj.sample(Walk(), Y, chains=32, warmup=16, draws=500)
    fail_after(monkeypatch, 4, KeyboardInterrupt)
    with pytest.raises(jaxrj.Interrupted) as caught:
        jaxrj.sample(Walk(), Y, chains=32, warmup=16, draws=500)
    np.testing.assert_array_equal(caught.value.fit.draws["k"], whole.draws["k"][:, :48])


def test_a_finished_run_is_extended(tmp_path):
    path = tmp_path / "run"
    short = jaxrj.sample(Walk(), Y, checkpoint=path)
    same(short, jaxrj.sample(Walk(), np.array(Y), checkpoint=path))
    draws = short.diagnostics.draws
    long = jaxrj.sample(Walk(), Y, checkpoint=path, draws=draws + 100)
    assert long.draws["k"].shape[1] == draws + 100
    np.testing.assert_array_equal(long.draws["k"][:, :draws], short.draws["k"])
    with pytest.raises(ValueError, match="ask for more"):
        jaxrj.sample(Walk(), Y, checkpoint=path, draws=draws)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [7.0, 5.0]}, "other data"),
        ({"model": Walk(capacity=4)}, "another model"),
        ({"seed": 1}, "seed=0"),
        ({"chains": 64}, "chains=None"),
    ],
)
def test_another_run_is_refused_and_the_file_kept(tmp_path, change, message):
    path = tmp_path / "run"
    jaxrj.sample(Walk(), Y, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        jaxrj.sample(**{"model": Walk(), "y": Y} | change, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("share", [0.0, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, share):
    path = tmp_path / "run"
    jaxrj.sample(Walk(), Y, checkpoint=path)
    path.write_bytes(cut := path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        jaxrj.sample(Walk(), Y, checkpoint=path)
    assert path.read_bytes() == cut


def test_a_full_disk_leaves_the_last_good_file(path, monkeypatch):
    savez, room = np.savez, iter(range(4))

    def filling(file, **arrays):
        if next(room, None) is None:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **arrays)

    monkeypatch.setattr(np, "savez", filling)
    with pytest.warns(UserWarning, match="No space left"):
        fit = jaxrj.sample(Walk(), Y, checkpoint=path)
    monkeypatch.setattr(np, "savez", savez)
    assert list(path.parent.iterdir()) == [path]
    same(fit, jaxrj.sample(Walk(), Y, checkpoint=path))


def test_many_series_resume_from_a_folder(tmp_path, monkeypatch):
    ys = [Y, [1.0, 2.0]]
    first = jaxrj.sample_many(Walk(), ys, checkpoint=tmp_path / "runs")
    fail_after(monkeypatch, 0, MemoryError)
    for one, other in zip(first, jaxrj.sample_many(Walk(), ys, checkpoint=tmp_path / "runs"), strict=True):
        same(one, other)
