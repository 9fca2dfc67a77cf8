"""Our models and the peers', at the same sizes, as jobs to time."""

from dataclasses import replace

import normflows
import torch
import UMNN
import zuko
from timing import stepper

import flowzoo
from flowzoo import testing
from flowzoo.api import configure
from flowzoo.training.optimizers import has_bfloat16, make_optimizer

SIZES = {"transforms": 3, "hidden_features": [128, 128]}
ZUKO = {
    "maf": ("MAF", SIZES),
    "nsf": ("NSF", SIZES),
    "cnf": ("NAF", SIZES),
    "bnaf": ("NAF", SIZES),
    "unf": ("UNAF", SIZES),
    "umnn": ("UNAF", SIZES),
    "realnvp": ("RealNVP", SIZES | {"transforms": 6}),
    "nice": (
        "NICE",
        SIZES | {"transforms": 8, "univariate": zuko.transforms.AdditiveTransform, "shapes": [()]},
    ),
}
STILL = 1e-6  # a learning rate at which nothing can diverge


def ours(model, shape, device="cpu", **knobs):
    """In eval mode, with weights that are not the identity's, which root finding would see."""
    return testing.randomize(flowzoo.build(model, shape, **knobs), strength=0.1).to(device)


def our_step(model, x, optimizer=None, compile=False, **knobs):
    """The step that `fit` takes, by default with the model's own optimizer and precision."""
    flow = flowzoo.build(model, x.shape[1:], **knobs)
    flow.initialize(x.cpu())
    optim = configure(x.cpu(), model, {}).config.optim
    optim = replace(optim, name=optimizer or optim.name, lr=STILL, muon_lr=STILL, weight_decay=0)
    for part in flow.to(x.device).train().modules():
        if isinstance(part, flowzoo.Conditioner):
            part.low_precision = bool(optim.bfloat16) and has_bfloat16(x.device)
    score = torch.compile(flow.score, dynamic=False) if compile else flow.score

    def loss():
        noise = torch.rand(x.shape, device=x.device) if flow.codec.discrete else None
        return -score(x, None, noise).mean()

    step = stepper(loss, make_optimizer(flow, optim))
    step.compiles = compile
    return step


def peer_step(flow, loss, x, autocast=False, fused=True):
    flow.to(x.device)
    loss = torch.autocast(x.device.type, torch.bfloat16, enabled=autocast)(loss)
    return stepper(lambda: loss(x), torch.optim.Adam(flow.parameters(), STILL, fused=fused or None))


def zuko_flow(model, features, **sizes):
    name, options = ZUKO[model]
    flow = getattr(zuko.flows, name)(features, **options | sizes)
    return flow, lambda x: -flow().log_prob(x).mean()


def umnn_step(x, width, solver):
    """One hidden layer of `width` in the integrand. Its embedding is kept small, in its favour."""
    sizes = {"hidden_derivative": [width], "hidden_embedding": [64], "embedding_s": 4}
    flow = UMNN.UMNNMAFFlow(1, x.shape[1], nb_steps=50, solver=solver, device=x.device, **sizes)
    flow.to(x.device)

    def loss():
        z, log_slope = flow.compute_log_jac_bis(x)
        return (z.square() / 2 - log_slope).sum(1).mean()

    return stepper(loss, torch.optim.SGD(flow.parameters(), STILL))


def _normflows(layers, shape):
    flow = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(shape, False), layers)
    return flow, flow.forward_kld


def normflows_nice():
    layers = []
    for _ in range(4):
        net = normflows.nets.MLP([392, *[1000] * 5, 392], init_zeros=True)
        layers += [normflows.flows.AffineCouplingBlock(net, scale=False)]
        layers += [normflows.flows.Permute(784, "swap")]
    return _normflows([*layers, normflows.flows.AffineConstFlow((784,), shift=False)], 784)


def normflows_images(model, width=32):
    """Our two levels on 28 × 28, with the same convolutions in each conditioner."""
    flows = normflows.flows

    def step(channels, mode, mix=False):
        seen = channels if "checker" in mode else channels // 2
        net = normflows.nets.ConvNet2d([seen, width, width, width, 2 * seen], [3, 3, 1, 3])
        mixing = [flows.Invertible1x1Conv(channels, True)] if mix else []
        block = flows.AffineCouplingBlock(net, split_mode=mode)
        return [flows.Composite([block, *mixing, flows.ActNorm((channels, 1, 1))])]

    levels = []  # normflows lists layers from the latent side
    for channels in (2, 1):
        if model == "glow":
            steps = [step(4 * channels, "channel", True) for _ in range(12)] + [[flows.Squeeze()]]
        else:
            steps = [step(4 * channels, mode) for mode in ["channel", "channel_inv"] * 2]
            steps += [[flows.Squeeze()]]
            steps += [step(channels, mode) for mode in ["checkerboard", "checkerboard_inv"] * 2]
        levels.append([layer for layers in steps for layer in layers])
    priors = [normflows.distributions.DiagGaussian(shape) for shape in [(8, 7, 7), (2, 14, 14)]]
    flow = normflows.MultiscaleFlow(priors, levels, [flows.Merge()], class_cond=False)
    return flow, flow.forward_kld
