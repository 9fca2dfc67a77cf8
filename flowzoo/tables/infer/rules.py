"""Finding the rules between columns that every row keeps, beyond luck."""

import math
from itertools import combinations, permutations

import numpy as np
import torch

from flowzoo.tables.columns import POOL, Column
from flowzoo.tables.rules import Rule, state_of_one
from flowzoo.tables.states import ORDINARY, States

BEYOND_LUCK = 20  # nats against the columns being independent
LEAST_ABSENT = 0.001  # of the rows, that independent columns would give a pair of values
MOST_RULES, MOST_CELLS = 400, 1 << 21
# Among how many columns pairs, and triples, are tried.
MOST_PAIRED, MOST_IN_TRIPLES = 150, 30
FIRST_LOOK, SECOND_LOOK = 200, 50_000  # rows; what holds in those is then checked in all


def find_rules(columns: list[Column], values: dict[str, np.ndarray], min_count: int) -> list[Rule]:
    """`values` holds each column as a tensor would."""
    columns = [c for c in columns if not c.terms and (c.kind != "constant" or c.missing)]
    stated = [c for c in columns if c.points or c.missing]
    states = {
        c.name: States([c])(torch.tensor(values[c.name])[:, None])[:, 0].short().numpy()
        for c in stated
    }
    groups = _one_hot_groups(stated, states)
    grouped = {name: k for k, group in enumerate(groups) for name in group.columns}
    search, rules = _Search(states, min_count), list(groups)
    for first, last in combinations(stated[:MOST_PAIRED], 2):
        if grouped.get(first.name, -1) != grouped.get(last.name, -2):
            rule = search.fixed([first], last) or search.fixed([last], first)
            rules += filter(None, [rule or search.apart(first, last)])
    fixed = {rule.columns[-1] for rule in rules if rule.kind == "fixed"} | set(grouped)
    for last in (c for c in stated[:MOST_IN_TRIPLES] if c.name not in fixed):
        others = [c for c in stated[:MOST_IN_TRIPLES] if c is not last]
        if any(search.fixed([other], last) for other in others):
            continue
        pairs = combinations(others, 2)
        found = (search.fixed(list(pair), last) for pair in pairs)
        rules += filter(None, [next(filter(None, found), None)])
    rules += _orders([c for c in columns if not (c.labelled or c.period)][:MOST_PAIRED], values)
    given, sizes = {c.name for c in columns if c.given}, {c.name: _size(c) + 1 for c in stated}
    kept: list[Rule] = []
    cells = 0
    for rule in sorted(rules, key=lambda rule: rule.kind == "apart"):
        size = math.prod(sizes[name] for name in rule.columns) if rule.allowed else 0
        if not {*rule.columns} <= given and cells + size <= 4 * MOST_CELLS:
            kept, cells = [*kept, rule], cells + size
    return kept[:MOST_RULES]


def _size(column: Column) -> int:
    return len(column.points) + 2


class _Search:
    def __init__(self, states: dict[str, np.ndarray], min_count: int) -> None:
        self.states, self.min_count = states, min_count
        self.rows = len(next(iter(states.values()), []))

    def _counts(self, columns: list[Column], most: int) -> np.ndarray:
        """For each combination of all but the last column, the rows with each state of that."""
        sizes, every = [_size(column) for column in columns], math.ceil(self.rows / most)
        cells = np.ravel_multi_index([self.states[c.name][::every] for c in columns], sizes)
        return np.bincount(cells, minlength=math.prod(sizes)).reshape(-1, sizes[-1])

    def fixed(self, others: list[Column], last: Column) -> Rule | None:
        columns = [*others, last]
        if math.prod(map(_size, columns)) > MOST_CELLS:
            return None
        # Rare labels, and ordinary values, are many things under one state.
        exact = np.ones([_size(column) for column in others], bool)
        for axis, column in enumerate(others):
            pool = [column.levels.index(POOL) + 1] if column.pooled else []
            exact.swapaxes(0, axis)[[ORDINARY, *pool]] = False
        filled = np.ones_like(exact)  # an empty cell need not fix anything
        for axis in range(len(others)):
            filled.swapaxes(0, axis)[-1] = False
        for most in (FIRST_LOOK, SECOND_LOOK, self.rows):
            counts = self._counts(columns, most)
            inside = counts * exact.reshape(-1, 1)
            mixed = (inside > 0).sum(1) > 1
            if (mixed & filled.ravel()).any():
                return None
        inside[mixed] = 0
        shares, rows = inside.sum(0) / max(inside.sum(), 1), inside.sum(1)
        listed = np.flatnonzero(rows >= max(self.min_count, 2))
        evidence = -((rows[listed] - 1) * np.log(shares[inside[listed].argmax(1)])).sum()
        if evidence < BEYOND_LUCK * len(others) or 2 * rows.sum() < self.rows:
            return None
        if len(others) > 1 and 2 * inside[:, ORDINARY].sum() > rows.sum():
            return None
        allowed = [
            [[int(i) for i in np.unravel_index(k, exact.shape)], [int(inside[k].argmax())]]
            for k in listed
        ]
        return Rule("fixed", [column.name for column in columns], allowed)

    def apart(self, first: Column, last: Column) -> Rule | None:
        for most in sorted({min(SECOND_LOOK, self.rows), self.rows}):
            counts = self._counts([first, last], most)
            expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
            # Where columns depend on each other, a small share may be absent by luck after all.
            least = max(BEYOND_LUCK / 2 + math.log(counts.size), LEAST_ABSENT * counts.sum())
            never = (counts == 0) & (expected >= least)
            if not never.any():
                return None
        rows = np.flatnonzero(never.any(1))
        allowed = [[[int(k)], np.flatnonzero(~never[k]).tolist()] for k in rows]
        return Rule("apart", [first.name, last.name], allowed)


def _one_hot_groups(columns: list[Column], states: dict[str, np.ndarray]) -> list[Rule]:
    flags = [c for c in columns if len(c.levels) == 2 and not c.missing and state_of_one(c) > 0]
    left = {c.name: states[c.name] == state_of_one(c) for c in flags}
    groups = []
    while left:
        first = next(iter(left))
        names, taken = [first], left.pop(first)
        for name, ones in left.items():
            if not (taken[:FIRST_LOOK] & ones[:FIRST_LOOK]).any() and not (taken & ones).any():
                names, taken = [*names, name], taken | ones
        if taken.all() and len(names) > 2 and len(taken) >= 2 * BEYOND_LUCK:
            groups.append(Rule("one-of", names))
            left = {name: ones for name, ones in left.items() if name not in names}
    return groups


def _orders(columns: list[Column], values: dict[str, np.ndarray]) -> list[Rule]:
    """One column is at most another, though paired at random their values would often cross."""
    rules = []
    for smaller, larger in permutations(columns, 2):
        a, b = values[smaller.name], values[larger.name]
        comparable = smaller.dates.get("months") == larger.dates.get("months")
        if not comparable or (a[:FIRST_LOOK] > b[:FIRST_LOOK]).any() or (a > b).any():
            continue
        both = np.isfinite(a) & np.isfinite(b)
        crossing = np.searchsorted(np.sort(b[both]), a[both]).sum() / max(both.sum(), 1)
        if crossing >= BEYOND_LUCK / 2 and not (smaller.levels and larger.levels):
            rules.append(Rule("order", [smaller.name, larger.name]))
    return rules
