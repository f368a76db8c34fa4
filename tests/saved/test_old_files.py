"""Files of each format version, which every later jaxrj must open whole. Add to them; never replace one."""

import json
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
    plt.close(fit.plot())
    if kind != "filter":
        assert "k" in arviz.from_netcdf(FOLDER / f"{kind}.nc").posterior
