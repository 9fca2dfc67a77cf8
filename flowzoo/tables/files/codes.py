"""SQL that tells the columns of digits which a float would spoil: 007, or a 19-digit number."""

from flowzoo.tables.files.cells import BLANKS, LARGEST_EXACT, WHOLE

_SAFE_DIGITS = len(str(LARGEST_EXACT)) - 1


def any_code(cell: str) -> str:
    """A cheap aggregate that is true of every column of codes, and of few others."""
    unusual = (
        f"strlen({cell}) > {_SAFE_DIGITS} OR ({cell} <> '0' AND {cell} NOT BETWEEN '1' AND ':')"
    )
    pattern = f"[{BLANKS}]*(0[0-9]+|[-+]?[0-9]{{{_SAFE_DIGITS + 1},}})[{BLANKS}]*"
    return f"bool_or(CASE WHEN {unusual} THEN regexp_full_match({cell}, '{pattern}') END)"


def all_codes(filled: str) -> str:
    """The exact aggregate, over trimmed cells that are NULL where they are empty."""
    digits = f"bool_and(regexp_full_match({filled}, '[0-9]+'))"
    padded = f"bool_or(regexp_full_match({filled}, '0[0-9]+'))"
    whole = f"bool_and(regexp_full_match({filled}, '{WHOLE}'))"
    return f"({digits} AND {padded}) OR ({whole} AND {any_long(filled)})"


def any_long(cell: str) -> str:
    """An aggregate: whether some cell spells a whole number beyond those that a float holds."""
    size = f"abs(try_cast({cell} AS HUGEINT))"  # NULL from about 39 digits on
    long = f"strlen({cell}) > {_SAFE_DIGITS} AND regexp_full_match({cell}, '{WHOLE}')"
    return f"bool_or(CASE WHEN {long} THEN coalesce({size} > {LARGEST_EXACT}, true) END)"
