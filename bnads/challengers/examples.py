"""From a checked log to the examples that a challenger learns from."""

import numpy as np
import polars as pl

from bnads.challengers.clicks import Coding, Examples, tag_names
from bnads.challengers.columns import Columns, learn_columns
from bnads.challengers.linucb import FOLDS
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.features import Vocabulary
from bnads.core.labels import BLANK, fold
from bnads.logs import Layout

_CONTEXT = 40  # the commonest labels, which make up LinUCB's context


def outcomes_of(frame: pl.DataFrame, layout: Layout) -> tuple[Floats, Floats]:
    """Each row's impressions whose first stage is known, and its clicks."""
    stage = layout.stages[0]
    clicks = frame[f"yes:{stage}"].to_numpy()
    return np.maximum((frame["impressions"] - frame[f"pending:{stage}"]).to_numpy(), clicks), clicks


def ads_of(frame: pl.DataFrame, catalog: Catalog) -> tuple[list[Ad], Ints]:
    """The ads in the rows, as the catalog describes them, and each row's index among them."""
    cells = frame["ad"].cast(pl.String)
    names = cells.unique().sort()
    ads = [catalog[name] if name in catalog else Ad(name, 0, IMPRESSION) for name in names]
    return ads, cells.replace_strict(names, range(len(names))).to_numpy()


def code_log(
    frame: pl.DataFrame, layout: Layout, catalog: Catalog, request: Ints, seed: int
) -> tuple[Coding, Examples]:
    """Learn a coding from these rows alone, and apply it to them."""
    visitors = _visitors(frame, layout)
    columns = learn_columns(visitors, {f.name: f.edges for f in layout.features if f.edges})
    states = Vocabulary(columns.features).encode_table(visitors)[0]
    ads, ad = ads_of(frame, catalog)
    tags, ad_tags = np.unique([tag_names(ad) for ad in ads], return_inverse=True)
    coding = Coding(
        columns,
        ads=tuple(fold(ad.name) for ad in ads),
        tags=tuple(tags.tolist()),
        ad_tags=(ad_tags.reshape(len(ads), -1) + 1).astype(np.int32),
        sizes=tuple(frame["ad_count"].unique().sort()),
        context=_context(columns, states),
    )
    shown, clicks = outcomes_of(frame, layout)
    position, size = (
        frame[name].cast(pl.Int32).to_numpy() - 1 for name in ("position", "ad_count")
    )
    folds = _folds(request, clicks, np.random.default_rng(seed))
    return coding, Examples(states, ad, position, size, shown, clicks, folds, 1 / (size + 1))


def _visitors(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The features as logged, the id columns and the user. A blank is a label of its own."""
    names = (*(feature.name for feature in layout.features), *layout.ids)
    columns = {name: f"raw:{name}" for name in names}
    columns |= {"user": "user"} if frame["user"].count() else {}
    cells = (frame[own].cast(pl.String).fill_null(BLANK).alias(n) for n, own in columns.items())
    return pl.DataFrame(height=frame.height).with_columns(cells)


def _context(columns: Columns, states: Ints) -> Ints:
    rows = np.bincount(columns.embed(states)[0].ravel(), minlength=columns.rows)
    common = np.argsort(-rows, kind="stable")[: min(_CONTEXT, np.count_nonzero(rows))]
    dimension = np.full(columns.rows, -1)
    dimension[common] = np.arange(len(common))
    return dimension


def _folds(request: Ints, clicks: Floats, rng: np.random.Generator) -> Ints:
    """Whole requests dealt out at random, those with clicks first so that every fold gets some."""
    request = np.unique(request, return_inverse=True)[1]
    unclicked = np.bincount(request, clicks) == 0
    return (np.argsort(rng.random(len(unclicked)) + unclicked).argsort() % FOLDS)[request]
