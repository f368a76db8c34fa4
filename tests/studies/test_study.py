from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxrj
from jaxrj import families, priors
from jaxrj.studies import batches, scores

MODEL = jaxrj.Changepoints(families.Exponential(1.0, 0.1, origin=0.0), k_max=4)
MODELS = {"one": MODEL, "none": jaxrj.Changepoints(MODEL.family, k_max=0)}


def generate(seed, n=20, jump=30.0):
    given = {"locations": [n // 2], "heights": [1.0, 1.0 + jump]}
    return jaxrj.simulate(MODEL, n, seed=seed, given=given)


def test_a_study_with_the_sampler():
    models = {"at most one": jaxrj.Changepoints(MODEL.family, k_max=1)}
    table = jaxrj.study(generate, models, {"n": [20, 30]}, 3, score=["k", "location", "predictive"])
    assert list(table) == ["n", "model", "score", "mean", "mcse", "replicates", "converged"]
    wide = table.pivot(index="n", columns="score", values="mean")
    assert (table.replicates == 3).all()
    assert (table.converged == 1).all()
    assert (wide[["k_correct", "changes_found"]] == 1).all(axis=None)
    assert (wide.location_error < 0.5).all()
    assert np.isfinite(wide.crps).all()


def test_fits_that_did_not_converge_are_counted_and_warned_of():
    with pytest.warns(jaxrj.ConvergenceWarning, match="2 of 2 fits") as warned:
        table = jaxrj.study(generate, {"paper": MODEL}, {}, 2, "k", draws=2, warmup=0)
    assert len(warned) == 1
    assert (table.converged == 0).all()


def test_means_and_errors_are_over_replicates_that_models_share(exact_fits):
    seen = []

    def first(truth, fit):
        seen.append(truth.y[0])
        return {"first": truth.y[0], "sometimes": 1.0 if truth.y[0] > 1.5 else np.nan}

    table = jaxrj.study(generate, MODELS, {"n": [10, 12], "jump": 2.0}, 9, first)
    assert len(table) == 2 * 2 * 2
    assert seen[:9] == seen[9:18]
    assert len(set(seen[:9])) == 9
    assert table.loc[0, ["n", "jump", "model", "score"]].tolist() == [10, 2.0, "one", "first"]
    assert table["mean"][0] == pytest.approx(np.mean(seen[:9]))
    assert table.mcse[0] == pytest.approx(np.std(seen[:9], ddof=1) / 3)
    assert table.replicates[1] == np.sum(np.array(seen[:9]) > 1.5)


def test_every_spelling_of_a_grid_gives_the_same_table(exact_fits):
    rows = [{"n": 10}, {"n": 14}]
    first, *others = (
        jaxrj.study(generate, MODELS, grid, 2, lambda fit, truth: fit.signal[0])
        for grid in (rows, {"n": np.array([10, 14])}, pd.DataFrame(rows))
    )
    assert set(first.score) == {"score"}
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_the_built_in_scores_of_a_known_miss():
    y = np.repeat([1.0, 31.0], 10) + np.tile([0.01, 0.5], 10)
    fit = jaxrj.exact(jaxrj.Changepoints(families.Exponential(50.0, 0.1, 0.0), k_max=1), y)
    truth = SimpleNamespace(parameters={"locations": [7, 18, -1]}, signal=fit.signal + np.arange(20) // 15)
    assert scores.count(fit, truth) == pytest.approx({"k_correct": 0, "k_probability": 0, "k_bias": -1})
    assert scores.location(fit, truth) == {"false_changes": 1, "location_error": 2.5, "changes_found": 0}
    assert scores.coverage(fit, truth) == pytest.approx({"signal_coverage": 0.75, "signal_error": 0.5})


def test_intervals_cover_and_the_predictive_score_is_the_noises(exact_fits):
    """The CRPS of a unit exponential at its own draws averages ½."""
    model = jaxrj.Changepoints(MODEL.family, priors.Poisson(priors.Gamma(2, 2)), k_max=0)
    table = jaxrj.study(
        lambda seed: jaxrj.simulate(model, 60, seed=seed), {"true": model}, {}, 64, ["coverage", "predictive"]
    ).set_index("score")
    assert abs(table["mean"]["crps"] - 0.5) < 4 * table.mcse["crps"]
    for name in ("signal_coverage", "count_mean_coverage"):
        assert abs(table["mean"][name] - 0.9) < 4 * np.sqrt(0.09 / 64)


def test_an_interrupted_study_resumes_to_the_same_table(exact_fits, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "SIZE", 2)
    path, grid = tmp_path / "study.json", {"n": [10, 12]}
    whole = jaxrj.study(generate, MODELS, grid, 5)
    total, exact_fits[:] = sum(exact_fits), []

    def interrupted(seed, n):
        if sum(exact_fits) > 12:
            raise KeyboardInterrupt
        return generate(seed, n)

    with pytest.raises(KeyboardInterrupt):
        jaxrj.study(interrupted, MODELS, grid, 5, checkpoint=path)
    pd.testing.assert_frame_equal(jaxrj.study(generate, MODELS, grid, 5, checkpoint=path), whole)
    assert sum(exact_fits) == total
    jaxrj.study(generate, MODELS, {"n": [14, 12, 10]}, 5, checkpoint=path)
    assert sum(exact_fits) == total + 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed"),
        ({"score": "k"}, "its score"),
        ({"draws": 50}, "its sampling"),
        ({"models": {"one": MODELS["none"]}}, "its model 'one'"),
        ({"generate": lambda seed: generate(seed, jump=1.0)}, "its data"),
        ({}, "truncated"),
    ],
)
def test_another_studys_checkpoint_is_refused_and_kept(exact_fits, tmp_path, change, message):
    path = tmp_path / "study.json"
    call = {"generate": generate, "models": {"one": MODEL}, "grid": {}, "replicates": 1, "checkpoint": path}
    jaxrj.study(**call)
    path.write_text(before := path.read_text()[: None if change else 50])
    with pytest.raises(ValueError, match=message):
        jaxrj.study(**call | change)
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"generate": 3}, "generate must be"),
        ({"generate": lambda seed: np.ones(5)}, "has no y"),
        ({"generate": lambda seed: SimpleNamespace(y=np.arange(1.0, 6))}, "No score applies"),
        ({"models": MODEL}, "models must be a dict"),
        ({"models": {"one": 1}}, "model must be"),
        ({"grid": {"n": []}}, "grid must hold"),
        ({"grid": {"model": [1]}}, "Rename"),
        ({"replicates": 0}, "replicates"),
        ({"score": "accuracy"}, "score must be"),
        ({"score": [lambda fit, truth: 1, lambda fit, truth: 2]}, "different names"),
        ({"score": lambda fit, truth: fit.signal}, "must return a number"),
        ({"chain": 4}, "chain is not an argument"),
    ],
)
def test_bad_arguments_are_named(exact_fits, change, message):
    with pytest.raises(ValueError, match=message):
        jaxrj.study(**{"generate": generate, "models": MODELS, "grid": {}, "replicates": 1} | change)


def test_functions_compete_on_the_same_series(exact_fits):
    seeds = []

    def spoiler(y, seed, x):
        seeds.append(seed)
        y[:] = 0
        return [0, len(x) // 2 + 3, 18, len(x)]

    def split(y):
        return {"locations": [np.diff(y).argmax() + 1], "signal": np.ones(len(y))}

    models = {"spoiler": spoiler, "split": split, "one": MODEL}
    table = jaxrj.study(generate, models, {"n": [20]}, 5, ["k", "location", "coverage", "f1"])
    found = table.pivot(index="model", columns="score", values="mean")
    assert found.loc["spoiler"].dropna().to_dict() == pytest.approx(
        {"k_correct": 0, "k_probability": 0, "k_bias": 1, "location_error": 3, "f1": 2 / 3}
    )
    assert found.loc["split", ["k_correct", "f1", "location_error"]].tolist() == [1, 1, 0]
    assert found.loc["split", "signal_error"] == pytest.approx(30 / np.sqrt(2))
    assert found.loc["one", "changes_found"] == 1
    assert len(set(seeds)) == 5


def test_a_score_function_gets_any_answer_and_the_built_in_ones_refuse_it():
    table = jaxrj.study(generate, {"mean": np.mean}, {"n": [20]}, 2, lambda fit, truth: fit - truth.y.mean())
    assert table["mean"].tolist() == [0]
    with pytest.raises(ValueError, match=r"'mean' returned .* can't read"):
        jaxrj.study(generate, {"mean": np.mean}, {"n": [20]}, 2)


def test_the_table_plots_its_means():
    models = {"$_a$": lambda y: [10], "_b": lambda y: [12]}
    table = jaxrj.study(generate, models, {"jump": [1.0, 9.0], "n": [400, 20, 40]}, 2, ["location", "f1"])
    figure = table.plot()
    figure.canvas.draw()
    assert [axes.get_title("left") for axes in figure.axes] == ["jump = 1", "jump = 9", "", ""]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(models)
    np.testing.assert_array_equal(
        figure.axes[0].containers[1][0].get_xydata(), [[20, 2], [40, 8], [400, 188]]
    )
    assert len(table[(table.n == 20) & (table.jump == 1)].plot().axes) == 2
    assert table.plot.scatter("n", "mean").get_xlabel() == "n"
    plt.close("all")
