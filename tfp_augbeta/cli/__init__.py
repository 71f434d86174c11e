"""The `tfp-augbeta` command."""

import sys
from typing import Annotated

import typer

from tfp_augbeta import __version__
from tfp_augbeta.cli.demo import demo
from tfp_augbeta.cli.doctor import doctor
from tfp_augbeta.cli.fit import fit
from tfp_augbeta.cli.output import warnings_as_notes
from tfp_augbeta.cli.saved import compare, predict
from tfp_augbeta.cli.screen import screen
from tfp_augbeta.cli.simulate import simulate
from tfp_augbeta.cli.streams import note, prepare_streams
from tfp_augbeta.errors import FitError, InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (fit, predict, compare, screen, simulate, demo, doctor):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tfp-augbeta {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bayesian mixed models for bounded scores and overdispersed counts."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input exits 2, and a fit with no estimate 1, each with one message."""
    prepare_streams()
    try:
        with warnings_as_notes():
            app(arguments, prog_name="tfp-augbeta")
    except (InputError, FitError) as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
