"""SQL that tells the columns of digits which a float would spoil: 007, or a 19-digit number."""

from flowzoo.tables.files.cells import LARGEST_EXACT, WHOLE

_SAFE_DIGITS = len(str(LARGEST_EXACT)) - 1


def any_code(cells: list[str]) -> str:
    """A cheap aggregate that is true if one of these columns holds codes, and seldom else."""
    if not cells:
        return "false"
    unusual = " OR ".join(
        f"strlen({c}) > {_SAFE_DIGITS} OR (strlen({c}) > 1 AND {c} NOT BETWEEN '1' AND ':')"
        for c in cells
    )
    row = f"concat_ws(',', '', {', '.join(cells)})"
    pattern = f"[^0-9.](0[0-9]|[0-9]{{{_SAFE_DIGITS + 1}}})"
    return f"bool_or(CASE WHEN {unusual} THEN regexp_matches({row}, '{pattern}') END)"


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
