"""The Model that users hold. It joins logs, learning, networks and slates."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from msgspec.structs import replace

from bnads import logs
from bnads.core.catalog import Ad, Catalog
from bnads.core.errors import InputError
from bnads.core.files import PathLike
from bnads.core.labels import as_text
from bnads.core.progress import Progress, quiet
from bnads.learning.expert import Expert
from bnads.logs import FeatureSpec, Layout, LogKeywords, LogOptions, Summary
from bnads.model import storage
from bnads.model.content import Content, Settings
from bnads.model.fitting import catalog_of, fit_content
from bnads.network.archive import Archive, fingerprint
from bnads.network.description import NetworkView, describe
from bnads.network.export import to_pgmpy, write_xmlbif
from bnads.network.networks import Networks
from bnads.network.overview import Overview
from bnads.network.tables import network_nodes
from bnads.slates import Planner, Policy, Slate

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from pgmpy.models import DiscreteBayesianNetwork

    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster
    from bnads.core.signals import GivenSignals
    from bnads.logs import History, Source, Sources
    from bnads.slates.explanation import Explanation
    from bnads.slates.requests import Seed

_PLANNERS = 32  # policies kept prepared


class Model:
    """Fitted networks and the catalog that they serve. No method changes a model.

    Get one from `bnads.fit` or `bnads.load`.
    """

    def __init__(self, content: Content, history: Callable[[], History]) -> None:
        self.content, self._read_history = content, history
        self.networks = Networks(content.parameters)
        self.forecaster: Forecaster = self.networks
        self.catalog = Catalog(content.ads)
        self.stages, self.features = content.parameters.stages, content.parameters.features
        known = content.parameters.placement.known
        self.sizes = tuple(sorted({placement.ad_count for placement in known})) or (1,)
        self.pages = content.pages
        self._planners: dict[Policy | None, Planner] = {}

    def slate(
        self,
        given: Given | None = None,
        *,
        policy: Policy | None = None,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Mapping[str, float] | None = None,
        signals: GivenSignals | None = None,
        seed: Seed = None,
    ) -> Slate:
        """The best slate for one visitor. Features and signals left out are summed over.

        `optimizer` is "entropic", "exact" or "slot". `candidates`, `bids` and `signals`, as in
        {"gold": {"apr": 19.9}}, hold for this request only. `seed` matters only to a policy that
        explores.
        """
        return self.planner(policy).slate(
            given, optimizer=optimizer, candidates=candidates, bids=bids, signals=signals, seed=seed
        )

    def slates(
        self,
        visitors: Source,
        *,
        policy: Policy | None = None,
        optimizer: str = "entropic",
        candidates: Iterable[str] | Source | None = None,
        bids: Mapping[str, float] | None = None,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """The best slate for each row of a table or file: columns ad_1 to ad_K, and total.

        `candidates` is a list of ads, or a table or file of offers with a row a candidate:
        `request`, `ad`, any signals and optionally `bid`. Then `visitors` has `request` too.
        Notices, such as labels that were never seen, are in the result's `attrs["notices"]`.
        """
        import pandas as pd

        table, among = self.read_requests(visitors, candidates)
        slates = self.planner(policy).slates(
            table, optimizer=optimizer, candidates=among, bids=bids, seed=seed
        )
        frame = slates.to_frame().to_pandas()
        frame.attrs["notices"] = slates.notices
        if isinstance(visitors, pd.DataFrame):
            frame.index = visitors.index
        return frame

    def read_requests(
        self, visitors: Source, candidates: Iterable[str] | Source | None = None
    ) -> tuple[pl.DataFrame, Iterable[str] | pl.DataFrame | None]:
        """Visitors and candidates as a planner takes them. Columns may be named as in the log."""
        roles, among = self.summary.roles, cast("Any", candidates)
        table = logs.read_visitors(visitors, self.features, columns=roles)
        # A lone ad's name is a mistake for a list, which the planner points out.
        is_path = isinstance(among, str | os.PathLike) and among not in self.catalog
        if is_path or hasattr(type(among), "columns"):
            among = logs.read_offers(among, self.forecaster.signals.features, columns=roles)
        return table, among

    def revenue(
        self,
        ads: Iterable[str],
        given: Given | None = None,
        *,
        bids: Mapping[str, float] | None = None,
        signals: GivenSignals | None = None,
    ) -> Slate:
        """What a slate of your own, first position first, is expected to earn."""
        return self.planner().revenue(ads, given, bids=bids, signals=signals)

    def explain(
        self,
        given: Given | None = None,
        *,
        policy: Policy | None = None,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Mapping[str, float] | None = None,
        signals: GivenSignals | None = None,
    ) -> Explanation:
        """Each decision behind the best slate, and why every other ad is out."""
        return self.planner(policy).explain(
            given, optimizer=optimizer, candidates=candidates, bids=bids, signals=signals
        )

    def planner(self, policy: Policy | None = None) -> Planner:
        """The catalog and a policy, prepared for many requests."""
        try:
            return self._planners[policy]
        except (KeyError, TypeError):
            planner = Planner(self.forecaster, self.catalog, policy, self.sizes, self.pages)
        if len(self._planners) >= _PLANNERS:
            self._planners.clear()
        return self._planners.setdefault(policy, planner)

    def describe(self, ad: str | None = None) -> NetworkView:
        """One ad's network, or the general one, in words and numbers."""
        return describe(self.networks, self._ad(ad))

    def network(
        self,
        ad: str | None = None,
        given: Given | None = None,
        *,
        signals: GivenSignals | None = None,
        slate: Iterable[str] | None = None,
    ) -> DiscreteBayesianNetwork:
        """One ad's network, or the general one, with full tables.

        `given` and `signals` fix features and signals first. `slate` names the ad's neighbours.
        """
        return to_pgmpy(network_nodes(self.networks, self._ad(ad), given, signals, slate))

    def export(
        self,
        path: PathLike,
        ad: str | None = None,
        given: Given | None = None,
        *,
        signals: GivenSignals | None = None,
        slate: Iterable[str] | None = None,
    ) -> None:
        """Write `network(ad, given)` as XMLBIF, which pgmpy and pyAgrum (as .bifxml) open."""
        nodes = network_nodes(self.networks, self._ad(ad), given, signals, slate)
        write_xmlbif(nodes, "general" if ad is None else str(ad), path)

    def update(
        self,
        log: Sources | None = None,
        *,
        ads: Source | Catalog | None = None,
        restate: bool = False,
        half_life: float | None = None,
        progress: Progress = quiet,
        **options: Unpack[LogKeywords],
    ) -> Model:
        """A new model, equal to one fit on this model's logs and `log`.

        With `restate`, the days in `log` replace those days. `ads` and `half_life` replace the
        model's, which otherwise stay.
        """
        settings = self.content.settings
        if half_life is not None:
            settings = Settings(settings.expert, half_life, settings.catalog_given)
        if ads is None and settings.catalog_given:
            ads = self.catalog
        history, reading = self.history, LogOptions.of({**options, "ads": ads})
        if log is not None:
            history = logs.update_history(history, log, reading, restate=restate, progress=progress)
        elif reading.outcomes is not None:
            raise InputError(
                "Outcomes alone cannot update a model, which keeps no click ids. Give those days' "
                "impressions with them, and restate the days (--restate)."
            )
        return fit_history(history, ads, settings, progress, reading.decimal)

    def refit(self, history: History) -> Model:
        """A model with this one's catalog and settings, fitted on another history."""
        return fit_history(history, self.catalog, self.content.settings)

    def with_ads(self, ads: Source | Catalog, *, decimal: str | None = None) -> Self:
        """The same networks under another catalog: new bids, and ads that come and go."""
        settings = replace(self.content.settings, catalog_given=True)
        layout = Layout(self.stages, roles=self.summary.roles)
        catalog = catalog_of(ads, layout, decimal, self.content.parameters.attributes.features)
        return self._with(replace(self.content, ads=catalog.ads, settings=settings))

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically."""
        storage.write_model(path, self.content, self._members())

    @classmethod
    def from_archive(cls, archive: Archive) -> Model:
        """The model in an open file. Its history is read only when something needs it."""
        return Model(storage.read_content(archive), lambda: storage.read_history(archive))

    @cached_property
    def history(self) -> History:
        """The logs so far, which updates add to."""
        return self._read_history()

    @property
    def totals(self) -> dict[str, int | float]:
        """Impressions and each stage's events, as the log states them."""
        return dict(self.summary.totals)

    @property
    def summary(self) -> Summary:
        """What reading the log found."""
        return self.content.summary

    @cached_property
    def overview(self) -> Overview:
        """What the model read, learned and could not tell. Printing the model shows this."""
        return Overview(
            self.networks,
            self.catalog,
            self.summary,
            self.content.positions,
            self.version,
            self.content.settings.notes(self.summary),
        )

    @cached_property
    def version(self) -> str:
        """A short hash of the networks, the catalog and any pages."""
        parts = self.content.parameters, self.content.ads
        return fingerprint((*parts, self.pages) if self.pages else parts)

    def __repr__(self) -> str:
        funnel = " -> ".join(self.stages)
        return f"<bnads.Model: {len(self.catalog)} ads, {len(self.features)} features, {funnel}>"

    def __str__(self) -> str:
        return str(self.overview)

    def _repr_html_(self) -> str:
        return self.overview._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.content, self.history)

    def _with(self, content: Content) -> Self:
        """This model with other content. A subclass keeps its own parts."""
        return type(self)(content, lambda: self.history)

    def _members(self) -> dict[str, bytes]:
        """What the file holds beside the content."""
        return storage.history_members(self.history)

    def _ad(self, name: str | None) -> Ad | None:
        """A catalog ad, or one that was logged and is not served, and so pays nothing."""
        if name is None:
            return None
        unserved = Ad(as_text(name), 0.0, self.stages[-1])
        return (
            self.catalog[name]
            if name in self.catalog or self.networks.is_new(unserved)
            else unserved
        )


def fit(
    log: Sources | None = None,
    ads: Source | Catalog | None = None,
    *,
    expert: PathLike | None = None,
    half_life: float | None = None,
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Model:
    """Learn a network per ad from a log: files, globs or DataFrames, a row an impression.

    `ads` is the catalog. `expert` is a TOML file of beliefs and constraints; with one, the log may
    be left out. With `half_life`, a day's weight halves for each so many days of age. The other
    keywords, such as `columns`, `stages` and `features`, are those of `bnads.logs.LogOptions`.
    """
    beliefs = Expert() if expert is None else Expert.load(expert)
    settings = Settings(beliefs, half_life)
    declared = [FeatureSpec(*feature) for feature in sorted(beliefs.features.items())]
    reading = LogOptions.of({**options, "declared": declared, "barred": beliefs.bar, "ads": ads})
    if log is not None:
        history = logs.count_log(log, reading, progress=progress)
    elif beliefs.rates and ads is not None:
        history = logs.History.empty(beliefs.rates, declared)
    else:
        raise InputError("Give a log, or else both an expert's rates and a catalog of ads.")
    return fit_history(history, ads, settings, progress, reading.decimal)


def fit_history(
    history: History,
    ads: Source | Catalog | None = None,
    settings: Settings | None = None,
    progress: Progress = quiet,
    decimal: str | None = None,
) -> Model:
    """Learn from a log that has been read."""
    return _rebuilt(fit_content(history, ads, settings or Settings(), progress, decimal), history)


def _rebuilt(content: Content, history: History) -> Model:
    return Model(content, lambda: history)
