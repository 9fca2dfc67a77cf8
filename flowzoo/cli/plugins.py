import inspect
import json
from pathlib import Path
from typing import Any

from flowzoo.cli.shared import Json, say


def plugins(as_json: Json = False) -> None:
    """List the installed models, recipes, layers, priors and other components."""
    from flowzoo.registry import KINDS, entries, options_of, problems

    listing = []
    for kind in ("model", "recipe", "study", *KINDS):
        for entry in entries(kind):
            options = options_of(kind, entry.value) if kind in KINDS else {}
            listing.append(
                {
                    "kind": kind,
                    "name": entry.name,
                    "package": entry.package,
                    "version": entry.version,
                    "summary": _summary(entry.value),
                    "options": {
                        name: None if option.default is option.empty else option.default
                        for name, option in options.items()
                    },
                }
            )
    print(json.dumps(listing, indent=2, default=str) if as_json else _text(listing))
    for problem in problems():
        say(f"Warning: {problem}")


def _summary(value: Any) -> str:
    """The first line of a class's docstring, or of the comment that opens a YAML file."""
    if isinstance(value, Path):
        line = value.read_text(encoding="utf-8-sig").partition("\n")[0]
        return line[1:].strip() if line.startswith("#") else ""
    return (inspect.getdoc(value) or "").partition("\n")[0]


def _text(listing: list[dict[str, Any]]) -> str:
    lines, heading = [], None
    for item in listing:
        if heading != (heading := f"{item['kind']} ({item['package']} {item['version']})"):
            lines += ["", heading]
        lines.append(f"  {item['name']:<27} {item['summary']}")
        if item["options"]:
            options = (k if v is None else f"{k}={v}" for k, v in item["options"].items())
            lines.append(f"  {'':<27}   options: {', '.join(options)}")
    return "\n".join(lines[1:])
