"""Sending each request to its page, and telling apart what the model and the rules read of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.errors import PolicyError, QueryError, listed, unknown_name
from bnads.core.features import UNKNOWN, Feature, Vocabulary
from bnads.core.labels import fold
from bnads.slates.rules.eligibility import ad_index, key_of
from bnads.slates.rules.policy import EVERY_AD, PAGE_ADS, Policy, naming_page
from bnads.slates.scope import Scope

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Bools, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster, Visitors
    from bnads.core.pages import Pages

PAGE = "page"  # what a request may call the pages' feature, whatever the log called it


class Router:
    """`scopes` has one for each page, and last the one for requests with no known page."""

    def __init__(
        self, forecaster: Forecaster, catalog: Catalog, policy: Policy, sizes: Iterable[int],
        pages: Pages | None,
    ) -> None:  # fmt: skip
        self.forecaster, self.catalog, self.policy = forecaster, catalog, policy
        self.feature = pages.feature if pages else None
        self.page_names = tuple(page.name for page in pages.pages) if pages else ()
        self._check_page_names()
        general = Scope(forecaster, catalog, policy.on_page(None), sizes)
        self.scopes = [*(self._page_scopes(pages) if pages else ()), general]
        vocabulary, signals = forecaster.vocabulary, forecaster.signals
        modelled = set(map(fold, (*vocabulary.names, *signals.names)))
        self.ruled = set(map(fold, policy.features))
        self._unmodelled = {*self.ruled, *([fold(pages.feature)] if pages else ())} - modelled
        self._pages = Vocabulary([Feature(self.feature or PAGE, self.page_names)])
        self._by_name = dict(zip(self.page_names, self.scopes, strict=False))
        self._spellings = [fold(self.feature or PAGE), *(() if PAGE in modelled else [PAGE])]
        # A rule may call the page `page` too.
        self._copies_page = PAGE in self.ruled - modelled and fold(self.feature or PAGE) != PAGE
        self._no_page = (
            f"No known {self.feature} is given, so every ad and size is allowed. "
            f"The pages are {listed(self.page_names)}."
        )

    def route(self, given: Given | None) -> tuple[Given, Scope, tuple[str, ...]]:
        """`given` with the page under its feature's name; the page's scope; and notices."""
        given = {} if given is None else given
        if self.feature is None or not hasattr(given, "items"):
            return given, self.scopes[-1], ()
        page = given.get(self.feature)
        if type(page) is str and page in self._by_name and not self._copies_page:
            return given, self._by_name[page], ()
        if (name := self._page_among(given)) not in (None, self.feature):
            given = {self.feature if n == name else n: value for n, value in given.items()}
        if self._copies_page and PAGE not in map(key_of, given):
            given = {**given, PAGE: given.get(self.feature)}
        state = self._pages.encode({self.feature: given.get(self.feature)})[0].item()
        return given, self.scopes[state], (self._no_page,) if state == UNKNOWN else ()

    def route_table(self, visitors: pl.DataFrame) -> tuple[pl.DataFrame, Ints, tuple[str, ...]]:
        """The same for a table, with each row's index into `scopes`."""
        if self.feature is None:
            return visitors, np.zeros(visitors.height, np.intp), ()
        if self.feature not in visitors.columns and (name := self._page_among(visitors.columns)):
            visitors = visitors.rename({name: self.feature})
        names = visitors.columns
        if self._copies_page and self.feature in names and PAGE not in map(key_of, names):
            visitors = visitors.with_columns(visitors[self.feature].alias(PAGE))
        states = self._pages.encode_table(visitors)[0][:, 0]
        lost = np.count_nonzero(states == UNKNOWN)
        notices = (f"For {lost:,} of {len(states):,} visitors: {self._no_page}",) if lost else ()
        return visitors, states % len(self.scopes), notices

    def encode(self, given: Given) -> tuple[Visitors, tuple[str, ...]]:
        """A routed visitor in the model's coding, without what only pages and rules read."""
        if self._unmodelled and hasattr(given, "items"):
            given = {n: value for n, value in given.items() if key_of(n) not in self._unmodelled}
        try:
            return self.forecaster.vocabulary.encode(given)
        except QueryError:
            signals = set(map(fold, self.forecaster.signals.names))
            for name in given if hasattr(given, "items") else ():
                if key_of(name) in signals:
                    raise QueryError(
                        f"{name} is a signal, which each ad has its own value of. Give it in "
                        f"`signals`, or as --signal AD:{name}=VALUE."
                    ) from None
            raise

    def _page_among(self, names: Iterable[str]) -> str | None:
        """The name that gives the page. Beside the feature's own, `page` is something else."""
        for spelling in self._spellings:
            if len(found := [name for name in names if key_of(name) == spelling]) > 1:
                raise QueryError(f"The page is given twice, as {found[0]!r} and {found[1]!r}.")
            if found:
                return found[0]
        return None

    def _check_page_names(self) -> None:
        for name in self.policy.pages:
            if not self.page_names:
                raise PolicyError(
                    f"The policy has settings for the page {name!r}, but the model has no pages. "
                    "Fit it with --column page=NAME."
                )
            if fold(name) not in map(fold, self.page_names):
                raise PolicyError(f"pages: {unknown_name('page', name, self.page_names)}")

    def _page_scopes(self, pages: Pages) -> Iterator[Scope]:
        catalog, policy = self.catalog, self.policy
        for page, on_page in zip(pages.pages, _default_ads(pages, catalog), strict=True):
            with naming_page(page.name):
                if (names := policy.ads_on(page.name)) is not None:
                    on_page = np.full(len(catalog), EVERY_AD in names)
                    on_page[[ad_index(catalog, n, PAGE_ADS) for n in names if n != EVERY_AD]] = True
                scope = Scope(
                    self.forecaster, catalog, policy.on_page(page.name), page.sizes, on_page
                )
            yield scope


def _default_ads(pages: Pages, catalog: Catalog) -> Bools:
    """Each page's logged ads and the new ads of its categories, [page, ad]."""
    logged = np.zeros((len(pages.pages), len(catalog)), bool)
    categories = np.array([fold(ad.category or "") for ad in catalog], str)
    alike = np.zeros_like(logged)
    for row, page in enumerate(pages.pages):
        logged[row, [ad for ad in map(catalog.find, page.ads) if ad is not None]] = True
        # The catalog may have been replaced since the fit, so its categories count too.
        shown = {*page.categories, *categories[logged[row]].tolist()} - {""}
        alike[row] = np.isin(categories, list(shown))
    new = ~logged.any(axis=0)
    return logged | (new & (alike | ~alike.any(axis=0)))
