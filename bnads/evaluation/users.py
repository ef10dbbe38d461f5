"""What each user of a log saw: how varied it was, how new, and whether repeats wore thin."""

import polars as pl

from bnads.evaluation.exposure_result import PerUser, Sight

_SIGHTS = {1: "1", 2: "2", 3: "3", 4: "4 to 5", 6: "6 to 10", 11: "11 or more"}


def per_user(history: pl.DataFrame) -> PerUser | None:
    """Means over the users of the `current` rows. Earlier rows say what they had seen before."""
    seen = _sights(history).filter("current")
    if seen.is_empty():
        return None
    impressions = pl.sum("impressions")
    users = seen.group_by("user").agg(
        impressions,
        ads=pl.n_unique("ad"),
        categories=pl.n_unique("category"),
        diversity=pl.n_unique("ad") / impressions,
        novelty=(pl.col("sight") == 1).sum() / impressions,
    )
    mean = users.drop("user").mean().row(0, named=True)
    mean["categories"] = mean["categories"] if seen["category"].count() else None
    relative = pl.sum("clicks") / pl.sum("usual") / (pl.sum("clicks_first") / pl.sum("usual_first"))
    bands = seen.group_by(band=band(pl.col("sight"), _SIGHTS)).agg(
        impressions,
        rate=pl.sum("clicks") / impressions,
        relative=pl.when(relative.is_finite()).then(relative),
        order=pl.min("sight"),
    )
    fatigue = tuple(Sight(*row) for row in bands.sort("order").drop("order").iter_rows())
    return PerUser(users.height, **mean, fatigue=fatigue)


def _sights(history: pl.DataFrame) -> pl.DataFrame:
    """Number each user's sights of each ad, beside what came of the first.

    Rankers repeat the ads that suit a user, so later sights are fairly compared only with the same
    users' first. `usual` is the clicks to expect of that ad at that placement.
    """
    impressions, place = pl.col("impressions"), ("ad", "ad_count", "position")
    return (
        history.drop_nulls("user")
        .select("user", *place, "category", "current", "time", "impressions", "clicks")
        .sort("current", "time", maintain_order=True)
        .with_columns(
            sight=(impressions.cum_sum() - impressions).over("user", "ad") + 1,
            usual=impressions * (pl.sum("clicks") / impressions.sum()).over(place),
        )
        .with_columns(pl.col("clicks", "usual").first().over("user", "ad").name.suffix("_first"))
    )


def band(value: pl.Expr, bands: dict[int, str]) -> pl.Expr:
    """The name of the last band that starts at or below `value`."""
    return pl.coalesce(
        pl.when(value >= start).then(pl.lit(bands[start])) for start in reversed(bands)
    )
