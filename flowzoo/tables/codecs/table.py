"""What the codecs of tables share: the columns, their rules, and the form of samples."""

import copy
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Codec, Fault, Noise, as_tensor
from flowzoo.flow.noise import keyed_noise
from flowzoo.tables import frames
from flowzoo.tables.codecs.cells import Cells, Sorted
from flowzoo.tables.codecs.forms import Forms
from flowzoo.tables.columns import Column, plain_columns
from flowzoo.tables.context import GivenColumns
from flowzoo.tables.identifiers import Identifier
from flowzoo.tables.rules import Rule, Rules

if TYPE_CHECKING:
    import pandas as pd

UNLIKELY = 1e-8
"""The probability kept for what training never saw: a new label, a broken rule, a far value."""
MOST_OUT_OF_REACH = 0.02
TAMED_AT_ONCE = 1 << 16
EMPTY_KEY = -1.2345e-30  # stands for NaN where a row's bits are hashed


@dataclass
class Layout:
    """All that is known of a table before training.

    Attributes:
        columns: in the file's order, the given ones too.
        context: how many unnamed values condition a row, if no column is given.
        weight: the name of the rows' weights.
        missing: the marks for an empty cell that the user named, if she did.
        width: how many columns the training file had, those left out too.
    """

    columns: list[Column]
    context: int = 0
    weight: str | None = None
    width: int = 0
    rules: list[Rule] = field(default_factory=list)
    identifiers: list[Identifier] = field(default_factory=list)
    missing: list[str] | None = None

    def describe(self) -> dict[str, Any]:
        columns = [{"name": c.name, "kind": c.kind} | _changed(c) for c in self.columns]
        described = {"type": "table", "columns": columns, "context": self.context}
        described |= {"weight": self.weight, "width": self.width or len(columns)}
        described |= {} if self.missing is None else {"missing": self.missing}
        lists: dict[str, list[Any]] = {"rules": self.rules, "identifiers": self.identifiers}
        return described | {key: [*map(_changed, items)] for key, items in lists.items() if items}

    @classmethod
    def restore(cls, description: dict[str, Any]) -> "Layout":
        return cls(
            [Column(**column) for column in description["columns"]],
            description["context"],
            description["weight"],
            description["width"],
            [Rule(**rule) for rule in description.get("rules", [])],
            [Identifier(**identifier) for identifier in description.get("identifiers", [])],
            description.get("missing"),
        )


def _changed(item: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    defaults = {
        f.name: f.default if f.default_factory is MISSING else f.default_factory()
        for f in fields(item)
    }
    return {name: value for name, value in vars(item).items() if value != defaults[name]}


class TableCodec(Codec):
    """A subclass sets `shape`, and writes `encode` and `decode`.

    Attributes:
        table: the columns in the file's order. `columns` are the modelled ones among them.
    """

    medium = "table"
    questions = "flowzoo.tables.questions.answers:Answers"

    def __init__(self, layout: Layout) -> None:
        given = [column for column in layout.columns if column.given]
        columns = [column for column in layout.columns if not column.given]
        super().__init__((len(columns),), (), GivenColumns(given, layout.context))
        self.layout, self.table, self.columns, self.given = layout, layout.columns, columns, given
        self.weight, self.width = layout.weight, layout.width or len(self.table)
        self.cells, self.forms = Cells(columns), Forms(columns)
        self.rules = Rules(columns + self.given, layout.rules)
        self.discrete = bool(self.cells.stateful) or any(
            column.counted or column.kind in ("integer", "date") for column in columns
        )
        self.circular = bool(self.cells.circles.count)
        boxes = [c for c in columns if c.kind == "bounded" and None not in (c.low, c.high)]
        self.boxed = len(boxes) / max(len(columns), 1)
        self.fenced = any(column.fence or column.soft for column in columns)

    def describe(self) -> dict[str, Any]:
        return self.layout.describe()

    def weighted_by(self, weight: str | None) -> Self:
        """This codec, fitted or not, with another column for the rows' weights."""
        other = copy.copy(self)
        other.weight, other.layout = weight, replace(self.layout, weight=weight)
        return other

    def summary(self) -> list[tuple[str, str, str]]:
        lines: list[tuple[str, str, str]] = []
        for column in self.table:
            rules = [rule.words() for rule in self.layout.rules if rule.columns[-1] == column.name]
            details = "; ".join(filter(None, [column.details(), *rules]))
            kind = "circular" if column.period else column.kind
            lines.append((column.name, "given" if column.given else kind, details))
        for identifier in self.layout.identifiers:
            lines.insert(identifier.place, (identifier.name, "identifier", identifier.details()))
        return lines

    def faults(
        self, rows: Tensor, context: Tensor | None, hidden: Tensor | None = None
    ) -> list[Fault]:
        """It is no fault that a `hidden` cell is empty."""
        found = self.cells.faults(rows, hidden)
        if self.given and context is not None:
            found += self._given_cells(context).faults(context)
        return found

    def faulty_cells(self, rows: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """Which cells cannot occur, and which are empty but never were. The context's come last."""
        parts = [self.cells.sort(rows)]
        parts += [] if context is None else [self._given_cells(context).sort(context)]
        return torch.cat([p.outside for p in parts], 1), torch.cat([p.unknown for p in parts], 1)

    def _given_cells(self, context: Tensor) -> Cells:
        given = self.given or plain_columns(self.context)
        loose = [Column(c.name, missing=c.missing, levels=c.levels) for c in given]
        return Cells(loose).to(context.device)

    def outliers(self, flow: Any, data: Any, context: Any, explain: bool) -> "pd.DataFrame":
        from flowzoo.tables.outliers.judge import outliers

        return outliers(flow, data, context, explain)

    def check(self, data: Any) -> Tensor:
        if isinstance(data, Mapping):
            rows = self.check(frames.of_mapping(data))
            return rows[0] if frames.is_one_row(data) else rows
        if frames.is_named_row(data, self.columns):
            return self.check(data.to_frame().T)[0]
        rows = as_tensor(
            frames.to_array(data, self.columns) if frames.is_frame(data) else data, "rows"
        )
        if rows.ndim <= 1 and (self.row_shape == (1,) or rows.shape == (0,)):
            rows = rows.reshape(*rows.shape, *self.row_shape)
        if rows.shape[-1:] != self.row_shape:
            raise FlowzooError(
                f"The model takes rows of {len(self.columns)} values, "
                f"but the data have shape {tuple(rows.shape)}."
            )
        return rows

    def widened(self, rows: Tensor) -> Tensor:
        """The rows in float64, where float32's 0.1 becomes the level or the shared value 0.1."""
        if rows.dtype == torch.float64 or not rows.is_floating_point():
            return rows.double()
        exact = self.forms.states.worth(rows)
        return exact.where(exact.isfinite(), rows.double())

    def _with_given(self, rows: Tensor, context: Tensor | None) -> Tensor:
        if not self.given or context is None:
            return rows
        return torch.cat([rows.double(), context.to(rows.device).double()], 1)

    def broken_rules(self, rows: Tensor, context: Tensor | None) -> list[Fault]:
        broken = zip(
            self.rules.rules, self.rules.broken(self._with_given(rows, context)), strict=True
        )
        return [Fault(f"{rule.columns[-1]} is {rule.words()}", where) for rule, where in broken]

    def encode(
        self, rows: Tensor, noise: Noise = None, other: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`other` is that of `Circles.unrolled`."""
        raise NotImplementedError

    def windings(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        owner, other = self.cells.circles.places(rows.double())
        return *self.encode(self.wrapped(rows)[owner], None, other), owner

    def wrapped(self, rows: Tensor) -> Tensor:
        return self.cells.circles.wrapped(rows)

    def polished(self, rows: Tensor) -> Tensor:
        rows = self.wrapped(rows)
        if not self.forms.rounds:
            return rows
        return self.forms.on_steps(self.cells.with_copies(self.forms.on_steps(rows)))

    def unfit(self, rows: Tensor, context: Tensor | None) -> Tensor | None:
        if not self.fenced:
            return None
        broken = self.rules.broken(self._with_given(rows, context))
        return torch.stack([self.forms.wild(rows).any(1), *broken]).any(0)

    def out_of_reach(self, rows: Tensor) -> str | None:
        shares = sum(self.forms.wild(part).sum(0) for part in rows.split(TAMED_AT_ONCE)) / len(rows)
        for column, share in zip(self.columns, torch.as_tensor(shares).tolist(), strict=True):
            if share > max(MOST_OUT_OF_REACH, 1 / len(rows)):
                return (
                    f"{share:.0%} of the values of '{column.name}' are beyond its bounds or levels"
                )
        return None

    def tamed(self, rows: Tensor) -> Tensor:
        if not self.fenced:
            return rows
        forms, parts = self.forms, rows.split(TAMED_AT_ONCE)
        if not any(forms.wild(part).any() for part in parts):
            return rows
        pulled = [forms.on_steps(part.double().clamp(forms.low, forms.high)) for part in parts]
        tame = [p.where(forms.wild(part), part) for p, part in zip(pulled, parts, strict=True)]
        return self.cells.with_copies(torch.cat(tame))

    def frame(self, rows: Tensor, context: Tensor | None, integers: bool = False) -> "pd.DataFrame":
        """Flat rows and their given values, under their names and in the file's order."""
        values = self._with_given(rows, context).double().cpu().numpy()
        frame = frames.to_frame(values, self.columns + self.given, integers)
        return frame[[column.name for column in self.table]]

    def sample_frame(
        self, rows: Tensor, context: Tensor | None, first: int = 0, integers: bool = False
    ) -> "pd.DataFrame":
        """`first` counts the samples before these, so that their identifiers differ."""
        frame, identifiers = self.frame(rows, context, integers), self.layout.identifiers
        for identifier in identifiers:
            frame.insert(identifier.place, identifier.name, identifier.values(first, len(frame)))
            if identifier.empty:
                gaps = (torch.rand(len(frame)) < identifier.empty).numpy()
                frame[identifier.name] = frame[identifier.name].convert_dtypes().mask(gaps)
        named: list[Any] = [*self.table, *identifiers]
        return frame.rename(columns={c.name: c.label for c in named if c.label is not None})

    def own_noise(self, rows: Tensor) -> Tensor:
        """Noise that depends on each row's values alone."""
        bits = (rows.detach().float().nan_to_num(EMPTY_KEY) + 0.0).view(torch.int32)
        return keyed_noise(bits, self.shape)

    @staticmethod
    def marked(x: Tensor, cells: Sorted) -> Tensor:
        """x, infinite for a row that cannot occur and NaN for one with an unknown value."""
        x = x.masked_fill(cells.outside.any(1, keepdim=True), torch.inf)
        return x.masked_fill(cells.unknown.any(1, keepdim=True), torch.nan)


def codec_of(flow: Any) -> TableCodec:
    """The codec of a flow that is known to model a table."""
    return flow.codec
