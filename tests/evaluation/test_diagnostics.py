import polars as pl

from bnads.learning.diagnostics import diagnose_positions
from bnads.logs import History, LogOptions, count_log


def diagnose(*rows):
    schema = ["ad", "placement", "impressions", "click"]
    return diagnose_positions(count_log(pl.DataFrame(rows, schema, orient="row"), LogOptions()))


FIXED = [("a", "3P1", 20_000, 2000), ("b", "3P2", 20_000, 1000), ("c", "3P3", 20_000, 400)]


def test_a_fixed_order_gets_the_swaps_that_settle_it():
    found = diagnose(*FIXED)
    assert (found.settled, found.fixed_order, len(found.groups)) == (False, True, 3)
    assert [swap.ads for swap in found.swaps] == [("a", "b"), ("b", "c")]
    assert "swap a (3P1) with b (3P2)" in str(found)
    experiments = [
        (ad, placement, swap.requests, swap.requests // 20)
        for swap in found.swaps
        for ad, placement in zip(swap.ads, reversed(swap.placements), strict=True)
    ]
    assert diagnose(*FIXED, *experiments).settled


def test_a_few_stray_rows_do_not_settle_it():
    assert diagnose(*FIXED, ("a", "3P2", 20, 1), ("b", "3P3", 20, 1)).fixed_order


def test_a_chain_of_shared_ads_is_enough():
    found = diagnose(*FIXED, ("a", "3P2", 5000, 300), ("b", "3P3", 5000, 200))
    assert (found.settled, found.groups) == (True, (("3P1", "3P2", "3P3"),))


def test_slate_sizes_that_keep_the_order_link_only_like_positions():
    found = diagnose(*FIXED, ("a", "2P1", 9000, 1000), ("b", "2P2", 9000, 500))
    assert found.groups == (("2P1", "3P1"), ("2P2", "3P2"), ("3P3",))
    assert len(found.swaps) == 2


def test_a_shuffled_log_with_few_clicks_needs_traffic_not_swaps():
    found = diagnose(*((ad, f"3P{k}", 100, 1) for ad in "abc" for k in (1, 2, 3)))
    assert (found.settled, found.swaps) == (False, ())
    assert "More traffic" in str(found)


def test_a_rare_placement_is_named_but_unsettles_nothing():
    shuffled = [(ad, f"2P{k}", 9000, 500) for ad in "ab" for k in (1, 2)]
    found = diagnose(*shuffled, ("z", "7P7", 3, 0))
    assert found.settled
    assert "7P7" in str(found)


def test_one_placement_or_none_has_nothing_to_settle():
    assert diagnose(("a", "1P1", 10, 1)).settled
    assert diagnose_positions(History.empty(["click"])).settled
