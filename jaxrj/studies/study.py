"""`study`: simulate, fit and score over a grid of settings."""

import inspect
import itertools
import os
import time
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrj.custom.model import Model
from jaxrj.priors.settings import integer
from jaxrj.run import inputs
from jaxrj.run.driver import ConvergenceWarning, require_model
from jaxrj.run.frames import as_pandas
from jaxrj.run.progress import progress_bar
from jaxrj.run.run import deadline_after
from jaxrj.run.simulation import Truth
from jaxrj.studies import competitors, scores
from jaxrj.studies.batches import batches, check_sampling, digest, fit_each, seed_for
from jaxrj.studies.ledger import Ledger, fingerprint

if TYPE_CHECKING:
    import pandas


def study(
    generate: Callable[..., Any],
    models: Mapping[str, Any],
    grid: Any,
    replicates: int,
    score: Any = None,
    *,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    seconds: float | None = None,
    **sampling: Any,
) -> "pandas.DataFrame":
    """Fit each model to `replicates` simulated series in each setting, and average the scores.

    Args:
        generate: `(seed, **setting) -> truth`, which has `y` and optionally `x`, `data`, `parameters` and
            `signal`, as the result of `simulate` does. A replicate has the same seed in every setting.
        models: by name. All are fitted to the same series. A function of `y` among them is a competitor,
            which also gets `x`, `data` and `seed` if it names them. A score function gets what it returns.
            For the built-in scores that is the changes' indices, or a dict of "locations", "k" or "signal".
        grid: a dict of lists, for every combination; or a list of dicts, or a DataFrame, of settings.
        replicates: series in each setting.
        score: "k", "location", "coverage", "f1", "predictive", a function `(fit, truth)` that returns a
            number or a dict of them, or a list or dict of these. The default is the first three. "predictive"
            fits each series again with every tenth point held out.
        seed: the same seed gives the same table.
        checkpoint: a file that keeps finished batches. The same call resumes from it, and one with more
            settings, models or replicates extends it.
        progress: whether to show a bar on standard error. By default, only on a terminal.
        seconds: a time limit for the whole study, which then returns the replicates that it has finished.
            Every setting and model gets one batch of them, if need be from fits that are cut short.
        sampling: `chains`, `draws`, `warmup` and `tempering`, as for `sample`.

    Returns:
        One row for each setting, model and score: the setting, `model`, `score`, its `mean`, the Monte Carlo
        standard error `mcse`, the `replicates` in which it was a number, and the share of fits `converged`.
        It is a DataFrame, whose `plot()` draws the scores.
    """
    from jaxrj.studies.table import COLUMNS, StudyTable

    deadline = deadline_after(seconds)
    replicates, seed = integer("replicates", replicates, 1), integer("seed", seed)
    settings, scorers = _settings(grid, COLUMNS), _scorers(score)
    _check(generate, models, scorers)
    check_sampling(sampling)
    ledger = Ledger(checkpoint, kind="study", seed=seed, score=list(scorers), sampling=sampling)
    for name, model in models.items():
        ledger.require(f"model {name!r}", model)

    def simulated(setting: dict[str, Any], replicate: int) -> Any:
        truth = generate(seed_for(seed, replicate), **setting)
        if not hasattr(truth, "y"):
            raise ValueError(
                f"generate returned a {type(truth).__name__}, which has no y. Return what jaxrj.simulate "
                "does, or a types.SimpleNamespace(y=..., parameters=...)."
            )
        return truth

    for setting, label in settings if checkpoint is not None else ():
        ledger.require(f"data at {label}", digest(simulated(setting, 0).y))
    found: dict[tuple[str, Any], list[Any]] = {(label, name): [] for _, label in settings for name in models}
    done, total, cut = 0, len(found) * replicates, 0
    with progress_bar(progress) as report:
        # Replicates come first, so that a study that is stopped has as many in every row.
        for batch, (setting, label) in itertools.product(batches(replicates), settings):
            truths: dict[int, Any] = {}
            for name, model in models.items():
                if (results := ledger.results.get(key := f"{label} {name!r} {batch}")) is None:
                    now, waiting = time.monotonic(), sum(not each for each in found.values())
                    if now >= deadline and batch.start:
                        continue
                    if getattr(model, "family", True) is None:  # or two defaults would share one mean
                        ledger.require_same_options(f"model {name!r}", model)
                    truths = truths or {i: simulated(setting, i) for i in batch}
                    own_seed, until = (
                        seed_for(seed, label, batch.start),
                        now + (deadline - now) / (waiting or 1),
                    )
                    if competitors.is_competitor(model):
                        results, whole = _score_competitor(name, model, truths, scorers, own_seed), True
                    else:
                        results, whole = _score_batch(model, truths, scorers, own_seed, sampling, until)
                    if whole:
                        ledger.add(key, results)
                    elif batch.start:
                        continue
                    cut += not whole
                found[label, name] += results
                report("Fits", done := done + len(batch), total)
    rows = [
        setting | {"model": name} | row
        for (setting, label), name in itertools.product(settings, models)
        for row in _summaries(found[label, name])
    ]
    if done < total or cut:
        message = (
            f"The time limit stopped the study after {done} of {total} fits: see the column `replicates`."
        )
        warnings.warn(
            message + " Some of those were cut short." * bool(cut), ConvergenceWarning, stacklevel=2
        )
    if failed := sum(not converged for results in found.values() for converged, _ in results):
        message = (
            f"{failed} of {done} fits did not converge. They are scored too: see the column `converged`."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    names = dict.fromkeys(name for setting, _ in settings for name in setting)
    return StudyTable(rows, columns=[*names, *COLUMNS])


def _settings(grid: Any, reserved: list[str]) -> list[tuple[dict[str, Any], str]]:
    """Each setting, with a label that is the same in every process and differs from the others'."""
    if hasattr(grid := as_pandas(grid), "columns"):
        grid = grid.to_dict("records")
    elif isinstance(grid, Mapping):
        axes = [[v] if isinstance(v, str | Mapping) or not np.iterable(v) else v for v in grid.values()]
        grid = [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    grid = list(grid) if np.iterable(grid) else []
    if not grid or not all(isinstance(setting, Mapping) for setting in grid):
        raise ValueError('grid must hold settings, as in {"n": [100, 1000]} or [{"n": 100}, {"n": 1000}].')
    for name in {name for setting in grid for name in setting} & {"seed", *reserved}:
        raise ValueError(f"grid has {name!r}, a name that the study itself uses. Rename it.")
    labels = [fingerprint(dict(setting)) for setting in grid]
    return [(dict(grid[i]), label + "'" * labels[:i].count(label)) for i, label in enumerate(labels)]


def _scorers(score: Any) -> dict[str, Any]:
    if isinstance(score, Mapping):
        pairs = list(score.items())
    else:
        each = (
            list(scores.DEFAULT) if score is None else score if isinstance(score, list | tuple) else [score]
        )
        names = [s if isinstance(s, str) else getattr(s, "__name__", "<lambda>") for s in each]
        pairs = [(name.replace("<lambda>", "score"), s) for name, s in zip(names, each, strict=True)]
    for _, scorer in pairs:
        if not callable(scorer) and scorer not in (*scores.BUILT_IN, "predictive"):
            raise ValueError(
                f"score must be a function or one of {[*scores.BUILT_IN, 'predictive']}, not {scorer!r}."
            )
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError("score needs one or more scores, with different names. Name them in a dict.")
    return dict(pairs)


def _check(generate: Any, models: Any, scorers: dict[str, Any]) -> None:
    if not callable(generate):
        raise ValueError(f"generate must be a function of (seed, **setting), not {generate!r}.")
    if not isinstance(models, Mapping) or not models:
        raise ValueError('models must be a dict of models by name, as in {"default": jaxrj.Changepoints()}.')
    for name, model in models.items():
        if not competitors.is_competitor(model):
            require_model(model)
        if isinstance(model, Model) and "predictive" in scorers.values():
            raise ValueError(
                f'score="predictive" holds points out, which the likelihood of {name!r} may not allow. '
                "Pass a function that scores new data, with fit.evaluate."
            )


def _call(scorer: Callable[..., Any], fit: Any, truth: Any) -> Any:
    by_name = {"fit", "truth"} <= inspect.signature(scorer).parameters.keys()
    return scorer(fit=fit, truth=truth) if by_name else scorer(fit, truth)


def _without_held_out(truth: Any) -> Truth:
    y = inputs.observations(truth.y)
    y[scores.held_out(y)] = np.nan
    x = inputs.coordinates(getattr(truth, "x", None), truth.y, len(y))
    return Truth(y, x, {}, data=getattr(truth, "data", None))


def _score_competitor(
    label: Any, function: Callable[..., Any], truths: dict[int, Any], scorers: dict[str, Any], seed: int
) -> list[tuple[bool, dict[str, float]]]:
    """As `_score_batch`. A function has no predictive score, and counts as converged."""
    results = []
    for replicate, truth in truths.items():
        answer, own = competitors.answer(function, truth, seed_for(seed, replicate)), dict[str, float]()
        for name, scorer in scorers.items():
            if callable(scorer):
                own |= _numbers(name, _call(scorer, answer, truth))
            elif scorer in scores.BUILT_IN:
                own |= _numbers(
                    name, scores.BUILT_IN[scorer](competitors.estimate(label, answer, truth), truth)
                )
        results.append((True, own))
    if not any(own for _, own in results):
        raise ValueError(f"No score applies to what {label!r} returns. Pass a score of your own.")
    return results


def _score_batch(
    model: Any,
    truths: dict[int, Any],
    scorers: dict[str, Any],
    seed: int,
    sampling: dict[str, Any],
    deadline: float,
) -> tuple[list[tuple[bool, dict[str, float]]], bool]:
    """For each replicate, whether its fits converged, and its scores; and whether all ran to their ends."""
    converged, found = np.ones(len(truths), bool), [dict[str, float]() for _ in truths]
    whole, passes = True, len({scorer == "predictive" for scorer in scorers.values()})
    for holds_out in (False, True):
        chosen = {name: s for name, s in scorers.items() if (s == "predictive") == holds_out}
        if not chosen:
            continue
        seen = {i: _without_held_out(truth) for i, truth in truths.items()} if holds_out else truths
        seconds = max(deadline - time.monotonic(), 1e-9) / (1 if holds_out else passes)
        fits = fit_each(model, seen, seed, sampling | {"seconds": seconds})
        whole &= not any(fit.diagnostics.stopped for fit in fits)
        converged &= [fit.converged for fit in fits]
        for (name, scorer), (fit, truth, own) in itertools.product(
            chosen.items(), zip(fits, truths.values(), found, strict=True)
        ):
            if holds_out:
                value = scores.predictive(fit, truth, seed)
            else:
                value = _call(scorer if callable(scorer) else scores.BUILT_IN[scorer], fit, truth)
            own.update(_numbers(name, value))
    if not any(found):
        raise ValueError(
            "No score applies: the truth needs parameters named as in fit.draws, such as 'k' or 'locations', "
            "or a signal. Add them, or pass a score of your own."
        )
    return list(zip(converged.tolist(), found, strict=True)), whole


def _numbers(name: str, value: Any) -> dict[str, float]:
    values = value if isinstance(value, Mapping) else {name: value}
    for entry in values.values():
        if np.ndim(entry) or np.asarray(entry).dtype.kind not in "biuf":
            raise ValueError(f"score {name!r} must return a number or a dict of numbers, not {value!r}.")
    return {str(key): float(entry) for key, entry in values.items()}


def _summaries(results: list[tuple[bool, dict[str, float]]]) -> list[dict[str, Any]]:
    rows, converged = [], float(np.mean([converged for converged, _ in results]))
    for name in dict.fromkeys(name for _, own in results for name in own):
        values = np.array([own.get(name, np.nan) for _, own in results])
        count = len(values := values[~np.isnan(values)])
        mean = values.mean() if count else np.nan
        error = values.std(ddof=1) / np.sqrt(count) if count > 1 and np.isfinite(mean) else np.nan
        rows.append({"score": name, "mean": mean, "mcse": error, "replicates": count, "converged": converged})
    return rows
