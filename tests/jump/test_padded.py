import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrj.jump import compiled, padded

SLOTS = 8
EDITS = jax.jit(
    lambda a, i: (padded.insert(a, i, 99), padded.remove(a, i, -1), compiled.write(a, i, jnp.int32(99)))
)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.integers(0, 50), min_size=SLOTS, max_size=SLOTS), st.integers(0, SLOTS - 1))
def test_edits_are_those_of_a_list(items, index):
    inserted, removed, written = EDITS(np.array(items, np.int32), np.int32(index))
    assert inserted.tolist() == [*items[:index], 99, *items[index:]][:SLOTS]
    assert removed.tolist() == [*items[:index], *items[index + 1 :], -1]
    assert written.tolist() == [*items[:index], 99, *items[index + 1 :]]


def test_take_clips_on_the_host_as_on_the_device():
    array, index = np.arange(10).reshape(5, 2), np.array([-3, 0, 4, 9])
    assert isinstance(padded.take(array, index), np.ndarray)
    np.testing.assert_array_equal(padded.take(array, index), array[[0, 0, 4, 4]])
    np.testing.assert_array_equal(padded.take(jnp.asarray(array), index), array[[0, 0, 4, 4]])


def test_a_loop_runs_as_long_as_the_longest_chain_and_is_the_same_as_one_kernel():
    def fill(length):
        def body(index, carry):
            turns, array = carry
            return turns + 1, compiled.write(array, index, (index < length).astype(jnp.int32))

        return padded.loop(lambda index, _: index < length, body, (0, jnp.zeros(SLOTS, jnp.int32)))

    lengths = np.array([2, 5, 0], np.int32)
    for program in (
        jax.jit(jax.vmap(fill)),
        compiled.jit(compiled.as_one_kernel(jax.vmap(fill)), one_kernel=True),
    ):
        turns, arrays = program(lengths)
        assert turns.tolist() == [5, 5, 5]
        np.testing.assert_array_equal(arrays, np.arange(SLOTS) < lengths[:, None])
