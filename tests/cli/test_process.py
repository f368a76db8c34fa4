"""What only a process of its own can show."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import jaxrj
from jaxrj.cli.process import cache_folder
from jaxrj.run import rounds

ROOT = Path(jaxrj.__file__).parents[1]
WATCHED = """
import atexit, json, runpy, sys
events = []
if "changepoints" == sys.argv[1] and "--help" not in sys.argv:
    import jax.monitoring
    jax.monitoring.register_event_listener(lambda name, **_: events.append(name.split("/")[-1]))
atexit.register(lambda: print(json.dumps({"events": events, "modules": list(sys.modules)}), file=sys.stderr))
runpy.run_module("jaxrj", run_name="__main__")
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    return kept | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")), "PYTHONPATH": str(ROOT)}


def watched(environment, *arguments, **streams):
    command = [sys.executable, "-c", WATCHED, *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE} | streams
    done = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, timeout=300, **streams)
    assert done.returncode == 0, done.stderr
    (seen,) = [
        line for line in done.stderr.splitlines() if not line.startswith("jaxrj: ")
    ]  # as progress does
    return done.stdout, json.loads(seen)


def test_help_loads_no_numerical_library(environment):
    text, seen = watched(environment, "changepoints", "--help")
    assert "jaxrj changepoints latency.csv" in text
    assert not {"jax", "numpy", "duckdb", "matplotlib"} & set(seen["modules"])


def test_every_command_has_an_example_and_there_is_a_version(run):
    for command in ("changepoints", "density", "volatility", "show", "demo"):
        assert f"  jaxrj {command} " in run(command, "--help").stdout.split("Example")[1]
    assert run("--version").stdout == f"jaxrj {jaxrj.__version__}\n"


def test_a_second_series_compiles_nothing_and_a_closed_pipe_loses_nothing(environment, table, tmp_path):
    rng = np.random.default_rng(0)
    first, second = (
        table({"y": rng.normal(size=n) + 5 * (np.arange(n) > n / 2)}, f"{n}.csv") for n in (200, 3000)
    )
    reader, writer = os.pipe()
    os.close(reader)
    _, seen = watched(environment, "changepoints", first, "--save", tmp_path / "fit.nc", stdout=writer)
    os.close(writer)
    assert "cache_misses" in seen["events"]
    assert len(jaxrj.load(tmp_path / "fit.nc").changes) == 1

    _, seen = watched(environment, "changepoints", second)
    assert "cache_hits" in seen["events"]
    assert "cache_misses" not in seen["events"]
    unneeded = {"pandas", "xarray", "matplotlib", "blackjax", "rich", "scipy.stats", "scipy.optimize"}
    assert not unneeded & set(seen["modules"])


def test_a_full_disk_loses_nothing_and_a_damaged_cache_is_repaired(environment, table, tmp_path):
    data = table({"y": np.random.default_rng(0).normal(size=200)})
    watched(environment, "changepoints", data)
    entries = list(Path(environment["XDG_CACHE_HOME"]).glob("*/*-cache"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:1000])
    assert "cache_misses" in watched(environment, "changepoints", data)[1]["events"]
    assert "cache_misses" not in watched(environment, "changepoints", data)[1]["events"]

    old = [tmp_path / "fit.nc", tmp_path / "fit.png"]
    for path in old:
        path.write_text("old")
    command = [sys.executable, "-m", "jaxrj", "changepoints", data, "--save", old[0], "--plot", old[1]]
    limited = ["sh", "-c", 'ulimit -f 20; exec "$@"', "sh", *command]
    done = subprocess.run(limited, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert "Converged" in done.stdout
    assert done.stderr.count("can't be written: File too large") == 2
    assert sorted(tmp_path.iterdir()) == [data, *old]
    assert [path.read_text() for path in old] == ["old", "old"]


def test_one_output_that_fails_does_not_stop_the_other(run, stepped, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("jaxrj.results.storage.write", fail)
    result = run("changepoints", stepped, "--save", "fit.nc", "--plot", "fit.svg", status=2)
    assert "fit.nc can't be written: No space left" in result.stderr
    assert Path("fit.svg").read_text().rstrip().endswith("</svg>")


@pytest.mark.parametrize("by", [[], ["--by", "host"]])
def test_an_interrupt_reports_the_draws_so_far_and_replaces_no_file(run, table, monkeypatch, by):
    def interrupted(machine, goals, seconds):
        if goals[0].chains.draws and not sent:
            sent.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
        return advance(machine, goals, seconds)

    advance, sent, tag = rounds.advance, [], "-a" * bool(by)
    monkeypatch.setattr(rounds, "advance", interrupted)
    data = table({"host": ["a"] * 200, "y": np.random.default_rng(0).normal(size=200)})
    Path(f"fit{tag}.png").write_text("old")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        options = "--draws", 100_000, "--json", "--save", "fit.nc", "--plot", "fit.png"
        result = run("changepoints", data, *by, *options, status=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert '"code": "interrupt"' in result.stdout
    assert jaxrj.load(f"fit{tag}.nc").caveats[0].code == "interrupt"
    assert Path(f"fit{tag}.png").read_text() == "old"


def test_a_time_limit_is_in_the_output(run, stepped):
    found = json.loads(run("changepoints", stepped, "--seconds", 1e-9, "--json", status=3).stdout)
    assert [caveat["code"] for caveat in found["caveats"]][-3:] == ["time limit", "warm-up", "not converged"]


def test_a_home_that_cannot_be_written_means_no_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache" / "jaxrj"
    (tmp_path / "file").touch()  # unlike permissions, a file in the way stops the superuser too
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    assert cache_folder() is None


def test_an_input_redirected_to_standard_input_is_not_overwritten(environment, stepped):
    command = [sys.executable, "-m", "jaxrj", "changepoints", "-", "--save", stepped]
    with stepped.open() as file:
        done = subprocess.run(
            command, env=environment, stdin=file, capture_output=True, text=True, timeout=60
        )
    assert done.returncode == 2
    assert "overwrite the input" in done.stderr


def test_an_interrupt_is_quiet_even_when_a_library_disguises_it(run, stepped, monkeypatch):
    def interrupted():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    monkeypatch.setattr("jaxrj.cli.changepoints.start_jax", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert not run("changepoints", stepped, status=130).output
    finally:
        signal.signal(signal.SIGINT, before)


def test_an_interrupt_is_quiet_while_the_commands_load(environment):
    script = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "typer":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
runpy.run_module("jaxrj", run_name="__main__")
"""
    command = [sys.executable, "-c", script, "--version"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
