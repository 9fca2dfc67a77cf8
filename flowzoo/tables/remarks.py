"""What to tell the user about some rows of a file, gathered over its chunks."""

from collections import Counter, defaultdict

from torch import Tensor

from flowzoo.flow.codec import Fault

MOST_REMARKS, MOST_LISTED = 20, 30


def no_score(fault: Fault) -> Fault:
    """The fault, with what it means for the score."""
    result = "no log_prob" if fault.empty else "log_prob -inf"
    return fault._replace(reason=f"{result}, because {fault.reason}")


class Remarks:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.listed: dict[str, list[int]] = defaultdict(list)

    def add(self, faults: list[Fault], numbers: Tensor | None) -> None:
        """`numbers` are those of the rows that the faults are about."""
        assert numbers is not None
        for fault in faults:
            if len(found := numbers[fault.rows.cpu()]):
                self.counts[fault.reason] += len(found)
                listed = self.listed[fault.reason]
                listed += found[: MOST_LISTED - len(listed)].tolist()

    def lines(self) -> list[str]:
        lines = []
        for reason, count in self.counts.most_common(MOST_REMARKS):
            rows = ", ".join(map(str, self.listed[reason]))
            more = f" and {count - MOST_LISTED:,} more" if count > MOST_LISTED else ""
            lines.append(f"Row{'s' * (count > 1)} {rows}{more}: {reason}.")
        return lines
