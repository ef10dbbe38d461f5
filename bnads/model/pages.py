"""What a log shows on each of its pages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bnads.core.labels import BLANK, OTHER, fold, is_masked
from bnads.core.pages import Page, Pages

if TYPE_CHECKING:
    from bnads.core.catalog import Catalog
    from bnads.logs import History


def pages_of(history: History, catalog: Catalog) -> Pages | None:
    """Each page's sizes and ads; None without pages. A blank or a stray value is not a page."""
    if (feature := history.layout.page) is None:
        return None
    shown = history.rows.select(f"x:{feature}", "ad_count", "ad").unique()
    pages = []
    for (name,), rows in shown.partition_by(f"x:{feature}", as_dict=True).items():
        if name not in (None, BLANK, OTHER) and not is_masked(name):
            ads = sorted(set(rows["ad"]))
            categories = {fold(catalog[ad].category or "") for ad in ads if ad in catalog} - {""}
            sizes = sorted(set(rows["ad_count"]))
            pages.append(Page(name, tuple(sizes), tuple(ads), tuple(sorted(categories))))
    return Pages(feature, tuple(sorted(pages, key=lambda page: page.name))) if pages else None
