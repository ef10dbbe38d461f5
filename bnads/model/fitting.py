"""From a history, a catalog and settings to a model's content."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from bnads import logs
from bnads.core.catalog import IMPRESSION, Catalog
from bnads.core.errors import InputError, unknown_name
from bnads.core.progress import Progress
from bnads.model.content import Content, Settings
from bnads.model.pages import pages_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from bnads.core.features import Feature
    from bnads.logs import History, Layout, Source


def fit_content(
    history: History,
    ads: Source | Catalog | None,
    settings: Settings,
    progress: Progress,
    decimal: str | None,
) -> Content:
    """Learn the networks. With no `ads`, the catalog is that of the log."""
    settings = replace(settings, catalog_given=ads is not None)
    layout, cells = history.layout, history.cells
    catalog = logs.default_catalog(history) if ads is None else catalog_of(ads, layout, decimal)
    if settings.half_life and cells.height and cells["day"].is_null().all():
        raise InputError("A half-life needs dates. Name their column with --column time=NAME.")
    progress("loading pgmpy")
    from bnads.learning.diagnostics import diagnose_positions
    from bnads.learning.learn import learn

    parameters = learn(history, catalog, settings.expert, settings.half_life, progress)
    positions = diagnose_positions(history, parameters.ads[parameters.modelled :])
    pages = pages_of(history, catalog)
    return Content(parameters, catalog.ads, settings, history.summary, positions, pages)


def catalog_of(
    ads: Source | Catalog, layout: Layout, decimal: str | None, attributes: Iterable[Feature] = ()
) -> Catalog:
    """A catalog whose ads pay on stages of this layout. `attributes` are those learned already."""
    if isinstance(ads, Catalog):
        for stage in {ad.pays_on for ad in ads} - {IMPRESSION, *layout.stages}:
            raise InputError(f"In the catalog: {unknown_name('stage', stage, layout.stages)}")
        return ads
    return logs.read_catalog(
        ads, layout.stages, columns=layout.roles, decimal=decimal, attributes=attributes
    )
