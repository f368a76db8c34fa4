import numpy as np
import pytest
from typer.testing import CliRunner

from jaxrj.cli.main import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, leaving the process's own settings alone."""
    monkeypatch.chdir(tmp_path)
    for command in ("changepoints", "density", "volatility", "show"):
        monkeypatch.setattr(f"jaxrj.cli.{command}.start_jax", lambda: None)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def table(tmp_path):
    """Write named columns to a file, and return its path."""

    def table(columns, name="data.csv"):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
        return tmp_path / name

    return table


@pytest.fixture
def stepped(table):
    """Daily costs that rise by 20 on 2024-01-31 and by 5 on 2024-03-01, with one gap."""
    y = np.repeat([10.0, 30.0, 35.0], 30) + np.random.default_rng(0).exponential(0.3, 90)
    y[5] = np.nan
    return table({"date": np.datetime64("2024-01-01") + np.arange(90, dtype="m8[D]"), "[red]cost $_$": y})
