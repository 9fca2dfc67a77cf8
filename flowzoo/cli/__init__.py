"""The `flowzoo` command. Each command imports torch only once it runs, so `--help` is quick."""

import sys
import warnings

import typer

from flowzoo.cli import evaluate, fill, fit, interpolate, plugins, sample, score, study, zoo
from flowzoo.cli.shared import say
from flowzoo.errors import FlowzooError

LARGEST_KEPT_BLOCK = 31 << 20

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
app.command("sample")(sample.sample)
app.command("fill")(fill.fill)
app.command("interpolate")(interpolate.interpolate)
app.command("study")(study.study)
app.add_typer(zoo.app, name="zoo")
app.command("plugins")(plugins.plugins)


def main() -> None:
    # Freeing one large block teaches glibc to keep such blocks, instead of asking the system for
    # each temporary tensor anew. A library must not do that to its caller's process.
    bytes(LARGEST_KEPT_BLOCK)
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        app(prog_name="flowzoo")
    except FlowzooError as error:
        say(f"Error: {error}")
        sys.exit(2)
