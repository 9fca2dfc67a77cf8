"""How the user says that a file is to be read."""

import codecs
from typing import NamedTuple

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.cells import BLANKS

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Options(NamedTuple):
    """The config's keys of these names. None means that it is worked out from the file."""

    encoding: str
    separator: str | None
    decimal: str | None
    header: bool | None
    skip: int | None
    missing: list[str] | None


def checked(options: Options) -> Options:
    """The options, each in its one spelling."""
    encoding, separator, decimal, header, skip, missing = options
    separator = _SEPARATOR_NAMES.get(str(separator), separator)
    try:
        "".encode(encoding)
    except (LookupError, TypeError, UnicodeError) as error:
        raise FlowzooError(
            f"Unknown data.encoding '{encoding}'. Common ones are utf-8, latin-1, cp1252, utf-16."
        ) from error
    if separator is not None and not (
        isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n\0'
    ):
        raise FlowzooError(f"data.separator is one character, tab or space, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise FlowzooError(f"data.decimal is '.' or ',', not {decimal!r}.")
    if header not in (None, True, False):
        raise FlowzooError(f"data.header is true or false, not {header!r}.")
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise FlowzooError(f"data.skip is a number of lines, 0 or more, not {skip!r}.")
    if missing is not None:
        if not isinstance(missing, list | tuple) or not all(isinstance(m, str) for m in missing):
            raise FlowzooError(f"data.missing is a list of strings, not {missing!r}.")
        missing = [mark.strip(BLANKS) for mark in missing]
    return Options(codecs.lookup(encoding).name, separator, decimal, header, skip, missing)
