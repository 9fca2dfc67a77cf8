"""Keeping the control characters in users' names and cells from a terminal."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and line feed


def harmless(text: str) -> str:
    """`text` with each control character spelt as Python would."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


class _Screen(io.TextIOWrapper):
    def write(self, text: str) -> int:
        return super().write(harmless(text))


@contextmanager
def standard_output() -> Iterator[None]:
    """In the block, standard output is UTF-8 in any locale, and harmless if it is a terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    if not sys.stdout.isatty():
        yield
        return
    screen = _Screen(sys.stdout.buffer, "utf-8", "backslashreplace", line_buffering=True)
    try:
        with redirect_stdout(screen):
            yield
    finally:
        screen.detach()
