"""Random numbers cheap enough to draw inside an inner loop. They need 64-bit mode.

This is SplitMix64 (Steele, Lea and Flood 2014) used as a counter-based generator: a number depends only on
the seed and its index. It costs two multiplications and fuses into its consumer, where a call to
`jax.random` is a loop of its own on a CPU.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrj.priors.arrays import namespace, special_functions


def _mix(seed: Any, index: Any) -> Any:
    z = seed + (index.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


_traced_mix = jax.jit(_mix)


def _bits(seed: Any, index: Any) -> Any:
    if namespace(seed, index) is jnp:
        return _traced_mix(seed, index)
    with np.errstate(over="ignore"):
        return _mix(seed, np.asarray(index))


def _uniform(bits: Any) -> Any:
    mantissa = (bits >> np.uint64(12)) | np.uint64(0x3FF0000000000000)
    return mantissa.view(np.float64) - (1.0 - 2.0**-53)


def key_of(seed: Array, index: ArrayLike) -> Array:
    """JAX keys, one for each of the broadcast 64-bit seeds and indices."""
    words = lax.bitcast_convert_type(_bits(seed, index), jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


class Stream:
    """Successive draws from one seed. The position is counted while tracing, so make a stream inside the
    loop body that uses it: `outer.fork()` before the loop, then `.at(index)` in it.

    A NumPy array of seeds is that many streams on the host, whose draws have the seeds' axes first.
    """

    def __init__(self, seed: Any) -> None:
        self._seed = seed
        self._used = 0

    @classmethod
    def from_key(cls, key: Array) -> "Stream":
        return cls(lax.bitcast_convert_type(jax.random.key_data(key)[..., :2], jnp.uint64))

    def _next(self, shape: tuple[int, ...] = ()) -> Array:
        size = int(np.prod(shape))
        self._used += size
        seed = self._seed.reshape(self._seed.shape + (1,) * len(shape)) if self._seed.ndim else self._seed
        return _bits(seed, np.arange(self._used - size, self._used).reshape(shape))

    def fork(self) -> "Stream":
        """An independent stream."""
        return Stream(self._next())

    def seed(self) -> Array:
        """That of an independent stream."""
        return self._next()

    def at(self, index: ArrayLike) -> "Stream":
        """One independent stream for each index. Draw nothing else from this one."""
        return Stream(_bits(self._seed, index))

    def key(self) -> Array:
        return key_of(self._next(), 0)

    def uniform(self, size: tuple[int, ...] = ()) -> Array:
        """float64, strictly between 0 and 1."""
        return _uniform(self._next(size))

    def normal(self, shape: tuple[int, ...] = ()) -> Any:
        uniform = self.uniform(shape)
        return special_functions(uniform).ndtri(uniform)

    def gamma(self, shape: Any) -> Any:
        """Gamma variates of unit rate, one for each entry of `shape` and, on the host, for each seed."""
        if isinstance(self._seed, jax.Array):
            return jax.random.gamma(self.key(), shape)
        rng = np.random.default_rng(np.ravel(self._next())[:4])
        return rng.standard_gamma(
            shape, np.shape(shape) if np.ndim(shape) > self._seed.ndim else self._seed.shape
        )

    def beta(self, a: Any, b: Any) -> Any:
        first = self.gamma(a) + 1e-300
        return first / (first + self.gamma(b))

    def uniforms_at(self, index: Array, count: int) -> list[Array]:
        """`count` uniforms for each index, cheaper than through `at`. Draw nothing else from this stream."""
        return [_uniform(_bits(self._seed, index * count + i)) for i in range(count)]

    def below(self, bound: Any) -> Array:
        """An int32 from 0 to `bound` - 1."""
        return jnp.minimum((self.uniform() * bound).astype(jnp.int32), bound - 1)
