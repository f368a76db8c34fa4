"""Imports point one way, and sampling stays light."""

import ast
import graphlib
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

import jaxrj

ROOT = Path(jaxrj.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
LAYERS = {"priors": 0, "files": 0, "jump": 1, "results": 2, "run": 3}
LAYERS |= {"changepoints": 4, "measures": 4, "custom": 4, "studies": 5, "plots": 6, "cli": 7}
SAMPLERS = ("*.sampler*", "*problem", "*.filtering*", "*.structural.plain")
WITHOUT_SAMPLER = ("*.description", "*.families*", "measures.prior*", "*.components*", "*.exact*")


def imports(path):
    """The package's modules that a file imports, for annotations too. A `plot` method may reach for its
    figure."""
    tree = ast.parse(path.read_text())
    methods = [node for node in ast.walk(tree) if str(getattr(node, "name", "")).startswith("plot")]
    figures = {node for method in methods for node in ast.walk(method)}
    for node in set(ast.walk(tree)) - figures:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, name = (prefix + alias.name).partition(".")
                module = name if name in FILES else name.rpartition(".")[0]
                if package == "jaxrj" and module:
                    yield module


IMPORTS = {module: set(imports(path)) for module, path in FILES.items()}


def matching(modules, *patterns):
    return {module for module in modules if any(fnmatch(module, pattern) for pattern in patterns)}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    modules = matching(IMPORTS, layer, f"{layer}.*")
    assert modules
    for module in modules:
        others = {name.partition(".")[0] for name in IMPORTS[module]} - {layer}
        assert not {other for other in others & LAYERS.keys() if LAYERS[other] >= LAYERS[layer]}, module


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(IMPORTS).prepare()  # its CycleError lists the circle


@pytest.mark.parametrize("pattern", WITHOUT_SAMPLER)
def test_descriptions_and_exact_import_no_sampler_even_indirectly(pattern):
    reached = matching(IMPORTS, pattern)
    assert reached
    while further := {other for module in reached for other in IMPORTS[module]} - reached:
        reached |= further
    assert not matching(reached, *SAMPLERS)


def test_every_public_name_exists():
    assert all(getattr(jaxrj, name) is not None for name in jaxrj.__all__)


def test_sampling_imports_no_library_for_files_or_figures():
    script = (
        "import sys, jaxrj; jaxrj.sample, jaxrj.sample_many, jaxrj.DensityRegression(), jaxrj.Model;"
        "jaxrj.Changepoints().bind([1.0, 2.0, 4.0], None, None);"
        "print(*{'pandas', 'xarray', 'matplotlib', 'duckdb', 'typer', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
