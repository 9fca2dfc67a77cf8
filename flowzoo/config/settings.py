"""Every setting of a run outside its model, with its type and its default."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from torch import Tensor

from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.codec import Codec, Pattern
from flowzoo.registry import Count, Fraction, Positive, Range, check_options
from flowzoo.registry.options import parameters

Seed = Annotated[int, Range(0, 2**32 - 1)]
LINEAR_ROWS, ROWS_FOR_EACH_SLOPE = 4096, 20


@dataclass(frozen=True)
class DataSettings:
    dataset: Any = None
    path: str | None = None
    val: str | None = None
    test: str | None = None
    root: str = "~/.cache/flowzoo/data"
    val_fraction: Annotated[float, Range(1e-6, 0.9)] | Literal["auto"] = "auto"
    batch_size: Count | Literal["auto"] = "auto"
    drop: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    weight: str | None = None
    kinds: dict[str, Any] = field(default_factory=dict)
    infer: bool = True
    min_count: Count = 5
    missing: list[str] | None = None
    resize: Count | list[Count] | None = None
    label: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: Annotated[int, Range(0)] | None = None


@dataclass(frozen=True)
class OptimSettings:
    objective: Any = "likelihood"
    name: Literal["muon", "adam", "sgd"] = "adam"
    lr: Positive = 1e-3
    muon_lr: Positive = 1e-2
    momentum: Fraction = 0.0
    weight_decay: Annotated[float, Range(0)] | Literal["auto"] = 0.0
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    warmup: Fraction = 0.1
    effort: Positive = 20.0
    average: Fraction = 0.0
    patience: Fraction | None = None
    bfloat16: bool | Literal["auto"] = False
    compile: bool | Literal["auto"] = False


RUN_ONLY = {"effort", "average", "patience"}
"""What a run does with its `Trainer` and callbacks, and `FlowModule` has no part in."""


def module_settings(optim: OptimSettings) -> dict[str, Any]:
    """The keys that `FlowModule` takes."""
    return {key: value for key, value in vars(optim).items() if key not in RUN_ONLY}


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["offline", "online", "disabled"] | None = None
    project: str = "flowzoo"
    entity: str | None = None
    group: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Facts:
    """What is known of the data. A model's YAML may choose its settings by these.

    Attributes:
        one_target: whether one column is modelled, given others.
        given: several columns of a table are modelled, given others.
        boxed: the share of the modelled columns that have two bounds, or are circular.
        linear: the least share of a modelled column's variance that is linear in the given ones.
    """

    images: bool
    columns: float = math.inf
    rows: float = math.inf
    context: int = 0
    discrete: bool = False
    one_target: bool = False
    given: bool = False
    boxed: float = 0
    linear: float = 0
    pattern: Pattern = field(default_factory=Pattern)

    @classmethod
    def of(cls, codec: Codec, rows: float = math.inf) -> "Facts":
        images, smooth = codec.medium == "image", codec.smooth()
        one_target = codec.row_shape == (1,) and codec.context > 0
        return cls(
            images, math.prod(smooth.shape), rows, codec.context, smooth.discrete, one_target
        )

    @classmethod
    def of_training(cls, codec: Codec, rows: Tensor, context: Tensor | None) -> "Facts":
        facts = replace(cls.of(codec, len(rows)), boxed=codec.boxed)
        if context is None or facts.images:
            return facts
        pattern = codec.context_coder.pattern(rows, context)
        return replace(
            facts, given=rows.shape[1] > 1, linear=_linear(rows, context), pattern=pattern
        )


def _linear(rows: Tensor, context: Tensor) -> float:
    """Zero where there are too few rows to tell."""
    every = math.ceil(len(rows) / LINEAR_ROWS)
    y, x = (
        (p - p.nanmean(0)).nan_to_num() for p in (rows[::every].double(), context[::every].double())
    )
    if len(x) < ROWS_FOR_EACH_SLOPE * x.shape[1]:
        return 0
    x = x / x.norm(dim=0).clamp(min=1e-300)
    fitted = x @ (x.pinverse(1e-9) @ y)
    return float((fitted.square().sum(0) / y.square().sum(0)).nan_to_num(1).min())


@dataclass(frozen=True)
class When:
    images: bool | None = None
    discrete: bool | None = None
    given: bool | None = None
    min_boxed: float = 0
    min_linear: float = 0
    pattern: Literal["set", "series"] | None = None
    max_columns: float = math.inf
    max_modelled: float = math.inf
    max_rows: float = math.inf

    def holds(self, facts: Facts) -> bool:
        small = facts.columns + facts.context <= self.max_columns and facts.rows <= self.max_rows
        small = small and facts.columns <= self.max_modelled
        fits = facts.boxed >= self.min_boxed and facts.linear >= self.min_linear
        kinds = [
            (self.images, facts.images),
            (self.discrete, facts.discrete),
            (self.given, facts.given),
            (self.pattern, facts.pattern.kind),
        ]
        return small and fits and all(wanted in (None, found) for wanted, found in kinds)


@dataclass(frozen=True)
class RunConfig:
    """A resolved, checked config. `architecture` follows from `model`."""

    seed: Seed = 0
    data: DataSettings = field(default_factory=DataSettings)
    model: dict[str, Any] = field(default_factory=dict)
    optim: OptimSettings = field(default_factory=OptimSettings)
    trainer: dict[str, Any] = field(default_factory=dict)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    metrics: list[Any] = field(default_factory=list)
    architecture: dict[str, Any] = field(default_factory=dict)

    def tree(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in SECTIONS}
        return {k: vars(v).copy() if is_dataclass(v) else v for k, v in values.items()}


SECTIONS = [item.name for item in fields(RunConfig) if item.name != "architecture"]

GROUPS = ("data", "model", "optim", "trainer", "wandb")

# Settings that hold text, which YAML must not turn into a number, a truth value or a list.
TEXT = {
    "trainer.max_time",
    *(
        f"data.{key}"
        for key in ("path", "val", "test", "root", "weight", "encoding", "separator", "decimal")
    ),
    "data.label",
    *(f"wandb.{key}" for key in ("mode", "project", "entity", "group", "name")),
}

COLUMN_LISTS = ("data.drop", "data.given", "data.target")

T = TypeVar("T")


def checked(kind: type[T], given: Any, section: str) -> T:
    """The settings of one section, from a mapping."""
    if not isinstance(given, dict):
        raise FlowzooError(f"'{section}' must hold keys and values, not {given!r}.")
    constructor: Callable[..., T] = kind
    wanted = parameters(constructor, 0)
    for key in given:
        if key not in wanted:
            prefix = "" if kind is RunConfig else f"{section}."
            raise unknown("key", f"{prefix}{key}", [prefix + name for name in wanted])
    check_options(wanted, given, section)
    return kind(**given)
