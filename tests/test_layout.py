"""Imports point one way, and sampling stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrj

ROOT = Path(jaxrj.__file__).parent
LAYERS = {"priors": 0, "files": 0, "jump": 1, "run": 2, "changepoints": 3, "measures": 3, "custom": 3}
LAYERS |= {"studies": 4, "plots": 5, "cli": 6}


def imports(path):
    """The layers that a file imports. A result's `plot` method may reach for its figure."""
    tree = ast.parse(path.read_text())
    methods = [node for node in ast.walk(tree) if str(getattr(node, "name", "")).startswith("plot")]
    figures = {node for method in methods for node in ast.walk(method)}
    for node in set(ast.walk(tree)) - figures:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "jaxrj" and name[1:] and name[1] in LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    for path in files:
        assert not {other for other in imports(path) if other != layer and LAYERS[other] >= LAYERS[layer]}, (
            path
        )


def test_every_public_name_exists():
    assert all(getattr(jaxrj, name) is not None for name in jaxrj.__all__)


def test_sampling_imports_no_library_for_files_or_figures():
    script = (
        "import sys, jaxrj; jaxrj.sample, jaxrj.sample_many, jaxrj.DensityRegression(), jaxrj.Model;"
        "jaxrj.Changepoints().bind([1.0, 2.0, 4.0], None, None);"
        "print(*{'pandas', 'xarray', 'matplotlib', 'duckdb', 'typer', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
