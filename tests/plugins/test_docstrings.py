"""The plugins' examples run, and every public docstring describes its arguments."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import flowzoo
import flowzoo.testing
import flowzoo_plugins

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(flowzoo_plugins.__path__, "flowzoo_plugins.")
]
EXPORTED = {
    f"{module.__name__}.{name}": value
    for module in (flowzoo, flowzoo.testing)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name)) or inspect.isfunction(value)
}
FLOW_METHODS = [
    "log_prob",
    "encode",
    "decode",
    "sample",
    "sample_frame",
    "interpolate",
    "distribution",
    "save",
]


def public(module):
    for name, value in vars(module).items():
        has_code = inspect.isclass(value) or inspect.isfunction(value)
        if has_code and value.__module__ == module.__name__ and not name.startswith("_"):
            yield value


def arguments(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return set()  # a built-in constructor has no signature
    return set(inspect.signature(value).parameters)


def described(value, heading="Args"):
    """The names before the colon, in each entry under that heading."""
    section = inspect.cleandoc(value.__doc__).partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w[\w, ]*):", section, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(entries)))


def test_the_examples_run():
    results = [doctest.testmod(module) for module in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_argument_is_described(module):
    for value in public(module):
        if arguments(value):
            assert described(value) == arguments(value), value.__name__


@pytest.mark.parametrize("value", EXPORTED.values(), ids=EXPORTED)
def test_a_public_name_describes_its_arguments(value):
    fields = described(value, "Attributes") if hasattr(value, "_fields") else set()
    assert described(value) | fields == arguments(value)


@pytest.mark.parametrize("name", FLOW_METHODS)
def test_a_flows_method_describes_its_arguments(name):
    """Under "Args:" or in backticks. The class describes `context` once for all of them."""
    method = getattr(flowzoo.Flow, name)
    quoted = set(re.findall(r"`(\w+)`", method.__doc__ + flowzoo.Flow.__doc__))
    assert arguments(method) - {"self"} <= described(method) | quoted
