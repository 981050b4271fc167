"""The `textshards` command: one module per verb. A verb imports what it needs only when it runs."""

import importlib
import os
import sys

import typer

from textshards import startup
from textshards.cli import terminal
from textshards.errors import Error

VERBS = ("demo", "list", "build", "inspect", "stats", "score", "export", "publish", "verify")


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="From raw text to static-shape batches: TFDS builders and one fast loader.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for verb in VERBS:
        module = importlib.import_module(f"{__name__}.{verb}")
        app.command(verb)(getattr(module, verb, None) or getattr(module, f"{verb}_datasets"))
    return app


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # they spin as they start, and no verb needs them
    startup.own_process()
    try:
        make_app()()
    except (Error, OSError) as error:
        terminal.show(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
