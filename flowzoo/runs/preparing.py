"""From a plan to all that training starts from: the settled config, the data and the flow."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from flowzoo import media
from flowzoo.config.recipes import Plan
from flowzoo.config.schedule import settled
from flowzoo.config.settings import Facts, RunConfig
from flowzoo.data.dataset import RunData
from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble
from flowzoo.flow.flow import Flow
from flowzoo.runfolder import FORMAT_VERSION, identity, model_path


class Prepared(NamedTuple):
    config: RunConfig
    data: RunData
    flow: Flow


def prepare(
    plan: Plan, train: Any = None, val: Any = None, resumed: Path | None = None
) -> Prepared:
    """`train` and `val` are rows in memory, in the place of the config's files.

    `resumed` is the folder of the run to go on with.
    """
    weights = plan.config.model.get("weights")
    trained = None if weights is None else media.read_model(model_path(str(weights)))
    codec = trained.codec if trained else None
    before = identity(resumed) if resumed else {}
    if codec is None and "codec" in before:
        codec = media.restore_codec(before["codec"])
    version = before.get("format_version", FORMAT_VERSION)
    data = media.load_data(plan.config.data, plan.config.seed, train, val, codec, version)
    data = replace(data, left_out=before.get("left_out", data.left_out))
    media.check_trainable(data.codec, data.train, "training")
    media.check_trainable(data.codec, data.val, "validation")
    if trained and (reason := data.codec.out_of_reach(data.train.values)):
        raise FlowzooError(
            f"The trained model could never sample these rows: {reason}. Fit a new model instead."
        )
    data = replace(data, train=replace(data.train, values=data.codec.tamed(data.train.values)))
    facts = Facts.of_training(data.codec, data.train.values, data.train.context)
    config = settled(plan.for_data(facts), facts)
    if trained is None:
        codec = media.medium(data.codec.medium).codec_for(data.codec, config)
        flow = assemble(config.architecture, codec)
        return Prepared(config, replace(data, codec=flow.codec), flow)
    if config.data.kinds:
        raise FlowzooError("A trained model keeps its columns' kinds. Leave data.kinds out.")
    if trained.architecture != config.architecture:
        raise FlowzooError(
            "A trained model keeps its layers and its prior. Leave them as they are."
        )
    flow = assemble(config.architecture, data.codec).to(trained.dtype)
    flow.load_state_dict(trained.state_dict())
    return Prepared(config, data, flow)
