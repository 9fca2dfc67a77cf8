"""Samplers whose faults are known: each is caught, and a right sampler passes."""

import json
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from flowzoo.data.dataset import Rows
from flowzoo.flow.codec import Fault
from flowzoo.images.codec import ImageCodec
from flowzoo.report.rows import Estimate
from flowzoo.report.samples import check_samples
from flowzoo.report.verdicts import calibration, judge, likelihood, on_samples
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout
from flowzoo.tables.columns import Column, plain_columns

COLUMNS = [
    Column("town", "category", levels=["a", "b", "c"]),
    Column("low"),
    Column("high"),
    Column("angle", missing=True),
    Column("pay"),
]
TOWN, LOW, HIGH, ANGLE, PAY = range(5)


def truth(count):
    """A category, two close columns in order, a uniform one with gaps, and a very heavy tail."""
    town = torch.randint(3, (count,)).double()
    low = town + torch.randn(count)
    angle = torch.rand(count).masked_fill(torch.rand(count) < 0.1, torch.nan)
    return torch.stack([town, low, low + torch.rand(count), angle, 1 / torch.rand(count)], 1)


class Ruled(SpreadCodec):
    def broken_rules(self, rows, context):
        return [Fault("low ≤ high, for Secret Person", rows[:, LOW] > rows[:, HIGH])]


def verdicts(draw, train, held, codec=None):
    """`draw` gets the number of rows, or else their given values."""
    flow = SimpleNamespace(
        codec=codec or Ruled(Layout(COLUMNS)),
        chunk_rows=1000,
        draw=lambda n, context: draw(n if context is None else context),
    )
    train, held = (rows if isinstance(rows, Rows) else Rows(rows) for rows in (train, held))
    return on_samples(check_samples(flow, train, held))


def marked(found, mark):
    return {name for name, verdict in found.items() if verdict.mark == mark}


def spoiled(spoil):
    def draw(count):
        spoil(rows := truth(count))
        return rows

    return verdicts(draw, truth(1000), truth(500))


def test_a_right_sampler_passes():
    found = verdicts(truth, truth(1000), truth(500))
    names = {"detector", "rules", "range", "wild_values", "nearness", "copies"}
    assert marked(found, "good") == names


def test_a_few_rows_leave_it_unsure():
    found = verdicts(truth, truth(16), truth(4))
    assert marked(found, "unsure") >= {"detector", "wild_values", "nearness"}
    assert not marked(found, "watch")


def test_a_shuffled_column_is_caught_and_named():
    found = spoiled(lambda rows: rows[:, HIGH].copy_(rows[torch.randperm(len(rows)), HIGH]))
    assert marked(found, "watch") == {"detector", "rules"}
    named = {c.name for c in COLUMNS if repr(c.name) in found["detector"].text}
    assert {"low", "high"} <= named <= {"low", "high", "town"}


def test_a_rule_that_few_samples_break_is_caught_and_its_words_stay_out_of_the_verdict():
    found = spoiled(lambda rows: rows[::30, HIGH].copy_(rows[::30, LOW] - 0.01))
    assert marked(found, "watch") == {"rules"}
    assert found["rules"].text.startswith("3.4% ± 0.4%")
    assert "Secret" not in json.dumps(found)


@pytest.mark.parametrize("value", [-3, 76_826, torch.inf])
def test_one_wild_value_is_caught(value):
    found = spoiled(lambda rows: rows[7, ANGLE].fill_(value))
    assert marked(found, "watch") == {"wild_values"}
    assert "1 of 2,000 samples: see 'angle'." in found["wild_values"].text


def test_a_heavy_tail_does_not_excuse_everything():
    found = spoiled(lambda rows: rows[7, PAY].fill_(5e6))
    assert marked(found, "watch") == {"wild_values"}


def test_a_heavy_tail_in_few_rows_leaves_a_far_value_unsure():
    train, held = truth(100), truth(50)
    far = 200 * torch.cat([train, held])[:, PAY].max()

    def draw(count):
        rows = truth(count)
        rows[7, PAY] = far
        return rows

    assert verdicts(draw, train, held)["wild_values"].mark == "unsure"


def test_several_values_are_wild_where_one_could_be_luck():
    def normal(count, far=0):
        rows = torch.randn(count, 1).double()
        rows[:far] = 12
        return rows

    train, held, codec = normal(1000), normal(500), SpreadCodec(Layout(plain_columns(1)))
    for far, mark in {1: "good", 5: "watch"}.items():
        assert verdicts(partial(normal, far=far), train, held, codec)["wild_values"].mark == mark


def test_samples_past_an_edge_are_caught():
    found = spoiled(lambda rows: rows[:, ANGLE].mul_(1.05))
    assert marked(found, "watch") == {"range"}
    assert "'angle'" in found["range"].text


@pytest.mark.parametrize(
    ("part", "blur", "caught"),
    [(1, 0, {"nearness", "copies"}), (1, 1e-4, {"nearness"}), (0.1, 0, {"copies"})],
)
def test_copied_rows_are_caught_with_a_tenth_held_out(part, blur, caught):
    train = truth(1800)

    def draw(count):
        copies = train[torch.randint(len(train), (count,))]
        copies[:, LOW] -= blur * torch.rand(count)
        return torch.where(torch.rand(count, 1) < part, copies, truth(count))

    assert marked(verdicts(draw, train, truth(200)), "watch") == caught


def test_ties_of_discrete_rows_are_neither_copies_nor_less_evidence():
    def coins(count):
        return torch.randint(2, (count, 3)).double()

    found = verdicts(coins, coins(1000), coins(400), SpreadCodec(Layout(plain_columns(3))))
    assert set(found) - marked(found, "good") == {"nearness"}
    assert found["nearness"].mark == "unsure", "every held-out row is a training row too"


def test_duplicates_are_no_new_evidence():
    found = verdicts(truth, truth(100).repeat(10, 1), truth(12).repeat(50, 1))
    assert marked(found, "unsure") >= {"detector", "nearness"}
    assert not marked(found, "watch")


def test_samples_follow_the_weights():
    def weighted(count):
        rows = truth(count)
        return Rows(rows, weight=(rows[:, TOWN] == 0) + 0.02 * (rows[:, TOWN] == 1).double())

    def right(count):
        rows = weighted(5 * count)
        return rows.values[torch.multinomial(rows.weight, count, replacement=True)]

    train, held = weighted(1000), weighted(1000)
    found = verdicts(right, train, held)
    assert (found["detector"].mark, marked(found, "watch")) == ("good", set())
    assert verdicts(truth, train, held)["detector"].mark == "watch"


def test_samples_follow_their_given_values():
    codec = SpreadCodec(Layout([Column("x", given=True), *plain_columns(2)]))

    def right(given):
        return given + 0.001 * torch.randn(len(given), 2)

    train, held = (Rows(right(x), x) for x in torch.rand(1000, 1).double().split(800))
    found = verdicts(right, train, held, codec)
    assert marked(found, "good") == set(found)
    deaf = verdicts(lambda given: right(torch.rand_like(given)), train, held, codec)
    assert deaf["detector"].mark == "watch"
    assert "'x'" in deaf["detector"].text


def test_the_precision_of_the_data_does_not_give_samples_away():
    def tenths(count):
        return torch.randint(20, (count, 2)).double() / 10

    codec = SpreadCodec(Layout(plain_columns(2)))
    found = verdicts(tenths, tenths(1000).float(), tenths(300).float(), codec)
    assert found["detector"].mark == "good"


def test_one_bad_column_among_many_and_a_thousand_levels():
    label = Column("label", "category", levels=[f"level {i}" for i in range(1000)])

    def wide(count, shift=0):
        rows = torch.randn(count, 301).double()
        rows[:, 0], rows[:, 1] = torch.randint(1000, (count,)), torch.nan
        rows[:, -1] += shift
        return rows

    codec = SpreadCodec(Layout([label, *plain_columns(300)]))
    found = verdicts(lambda count: wide(count, 2), wide(150), wide(100), codec)
    assert found["detector"].mark == "watch"
    assert found["detector"].text.endswith("They go by 'x299'.")


def test_images():
    def smooth(count, noise=2):
        pixels = 100 + 20 * torch.randn(count, 3, 1, 1) + noise * torch.randn(count, 3, 4, 4)
        return pixels.clamp(0, 255).byte()

    train, held, codec = smooth(150), smooth(100), ImageCodec((3, 4, 4))
    assert not marked(verdicts(smooth, train, held, codec), "watch")
    rough = verdicts(lambda count: smooth(count, 6), train, held, codec)
    assert marked(rough, "watch") == {"detector"}
    assert "roughness" in rough["detector"].text
    copied = verdicts(lambda count: train[torch.randint(150, (count,))], train, held, codec)
    assert marked(copied, "watch") == {"nearness", "copies"}


@pytest.mark.parametrize(
    ("value", "error", "mark"),
    [(0.55, 0.01, "good"), (0.62, 0.01, "watch"), (0.62, 0.05, "unsure"), (0.4, 0.06, "unsure")],
)
def test_a_verdict_follows_from_the_figure_and_its_error(value, error, mark):
    assert judge(Estimate(value, error), 0.5, 0.6) == mark


@pytest.mark.parametrize(
    ("held", "rows", "mark"), [(0.84, 900, "watch"), (0.84, 60, "unsure"), (0.89, 2000, "good")]
)
def test_calibration_tells_the_figure_that_decides(held, rows, mark):
    verdict = calibration({0.5: 0.5, 0.9: held, 0.99: 0.99}, rows)
    assert verdict.mark == mark
    assert f"hold 90% of held-out rows holds {held:.1%} ± " in verdict.text


@pytest.mark.parametrize(
    ("lead", "rows", "mark"),
    [(0.3, 100, "good"), (0.1, 100, "unsure"), (-0.4, 100, "watch"), (0.3, 5, "unsure")],
)
def test_the_lead_over_a_gaussian_must_be_clear(lead, rows, mark):
    assert likelihood({"lead": {"log_prob": lead, "stderr": 0.1}}, rows).mark == mark
