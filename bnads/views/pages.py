"""What the report and the explorer share: templates, styles, and an ad's panel."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import structs

from bnads.core.errors import listed
from bnads.core.text import money, percent
from bnads.evaluation.sections import change, span
from bnads.model import Model
from bnads.network.description import Driver, NetworkView
from bnads.views import palette
from bnads.views.diagram import cut
from bnads.views.network import brief_diagram, first_stage_notes
from bnads.views.svg import stylesheet, svg


@cache
def templates() -> Environment:
    """The package's templates. Whatever is put in them is escaped."""
    environment = Environment(
        loader=PackageLoader("bnads.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "money": money, "percent": percent, "listed": listed, "cut": cut, "svg": svg,
        "count": "{:,.0f}".format, "span": span, "change": change,
    }  # fmt: skip
    environment.globals |= {
        "palette": palette,
        "styles": stylesheet(),
        "money": money,
        "change": change,
    }
    return environment


def ad_panel(model: Model, view: NetworkView) -> Markup:
    """A network and its drivers in words, as HTML."""
    template = templates().get_template("ad.html")
    diagram, notes = brief_diagram(model, view), first_stage_notes(view)
    return Markup(template.render(view=_on_own_pages(model, view), diagram=diagram, notes=notes))


def _on_own_pages(model: Model, view: NetworkView) -> NetworkView:
    """The view without the ad's rates on pages that do not show it."""
    router = model.planner().router
    if router.feature is None or view.ad is None or view.ad.name not in model.catalog:
        return view
    ad = model.catalog.index(view.ad.name)
    own = {
        p for p, scope in zip(router.page_names, router.scopes, strict=False) if scope.on_page[ad]
    }

    def narrowed(drivers: Iterable[Driver]) -> Iterator[Driver]:
        for driver in drivers:
            if driver.feature != router.feature:
                yield driver
            elif len(own) > 1:
                yield structs.replace(
                    driver, rates={p: r for p, r in driver.rates.items() if p in own}
                )

    stages = (structs.replace(at, drivers=tuple(narrowed(at.drivers))) for at in view.stages)
    return replace(view, stages=tuple(stages))
