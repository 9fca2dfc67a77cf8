import subprocess
import sys

import pytest

import flowzoo
from flowzoo.registry import discovery, find, problems


def test_a_plugin_adds_a_model_and_its_parts(plugin, tmp_path):
    class Uniform(flowzoo.Prior):
        def forward(self, context=None):
            from torch import distributions

            each = distributions.Uniform(self.zeros, self.zeros + 2, validate_args=False)
            return distributions.Independent(each, 1)

    (tmp_path / "models").mkdir()
    (tmp_path / "models/mine.yaml").write_text("model: {prior: uniform, layers: [scale]}")
    plugin(flowzoo_priors={"uniform": Uniform}, flowzoo_configs=tmp_path)
    from flowzoo.testing import check_density

    check_density(flowzoo.build("mine", 1))


def test_a_model_file_keeps_its_own_package_s_component(plugin, tmp_path):
    flowzoo.build("maf", 2).save(tmp_path / "model")
    plugin("rival", flowzoo_maps={"affine": object})
    assert flowzoo.load(tmp_path / "model").sample(3).isfinite().all()


def test_registering_again_replaces(plugin):
    for prior in (object, flowzoo.Prior):
        plugin(flowzoo_priors={"mine": prior})
    assert find("prior", "mine").value is flowzoo.Prior


def test_a_repeated_name_names_both_packages(plugin):
    plugin("rival", flowzoo_priors={"normal": object})
    with pytest.raises(flowzoo.FlowzooError, match="flowzoo and rival"):
        find("prior", "normal")


@pytest.mark.parametrize(
    "source",
    [
        "import nowhere",
        "def flowzoo_layers(): return {}",
        "from flowzoo import hookimpl\n@hookimpl\ndef flowzoo_layer(): return {}",
    ],
)
def test_a_broken_plugin_is_reported_and_stops_no_other(plugin, tmp_path, monkeypatch, source):
    info = tmp_path / "broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[flowzoo]\nlayers = {tmp_path.name}\n")
    (tmp_path / f"{tmp_path.name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    discovery._registry.cache_clear()
    assert find("layer", "scale").package == "flowzoo"
    assert ["of broken did not load" in problem for problem in problems()] == [True]


def imported_by(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_help_imports_no_torch():
    code = "import flowzoo.cli; sys.argv[1:] = ['fit', '--help']; flowzoo.cli.main()"
    assert "torch" not in imported_by(code)


def test_using_a_model_imports_nothing_for_training(tmp_path):
    flowzoo.build("cnf", 2).save(model := tmp_path / "model")
    rows = tmp_path / "rows.csv"
    commands = [
        ["plugins"],
        ["sample", model, "-o", rows],
        ["score", model, rows],
        ["eval", model, rows],
    ]
    code = "from flowzoo.cli import app\n" + "\n".join(
        f"app({list(map(str, words))}, standalone_mode=False)" for words in commands
    )
    heavy = {"lightning", "torchmetrics", "torchvision", "wandb", "matplotlib", "torch._dynamo"}
    assert not heavy & imported_by(code)
