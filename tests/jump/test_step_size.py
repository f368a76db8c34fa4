"""Adaptation finds the size that has the wanted acceptance rate, within its bounds."""

import numpy as np
import pytest

from jaxrj.jump.step_size import Adaptation


@pytest.mark.parametrize("link", [np.log, lambda rate: rate])
def test_sizes_settle_from_either_side(link):
    adaptation, sizes = Adaptation(acceptance=0.5, gain=1.5, sizes=(0, 100), link=link), np.array([0.01, 50])
    for _ in range(30):
        sizes = adaptation.update(sizes, 2 / np.pi * np.arctan(2 / sizes))  # a random walk on a normal
    assert sizes == pytest.approx(2, rel=1e-3)


def test_sizes_and_their_changes_are_bounded():
    adaptation = Adaptation(acceptance=0.1, gain=1.0, sizes=(0.1, 5), factors=(0.5, 2))
    found = adaptation.update(np.array([1, 1, 4, 0.15]), np.array([1, 0.001, 1, 0.001]))
    assert found == pytest.approx([2, 0.5, 5, 0.1])
