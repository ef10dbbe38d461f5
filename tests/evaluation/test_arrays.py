"""Numbering the ads, placements and requests of a frame of rows."""

import polars as pl
import pytest

from bnads.core.placements import Placement
from bnads.logs.arrays import RowArrays

FRAME = pl.DataFrame(
    {
        "ad": ["Zinc", "gold", "amber", "gold"],
        "ad_count": pl.Series([100, 2, 2, 1], dtype=pl.UInt8),
        "position": pl.Series([100, 2, 1, 1], dtype=pl.UInt8),
        "request": [None, "b", "b", None],
        "impressions": [4.0, 1.0, 1.0, 2.0],
        "yes:click": [3.0, 0.0, 1.0, 0.0],
    }
)


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["gold", "unused", "Zinc", "amber"])])
def test_given_ads_come_first_and_the_rest_are_sorted_whatever_their_case(dtype):
    frame = FRAME.cast({"ad": dtype})
    assert RowArrays(frame, ["click"]).names == ("amber", "gold", "Zinc")
    arrays = RowArrays(frame, ["click"], ads=["new", "GOLD"])
    assert arrays.names == ("new", "GOLD", "amber", "Zinc")
    assert arrays.ad.tolist() == [3, 1, 2, 1]


def test_placements_requests_and_depths():
    arrays = RowArrays(FRAME, ["click"], placements=[Placement(3, 1)])
    assert list(map(str, arrays.placements)) == ["1P1", "2P1", "2P2", "3P1", "100P100"]
    assert arrays.placement.tolist() == [4, 2, 1, 0]
    assert arrays.request.tolist() == [0, 1, 1, 2]
    assert arrays.reached.tolist() == [[4, 1, 1, 2], [3, 0, 1, 0]]
    assert RowArrays(FRAME.drop("request"), ["click"]).request.tolist() == [0, 1, 2, 3]


def test_an_empty_frame_has_only_what_was_given():
    arrays = RowArrays(FRAME.clear(), ["click"], ads=["gold"])
    assert (arrays.names, arrays.placements, arrays.reached.shape) == (("gold",), (), (2, 0))
    assert len(arrays.ad) == len(arrays.request) == 0
