"""Finding plugins, and making their components from names and checked options."""

from flowzoo.registry.components import Spec, complete, factory, names_in, options_of
from flowzoo.registry.discovery import (
    ONLY_ONE,
    UNPACKAGED,
    Entry,
    entries,
    find,
    preferring,
    problems,
    register,
)
from flowzoo.registry.hooks import KINDS, hookimpl
from flowzoo.registry.options import Component, Count, Fraction, Positive, Range, check_options

__all__ = [
    "KINDS",
    "ONLY_ONE",
    "UNPACKAGED",
    "Component",
    "Count",
    "Entry",
    "Fraction",
    "Positive",
    "Range",
    "Spec",
    "check_options",
    "complete",
    "entries",
    "factory",
    "find",
    "hookimpl",
    "names_in",
    "options_of",
    "preferring",
    "problems",
    "register",
]
