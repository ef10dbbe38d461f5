"""From a checked log to the examples that a challenger learns from."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from bnads.challengers.clicks import Coding, Examples, tag_names
from bnads.challengers.columns import Columns, learn_columns
from bnads.challengers.linucb import FOLDS
from bnads.challengers.signals import SignalStates, decoded
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.features import Vocabulary
from bnads.core.labels import BLANK, fold
from bnads.core.signals import Signals
from bnads.evaluation.forecasts import logged_signals
from bnads.logs import Layout, Rows
from bnads.logs.arrays import RowArrays

_CONTEXT = 40  # the commonest labels, which make up LinUCB's context


def outcomes_of(log: RowArrays) -> tuple[Floats, Floats]:
    """Each row's impressions whose first stage is known, and its clicks."""
    clicks, pending = log.reached[1], log.frame[f"pending:{log.stages[0]}"].to_numpy()
    return np.maximum(log.impressions - pending, clicks), clicks


def ads_named(names: Iterable[str], catalog: Catalog) -> list[Ad]:
    """The ads as the catalog describes them. One that it lacks pays nothing."""
    return [catalog[name] if name in catalog else Ad(name, 0, IMPRESSION) for name in names]


def code_log(
    rows: Rows, catalog: Catalog, seed: int, signals: Signals | None = None
) -> tuple[Coding, Examples]:
    """Learn a coding from these rows alone, and apply it to them. `signals` are the networks'."""
    frame, layout = rows.frame, rows.layout
    log = RowArrays(frame, layout.stages)
    visitors, signals = _visitors(frame, layout), signals or Signals()
    codes = signals.encode_table(logged_signals(frame, signals))[0]
    edges = {f.name: f.edges for f in layout.features if f.edges}
    edges |= {signal.name: signal.knots for signal in signals.features if signal.knots}
    columns = learn_columns(visitors.with_columns(decoded(signals, codes)), edges)
    states = Vocabulary(columns.features[: visitors.width]).encode_table(visitors)[0]
    ads = ads_named(log.names, catalog)
    tags, ad_tags = np.unique([tag_names(ad) for ad in ads], return_inverse=True)
    coding = Coding(
        columns,
        ads=tuple(fold(ad.name) for ad in ads),
        tags=tuple(tags.tolist()),
        ad_tags=(ad_tags.reshape(len(ads), -1) + 1).astype(np.int32),
        sizes=tuple(frame["ad_count"].unique().sort()),
        context=_context(columns, states),
        signals=len(signals),
    )
    states = np.hstack([states, SignalStates(signals, coding.signal_features)(codes)])
    shown, clicks = outcomes_of(log)
    position, size = log.position.astype(np.int32) - 1, log.ad_count.astype(np.int32) - 1
    folds = _folds(log.request, clicks, np.random.default_rng(seed))
    return coding, Examples(states, log.ad, position, size, shown, clicks, folds, 1 / (size + 1))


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
    unclicked = np.bincount(request, clicks) == 0
    return (np.argsort(rng.random(len(unclicked)) + unclicked).argsort() % FOLDS)[request]
