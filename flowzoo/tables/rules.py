"""Rules between columns that every training row keeps, and that samples must keep."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from flowzoo.tables.columns import Column
from flowzoo.tables.states import UNKNOWN, States


@dataclass
class Rule:
    """One of four kinds.

    - "fixed": the others fix the last column.
    - "apart": some values of the first column never go with some of the second.
    - "one-of": exactly one of these columns is 1 or true.
    - "order": the first column is at most the second.

    For the first two, `allowed` pairs `States` of the other columns with those that the last may
    then have. States that it does not list allow anything.
    """

    kind: Literal["fixed", "apart", "one-of", "order"]
    columns: list[str]
    allowed: list[Any] = field(default_factory=list)

    def words(self) -> str:
        """What it says of its last column."""
        others = self.columns[:-1]
        return {
            "fixed": f"fixed by {' and '.join(others)}",
            "apart": f"limited by {others[0]}",
            "one-of": f"one-hot with {', '.join(others)}",
            "order": f"at least {others[0]}",
        }[self.kind]


class _Table(nn.Module):
    """For each combination of states, whether it is forbidden. The last index is `UNKNOWN`."""

    forbidden: Tensor

    def __init__(self, rule: Rule, sizes: list[int]) -> None:
        super().__init__()
        forbidden = torch.zeros([size + 1 for size in sizes], dtype=torch.bool)
        for others, states in rule.allowed:
            forbidden[*others, :UNKNOWN] = True
            forbidden[*others, states] = False
        self.register_buffer("forbidden", forbidden, persistent=False)


class Rules(nn.Module):
    """Those of the rules that concern only these columns, for rows that have just those."""

    def __init__(self, columns: list[Column], rules: list[Rule]) -> None:
        super().__init__()
        places = {column.name: i for i, column in enumerate(columns)}
        self.rules = [rule for rule in rules if all(name in places for name in rule.columns)]
        self.places = [[places[name] for name in rule.columns] for rule in self.rules]
        self.states = States(columns if self.rules else [])
        self.tables = nn.ModuleList(
            _Table(rule, [self.states.sizes[i] for i in where] if rule.allowed else [])
            for rule, where in zip(self.rules, self.places, strict=True)
        )
        self.on = [state_of_one(column) for column in columns]

    def broken(self, rows: Tensor) -> list[Tensor]:
        """For each rule, which rows break it."""
        states = self.states(rows) if self.rules else rows
        found = []
        for k, (rule, where) in enumerate(zip(self.rules, self.places, strict=True)):
            if rule.kind == "order":
                found.append(rows[:, where[0]] > rows[:, where[1]])
            elif rule.kind == "one-of":
                ones = states.new_tensor([self.on[i] for i in where])
                found.append((states[:, where] == ones).sum(1) != 1)
            else:
                found.append(self.tables[k].get_buffer("forbidden")[states[:, where].unbind(1)])
        return found

    def forbids(self, rule: int, column: int, states: Tensor) -> Tensor:
        """Which states the rule forbids the column, given the others' states: (rows, states)."""
        where = self.places[rule]
        others = [i for i in where if i != column]
        if self.rules[rule].kind != "one-of":
            table = self.tables[rule].get_buffer("forbidden").movedim(where.index(column), -1)
            return table[states[:, others].unbind(1)][:, :UNKNOWN]
        known = states[:, others]
        taken = (known == known.new_tensor([self.on[i] for i in others])).any(1, keepdim=True)
        last = (known != UNKNOWN).all(1, keepdim=True) & ~taken
        one = torch.arange(self.states.sizes[column], device=states.device) == self.on[column]
        return (taken & one) | (last & ~one)


def state_of_one(column: Column) -> int:
    """The state of 1 or true, in a column of a one-hot group."""
    ones = [str(level).lower() in ("1", "1.0", "true") for level in column.levels]
    return ones.index(True) + 1 if any(ones) else UNKNOWN
