"""The pulses posterior that jaxrj and Eryn are both given. It needs only NumPy."""

import numpy as np

N, K_MAX, COUNT_MEAN = 500, 16, 3.0
BOUNDS = {"height": (0.2, 5.0), "centre": (0.0, 1.0), "width": (0.005, 0.08)}  # uniform priors
NOISE_BOUNDS = (0.2, 3.0)
PULSES = [(3.0, 0.15, 0.02), (2.0, 0.42, 0.04), (2.5, 0.52, 0.015), (0.7, 0.7, 0.02), (1.5, 0.88, 0.03)]


def data(seed=0):
    """Five pulses, two of them overlapping and one faint, in unit noise. Returns y and x."""
    x = np.linspace(0, 1, N)
    signal = sum(height * np.exp(-0.5 * ((x - centre) / width) ** 2) for height, centre, width in PULSES)
    return signal + np.random.default_rng(seed).normal(size=N), x
