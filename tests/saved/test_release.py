"""Every kind of file that the release could write, which every later jaxrj must open whole. write.py made
them, and recorded the release's own answers.

Before changing a sampler or a file's layout, run `make test-thorough`. That adds what compiles too
much for every run: every checkpoint resumed and extended, every filter updated, and every figure.
"""

import functools
import json
import lzma
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxrj
from tests.saved import answers, calls

pytestmark = pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")

FOLDER = Path(__file__).parent / "release"
RECORDED = json.loads((FOLDER / "answers.json").read_text("utf-8"))
FITS = [name for name in RECORDED if name.endswith(".nc")]
SLOW_TO_PLOT = {name for name in FITS if name.startswith(("density", "command-volatility"))}
CHECKPOINTS = [name for name in RECORDED if name.endswith(".checkpoint")]
# The calls whose samplers have changed since. A rebuilt sampler adds its own.
UNRESUMABLE = ("default-outline", "poisson")
# Unfinished runs that go on with proposals other than the release's, and so to other draws.
RETUNED = ("gaussian-warming.checkpoint",)


def cases(names, quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.thorough) for name in names]


def original(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def unpack(name, folder):
    (folder / name).write_bytes(original(name))
    return folder / name


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    return functools.cache(lambda name: jaxrj.load(unpack(name, folder)))


def assert_holds(found, recorded, rtol=0.0, at="it"):
    """A later version may add entries to a dict, and may change nothing else."""
    if isinstance(recorded, dict):
        assert isinstance(found, dict), at
        assert recorded.keys() <= found.keys(), at
        for name, item in recorded.items():
            assert_holds(found[name], item, rtol, f"{at}[{name!r}]")
    elif isinstance(recorded, list):
        assert isinstance(found, list), at
        assert len(found) == len(recorded), at
        for place, item in enumerate(recorded):
            assert_holds(found[place], item, rtol, f"{at}[{place}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=rtol, abs=0, nan_ok=True), at
    else:
        assert found == recorded, at


def test_every_file_has_its_answers():
    assert {path.stem for path in FOLDER.glob("*.xz")} == RECORDED.keys()


@pytest.mark.parametrize("name", FITS)
def test_a_fit_opens_whole(load, name):
    assert_holds(answers.contents(load(name)), RECORDED[name]["contents"])
    assert repr(load(name).model)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_gives_the_answers_that_it_gave(load, name):
    recorded = RECORDED[name]["answers"]
    if name == "exponential-tempered.nc":  # two falls a point apart are now listed as one, which spans both
        *others, first, second = recorded["changes"]
        joined = {field: second[field] for field in ("index", "x", "probability", "high", "x_high", "after")}
        recorded = recorded | {"changes": [*others, joined | {"low": first["low"], "x_low": first["x_low"]}]}
    assert_holds(answers.answers(load(name)), recorded, rtol=1e-9)


@pytest.mark.parametrize("name", cases([name for name in FITS if "further" in RECORDED[name]], quick=()))
def test_a_fit_gives_the_further_answers_that_it_gave(load, name):
    assert_holds(answers.further(load(name)), RECORDED[name]["further"], rtol=1e-9)


@pytest.mark.parametrize("name", FITS)
def test_a_summary_keeps_its_remarks_and_its_numbers(load, name):
    fit, lines = load(name), RECORDED[name]["summary"]
    summary, numbers = str(fit), re.compile(r"-?\d+(?:[.,]\d+)*").findall
    assert all(remark in summary for remark in fit.notes.get("remarks", ()))
    # Words are free to change, as are the verdict's bounds and the columns of the table of changes.
    free = ("NOT CONVERGED", "Converged", *[" "] * (fit.kind == "changepoints"))
    assert {n for line in lines if not line.startswith(free) for n in numbers(line)} <= set(numbers(summary))


@pytest.mark.parametrize("name", cases(FITS, quick={*FITS} - SLOW_TO_PLOT))
def test_a_fit_plots(load, name):
    figure = load(name).plot()
    plt.close(figure)
    assert figure.axes[0].has_data()


@pytest.mark.parametrize("name", [name for name in FITS if "shown" in RECORDED[name]])
def test_the_command_shows_what_it_saved(name, tmp_path):
    assert_holds(answers.shown(unpack(name, tmp_path)), RECORDED[name]["shown"], rtol=1e-9)


@pytest.mark.parametrize("name", cases(FITS, quick=("gaussian.nc", "own-family.nc", "filter-linear.nc")))
def test_a_fit_saved_again_loses_nothing(load, name, tmp_path):
    load(name).save(tmp_path / name)
    assert_holds(answers.contents(jaxrj.load(tmp_path / name)), RECORDED[name]["contents"])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoints_draws_open(load, name):
    saved = load(name)
    found = {"draws": answers.checksums(saved.draws), "kept": saved.kept.tolist()}
    assert_holds(found | {"warming_up": saved.warming_up}, RECORDED[name])


def call_of(name):
    return name.removesuffix(".checkpoint").removesuffix("-warming")


RESUMABLE = [name for name in CHECKPOINTS if call_of(name) in calls.FINISHED.keys() - {*UNRESUMABLE}]
QUICK_TO_RESUME = ("gaussian.checkpoint", "own-tempered.checkpoint")


@pytest.mark.parametrize("name", [name for name in CHECKPOINTS if call_of(name) in UNRESUMABLE])
def test_a_checkpoint_that_cannot_be_resumed_is_kept(name, tmp_path):
    path = unpack(name, tmp_path)
    with pytest.raises(ValueError, match=r"jaxrj\.load opens its draws"):
        jaxrj.sample(**calls.FINISHED[call_of(name)](), checkpoint=path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == original(name)


@pytest.mark.parametrize("name", cases(RETUNED, quick=()))
def test_a_checkpoint_of_a_retuned_sampler_runs_to_its_end(load, name, tmp_path):
    fit = jaxrj.sample(**calls.FINISHED[call_of(name)](), checkpoint=unpack(name, tmp_path))
    before = load(f"{call_of(name)}.nc").diagnostics
    assert (fit.diagnostics.warmup, fit.diagnostics.draws) == (before.warmup, before.draws)


@pytest.mark.parametrize("name", cases([name for name in RESUMABLE if name not in RETUNED], QUICK_TO_RESUME))
def test_a_checkpoint_resumes_to_the_draws_of_the_releases_unbroken_run(load, name, tmp_path):
    fit = jaxrj.sample(**calls.FINISHED[call_of(name)](), checkpoint=unpack(name, tmp_path))
    for quantity, draws in load(f"{call_of(name)}.nc").draws.items():
        np.testing.assert_allclose(fit.draws[quantity], draws, rtol=1e-6, err_msg=quantity)


@pytest.mark.parametrize("name", cases([name for name in RESUMABLE if "warming" not in name], quick=()))
def test_an_extended_checkpoint_keeps_its_draws(load, name, tmp_path):
    path, before = unpack(name, tmp_path), load(name)
    draws = before.draws["k"].shape[1] + 8
    jaxrj.sample(**calls.FINISHED[call_of(name)]() | {"draws": draws}, checkpoint=path)
    after = jaxrj.load(path)
    assert after.draws["k"].shape[1] == draws
    for quantity, old in before.draws.items():  # a padded state may have gained slots too
        np.testing.assert_array_equal(after.draws[quantity][tuple(map(slice, old.shape))], old, quantity)


@pytest.mark.parametrize("name", cases(["many.nc"], quick=()))
def test_a_folder_of_checkpoints_resumes(load, name, tmp_path):
    for series in range(2):
        (tmp_path / f"{series}.checkpoint").write_bytes(original(f"many-{series}.checkpoint"))
    fit = jaxrj.sample_many(**calls.many() | {"draws": 16}, checkpoint=tmp_path)["b"]
    np.testing.assert_allclose(fit.draws["shape"][:, :8], load(name).draws["shape"], rtol=1e-9)


@pytest.mark.parametrize("name", ["study.json", "calibration.json"])
def test_a_finished_study_gives_its_results_again(name, tmp_path):
    path = unpack(name, tmp_path)
    assert_holds(answers.resumed(path), RECORDED[name], rtol=1e-9)
    assert path.read_bytes() == original(name)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"default": jaxrj.Changepoints()}, "its model 'default' had other defaults"),
        ({"plain": jaxrj.Changepoints(jaxrj.families.Gaussian())}, "differs in its model 'plain'"),
        ({"default": jaxrj.Changepoints(period=7)}, "differs in its model 'default'"),
    ],
)
def test_a_study_is_not_extended_under_another_model(model, message, tmp_path):
    path = unpack("study.json", tmp_path)
    with pytest.raises(ValueError, match=message):
        jaxrj.study(**calls.study() | {"models": model, "replicates": 5}, checkpoint=path)
    assert path.read_bytes() == original("study.json")
