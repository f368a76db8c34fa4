"""The Kalman filter and the backward information filter, for the background of a series.

The state is a level, one coefficient, and the last two values of an autoregression if there is one. The
coefficient is the slope, which feeds the level, or that of a regressor, which is observed. Matrices are
nested lists of arrays, with Python's 0 and 1 for the entries that are known, so no work is spent on those.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrj.jump.compiled import once


class System(NamedTuple):
    """One point: the step that leads to it, the noise that then enters the state, and its observation."""

    elapsed: Any  # what the coefficient adds to the level
    lags: tuple[Any, ...]  # the autoregression's coefficients
    variances: tuple[Any, ...]  # of what enters the level, the coefficient and the autoregression
    regressor: Any
    y: Any
    precision: Any  # 0 where y is missing

    @property
    def transition(self) -> list[list[Any]]:
        rest = [[0, 0, *self.lags], [0, 0, 1, 0]] if self.lags else []
        return [[1, self.elapsed] + [0] * len(rest), [0, 1] + [0] * len(rest), *rest]

    @property
    def loading(self) -> list[Any]:
        return [1, self.regressor] + [1, 0] * bool(self.lags)


class Message(NamedTuple):
    """Forwards, a mean and a covariance. Backwards, the likelihood exp(vector · x - x · matrix · x / 2)."""

    vector: list[Any]
    lower: list[list[Any]]

    @classmethod
    def of(cls, vector: Sequence[Any], entry: Callable[[int, int], Any]) -> "Message":
        return cls(list(vector), [[entry(i, j) for j in range(i + 1)] for i in range(len(vector))])

    @property
    def matrix(self) -> list[list[Any]]:
        size = range(len(self.vector))
        return [[self.lower[max(i, j)][min(i, j)] for j in size] for i in size]


def dot(first: Sequence[Any], second: Sequence[Any]) -> Any:
    """Only `first` may hold Python's 0 and 1."""
    terms = [b if isinstance(a, int) else a * b for a, b in zip(first, second, strict=True) if _counts(a)]
    return functools.reduce(operator.add, terms)


def _counts(entry: Any) -> bool:
    return not isinstance(entry, int) or entry == 1


def times(matrix: Sequence[Sequence[Any]], vector: Sequence[Any]) -> list[Any]:
    return [dot(line, vector) for line in matrix]


def _mapped(matrix: Sequence[Sequence[Any]], message: Message) -> Message:
    half = [[dot(line, column) for column in message.matrix] for line in matrix]
    return Message.of(times(matrix, message.vector), lambda i, j: dot(matrix[j], half[i]))


def _less_outer(message: Message, column: Sequence[Any], weight: Any, value: Any) -> Message:
    scaled = [weight * entry for entry in column]
    vector = [old - entry * value for old, entry in zip(message.vector, scaled, strict=True)]
    return Message.of(vector, lambda i, j: message.lower[i][j] - scaled[i] * column[j])


def widened(message: Message, variances: Sequence[Any]) -> Message:
    """A forward message, after independent noise enters the state's first entries."""
    return Message.of(
        message.vector,
        lambda i, j: message.lower[i][j] + variances[i] if i == j < len(variances) else message.lower[i][j],
    )


def predict(message: Message, system: System) -> Message:
    return once(widened(_mapped(system.transition, message), system.variances))


def update(message: Message, system: System) -> tuple[Message, Array, Array]:
    """Also the innovation and its precision. The mean and y may have a first axis of several series."""
    cross = once([dot(system.loading, column) for column in message.matrix])
    weight = system.precision / (1 + system.precision * dot(system.loading, cross))
    innovation = once(system.y - dot(system.loading, message.vector))
    return _less_outer(message, cross, weight, -innovation), innovation, weight


def update_back(message: Message, system: System) -> Message:
    h, vector, lower = system.loading, list(message.vector), [list(line) for line in message.lower]
    for i in filter(lambda i: _counts(h[i]), range(len(h))):
        weight = dot([h[i]], [system.precision])
        vector[i] = vector[i] + weight * system.y
        for j in filter(lambda j: _counts(h[j]), range(i + 1)):
            lower[i][j] = lower[i][j] + dot([h[j]], [weight])
    return Message(vector, lower)


def predict_back(message: Message, system: System) -> tuple[Message, list[Any]]:
    """The message at the point before; and for each noise, what `advance` needs to draw it."""
    laws = []
    for i, variance in enumerate(system.variances):
        column = once(message.matrix[i])
        kept = 1 / (1 + variance * column[i])
        laws.append((variance * kept, message.vector[i], column))
        reduced = _less_outer(message, column, *laws[-1][:2])
        # In its own row that difference cancels, when the noise is a large jump. This is the same, as a
        # product.
        reduced.vector[i] = message.vector[i] * kept
        for j, entry in enumerate(column):
            reduced.lower[max(i, j)][min(i, j)] = entry * kept
        message = reduced
    return _mapped(list(zip(*system.transition, strict=True)), message), laws


def advance(
    state: list[Any], system: System, laws: list[Any], normals: list[Array]
) -> tuple[list[Any], Array]:
    """Draw the next state given this one and all later data. Also returns what entered the level."""
    state = times(system.transition, state)
    for i, (variance, value, column) in reversed(list(enumerate(laws))):
        noise = variance * (value - dot(column, state)) + jnp.sqrt(variance) * normals[i]
        state[i] = once(state[i] + noise)
    return state, noise


def score(forward: Message, backward: Message) -> tuple[list[Array], list[Array]]:
    """The gradient and the information (entries 00, 01, 11) of the log likelihood of all the data, for a
    jump in the level and the coefficient between the two messages."""
    covariance, lines = forward.matrix, []
    for i, line in enumerate(backward.matrix):
        product = [entry + 1 if i == j else entry for j, entry in enumerate(times(covariance, line))]
        lines.append([line[0], line[1], backward.vector[i] - dot(line, forward.vector), *product])
    while len(lines) > 2:  # Gaussian elimination in (I + ΩP) X = [Ω, b - Ωm]
        *pivot, lead = lines.pop()
        inverse = 1 / lead
        pivot = once([entry * inverse for entry in pivot])
        lines = [[*line[:-1], once(line[-1])] for line in lines]
        lines = [[a - line[-1] * b for a, b in zip(line, pivot, strict=False)] for line in lines]
    (*top, a, b), (*bottom, c, d) = once(lines)
    inverse = 1 / (a * d - b * c)
    first = [(d * u - b * v) * inverse for u, v in zip(top, bottom, strict=True)]
    second = [(a * v - c * u) * inverse for u, v in zip(top, bottom, strict=True)]
    return once(([first[2], second[2]], [first[0], first[1], second[1]]))
