"""What the report and the explorer share: templates, styles, and an ad's panel."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bnads.core.errors import listed
from bnads.core.text import money, percent
from bnads.evaluation.sections import change, span
from bnads.model import Model
from bnads.network.description import NetworkView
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
    return Markup(template.render(view=view, diagram=diagram, notes=notes))
