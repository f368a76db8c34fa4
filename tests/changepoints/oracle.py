"""Answers that share no code with the package: every segmentation listed, and textbook integrals."""

import functools
import itertools

import numpy as np
from scipy import integrate, special, stats

WORKED = np.array([2.3, 2.1, 2.9, 4.4, 4.1, 5.6, 1.2, 1.9, 1.3])
WORKED_K = [0.006036, 0.073064, 0.396709, 0.320044, 0.204147]
WORKED_CHANGES = [0, 0.135053, 0.240663, 0.718369, 0.097079, 0.098820, 0.928691, 0.219290, 0.205238]
WORKED_K_OWN_NOISE = [0.102793, 0.196616, 0.284844, 0.238588, 0.177158]


def configurations(n, k, spacing, min_length):
    """Each allowed set of k changes, with its unnormalised prior weight."""
    found = {}
    for changes in itertools.combinations(range(1, n), k):
        lengths = np.diff([0, *changes, n])
        if lengths.min() >= min_length:
            found[changes] = float(lengths.prod()) if spacing == "spread" else 1.0
    return found


def shared_noise(y, noise, height):
    """A segment's log evidence, elementwise over the two rates. The origin is 0."""
    c, low = len(y) * noise - height, y.min()
    integral = np.maximum(c * low, 0) + np.log(low * special.exprel(-np.abs(c * low)))
    return np.log(height) + len(y) * np.log(noise) - noise * y.sum() + integral


def own_noise(y, shape, rate, height):
    def log_integrand(h):
        constant = shape * np.log(rate) - special.gammaln(shape) + special.gammaln(shape + len(y))
        return np.log(height) - height * h + constant - (shape + len(y)) * np.log(rate + (y - h).sum())

    top = max(log_integrand(0.0), log_integrand(y.min()))
    near = y.min() * 10.0 ** -np.arange(1, 9)
    area, _ = integrate.quad(
        lambda h: np.exp(log_integrand(h) - top), 0, y.min(), points=[*near, *(y.min() - near)], limit=400
    )
    return top + np.log(area)


def gamma_nodes(shape, rate, count=160):
    """Gauss-Legendre nodes on the log scale for a Gamma prior, and their log weights."""
    low, high = np.log(stats.gamma.ppf([1e-9, 1 - 1e-13], shape, scale=1 / rate))
    nodes, weights = np.polynomial.legendre.leggauss(count)
    values = np.exp(low + (high - low) * (nodes + 1) / 2)
    return values, np.log(weights * values) + stats.gamma.logpdf(values, shape, scale=1 / rate)


class Enumeration:
    """The posterior, given `evidence(segment's y)` at each node of the parameters and `count[k]` ∝ P(k)."""

    def __init__(self, y, evidence, count, spacing="spread", min_length=1, log_node_weight=0.0):
        n, segment = len(y), functools.cache(lambda start, end: evidence(y[start:end]))
        self.changes, rows = [], []
        for k in np.flatnonzero(count):
            allowed = configurations(n, k, spacing, min_length)
            total = sum(allowed.values())
            for changes, weight in allowed.items():
                likelihood = sum(segment(*pair) for pair in itertools.pairwise([0, *changes, n]))
                rows.append(np.ravel(np.log(count[k] * weight / total) + likelihood + log_node_weight))
                self.changes.append(changes)
        joint = special.softmax(rows)
        self.probability, self.node_probability = joint.sum(axis=1), joint.sum(axis=0)
        self.k_probability = np.bincount([len(changes) for changes in self.changes], self.probability)
        self.change_probability = np.zeros(n)
        for changes, probability in zip(self.changes, self.probability, strict=True):
            self.change_probability[list(changes)] += probability


def by_logs(y, evidence, log_count):
    """P(k | y) under the uniform location prior by the plain recursion, all in logarithms."""
    n = len(y)
    scores = np.full((n + 1, n + 1), -np.inf)
    for start, end in itertools.combinations(range(n + 1), 2):
        scores[end, start] = evidence(y[start:end])
    reach, masses = scores[:, 0], []
    for k, weight in enumerate(log_count):
        masses.append(weight + reach[n] - np.log(special.comb(n - 1, k)))
        reach = np.logaddexp.reduce(scores + reach, axis=1)
    return special.softmax(masses)


def total_variation(p, q):
    size = max(len(p), len(q))
    return np.abs(np.pad(p, (0, size - len(p))) - np.pad(q, (0, size - len(q)))).sum() / 2


def steps(levels, length, seed=0):
    return np.repeat(levels, length) + np.random.default_rng(seed).exponential(size=len(levels) * length)
