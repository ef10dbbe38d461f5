"""The base rate, LightGBM and logistic regression on Expedia's hotel searches."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from benchmarks.peers.bases import hats, indicators, normal_scores, side_by_side
from benchmarks.peers.tuning import tuned_ridge, tuned_trees
from bnads.core.arrays import Bools, Floats

REQUEST = "srch_id"
STAGES = ("click_bool", "booking_bool")
_IDS = (
    "site_id",
    "visitor_location_country_id",
    "prop_country_id",
    "srch_destination_id",
    "prop_id",
)
_COMPARED = (  # with the other hotels of the search
    "log_price",
    "discount",
    "prop_starrating",
    "prop_review_score",
    "prop_location_score1",
    "prop_location_score2",
    "prop_log_historical_price",
    "promotion_flag",
)
_PLACEMENT = ("log_position", "log_count", "log_position_if_random", "random_bool")
_KNOTS = np.array([-2.0, -0.7, 0.7, 2.0])

# Chances for every row of `inputs`, learned from the rows and outcomes of a mask.
Peer = Callable[[pl.DataFrame, Bools, Floats], Floats]


def inputs(searches: pl.DataFrame) -> pl.DataFrame:
    """Every column known before the click, ids as codes, and each hotel's standing in its search.

    The booking's value is left out, as it is filled only where there was a booking.
    """
    past = pl.col("prop_log_historical_price")
    table = searches.drop(*STAGES, "gross_bookings_usd", "date_time").with_columns(
        pl.col(_IDS).rank("dense") - 1,
        log_price=pl.col("price_usd").log1p(),
        discount=pl.when(past > 0).then(past - pl.col("price_usd").log1p()),
        log_position=pl.col("position").log(),
        log_position_if_random=pl.col("position").log() * pl.col("random_bool"),
        log_count=pl.len().over(REQUEST).log(),
    )
    compared = pl.col(_COMPARED)
    standing = (compared - compared.mean().over(REQUEST)).name.suffix("_standing")
    return table.with_columns(standing).drop("position", "price_usd")


def base_rate(table: pl.DataFrame, train: Bools, yes: Floats) -> Floats:
    return np.full(table.height, yes[train].mean())


def boosting(table: pl.DataFrame, train: Bools, yes: Floats) -> Floats:
    matrix = table.select(*_IDS, pl.exclude(REQUEST, *_IDS)).cast(pl.Float64).to_numpy()
    requests = table[REQUEST].to_numpy()
    booster = tuned_trees(
        matrix[train], range(len(_IDS)), yes[train], requests[train], min_data_in_leaf=10
    )
    return booster.predict(matrix, num_threads=1)


def logistic(table: pl.DataFrame, train: Bools, yes: Floats) -> Floats:
    """Placement; standings; lines and flags for blanks; splines; and ids, each with a penalty."""
    numbers = table.drop(REQUEST, *_IDS).cast(pl.Float64)
    scores = {c.name: normal_scores(c.to_numpy()[train])(c.to_numpy()) for c in numbers}
    standings = [scores.pop(f"{name}_standing") for name in _COMPARED]
    placement = numbers.select(_PLACEMENT).to_numpy()
    blocks = [
        sparse.csr_array(3 * (placement - placement[train].mean(0))),
        side_by_side(np.column_stack(standings)),
        side_by_side(np.column_stack([*scores.values()]), np.isnan(numbers.to_numpy()) * 1.0),
        side_by_side(*(hats(scores[name], _KNOTS) for name in (*_COMPARED, "log_position"))),
        side_by_side(*(indicators(ids.to_numpy(), ids.max() + 1) for ids in table[_IDS])),
    ]
    requests = table[REQUEST].to_numpy()[train]
    likely = (0.14, 0.04, 0.08, 0.08)
    slopes, intercept = tuned_ridge([b[train] for b in blocks], likely, yes[train], requests)
    return expit(side_by_side(*blocks) @ slopes + intercept)


HOTEL_PEERS: dict[str, Peer] = {"Base rate": base_rate, "LightGBM": boosting, "Logistic": logistic}
