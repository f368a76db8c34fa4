"""The `jaxrj` command. Each command imports NumPy and JAX when it runs, so that `--help` needs neither."""

from typing import Annotated

import typer

from jaxrj.cli.changepoints import changepoints
from jaxrj.cli.demo import demo
from jaxrj.cli.density import density
from jaxrj.cli.process import guarded
from jaxrj.cli.show import show
from jaxrj.cli.volatility import volatility
from jaxrj.version import __version__

app = typer.Typer(
    name="jaxrj",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"jaxrj {__version__}")
        raise typer.Exit


@app.callback()
def _jaxrj(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find changes in a series, or how a whole distribution moves, by reversible-jump MCMC.

    \b
    Examples:
      jaxrj demo
      jaxrj changepoints latency.csv --plot latency.png

    Exit status: 0 done, 2 bad input or a failed write, 3 not converged, 130 interrupted.
    """


for _command in (changepoints, density, volatility, show, demo):
    app.command()(guarded(_command))
