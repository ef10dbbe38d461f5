"""Logistic regression on every column of a site, with splines and crosses."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from benchmarks.peers.bases import crossed, hats, indicators, side_by_side
from benchmarks.peers.site_rows import Predict, SiteRows
from benchmarks.peers.tuning import tuned_ridge
from bnads.core.arrays import Floats, Ints

_LIKELY = (0.14, 0.08, 0.04, 0.14)  # prior standard deviations of the tuned blocks


def learn(site: SiteRows, rows: pl.DataFrame, context: pl.DataFrame | None, stage: str) -> Predict:
    """Fit one stage on the logged rows that reached it."""
    blocks = _offer_blocks(site, rows)
    placed = 0
    if context is not None:
        columns = _context_columns(site, rows, context)
        blocks[0], placed = side_by_side(columns, blocks[0]), columns.shape[1]
    yes, requests = rows[stage].to_numpy(), rows["request"].to_numpy()
    slopes, intercept = tuned_ridge(blocks, _LIKELY, yes, requests)
    apart = side_by_side(*_offer_blocks(site, site.candidates)) @ slopes[placed:] + intercept
    labels = site.candidates.select(site.labels)

    def predict(some: Ints, around: pl.DataFrame | None) -> Floats:
        if around is None:
            return expit(apart[some])
        return expit(apart[some] + _context_columns(site, labels[some], around) @ slopes[:placed])

    return predict


def _offer_blocks(site: SiteRows, rows: pl.DataFrame) -> list[sparse.csr_array]:
    """Shared effects; each ad's intercept; then crosses with the catalog, the day and the ad."""
    basis = site.basis(rows, site.numbers + site.signals)
    attributes, numbers = site.scored(rows, site.attributes), site.scored(rows, site.numbers)
    ad, category, advertiser = (
        (rows[name].to_numpy(), site.widths[name]) for name in ("ad", "category", "advertiser")
    )
    days = hats(rows["day"].to_numpy(), np.linspace(0, max(site.log["day"].max(), 1), 4))
    by_attribute = 0.3 * (attributes[:, :, None] * numbers[:, None]).reshape(rows.height, -1)
    hints = rows.select("favour", "usual_favour", *site.bids).to_numpy()
    return [
        side_by_side(0.5 * basis, 0.5 * attributes, hints),
        2 * side_by_side(indicators(*ad), indicators(*category), 0.5 * indicators(*advertiser)),
        side_by_side(crossed(*category, basis), by_attribute),
        crossed(*ad, days),
        crossed(*ad, basis),
    ]


def _context_columns(site: SiteRows, rows: pl.DataFrame, context: pl.DataFrame) -> sparse.csr_array:
    """The neighbours; a position curve for each page; and its slope by each label."""
    position, ad_count = context["position"].to_numpy(), context["ad_count"].to_numpy()
    slots = site.log["ad_count"].max()
    depth = sparse.csr_array(np.log(position)[:, None])
    curve = 0.2 * side_by_side(indicators(position - 1, slots), indicators(ad_count - 1, slots))
    if "page" in rows:
        curve = crossed(rows["page"].to_numpy(), site.widths["page"], curve)
    return side_by_side(
        context.drop("position", "ad_count").to_numpy().astype(float),
        np.log([position, ad_count]).T,
        curve,
        *(0.5 * crossed(rows[name].to_numpy(), site.widths[name], depth) for name in site.labels),
    )
