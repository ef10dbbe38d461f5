"""A peer's slates for a site: a model of each stage, a payout model, and the oracle's search."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import RidgeCV

from benchmarks.peers.bases import indicators, side_by_side
from benchmarks.peers.site_rows import SiteRows, SiteTask
from benchmarks.peers.store import stored
from bnads.core.arrays import Floats, Ints
from bnads.simulation.sites.search import best_slates

SITE_PEERS = {"LightGBM": "site_boosting", "Logistic": "site_logistic"}
_SHORTLIST = 3  # offers beyond the largest slate that the search may bring in
_FEW_PAYOUTS = 5  # below which an ad's payout is its bid


def site_slates(task: SiteTask, folder: Path | None) -> dict[str, Ints]:
    """Each peer's slates as catalog indexes [visitor, position], kept in `folder` if given."""
    rows = cache(partial(SiteRows, task))

    def choose(peer: str) -> Ints:
        return _search(_slate_revenue(peer, rows(), task.stages), rows(), task)

    return {
        peer: stored(
            partial(choose, peer),
            folder,
            modules=(module, "site_funnel", "site_rows"),
            tables=(task.log, task.ads, task.visitors, task.offers),
            settings=(task.stages, task.sizes),
        )
        for peer, module in SITE_PEERS.items()
    }


def payouts(site: SiteRows) -> Floats:
    """Each candidate's payout: a ridge regression of its ad's log amounts, where they vary."""

    def columns(rows: pl.DataFrame) -> Floats:
        labels = (indicators(rows[name].to_numpy(), site.widths[name]) for name in site.labels)
        return side_by_side(*labels, np.log(rows[site.numbers].to_numpy())).toarray()

    amounts = site.candidates["bid"].to_numpy().copy()
    for (ad,), paid in site.log.filter(pl.col("revenue") > 0).group_by("ad"):
        offered = site.candidates["ad"] == ad
        if paid.height >= _FEW_PAYOUTS and paid["revenue"].n_unique() > 1 and offered.any():
            logged = np.log(paid["revenue"].to_numpy())
            model = RidgeCV(np.logspace(-3, 2, 6)).fit(columns(paid), logged)
            smearing = np.exp(logged - model.predict(columns(paid))).mean()
            predicted = model.predict(columns(site.candidates.filter(offered)))
            amounts[offered.to_numpy()] = smearing * np.exp(predicted)
    return amounts


def _slate_revenue(peer: str, site: SiteRows, stages: tuple[str, ...]) -> Callable[[Ints], Floats]:
    """The peer's revenue for slates [slate, position] of candidates' rows."""
    learn = import_module(f"benchmarks.peers.{SITE_PEERS[peer]}").learn
    clicks = learn(site, site.log, site.logged_context(), stages[0])
    paid_at = site.candidates["pays_on"].cast(pl.Enum(stages)).to_physical().to_numpy()
    per_click = payouts(site)
    for depth, stage in enumerate(stages[1:], start=1):
        model = learn(site, site.log.filter(pl.col(stages[depth - 1]) == 1), None, stage)
        per_click *= np.where(paid_at >= depth, model(np.arange(len(paid_at)), None), 1)

    def revenue(slates: Ints) -> Floats:
        slate, slot = np.nonzero(slates >= 0)
        if not len(slate):
            return np.zeros(len(slates))
        rows = slates[slate, slot]
        earned = clicks(rows, site.context(site.candidates, slates)) * per_click[rows]
        return np.bincount(slate, earned, len(slates))

    return revenue


def _search(revenue: Callable[[Ints], Floats], site: SiteRows, task: SiteTask) -> Ints:
    """Sort the offers by what each earns alone, then make exchanges."""
    visitors, candidates = task.visitors, site.candidates
    request = candidates["request"].replace_strict(visitors["request"], range(visitors.height))
    rows = np.full((visitors.height, site.widths["ad"]), -1)
    rows[request.to_numpy(), candidates["ad"].to_numpy()] = np.arange(candidates.height)
    alone = np.where(rows >= 0, revenue(np.arange(candidates.height)[:, None])[rows], -np.inf)

    pages = visitors["page"] if "page" in visitors else [*task.sizes] * visitors.height
    slots = max(map(max, task.sizes.values()))
    allows = np.array([np.isin(np.arange(slots) + 1, task.sizes[page]) for page in pages])
    tried = rows >= 0
    if not site.signals:  # With signals, a poor offer may earn its place by flattering the others.
        tried &= (-alone).argsort(1).argsort(1) < slots + _SHORTLIST

    def of_ads(requests: Ints, ads: Ints) -> Floats:
        return revenue(np.where(ads >= 0, rows[requests[:, None], ads], -1))

    return best_slates(alone, tried, allows, of_ads)
