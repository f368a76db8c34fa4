"""Writes release/ with the release itself, commit a1e40a2. Files that are there already are kept.

    mkdir old && git archive a1e40a2 jaxrj | tar -x -C old && out=$PWD/tests/saved/release
    mkdir old/tests && cp -r tests/saved old/tests && cd old
    python -m tests.saved.write files "$out" && python -m tests.saved.write answers "$out"

The answers come from a process of their own, which knows no more than a later user's would.
"""

import contextlib
import functools
import hashlib
import json
import lzma
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import jaxrj
from jaxrj import components, families, kernels, marginals, priors
from tests.saved import answers, calls
from tests.saved.calls import RUN, noise, steps, with_gaps

RELEASE = "92ad442f0c3e934223553359114e19345b5decb23ab803d741b997c6a9b62384"
WRITERS = {}


def require_release():
    sources = sorted(Path(jaxrj.__file__).parent.rglob("*.py"))
    if hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest() != RELEASE:
        sys.exit(f"{jaxrj.__file__} is not the release's. See the top of {__file__}.")


def writes(name):
    """The function leaves `name`, and perhaps more, in the current folder. If it returns a fit, that's it."""
    return functools.partial(WRITERS.__setitem__, name)


def finished(name):
    return jaxrj.sample(**calls.FINISHED[name](), checkpoint=f"{name}.checkpoint")


def interrupted(name):
    """Ctrl-C after three steps of the warm-up."""
    from jaxrj.run.chains import Chains

    def briefly(chains, total, enough, advance=Chains.advance):
        if chains.draws:
            raise KeyboardInterrupt
        advance(chains, 3, enough)

    with mock.patch.object(Chains, "advance", briefly):
        try:
            jaxrj.sample(**calls.FINISHED[name](), checkpoint=f"{name}-warming.checkpoint")
        except jaxrj.Interrupted as stop:
            if name == "gaussian":
                stop.fit.save("interrupted.nc")


for _name in calls.FINISHED:
    WRITERS[f"{_name}.nc"] = functools.partial(finished, _name)
    if _name in calls.WARMING:
        WRITERS[f"{_name}-warming.checkpoint"] = functools.partial(interrupted, _name)


def chosen(remarks, y, **options):
    fit = jaxrj.sample(jaxrj.Changepoints(), y, **RUN | options)
    assert all(remark in " ".join(fit.notes["remarks"]) for remark in remarks), fit.notes
    return fit


@writes("default-drift.nc")
def _():
    wander = np.convolve(noise(429, 30), np.ones(30) / 6, "valid") + noise(400, 29) ** 2
    y = steps([20, 60, 35, 80], 31, each=100, sd=0.1) + wander
    y[7::23] += 300
    fit = chosen(["Robust"], y.round(2))
    assert fit.model.family.drift > 0
    return fit


@writes("default-spikes.nc")
def _():
    y = steps([0, 12], 32, each=30) + np.arange(60)
    y[[14, 45]] += 200
    return chosen(["Set aside as spikes"], pd.Series(y, [f"build {i}" for i in range(60)]))


@writes("default-columns.nc")
def _():
    y = [steps([0, 3 + j], 33, each=15) + 0.1 * noise(30, 34 + j) for j in range(7)]
    return chosen(["fixed at estimates", "evidence is divided"], np.column_stack([*y, np.full(30, 2.0)]))


@writes("default-trials.nc")
def _():
    trials = np.tile([200, 300, 250], 10)
    y = np.round(trials * steps([0.2, 0.7, 0.4], 42, sd=0.07))
    return chosen(["varies more than its trials allow"], y, data={"trials": trials})


@writes("exact-columns.nc")
def _():
    pair = families.Columns(
        [families.Gaussian("variance", noise=1.0), families.Gaussian("variance", noise=2.0)]
    )
    y = np.column_stack([noise(30, 43), noise(30, 44)]) * np.repeat([0.2, 6.0], 15)[:, None]
    return jaxrj.exact(jaxrj.Changepoints(pair, priors.Geometric(priors.Beta(2, 2))), y, draws=32)


@writes("exact-booleans.nc")
def _():
    model = jaxrj.Changepoints(families.Binomial(priors.Beta(0.5, 0.5)), priors.UniformCount(), k_max=3)
    return jaxrj.exact(model, steps([-1, 1], 45, each=15, sd=0.6) > 0, np.arange(1990, 2020), draws=32)


@writes("exact-robust.nc")
def _():
    family = families.Robust(0.5, 1.0, 0.5, 0.1, 0.02, 8.0, 0.1, 0.0, 0.0, tuple(np.arange(-2.0, 8.0)))
    return jaxrj.exact(jaxrj.Changepoints(family), with_gaps(steps([0, 5], 46), 10), draws=32)


@writes("own-family.nc")
def _():
    from jaxrj.changepoints.families.tables import prefix_sums, range_sum
    from jaxrj.jump.elementary import log, log_gamma
    from jaxrj.priors.settings import settings

    @settings
    class LaplaceScale(families.Family):
        typical: object = None

        def with_defaults(self, series):
            return self.filled(typical=priors.Gamma(2, 2))

        def tables(self, series, size):
            return prefix_sums(np.abs(series.y), size)

        def summarise(self, tables, start, end):
            return 1.0 * (end - start), range_sum(tables, start, end)

        def log_evidence(self, summary):
            count, total = summary
            fit = log_gamma(2 + count) - (2 + count) * log(self.typical + total)
            return fit + 2 * log(self.typical) - count * np.log(2)

        def draw_segment(self, stream, summary):
            count, total = summary
            return {"heights": (self.typical + total) / stream.gamma(2 + count)}

        def draw_prior(self, rng, segments):
            return {"heights": self.typical / rng.gamma(2, size=segments)}

        def draw_data(self, rng, own, series):
            return rng.laplace(0, own["heights"])

    return jaxrj.sample(jaxrj.Changepoints(LaplaceScale()), noise(30, 47) * np.repeat([0.2, 9], 15), **RUN)


@writes("many.nc")
def _():
    with tempfile.TemporaryDirectory() as folder:
        fits = jaxrj.sample_many(**calls.many(), checkpoint=folder)
        for path in Path(folder).iterdir():
            Path(f"many-{path.name}").write_bytes(path.read_bytes())
    return fits["b"]


@writes("study.json")
def _():
    jaxrj.study(**calls.study(), checkpoint="study.json")


@writes("calibration.json")
def _():
    jaxrj.calibrate(**calls.calibration(), checkpoint="calibration.json")


def heavy():
    return marginals.Custom(lambda jump: jump**-1.2 / (1 + jump) ** 3, mass=priors.Gamma(2, 2))


@writes("density-custom.nc")
def _():
    bump = kernels.Custom(lambda distance: np.maximum(1 - distance**2, 0), decay=0.2, one_sided=True)
    model = jaxrj.DensityRegression(bump, heavy(), components.Normal(variance=0.1))
    return jaxrj.sample(model, steps([0, 2], 50, each=6), chains=2, warmup=8, draws=4)


@writes("density-own-parts.nc")
def _():
    model = jaxrj.DensityRegression(
        calls.Stretched(0.3), calls.OwnMarginal(1.0, 0.3), calls.OwnComponent(1, 2)
    )
    return jaxrj.sample(model, noise(12, 51), chains=2, warmup=8, draws=4)


@writes("filter-normal.nc")
def _():
    model = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(), marginals.NGG(), components.Normal())
    x = np.cumsum(np.tile([0.5, 0.0, 2.0, 1.0], 5))[np.r_[1, 0, 2:20]]  # irregular, tied and out of order
    return jaxrj.particle_filter(model, with_gaps(steps([0, 3], 52), 5), x, particles=32)


@writes("filter-linear.nc")
def _():
    model = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(0.5), heavy(), components.Linear())
    y = pd.Series(steps([0, 3], 53), pd.date_range("2025-11-01", periods=20, freq="6h", tz="Asia/Tokyo"))
    return jaxrj.particle_filter(model, y[:15], particles=32, seed=3).update(y[15:])


def command(line, **columns):
    from jaxrj.cli.main import app

    pd.DataFrame(columns).to_csv("table.csv", index=False)
    name, *options = line.split()
    result = CliRunner().invoke(app, [name, "table.csv", *options], catch_exceptions=False)
    assert result.exit_code in (0, 3), result.output
    Path("table.csv").unlink()


@writes("command-columns.nc")
def _():
    command(
        "changepoints --column größe --column p99 --family exponential --missing -1 --chains 4 --draws 8 "
        "--save command-columns.nc",
        time=pd.date_range("2025-06-01", periods=20, freq="min", tz="America/New_York"),
        größe=np.where(np.arange(20) == 3, -1, steps([5, 9], 60)),
        p99=steps([30, 20], 61),
    )


@writes("command-by.nc")
def _():
    command(
        "changepoints --column sales --exposure hours --by shop --chains 4 --draws 8 --save command-by.nc",
        date=np.tile(np.datetime64("2024-02-20") + np.arange(20, dtype="m8[D]"), 2),
        shop=np.repeat(["Zürich", "Leeds"], 20),
        sales=steps([10, 50, 30, 30], 62, sd=3).round(),
        hours=8,
    )
    Path("command-by-Leeds.nc").unlink()
    Path("command-by-Zürich.nc").rename("command-by.nc")


@writes("command-density.nc")
def _():
    command(
        "density --y rain --x east --x day --chains 2 --draws 4 --save command-density.nc",
        rain=steps([3, 8], 63, each=6),
        east=noise(12, 64),
        day=np.datetime64("2024-02-20") + np.arange(12, dtype="m8[D]"),
    )


def prices():
    returns = noise(20, 65) * np.repeat([0.01, 0.03], 10)
    return {
        "date": pd.bdate_range("2025-01-01", periods=20),
        "close": (100 * np.exp(returns.cumsum())).round(2),
    }


@writes("command-volatility.nc")
def _():
    command("volatility --chains 2 --draws 4 --save command-volatility.nc", **prices())


@writes("command-filter.nc")
def _():
    # The command has no option for the number of particles, and its own would make a large file.
    with mock.patch.object(jaxrj, "particle_filter", functools.partial(jaxrj.particle_filter, particles=32)):
        command("volatility --filter --save command-filter.nc", **prices())


def write_files(out):
    for name, writer in WRITERS.items():
        if (out / f"{name}.xz").exists():
            continue
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            if (fit := writer()) is not None:
                fit.save(name)
            for path in Path().iterdir():
                (out / f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))


def of_checkpoint(path):
    """The release couldn't load a checkpoint, so this is what it would have resumed with."""
    with np.load(path) as saved:
        draws = {name[name.index(".") + 1 :]: saved[name] for name in saved if name[:3] in ("sca", "sna")}
        warming_up = json.loads(str(saved["header"]))["stage"][0] != "sampling"
        return {"draws": answers.checksums(draws), "kept": saved["kept"].tolist(), "warming_up": warming_up}


def shown(path, fit):
    """The release's `show` fails on the names of several covariates, which load as a tuple. With the list
    that it saved, it prints what the command that saved it did."""
    if isinstance(fit.notes["x_label"], tuple):
        fit.notes["x_label"] = list(fit.notes["x_label"])
    with mock.patch.object(jaxrj, "load", return_value=fit):
        return answers.shown(path)


def write_answers(out):
    target = out / "answers.json"
    known = json.loads(target.read_text("utf-8")) if target.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for packed in out.glob("*.xz"):
            if packed.stem in known:
                continue
            path = Path(folder, packed.stem)
            path.write_bytes(lzma.decompress(packed.read_bytes()))
            if path.suffix == ".nc":
                fit = jaxrj.load(path)
                found = {"contents": answers.contents(fit), "answers": answers.answers(fit)}
                known[path.name] = found | {"summary": str(fit).splitlines()}
                if fit.kind in ("density", "filter"):
                    known[path.name]["further"] = answers.further(fit)
                if path.name.startswith("command"):
                    known[path.name]["shown"] = shown(path, fit)
            elif path.suffix == ".checkpoint":
                known[path.name] = of_checkpoint(path)
            else:
                known[path.name] = answers.resumed(path)
    lines = [f"{json.dumps(name)}: {json.dumps(known[name], ensure_ascii=False)}" for name in sorted(known)]
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    require_release()
    warnings.simplefilter("ignore", jaxrj.ConvergenceWarning)
    {"files": write_files, "answers": write_answers}[sys.argv[1]](Path(sys.argv[2]).resolve())
