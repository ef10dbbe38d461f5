"""Off-policy evaluation against the truth of simulated sites with signals and pages."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import bnads
from bnads.evaluation.result import Evaluation
from bnads.simulation.sites.requests import Requests
from bnads.simulation.sites.site import Site

Run = tuple[Evaluation, float, float]  # and the true values of its policy and of the logged one


def log_with_offers(site: Site, count: int, **options: float) -> tuple[pl.DataFrame, Requests]:
    """A log, and its requests with every offer."""
    log = site.log(count, **options)
    return log, _shown(log)._replace(offers=site.offers(count, **options))


def logged_value(site: Site, log: pl.DataFrame) -> float:
    """The true revenue per request of a log's own slates."""
    request = log["request"].rle_id().to_numpy()
    slates = np.full((request.max() + 1, log["position"].max()), -1)
    slates[request, log["position"] - 1] = [site.catalog.index(ad) for ad in log["ad"]]
    return site.value(_shown(log), slates).mean()


def policy_value(site: Site, model: bnads.Model, requests: Requests) -> float:
    """The true revenue per request of the model's choice among the offers."""
    slates = model.planner().slates(requests.visitors, candidates=requests.offers)
    return site.value(requests, slates.ads).mean()


def reordered_value(site: Site, model: bnads.Model, log: pl.DataFrame) -> float:
    """The true revenue per request of the logged slates, in the model's order."""
    values = []
    for (size,), rows in log.group_by("ad_count"):
        shown, planner = _shown(rows), model.planner(bnads.Policy(min_ads=size, max_ads=size))
        slates = planner.slates(shown.visitors, candidates=shown.offers)
        values.append(site.value(shown, slates.ads))
    return np.concatenate(values).mean()


def with_offers(
    site: Site, model: bnads.Model, requests: int, seeds: range, drop: tuple[str, ...] = ()
) -> Iterator[Run]:
    for seed in seeds:
        log, asked = log_with_offers(site, requests, seed=seed)
        result = bnads.evaluate(model, log.drop(drop), candidates=asked.offers)
        yield result, policy_value(site, model, asked), logged_value(site, log)


def without_offers(site: Site, model: bnads.Model, requests: int, seeds: range) -> Iterator[Run]:
    for seed in seeds:
        log = site.log(requests, seed=seed)
        if site.traits.signals:
            truth = reordered_value(site, model, log)
        else:
            truth = policy_value(site, model, site.requests(requests, seed))
        yield bnads.evaluate(model, log), truth, logged_value(site, log)


def _shown(log: pl.DataFrame) -> Requests:
    offers = log.select("request", "ad", "^(preapproved|apr)$")
    return Requests(log.filter(position=1).drop(offers.columns[1:]), offers)
