"""What passes between hosts arrives whole. test_devices.py passes it between real processes."""

import dataclasses
import json
import lzma
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxrj
from jaxrj.run import hosts
from jaxrj.run.chunk import Output
from tests.saved import answers, calls

RELEASE = Path(calls.__file__).parent / "release"


def sent(value, senders=(), receivers=()):
    """`senders` and `receivers` are each side's `common`. Messages are padded to one length."""
    return hosts.unpack(hosts.pack(value, senders) + b"  ", receivers)


def load(name, folder):
    (folder / name).write_bytes(lzma.decompress((RELEASE / f"{name}.xz").read_bytes()))
    return jaxrj.load(folder / name)


def test_plain_values_keep_their_types():
    value = [
        (True, None, 2**70, -np.inf, np.nan, 0.1, "süd\n", np.float64(0.1), np.bool_(True), np.int32(3)),
        {1: [], (2, "a"): (), "array": 0, "nested": {"class": "priors.Normal", "fields": {}}},
        Output(
            {"k": np.arange(3, dtype=np.int32)},
            {},
            {},
            np.zeros((2, 0)),
            {"birth": np.array(0.5, np.float32)},
            False,
            False,
        ),
        jaxrj.priors.Poisson(jaxrj.priors.Gamma(2, 1)),
    ]
    assert repr(sent(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4).T[::-1],
        np.empty((0, 3), bool),
        np.array(["1600-02-20", "NaT"], "M8[D]"),
        np.array([2**64 - 1], np.uint64),
    ],
)
def test_arrays_arrive_exactly_and_can_be_written_to(array):
    found = sent(array)
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable


def test_a_jax_array_arrives_as_numpys():
    np.testing.assert_array_equal(sent(jnp.asarray(np.int32([1, 2]))), np.int32([1, 2]), strict=True)


@pytest.mark.parametrize("value", [lambda: 0, calls.HalfNormal(), {1.0}], ids=["function", "object", "set"])
def test_what_is_neither_plain_nor_common_is_refused(value):
    with pytest.raises(TypeError, match="can't be sent"):
        hosts.pack({"inside": [value]})


def test_the_outline_is_json():
    assert json.loads(hosts.pack((1, np.ones(2))).partition(b"\n")[0]) == [1, {"array": 0}]


@pytest.mark.parametrize("name", ["default-columns.nc", "own-family.nc", "density-own-parts.nc"])
def test_a_fit_arrives_whole(name, tmp_path):
    fit = load(name, tmp_path)
    expected = answers.answers(fit)  # which leaves cached values on the fit
    found = sent(fit)
    assert type(found) is type(fit)
    assert (found.model, found.diagnostics) == (fit.model, fit.diagnostics)
    np.testing.assert_equal(answers.answers(found), expected)
    found.save(tmp_path / "again.nc")
    np.testing.assert_equal(answers.contents(jaxrj.load(tmp_path / "again.nc")), answers.contents(fit))


def test_a_fit_of_a_users_model_gets_the_receivers_functions_and_priors(tmp_path):
    theirs, ours = calls.own_pulses()["model"], calls.own_pulses()["model"]
    fit = dataclasses.replace(load("own-pulses.nc", tmp_path), model=dataclasses.replace(theirs))
    found = sent(fit, [theirs], [ours])
    assert found.model == ours != theirs
    np.testing.assert_array_equal(found.evaluate(calls.total), fit.evaluate(calls.total))
    plt.close(found.plot())
    found.save(tmp_path / "again.nc")
    assert str(jaxrj.load(tmp_path / "again.nc")) == str(fit)
