"""Reading a placement such as 3P1."""

import pytest

from bnads import QueryError
from bnads.core.placements import Placement, parse_placement


@pytest.mark.parametrize("text", ["3P1", " 3p1 ", "03P01"])
def test_a_placement_is_read_as_typed(text):
    assert parse_placement(text, QueryError) == Placement(ad_count=3, position=1)


@pytest.mark.parametrize("text", ["3P4", "3P0", "101P1", "P1", "3", 1])
def test_what_is_no_placement_is_refused(text):
    with pytest.raises(QueryError, match="is not a placement"):
        parse_placement(text, QueryError)
