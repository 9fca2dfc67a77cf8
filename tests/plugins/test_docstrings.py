"""The plugins' examples run, and their docstrings describe every argument."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import flowzoo_plugins

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(flowzoo_plugins.__path__, "flowzoo_plugins.")
]


def public(module):
    for name, value in vars(module).items():
        has_code = inspect.isclass(value) or inspect.isfunction(value)
        if has_code and value.__module__ == module.__name__ and not name.startswith("_"):
            yield value


def described(value):
    """The names before the colon, in each entry under "Args:"."""
    section = inspect.cleandoc(value.__doc__).partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w[\w, ]*):", section, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(entries)))


def test_the_examples_run():
    results = [doctest.testmod(module) for module in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_argument_is_described(module):
    for value in public(module):
        if arguments := set(inspect.signature(value).parameters):
            assert described(value) == arguments, value.__name__
