"""Networks that boil a row's context down to what the layers need of it."""

from flowzoo import hookimpl
from flowzoo_plugins.summaries.conv import ConvSummary
from flowzoo_plugins.summaries.mlp import MLPSummary
from flowzoo_plugins.summaries.sets import SetSummary


@hookimpl
def flowzoo_summaries() -> dict[str, type]:
    return {"mlp": MLPSummary, "conv": ConvSummary, "set": SetSummary}
