"""Whatever a file holds, reading it gives a sound result or a BnadsError."""

import csv
import io
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bnads import BnadsError
from bnads.learning.delays import trials
from bnads.logs import (
    FeatureSpec,
    LogOptions,
    count_log,
    default_catalog,
    read_catalog,
    read_visitors,
    update_history,
)

ODD = st.sampled_from(
    [
        "",
        " ",
        "--",
        "NA",
        "nan",
        "inf",
        "-1",
        "1e400",
        "1e30",
        "0.5",
        "1,234",
        "1.234,5",
        "$",
        "yes",
        "pending",
        "Total",
        "3P1",
        "01/02/2024",
        "2024-13-45",
        "9999-12-31",
        '"',
        "\n",
        "\0",
        "東京",
        "^a$",
    ]
) | st.text(max_size=4)
USUAL = {
    "ad": ["a", "B", "b"],
    "click": ["0", "1", "1"],
    "apply": ["0", "0", "1", ""],
    "position": "123",
    "ad_count": "34",
    "impressions": ["1", "1", "20"],
    "request": "12",
    "click_id": "123456",
    "time": ["2024-03-01", "2024-03-20 10:00"],
    "revenue": ["0", "2.5"],
    "device": "xy",
    "income": ["10", "20"],
    "^x.*$": "xy",
    "bid": "12",
    "pays_on": ["click"],
    "event": ["click", "apply", "hide"],
    "status": ["approved", "pending", "reversed"],
}
LOG = [name for name in USUAL if name not in ("bid", "pays_on", "event", "status")]
quick = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def tables(draw, needed, optional):
    """A table that is mostly right, so that odd cells reach the later passes."""
    header = draw(st.permutations(sorted({*needed, *draw(st.lists(st.sampled_from(optional)))})))
    rows = draw(
        st.lists(
            st.tuples(*(st.sampled_from(USUAL[name]) for name in header)), min_size=1, max_size=6
        )
    )
    grid = [list(row) for row in (header, *rows)]
    for row, column, cell in draw(
        st.lists(st.tuples(st.integers(0, 6), st.integers(0, 20), ODD), max_size=2)
    ):
        grid[-1 - row % len(grid)][column % len(header)] = cell
    text = io.StringIO()
    csv.writer(text, delimiter=draw(st.sampled_from(",;\t"))).writerows(grid)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-16"])))


def assert_sound(counts):
    cells = counts.cells
    reached = cells["impressions"]
    decided = trials(counts, default_catalog(counts))
    for index, stage in enumerate(counts.layout.stages):
        yes = cells[f"yes:{stage}"]
        assert (yes + cells[f"pending:{stage}"] <= reached + 1e-6).all()
        assert (yes.to_numpy() - 1e-6 <= decided[:, index]).all()
        assert (decided[:, index] <= reached.to_numpy() + 1e-6).all()
        reached = yes
    assert cells["position"].is_between(1, cells["ad_count"]).all()
    assert cells.drop("day").null_count().sum_horizontal().item() == 0


@quick
@given(log=tables(["ad", "click"], LOG))
def test_any_log_is_counted_once_or_refused(log, save):
    try:
        counts = count_log(save(log), LogOptions())
    except BnadsError:
        return
    assert_sound(counts)
    assert update_history(counts, save(log), LogOptions()).cells.equals(counts.cells)


@quick
@given(
    log=tables(["ad", "click", "request", "click_id"], ["time", "position", "revenue"]),
    outcomes=tables(["event", "ad"], ["request", "click_id", "status", "time", "revenue"]),
)
def test_any_outcomes_are_joined_or_refused(log, outcomes, save):
    with suppress(BnadsError):
        assert_sound(count_log(save(log), LogOptions(outcomes=save(outcomes, "outcomes.csv"))))


@quick
@given(content=tables(["ad", "bid", "pays_on"], ["device", "income"]))
def test_any_catalog_or_visitors_are_read_or_refused(content, save):
    with suppress(BnadsError):
        assert all(ad.name and ad.bid >= 0 for ad in read_catalog(save(content), ["click"]))
    with suppress(BnadsError):
        assert read_visitors(
            save(content), [FeatureSpec("device"), FeatureSpec("income", (15,))]
        ).height


@quick
@given(
    start=st.sampled_from(
        [b"", b"ad,click\na,1\n", b'{"ad":"a","click":1}\n', b"\x1f\x8b", b"\xff\xfe"]
    ),
    rest=st.binary(),
)
def test_any_bytes_are_counted_or_refused(start, rest, save):
    with suppress(BnadsError):
        assert_sound(count_log(save(start + rest), LogOptions()))
