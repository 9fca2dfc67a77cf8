import inspect
import json
from pathlib import Path
from typing import Any

from flowzoo.cli.shared import Json, say
from flowzoo.errors import FlowzooError


def plugins(as_json: Json = False) -> None:
    """List the installed models, recipes, layers, priors and other components."""
    from flowzoo.registry import KINDS, entries, find, options_of, problems
    from flowzoo.zoo.catalog import find_weights, installed

    listing, faults = [], problems()
    for kind in ("model", "recipe", "study", *KINDS):
        for entry in sorted(entries(kind), key=lambda entry: entry.package):
            options = {}
            try:
                options = options_of(kind, entry.value) if kind in KINDS else {}
                find(kind, entry.name)
            except FlowzooError as error:
                faults.append(str(error))
            except (NameError, TypeError, ValueError) as error:
                faults.append(f"The {kind} '{entry.name}' of {entry.package} is faulty: {error}.")
            defaults = {k: None if o.default is o.empty else o.default for k, o in options.items()}
            about = entry.package, entry.version, _summary(entry.value)
            listing.append(_item(kind, entry.name, *about, defaults))
    for item in installed():
        try:
            find_weights(item.weights.name)
        except FlowzooError as error:
            faults.append(str(error))
        about = item.source, item.version, item.weights.credit
        listing.append(_item("weights", item.weights.name, *about, {}))
    print(json.dumps(listing, indent=2, default=str) if as_json else _text(listing))
    for fault in dict.fromkeys(faults):
        say(f"Warning: {fault}")


def _item(*values: Any) -> dict[str, Any]:
    keys = "kind", "name", "package", "version", "summary", "options"
    return dict(zip(keys, values, strict=True))


def _summary(value: Any) -> str:
    """The first line of a class's docstring, or of the comment that opens a YAML file."""
    if isinstance(value, Path):
        line = value.read_text("utf-8-sig", "replace").partition("\n")[0]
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
