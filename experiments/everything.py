"""Time the whole surface, first call and warm, small and large, and rank the waits.

    python experiments/everything.py [WORD ...] [--limit SECONDS] [--seed S]

Words pick cases by name. Each case runs in its own process with nothing cached. The warm call is on a fresh
series of another length. A command's warm time is that of a second process, with the first one's cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from measure import header, row, timed
from workloads import steps


def series(kind, n, seed):
    rng, k = np.random.default_rng(seed), int(np.clip(n / 500, 3, 50))
    y, changes = steps(n, k, "exponential" if kind == "Exponential" else "gaussian", seed)
    level = np.repeat(rng.uniform(0.1, 0.9, k + 1), np.diff([0, *changes, n]))
    return {
        "Robust": y + rng.standard_t(2, n) * (rng.random(n) < 0.1) * 5,
        "Poisson": rng.poisson(20 * level),
        "Binomial": rng.random(n) < level,
        "Gamma": rng.gamma(4, level),
        "Linear": y + np.cumsum(level - 0.5) / 20,
    }.get(kind, y).astype(float)


def scatter(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return np.where(rng.random(n) < np.exp(-2 * x), rng.normal(x, 0.1), rng.normal(x**4, 0.2)), x


def returns(n, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=n) * np.exp(
        np.convolve(rng.normal(0, 0.1, n + 99), 0.95 ** np.arange(100), "valid")
    )


def prepare(kind, option, n, seed):
    """The call to time, with whatever it needs made beforehand."""
    import jaxrj
    from jaxrj import components, families, kernels, marginals

    volatility = jaxrj.DensityRegression(kernels.OrnsteinUhlenbeck(), component=components.Volatility())
    plain = jaxrj.Changepoints(families.Exponential())
    if kind == "changepoints":
        model = jaxrj.Changepoints(None if option == "default" else getattr(families, option)())
        y = series(option, n, seed)
        return lambda: jaxrj.sample(model, y)
    if kind == "exact":
        return lambda: jaxrj.exact(plain, series("Exponential", n, seed))
    if kind == "density":
        part = {"marginal": marginals.NGG()} if option == "NGG" else {"kernel": getattr(kernels, option)()}
        return lambda: jaxrj.sample(jaxrj.DensityRegression(**part), *scatter(n, seed))
    if kind == "volatility":
        return lambda: getattr(jaxrj, option)(volatility, returns(n, seed))
    if kind == "predict":
        fit, (y, x) = jaxrj.sample(jaxrj.DensityRegression(), *scatter(200, 0), draws=64), scatter(n, seed)
        return lambda: fit.density(y, x) if option == "density" else fit.quantile(0.9, x)
    if kind == "read":
        write(path := f"{seed}.csv", y=series("Gaussian", n, seed))
        return lambda: jaxrj.read_series(path)
    fit = jaxrj.sample(plain, series("Exponential", n, seed))
    if option == "load":
        fit.save(f"{seed}.nc")
    return {
        "summary": lambda: str(fit),
        "plot": lambda: fit.plot().savefig("fit.png"),
        "save": lambda: fit.save("fit.nc"),
        "load": lambda: jaxrj.load(f"{seed}.nc"),
    }[option]


def write(path, **columns):
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.5f", ",", header=",".join(columns), comments=""
    )


def command(option, n, seed):
    arguments = [option, f"{seed}.csv"]
    if option == "changepoints":
        write(arguments[1], y=series("Gaussian", n, seed))
    elif option == "density":
        write(arguments[1], **dict(zip("yx", scatter(n, seed), strict=True)))
        arguments += ["--y", "y", "--x", "x"]
    elif option == "volatility":
        write(arguments[1], close=100 * np.exp(np.cumsum(returns(n, seed)) / 100))
    return lambda: subprocess.run(
        [sys.executable, "-m", "jaxrj", *arguments[: 9 if n else 1]], capture_output=True
    )


FAMILIES = "default", "Exponential", "Gaussian", "Robust", "Poisson", "Binomial", "Gamma", "Linear"
CASES = [
    *[("changepoints", family, n) for family in FAMILIES for n in (1000, 100_000)],
    *[("exact", "Exponential", n) for n in (200, 2000)],
    *[("density", part, 200) for part in ("Gaussian", "Laplace", "Box", "OrnsteinUhlenbeck", "NGG")],
    ("density", "Gaussian", 2000),
    ("volatility", "sample", 500),
    *[("volatility", "particle_filter", n) for n in (500, 5000)],
    *[("predict", answer, n) for answer in ("density", "quantile") for n in (10, 1000)],
    *[("fit", action, n) for action in ("summary", "plot", "save", "load") for n in (1000, 100_000)],
    *[("read", "csv", n) for n in (1000, 1_000_000)],
    ("command", "--help", 0),
    *[("command", "changepoints", n) for n in (1000, 10_000)],
    ("command", "density", 200),
    ("command", "volatility", 500),
]


def first_and_warm(kind, option, n, seed):
    warnings.simplefilter("ignore")
    calls = [(n, seed), (n - n // 20, seed + 1)]
    runs = [
        timed(command(option, *call) if kind == "command" else prepare(kind, option, *call)) for call in calls
    ]
    good = all(getattr(r.result, "converged", True) and not getattr(r.result, "returncode", 0) for r in runs)
    return runs[0].wall, runs[1].wall, "" if good else "not converged"


def in_isolation(case, options):
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMP")}
        environment |= {"XDG_CACHE_HOME": folder, "MPLBACKEND": "Agg"}
        call = [sys.executable, Path(__file__).resolve(), "--one", json.dumps([*case, options.seed])]
        try:
            return json.loads(
                subprocess.check_output(call, cwd=folder, env=environment, timeout=options.limit)
            )
        except subprocess.TimeoutExpired:
            return np.inf, np.inf, f"over {options.limit:g} s in all"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--limit", type=float, default=600)
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10**6)))
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(first_and_warm(*json.loads(options.one))))
        sys.exit()
    results = {}
    for case in CASES:
        if all(word in map(str, case) for word in options.words):
            results[case] = in_isolation(case, options)
            print(*case, results[case], file=sys.stderr)
    print(f"Seed {options.seed}.")
    header("work", "n", "first, s", "warm, s", "")
    for (kind, option, n), (first, warm, remark) in sorted(results.items(), key=lambda item: -item[1][1]):
        row(f"{kind}: {option}", f"{n:,}", f"{first:.2f}", f"{warm:.2f}", remark)
