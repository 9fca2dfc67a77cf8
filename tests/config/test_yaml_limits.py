"""A YAML file means what it says, reads nothing else, and cannot fill the memory."""

import pytest

from flowzoo import FlowzooError
from flowzoo.config.models import unrolled
from flowzoo.config.yamlio import parse_value, read_yaml, resolve


@pytest.fixture
def read(tmp_path):
    def resolved(text):
        (tmp_path / "sent.yaml").write_text(text, encoding="utf-8")
        return resolve(read_yaml(tmp_path / "sent.yaml"))

    return resolved


@pytest.mark.parametrize(
    "value",
    [
        "${oc.env:HOME}",
        "in ${oc.env:HOME}",
        "${oc.${word}:HOME}",
        "${flowzoo.count:['${oc.env:HOME}'],1}",
        "${oc.decode:${word}}",
    ],
)
def test_no_value_comes_from_outside(read, value):
    with pytest.raises(FlowzooError, match="on the command line"):
        read(f'word: env\nname: ["{value}"]')


def test_references_keep_their_types(read):
    found = read("a: {b: [1, x], c: '${.b[0]}'}\nk: b\nd: ${a.${k}}\ne: é${a.c}${k}\nf: ${a}")
    assert (found["d"], found["e"], found["f"]) == ([1, "x"], "é1b", {"b": [1, "x"], "c": 1})


@pytest.mark.parametrize("form", ["'${{a{0}}}${{a{0}}}'", "['${{a{0}}}', '${{a{0}}}']"])
def test_references_that_double(read, form):
    lines = [f"a{n + 1}: {form.format(n)}" for n in range(40)]
    with pytest.raises(FlowzooError, match="expand further"):
        read("\n".join([f"a0: {'x' * 10_000}", *lines]))


def test_aliases_and_repeats_that_multiply(read):
    with pytest.raises(FlowzooError, match="aliases expand"):
        read(f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 200}]")
    layers = ["scale"]
    for _ in range(3):
        layers = [{"repeat": 100, "layers": [{"name": "multi-scale", "layers": layers}]}]
    with pytest.raises(FlowzooError, match="at most 1000 layers"):
        unrolled(layers)


def test_no_number_is_read_in_base_8_or_60(read):
    found = read("é: [010, &n 007, *n, 10:00:00:00, 0, 0.5, 10, '010']")
    assert found["é"] == ["010", "007", "007", "10:00:00:00", 0, 0.5, 10, "010"]
    assert parse_value("seed", "010") == "010"
