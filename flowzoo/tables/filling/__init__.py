"""Filling a table's empty cells from the model's distribution given the rest of each row."""

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.exact import ExactCodec
from flowzoo.tables.filling.answering import Answering
from flowzoo.tables.filling.imputer import Imputer
from flowzoo.tables.filling.sampling import Sampling


def imputer_for(flow: Flow) -> Imputer:
    return Answering(flow) if isinstance(flow.codec, ExactCodec) else Sampling(flow)
