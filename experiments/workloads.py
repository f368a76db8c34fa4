"""Simulated series shared by the experiments."""

import numpy as np

JUMPS = [1, 1.5, 0.5, 1.2, 1, 0.6, 1.5, 1]


def steps(n, k, noise="exponential", seed=0):
    """k changes, evenly spaced with ±30% jitter, at levels within ±2.5. Returns y and the changes."""
    rng = np.random.default_rng(seed)
    changes = ((np.arange(1, k + 1) + rng.uniform(-0.3, 0.3, k)) * n / (k + 1)).astype(int)
    levels = [0.0]
    for size in np.resize(JUMPS, k):
        jump = size * rng.choice([-1, 1])
        levels.append(levels[-1] + (jump if abs(levels[-1] + jump) <= 2.5 else -jump))
    signal = np.repeat(levels, np.diff([0, *changes, n]))
    return signal + (rng.normal(size=n) if noise == "gaussian" else 4 + rng.exponential(size=n)), changes
