import errno
import os
import stat

import arviz
import h5py
import numpy as np
import pytest
import xarray

import jaxrj
from jaxrj.results import atomic
from tests.run.toy import Walk


@pytest.fixture(scope="module")
def fit():
    y = np.random.default_rng(0).normal(size=200) + 1.2 * (np.arange(200) > 120)
    return jaxrj.sample(jaxrj.Changepoints(jaxrj.families.Gaussian()), y)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def damaged(path, places):
    """Rewrites the file with 4 kB zeroed, at each of so many places that change it."""
    whole = path.read_bytes()
    for start in np.linspace(0, len(whole) - 4096, places).astype(int):
        if any(whole[start : start + 4096]):
            path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
            yield


def test_damage_anywhere_in_a_fit_is_found(saved):
    whole = saved.read_bytes()
    for _ in damaged(saved, 2 * len(whole) // 4096):
        with pytest.raises(ValueError, match="damaged"):
            jaxrj.load(saved)
    for length in 0, 5, 30, len(whole) // 2, len(whole) - 1:
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            jaxrj.load(saved)


def test_damage_anywhere_in_a_checkpoint_is_found(tmp_path):
    jaxrj.sample(Walk(), [5.0, 7.0], checkpoint=(path := tmp_path / "run"))
    for _ in damaged(path, 200):
        with pytest.raises(ValueError, match="damaged"):
            jaxrj.load(path)


def test_a_fit_that_other_programs_rewrote_still_opens(fit, saved, tmp_path):
    xarray.load_datatree(saved).to_netcdf(tmp_path / "copy.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["author"] = "someone"
    for path in saved, tmp_path / "copy.nc":
        np.testing.assert_equal(jaxrj.load(path).draws, fit.draws)


def test_arviz_confirms_the_verdict(fit, saved):
    tree = arviz.from_netcdf(saved)
    stats = tree.sample_stats
    theirs = arviz.rhat_nested(tree, var_names=stats.monitored, superchain_ids=stats.superchain)
    assert fit.converged
    assert {name: float(value) for name, value in theirs.data_vars.items()} == pytest.approx(
        {name: fit.diagnostics.nested_rhat[name] for name in ("k", "noise")}
    )


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions_throughout_and_its_links(tmp_path, mode):
    (path := tmp_path / ("x" * 255)).write_bytes(b"old")
    path.chmod(mode)
    (link := tmp_path / "link").symlink_to(path)
    with atomic.replacing(link, repeated=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)
    assert link.is_symlink()


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_alone(fit, saved, monkeypatch, error):
    def fail(_):
        raise error

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        fit.save(saved)
    assert (list(saved.parent.iterdir()), saved.read_bytes()) == ([saved], before)


def test_only_a_regular_file_is_replaced(fit, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="give a file name"):
        fit.save(tmp_path / "pipe")
