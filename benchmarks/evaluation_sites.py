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


def site_runs(site: Site, model: bnads.Model, count: int, seed: int) -> Iterator[tuple[str, Run]]:
    """Each way to evaluate the model on one log, by name."""
    log, requests = log_with_offers(site, count, seed=seed)
    own, logged = policy_value(site, model, requests), logged_value(site, log)
    if not site.traits.signals:
        yield "Pages alone", (bnads.evaluate(model, log), own, logged)
        return
    logs = {"With offers": log, "With offers, propensities estimated": log.drop("propensity")}
    for name, rows in logs.items():
        yield name, (bnads.evaluate(model, rows, candidates=requests.offers), own, logged)
    yield "Reordering", (bnads.evaluate(model, log), reordered_value(site, model, log), logged)


def _shown(log: pl.DataFrame) -> Requests:
    offers = log.select("request", "ad", "^(preapproved|apr)$")
    return Requests(log.filter(position=1).drop(offers.columns[1:]), offers)
