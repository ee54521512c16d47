"""The `reluproof` command. Each subcommand is the `command` of the module with its name."""

import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from reluproof import __version__
from reluproof.cli.values import Several
from reluproof.ir.errors import InputError

COMMANDS = (
    "demo",
    "attack",
    "evaluate",
    "report",
    "verify",
    "suite",
    "check",
    "bounds",
    "export",
    "inspect",
    "supports",
)
_BLAS_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class _Commands(click.Group):
    """Imports only the command that runs, and reports bad input in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, Several.join(command, rest) if command else rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _fail("interrupted", 130)

    def main(self, *args: Any, **extra: Any) -> NoReturn:
        # Each job is one core. BLAS reads these once, when numpy is first imported.
        os.environ.update(dict.fromkeys(_BLAS_VARIABLES, "1"))
        try:
            sys.exit(super().main(*args, **{**extra, "standalone_mode": False}))
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            sys.exit(0)
        except click.ClickException as error:
            _fail(error.format_message())
        except InputError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except click.Abort:
            _fail("interrupted", 130)


def _fail(message: str, code: int = 2) -> NoReturn:
    click.echo(f"error: {' '.join(line.strip() for line in message.splitlines())}", err=True)
    sys.exit(code)


@click.group("reluproof", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(version)s")
@click.version_option(__version__, "--name", message="reluproof", help="Show the name and exit.")
def main() -> None:
    """Prove that a ReLU network is robust, or find a checked input on which it is not."""
