import pytest
import torch
from lightning.pytorch import Callback, Trainer

import flowzoo


@pytest.mark.parametrize(("init", "tau", "std"), [("large", 0.02, 1.0), ("small", 1.0, 0.02)])
@pytest.mark.parametrize("positivity", ["projection", "squaring"])
def test_it_is_the_papers_network(init, tau, std, positivity):
    flow = flowzoo.build("cnf-paper", 2, width=2500, init=init, positivity=positivity).double()
    layer, x = flow.layers[0], torch.rand(6, 2, dtype=torch.float64)
    power = 2 if positivity == "squaring" else 1
    a, own = layer.map.outer[1] ** power, layer.map.inner[1] ** power
    bias, earlier = layer.conditioner.weight[1].T
    expected = tau * (earlier * x[:, :1] + own * x[:, 1:] + bias).tanh() @ a
    torch.testing.assert_close(flow.encode(x)[:, 1], expected)
    for weight, size in ((own, std), (earlier, std), (bias, std), (a, 0.005)):
        assert weight.square().mean().sqrt().item() == pytest.approx(size, rel=0.06)


def test_the_log_slope_survives_saturation():
    layer = flowzoo.build("cnf-paper", 1, width=4).layers[0]
    h = torch.tensor([[[200.0, -300.0, 250.0, 201.0]]])
    log_slope = layer.map(torch.zeros(1, 1), h)[1]
    weights = (layer.map.tau * layer.map.outer * layer.map.inner).double()
    torch.testing.assert_close(log_slope, (weights / h.double().cosh() ** 2).sum(-1).log().float())


def test_projection_holds_after_every_step():
    flow = flowzoo.build("cnf-paper", 2, width=32, hidden_layers=2)
    net, lowest = flow.layers[0].map, []

    class Watch(Callback):
        def on_train_batch_end(self, *_):
            lowest.append(min(w.min().item() for w in (net.inner, net.outer, *net.hidden)))

    trainer = Trainer(max_steps=60, callbacks=[Watch()], barebones=True)
    module = flowzoo.FlowModule(flow, name="adam", lr=0.1, schedule="constant")
    trainer.fit(module, flowzoo.TableDataModule(torch.randn(2000, 2).exp(), batch_size=32))
    assert len(lowest) == 60
    assert min(lowest) == pytest.approx(1e-6), "the steps must have pressed on the constraint"


@pytest.mark.parametrize("model", ["cnf-paper", "unf-paper"])
def test_frozen_outer_weights_stay(model):
    data = torch.randn(200, 2)
    changes = {"model.width": 8, "model.train_outer": False}
    short, long = (
        flowzoo.fit(data, model, overrides=changes | {"trainer.max_epochs": n}, progress=False)
        for n in (1, 5)
    )
    assert torch.equal(short.layers[-1].map.outer, long.layers[-1].map.outer)
    assert not torch.equal(short.layers[-1].map.inner, long.layers[-1].map.inner)
