import os

import jax
import pytest

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session", autouse=True)
def compile_once(tmp_path_factory):
    """Parallel workers share what they compile, in a folder of this test run."""
    if jax.config.jax_compilation_cache_dir is None:
        base = tmp_path_factory.getbasetemp()
        folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
