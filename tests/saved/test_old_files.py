"""Files of each format version, which every later jaxrj must open whole. Add to them; never replace one."""

import json
import shutil
from pathlib import Path

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxrj

FOLDER = Path(__file__).parent / "format-1"
ANSWERS = {
    "changepoints": lambda fit: [*fit.k_probability, *fit.signal, fit.changes[0].index],
    "custom": lambda fit: [*fit.k_probability, np.nanmean(fit.draws["height"])],
    "density": lambda fit: [*fit.k_probability, *fit.density([0.0, 3.0], [5.0, 15.0])],
    "filter": lambda fit: [fit.log_evidence, *np.ravel(fit.sd(30.0))],
}


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_saved_result_gives_the_answers_that_it_gave(kind):
    fit = jaxrj.load(FOLDER / f"{kind}.nc")
    expected = json.loads((FOLDER / "answers.json").read_text())[kind]
    np.testing.assert_allclose(ANSWERS[kind](fit), expected, rtol=1e-6)
    assert str(fit)
    plt.close(fit.plot(kind="conditional", at=5.0) if kind == "density" else fit.plot())  # a heat map is slow
    if kind != "filter":
        assert "k" in arviz.from_netcdf(FOLDER / f"{kind}.nc").posterior


RUN = {"chains": 4, "warmup": 8}


@pytest.mark.filterwarnings("ignore::jaxrj.ConvergenceWarning")
def test_a_checkpoint_is_extended(tmp_path):
    path = shutil.copy(FOLDER / "gaussian.checkpoint", tmp_path)
    y = [2.3, 2.1, 2.9, 4.4, 4.1, 5.6, 1.2, 1.9, 1.3] * 2
    before = jaxrj.load(path).draws["noise"]
    fit = jaxrj.sample(jaxrj.Changepoints(jaxrj.families.Gaussian()), y, checkpoint=path, draws=16, **RUN)
    assert before.shape == (4, 8)
    assert np.array_equal(fit.draws["noise"][:, :8], before)


def test_a_checkpoint_of_a_model_that_the_default_no_longer_picks_is_kept_and_opens(tmp_path):
    path = Path(shutil.copy(FOLDER / "default.checkpoint", tmp_path))
    y = np.arange(18) + np.tile([0.3, -0.2, 0.1], 6)
    with pytest.raises(ValueError, match=r"jaxrj\.load opens its draws"):
        jaxrj.sample(jaxrj.Changepoints(), y, checkpoint=path, draws=8, **RUN)
    assert path.read_bytes() == (FOLDER / "default.checkpoint").read_bytes()
    assert jaxrj.load(path).draws["slope_sd"].shape == (4, 8)
