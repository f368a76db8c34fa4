"""What is asked of each saved file, through public names alone, so that the release and today's code are
asked the same."""

import dataclasses
import hashlib
import json
from unittest import mock

import numpy as np
from typer.testing import CliRunner

import jaxrj
from jaxrj.cli.main import app
from tests.saved import calls

_SPACES = ("priors", "families", "kernels", "marginals", "components")
_LONG = 64
_CHANGE = ("index", "x", "probability", "low", "high", "x_low", "x_high", "before", "after")
_CHANGE += ("size", "size_low", "size_high", "slope_before", "slope_after")


def checksum(array):
    array = np.asarray(array)
    values = np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array  # one NaN for all
    return f"{array.dtype} {array.shape} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}"


def checksums(arrays):
    return {name: checksum(array) for name, array in arrays.items()}


def _public_name(cls):
    for prefix, space in [("", jaxrj), *((f"{name}.", getattr(jaxrj, name)) for name in _SPACES)]:
        if getattr(space, cls.__name__, None) is cls:
            return prefix + cls.__name__
    return "not public"


def plain(value):
    """As JSON holds it. A setting is known by the name that a user would call it by."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"is": _public_name(type(value))} | plain(fields)
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return checksum(value) if len(value) > _LONG else [plain(item) for item in value]
    array = np.asarray(value)
    return (array.astype(str) if array.dtype.kind in "mM" else array).tolist()


def contents(fit):
    """What the file holds, which must come back exactly."""
    found = {"model": plain(fit.model), "notes": plain(fit.notes), "observed": checksums(fit.observed)}
    if fit.kind == "filter":
        history = ("log_predictive", "predictive_mean", "predictive_sd", "effective_particles")
        found |= checksums({name: getattr(fit, name) for name in history})
        return found | {"log_evidence": fit.log_evidence, "parameter_means": checksums(fit.parameter_means)}
    names = ("nested_rhat", "ess", "drift", "acceptance", "probability_error", "chains", "draws", "warmup")
    return found | {
        "draws": checksums(fit.draws),
        "kept": checksum(fit.kept),
        "results": checksums(fit.results),
        "diagnostics": plain({name: getattr(fit.diagnostics, name) for name in names}),
        "converged": fit.converged,
    }


def _changepoints(fit):
    x = fit.observed["x"]
    some = slice(None, None, -(-len(x) // 10))

    def listed(changes):
        return [{name: getattr(change, name) for name in _CHANGE} for change in changes]

    return {
        "k_probability": fit.k_probability,
        "change_probability": checksum(fit.change_probability),
        "changes": listed(fit.changes),
        "large_changes": [change.index for change in fit.changes_larger_than(4.0)],
        "probability_between": fit.probability_between(x[2], x[len(x) // 3]),
        "signal": fit.signal[some],
        "signal_interval": fit.signal_interval(0.8)[:, some],
    }


def _forecasts(fit, x):
    y = np.nanquantile(fit.observed["y"], [0.2, 0.5, 0.9])
    return {"density": fit.density(y, x), "cdf": fit.cdf(y, x), "fixed_model": fit.fixed_model()}


def _density(fit):
    return _forecasts(fit, fit.observed["x"][[0, 4, 9]]) | {"k_probability": fit.k_probability}


def _filter(fit):
    x = np.sort(fit.observed["x"])
    later = x[-1] + (x[-1] - x[-2]) * np.ones(3, int)
    moments = {"mean": fit.mean(later), "sd": fit.sd(later)}
    return _forecasts(fit, later) | moments | {"parameter_quantiles": fit.parameter_quantiles()}


def _custom(fit):
    def everything(items, active, shared):
        return {"items": items, "active": active, "shared": shared}

    return {
        "k_probability": fit.k_probability,
        "pooled": checksum(fit.pooled("height")),
        "sorted_items": checksums(fit.sorted_items(by="height")),
        "mean": fit.mean(everything),
    }


def answers(fit):
    """What is worked out from the contents."""
    ask = {"changepoints": _changepoints, "density": _density, "filter": _filter, "custom": _custom}
    return plain(ask[fit.kind](fit))


def further(fit):
    """The answers of a density fit or a filter that take long to compile."""
    y, x = fit.observed["y"], fit.observed["x"]
    if fit.kind == "filter":
        return plain({"log_predictive": fit.update(y[-3:], x[-3:] + np.ptp(x)).log_predictive[-3:]})
    return plain({"mean": fit.mean(x[:3]), "sd": fit.sd(x[:3]), "coclustering": fit.coclustering()[0]})


def shown(path):
    """What `jaxrj show --json` prints."""
    with mock.patch("jaxrj.cli.show.start_jax"):  # which would change the settings of this whole process
        result = CliRunner().invoke(app, ["show", str(path), "--json"], catch_exceptions=False)
    assert result.exit_code in (0, 3), result.output
    return json.loads(result.stdout)


def resumed(path):
    """The result of repeating the call that left a finished study or calibration."""
    if path.name == "study.json":
        return jaxrj.study(**calls.study(), checkpoint=path).to_dict("list")
    report = jaxrj.calibrate(**calls.calibration(), checkpoint=path)
    return plain({"ranks": report.ranks, "converged": report.converged})
