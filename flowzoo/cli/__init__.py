"""The `flowzoo` command. Each command imports torch only once it runs, so `--help` is quick."""

import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from flowzoo.cli import (
    evaluate,
    fill,
    fit,
    interpolate,
    outliers,
    plugins,
    predict,
    sample,
    score,
    study,
    zoo,
)
from flowzoo.cli.shared import say
from flowzoo.cli.terminal import standard_output
from flowzoo.errors import FlowzooError

LARGEST_KEPT_BLOCK = 31 << 20
PARTIAL_COLLECTIONS_BETWEEN_FULL_ONES = 500

app = typer.Typer(
    help="Train, evaluate and sample normalizing flows.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("fit")(fit.fit)
app.command("eval")(evaluate.evaluate)
app.command("score")(score.score)
app.command("predict")(predict.predict)
app.command("sample")(sample.sample)
app.command("fill")(fill.fill)
app.command("outliers")(outliers.outliers)
app.command("calibrate")(outliers.calibrate)
app.command("interpolate")(interpolate.interpolate)
app.command("study")(study.study)
app.add_typer(zoo.app, name="zoo")
app.command("plugins")(plugins.plugins)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM ends the block as an exception does, so that drafts and copies are removed."""
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
        if received:  # DuckDB turns the exit into an error of its own
            sys.exit(128 + received[0])


def tune_process() -> None:
    """Spend less time on managing memory. A library must not do this to its caller's process."""
    # Freeing one large block teaches glibc to keep such blocks, instead of asking the system for
    # each temporary tensor anew.
    bytes(LARGEST_KEPT_BLOCK)
    # A full collection walks all that torch and Lightning import. Python would make many while it
    # imports them, and more as it exits.
    gc.set_threshold(*gc.get_threshold()[:2], PARTIAL_COLLECTIONS_BETWEEN_FULL_ONES)
    atexit.register(gc.freeze)


def main() -> None:
    tune_process()
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        with _unwinding_on_sigterm(), standard_output():
            app(prog_name="flowzoo")
    except FlowzooError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except PermissionError as error:
        say(f"Error: Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
        sys.exit(2)
