import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Trainer

import flowzoo
from flowzoo.config.settings import OptimSettings
from flowzoo.data.dataset import Rows
from flowzoo.training.batches import EvaluationBatches, TrainingBatches
from flowzoo.training.metrics import LogLikelihood
from flowzoo.training.optimizers import Muon

pytestmark = pytest.mark.usefixtures("no_report")


def fit(data, model, out=None, **changes):
    overrides = {key.replace("__", "."): value for key, value in changes.items()}
    return flowzoo.fit(data, model, out=out, overrides=overrides, progress=False)


@pytest.mark.parametrize("model", ["cnf", "unf"])
def test_a_known_density_is_learned(model, tmp_path):
    fit("mog1d", model, tmp_path, trainer__max_epochs=35)
    assert -0.005 < json.loads((tmp_path / "metrics.json").read_text())["test"]["kl"] < 0.02


def test_fit_repeats_writes_nothing_and_leaves_the_random_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = torch.randn(300, 2).exp()
    state = torch.get_rng_state()
    a, b, c = (fit(data, "unf", seed=s, model__width=8, trainer__max_epochs=3) for s in (1, 1, 2))
    assert torch.equal(a.log_prob(data), b.log_prob(data))
    assert not torch.equal(a.log_prob(data), c.log_prob(data))
    assert torch.equal(torch.get_rng_state(), state)
    assert not list(tmp_path.iterdir())


def test_the_best_weights_are_kept_when_training_overfits(tmp_path):
    fit(
        torch.randn(100, 4),
        "unf",
        tmp_path,
        trainer__max_epochs=60,
        optim__patience=None,
        optim__weight_decay=0,
    )
    curve = pd.read_csv(tmp_path / "history.csv").val_log_prob
    assert curve.iloc[-1] < curve.max() - 0.1
    kept = json.loads((tmp_path / "metrics.json").read_text())["val"]["log_prob"]
    assert kept == pytest.approx(curve.max())


def test_a_diverged_run_stops_and_keeps_good_weights():
    data = torch.randn(400, 2)
    with pytest.warns(UserWarning, match="diverged"):
        flow = fit(data, "nice", optim__name="sgd", optim__lr=1e6, model__width=8)
    assert flow.log_prob(data).mean() > -3.2


def test_steps_after_the_last_whole_epoch_count():
    data = torch.randn(4000, 1)
    few, more = (fit(data, "cnf-paper", trainer__max_steps=n) for n in (5, 50))
    assert more.log_prob(data).mean() > few.log_prob(data).mean()


def test_the_metric_sums_in_float64_and_keeps_nan():
    metric = LogLikelihood()
    for part in torch.tensor([1e8, 1, 1, -1e8, -math.inf]).split(2):
        metric.update(part)
    assert {"log_prob": 0.5, "rows": 4, "outside": 1}.items() <= metric.compute().items()
    metric.update(torch.tensor([math.nan]))
    assert math.isnan(metric.compute()["log_prob"])


@given(count=st.integers(4, 50), size=st.integers(3, 4), processes=st.integers(1, 3))
def test_processes_share_out_the_same_batches(count, size, processes):
    rows = Rows(torch.arange(count)[:, None])

    def epoch(rank, world):
        return list(TrainingBatches(rows, size, 0, rank, world))

    for rank in range(processes):
        for part, whole in zip(epoch(rank, processes), epoch(0, 1), strict=True):
            assert torch.equal(part.rows, whole.rows[rank::processes])
            assert torch.equal(part.place.noise((2,)), whole.place.noise((2,))[rank::processes])
    shards = [b.rows for rank in range(processes) for b in EvaluationBatches(rows, rank, processes)]
    assert sorted(torch.cat(shards).flatten().tolist()) == list(range(count))


def test_muon_takes_the_steps_of_torchs_muon_and_adam():
    ours = [torch.randn(shape).requires_grad_() for shape in [(6, 4), (6, 4), (3, 8), (5,)]]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    optimizers = [
        Muon(ours[:3], ours[3:], OptimSettings(lr=0.1, muon_lr=0.1, weight_decay=0.1)),
        torch.optim.Muon(theirs[:3], lr=0.1, weight_decay=0.1),
        torch.optim.Adam(theirs[3:], lr=0.1),
    ]
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("images", [False, True])
def test_in_a_users_own_trainer(images, precision, tmp_path):
    if images:
        data = (100 + 10 * torch.randn(300, 1, 4, 4)).byte()
        flow, kind = flowzoo.build("nice", (1, 4, 4), width=8), flowzoo.ImageDataModule
    else:
        data = 1000 + 50 * np.random.default_rng(0).normal(size=(300, 2))
        flow, kind = flowzoo.build("cnf", 2, width=8), flowzoo.TableDataModule
    module, datamodule = flowzoo.FlowModule(flow), kind(data, test=data[:21], batch_size=64)
    trainer = Trainer(
        max_epochs=2, precision=precision, gradient_clip_val=100, default_root_dir=tmp_path
    )
    trainer.fit(module, datamodule)
    assert trainer.validate(module, datamodule)[0]["val/log_prob"] > (-70 if images else -12)
    expected = flow.eval().log_prob(data[:21]).detach()
    assert trainer.test(module, datamodule)[0]["test/log_prob"] == pytest.approx(expected.mean())
    torch.testing.assert_close(torch.cat(trainer.predict(module, datamodule)), expected)


def test_a_plain_loader_with_contexts():
    context = torch.randn(512, 1)
    loader = torch.utils.data.DataLoader(
        list(zip(2 * context + 0.3 * torch.randn(512, 1), context, strict=True)), 64
    )
    flow = flowzoo.build("unf", 1, context=1, width=8, depth=1)
    Trainer(max_epochs=15, barebones=True).fit(flowzoo.FlowModule(flow, lr=0.05), loader)
    assert flow.eval().sample(500, [1.0]).mean() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("shape", [(700, 400), (330, 900)])
def test_muon_takes_a_large_matrix_in_orthogonal_blocks(shape):
    weight = torch.nn.Parameter(torch.zeros(shape))
    weight.grad = torch.randn(shape)
    Muon([weight], [], OptimSettings(muon_lr=1.0)).step()
    values = torch.linalg.svdvals(weight.detach()[:100])
    assert 0.6 < values.min() < values.max() < 1.3
    assert torch.cosine_similarity(weight.flatten(), -weight.grad.flatten(), 0) > 0.85
