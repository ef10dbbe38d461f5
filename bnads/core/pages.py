"""Pages: the templates of a site's lists, each with its own ads and sizes."""

import msgspec


class Page(msgspec.Struct, frozen=True):
    """What the log shows on one page."""

    name: str  # a label of the pages' feature
    sizes: tuple[int, ...]
    ads: tuple[str, ...]
    categories: tuple[str, ...]  # of those ads, folded


class Pages(msgspec.Struct, frozen=True):
    """The feature that names the page, and each page that the log holds."""

    feature: str
    pages: tuple[Page, ...]
