"""The summary network that suits the given columns, where the config leaves that open."""

from typing import Any

from flowzoo.config.settings import Facts
from flowzoo.registry import find, options_of

AUTO = "auto"
FOR_PATTERN, FOR_WIDE = {"set": "set", "series": "conv"}, "mlp"
WIDE, FEWEST_ROWS_FOR_A_SET = 48, 1000  # fewer rows could hide that the order matters


def settled_summary(wanted: Any, facts: Facts) -> Any:
    """`model.summary` with `auto` decided, and with the `values` that the data show."""
    spec = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    if spec.get("name") == AUTO:
        spec["name"] = _suited(facts)
    if spec.get("name", AUTO) is None:
        return None
    if facts.pattern.kind and "values" in options_of(
        "summary", find("summary", spec["name"]).value
    ):
        spec.setdefault("values", facts.pattern.values)
    return spec


def _suited(facts: Facts) -> str | None:
    kind = facts.pattern.kind
    if not facts.given:
        return None
    if kind and (kind != "set" or facts.rows >= FEWEST_ROWS_FOR_A_SET):
        return FOR_PATTERN[kind]
    return FOR_WIDE if facts.context >= WIDE else None
