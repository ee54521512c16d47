"""The `reluproof` command. Each subcommand is the `command` of the module with its name."""

import atexit
import gc
import os
import sys
import time
from importlib import import_module
from typing import Any, NoReturn

import click

from reluproof import __version__
from reluproof.cli.values import Several
from reluproof.cores import ONE_BLAS_THREAD
from reluproof.ir.errors import InputError

# With summaries of their own, so that `--help` imports none of them.
COMMANDS = {
    "demo": "Verify a bundled digit classifier, and save a picture.",
    "attack": "Find an adversarial example for one input, or prove there is none.",
    "evaluate": "Find the robust accuracy on a dataset.",
    "report": "Write an HTML page about a run of evaluate.",
    "verify": "Decide a VNN-LIB query.",
    "suite": "Decide each line of a VNN-COMP instance list.",
    "check": "Re-check a certificate.",
    "bounds": "Bound each ReLU layer and count its stable units.",
    "export": "Write the MIP of one input, for any other solver.",
    "inspect": "Show a network's layers, or what is unsupported in it.",
    "supports": "Answer the capability questions of the VNN-LIB standard.",
}


class _Commands(click.Group):
    """Imports only the command that runs, and reports bad input in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Modules live until the end, so looking for garbage among them only costs start-up time.
        gc.disable()
        try:
            return import_module(f"{__name__}.{cmd_name}").command
        finally:
            gc.freeze()
            gc.enable()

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
        os.environ.update(ONE_BLAS_THREAD)  # each job is one core
        atexit.register(gc.freeze)  # skips the last collection; files are closed before it
        # `click.pass_obj` tells a command when it was started, which is before its imports.
        extra |= {"obj": time.monotonic(), "standalone_mode": False}
        try:
            sys.exit(super().main(*args, **extra))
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
