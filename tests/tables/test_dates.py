"""Dates and times are read in any usual spelling, modelled, and written as they came."""

import numpy as np
import pandas as pd
import pytest

from flowzoo import FlowzooError
from flowzoo.config.settings import DataSettings
from flowzoo.media import load_data


def office_hours(count=1500):
    """Times on working days, from 9 to 17, across the end of summer time."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2021-08-01", "2022-02-01").to_numpy()
    seconds = pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, count), "s")
    return pd.Series(rng.choice(days, count) + seconds).dt.as_unit("us")


def codec_of(cells, **settings):
    return load_data(DataSettings(**settings), 0, pd.DataFrame({"when": cells})).codec


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y%m%d", "%d %b %Y"),
        *("%B %d, %Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%H:%M"),
        *(
            "%Y-%m-%d %H:%M:%S+05:30",
            "%m/%d/%Y %I:%M %p",
            "%Y-%m-%d %H:%M:%S.000",
            "%d.%m.%Y %H:%M",
        ),
    ],
)
def test_a_spelling_comes_back(format):
    texts = office_hours(300).dt.strftime(format).mask(np.arange(300) < 5)
    codec = codec_of(texts)
    assert codec.columns[0].kind == "date"
    rows = codec.check(texts.to_frame("when"))
    pd.testing.assert_series_equal(codec.frame(rows, None).when, texts, check_names=False)
    if "%d" in format and "%H" not in format and "%I" not in format:
        assert codec.check(office_hours(300).dt.normalize().to_frame("when"))[5:].equal(rows[5:])


@pytest.mark.parametrize(
    "cells",
    [
        office_hours(300).dt.tz_localize("Europe/Berlin"),
        office_hours(300).dt.as_unit("ns"),
        office_hours(300).dt.date,
        office_hours(300).dt.strftime("%Y%m%d").astype(int),
        office_hours(300).map(lambda t: f"{t.month}/{t.day}/{t.year}"),
        pd.Series(pd.date_range("1990-01-31", periods=300, freq="ME")),
        pd.Series(pd.date_range("1990-01-01", periods=300, freq="MS").strftime("%Y-%m")),
    ],
    ids=["zone", "ns", "date", "number", "unpadded", "month ends", "months"],
)
def test_a_type_comes_back(cells):
    codec = codec_of(cells)
    back = codec.frame(codec.check(cells.to_frame("when")), None).when
    pd.testing.assert_series_equal(back, cells, check_names=False)


def test_the_same_instant_is_the_same_in_any_zone():
    times = office_hours(300).dt.tz_localize("Europe/Berlin")
    codec = codec_of(times.astype(str))  # with two offsets
    rows = codec.check(times.astype(str).to_frame("when"))
    assert rows.equal(codec.check(times.dt.tz_convert("Asia/Tokyo").to_frame("when")))
    assert (pd.to_datetime(codec.frame(rows, None).when, utc=True) == times).all()


def test_an_ambiguous_spelling_gets_a_message_with_its_remedy():
    texts = pd.Series([f"{d:02}/{m:02}/2020" for d in range(1, 13) for m in range(1, 13)])
    with pytest.raises(FlowzooError, match=r"ambiguous.*data.kinds.when='%d/%m/%Y'"):
        codec_of(texts)
    codec = codec_of(texts, kinds={"when": "%d/%m/%Y"})
    assert codec.check(pd.DataFrame({"when": ["02/01/1970"]})).item() == 86_400


def test_a_cell_that_is_no_date_is_named():
    texts = office_hours(300).dt.strftime("%Y-%m-%d")
    texts[41] = "2021-02-30"
    with pytest.raises(FlowzooError, match="row 42 has '2021-02-30'"):
        codec_of(texts)


def test_samples_keep_the_week_the_day_and_the_order(quick):
    start = office_hours().dt.tz_localize("Europe/Berlin")
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "start": start,
            "end": start + pd.to_timedelta(rng.exponential(900, 1500).round(), "s"),
            "day": office_hours().sample(frac=1, random_state=0).dt.strftime("%d.%m.%Y").array,
        }
    )
    flow = quick(frame, 30)
    samples = flow.sample_frame(3000)
    assert (samples.start.dt.weekday < 5).mean() > 0.98
    assert samples.start.dt.hour.between(9, 16).mean() > 0.98
    assert (pd.to_datetime(samples.day, format="%d.%m.%Y").dt.weekday < 5).mean() > 0.99
    assert (samples.start <= samples.end).all()
    assert (samples.end - samples.start).median().total_seconds() == pytest.approx(624, rel=0.3)
    assert samples.start.between(
        start.min() - pd.Timedelta("9D"), start.max() + pd.Timedelta("9D")
    ).all()
    assert flow.log_prob(samples).isfinite().all()


def test_the_days_probabilities_sum_to_one(quick):
    flow = quick(office_hours().dt.normalize().to_frame("day")).double()
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", "2022-09-01")})
    assert flow.log_prob(days).exp().sum().item() == pytest.approx(1, abs=1e-6)


def test_dates_are_given_and_filled(cli, quick):
    days = office_hours(200).dt.strftime("%d/%m/%Y")
    frame = pd.DataFrame({"day": days.mask(np.arange(200) < 9), "x": np.arange(200) % 7 + 0.5})
    frame.to_csv("rows.csv", index=False)
    quick("rows.csv").save("joint.safetensors")
    assert cli("fill", "joint.safetensors", "rows.csv", "-o", "out.csv")[0] == 0
    assert pd.to_datetime(pd.read_csv("out.csv").day, format="%d/%m/%Y").notna().all()
    quick("rows.csv", given="day").save("given.safetensors")
    out = cli("sample", "given.safetensors", "--given", "day=03/09/2021", "-n", 1)[1]
    assert out.splitlines()[1].startswith("03/09/2021,")


def test_years_of_two_digits_lie_together():
    births = pd.Series(pd.date_range("1940-01-13", "2000-12-31", periods=300)).dt.normalize()
    codec = codec_of(texts := births.dt.strftime("%d/%m/%y"))
    assert codec.check(texts.to_frame("when")).equal(codec.check(births.to_frame("when")))


def test_a_time_of_day_ends_at_midnight():
    times = pd.Series(pd.date_range("2020-01-01", periods=1440, freq="min")).dt.time
    assert "from 00:00:00 up to 23:59:00" in codec_of(times).summary()[0][2]
