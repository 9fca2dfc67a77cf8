"""The one exception that stands for a user's mistake, and the one warning with a type."""

from collections.abc import Iterable
from difflib import get_close_matches


class FlowzooError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2."""


class Diverged(UserWarning):
    """Training diverged, and went back to earlier weights."""


def unknown(what: str, name: object, known: Iterable[str]) -> FlowzooError:
    """The error for a misspelt name, with the nearest right one and the choices."""
    choices = sorted(known)
    close = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    listed = ", ".join(choices[:40]) + (", ..." if len(choices) > 40 else "")
    return FlowzooError(f"Unknown {what} '{name}'.{hint} Choices: {listed or 'none'}.")
