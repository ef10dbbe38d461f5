"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple, Unpack

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnads.core.errors import InputError
from bnads.core.files import PathLike, replacing
from bnads.core.progress import Progress, quiet
from bnads.core.text import money
from bnads.evaluation.exposures import exposure
from bnads.evaluation.metrics import coverage, gini
from bnads.evaluation.offpolicy import evaluate
from bnads.evaluation.result import REORDERING, Evaluation
from bnads.evaluation.sections import span
from bnads.logs import LogKeywords, LogOptions, Source, Sources, read_rows
from bnads.model import Model
from bnads.network.description import NetworkView
from bnads.slates import Policy
from bnads.views import charts, curves
from bnads.views.entropy import Steps
from bnads.views.figures import SQUARE, WIDE, rendered
from bnads.views.network import curve_features
from bnads.views.pages import ad_panel, templates
from bnads.views.traffic import Traffic
from bnads.views.wheel import PAGE_ADS, Wheel, before_and_after

MOST_ADS = 1000  # that get a row and a panel
_SIGNAL_CHARTS, _CURVE_CHARTS = 8, 2
_FIRST_ADS = 15  # The others fold away, and their panels are compressed until one is opened.


@dataclass(frozen=True)
class Report:
    """A finished report, and the answer that it opens with."""

    html: str = field(repr=False)
    value: float  # revenue per request
    interval: tuple[float, float] | None
    evaluation: Evaluation | None = field(repr=False)  # None when no log was given

    def save(self, path: PathLike) -> None:
        """Write the HTML file, atomically."""
        with replacing(path) as scratch:
            scratch.write_text(self.html, encoding="utf-8")

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain data: the evaluation's figures, or else the forecast."""
        forecast = {"value": self.value, "interval": self.interval, "lift": None}
        return self.evaluation.to_dict() if self.evaluation else forecast

    def __str__(self) -> str:
        if self.evaluation:
            return self.evaluation.headline
        within = f" (90%: {span(self.interval, money)})" if self.interval else ""
        return f"The model forecasts {money(self.value)} per request{within}."

    def _repr_html_(self) -> str:
        frame = 'title="bnads report" style="width:100%;height:80vh;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.html)}"></iframe></div>'


class _Row(NamedTuple):
    view: NetworkView
    share: float  # of the forecast revenue
    panel: str


def report(
    model: Model,
    log: Sources | None = None,
    *,
    candidates: Source | None = None,
    policy: Policy | None = None,
    optimizer: str = "entropic",
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Report:
    """Describe a model, and with `log` what it would have earned there. `.save(path)` writes it.

    `candidates` are the offers of that log's requests, as in `evaluate`. The other keywords say
    how to read the log, as in `fit`.
    """
    if log is None and options:
        raise InputError(f"{min(options)} says how to read a log, but none is given (--log).")
    if log is None and candidates is not None:
        raise InputError("The offers are those of a log's requests, but none is given (--log).")
    evaluation = spread = None
    if log is not None:
        progress("loading the log")
        reading = LogOptions.of({**options, "ads": model.catalog})
        rows = read_rows(log, reading, layout=model.history.layout)
        evaluation = evaluate(
            model,
            rows,
            candidates=candidates,
            policy=policy,
            optimizer=optimizer,
            progress=progress,
            **options,
        )
        spread = exposure(rows, ads=model.catalog)
    progress("writing the report")
    traffic = Traffic(model, policy, optimizer)
    answer = evaluation or traffic
    figures = {"answer": answer, "evaluation": evaluation, "spread": spread, "traffic": traffic}
    parts = _segments(traffic) | _ads(traffic) | _charts(traffic, evaluation) | _curves(model)
    html = (
        templates()
        .get_template("report.html")
        .render(model=model, reordering=REORDERING, **figures, **parts)
    )
    return Report(html, answer.value, answer.interval, evaluation)


def _segments(traffic: Traffic) -> dict[str, Any]:
    """The segments, and the entropy graph of a visitor in each feature's most valuable one."""
    segments = traffic.segments()
    given = {
        feature: max(found, key=lambda segment: segment.share * segment.slate.total).label
        for feature, found in segments.items()
    }
    steps = Steps(
        traffic.model,
        traffic.planner,
        given,
        optimizer=traffic.optimizer,
        candidates=traffic.candidates,
    )
    return {
        "segments": segments,
        "steps": steps,
        "wheel": Wheel(steps, PAGE_ADS),
        "moments": before_and_after(steps),
    }


def _ads(traffic: Traffic) -> dict[str, Any]:
    """The ads that earn most, and then those that were logged most."""
    model, rows = traffic.model, []
    for ad in np.lexsort((-traffic.logged, -traffic.revenues))[:MOST_ADS]:
        view = model.describe(model.catalog.names[ad])
        rows.append(_Row(view, traffic.revenues[ad] / (traffic.value or 1), ad_panel(model, view)))
    folded = msgspec.json.encode([str(row.panel) for row in rows[_FIRST_ADS:]])
    return {
        "rows": rows,
        "first": _FIRST_ADS,
        "packed": base64.b64encode(gzip.compress(folded, 6, mtime=0)).decode(),
        "general": ad_panel(model, model.describe()),
    }


def _charts(traffic: Traffic, evaluation: Evaluation | None) -> dict[str, Any]:
    """The charts, and the figures that stand beside them."""
    impressions = {"As logged": traffic.logged, "With the model": traffic.shown}
    return {
        "positions": _chart(WIDE, charts.plot_positions, traffic.model),
        "falls": charts.position_falls(traffic.model),
        "calibration": list(_calibration(evaluation)) if evaluation else [],
        "exposure": {
            by: _chart(WIDE, charts.draw_exposure, traffic, by) for by in traffic.groupings
        },
        "evenness": [(name, coverage(n), gini(n)) for name, n in impressions.items() if n.any()],
    }


def _curves(model: Model) -> dict[str, Any]:
    """The general network's effects of signals, and the position curves that differ."""
    view, pages = model.describe(), model.pages
    effects = curves.signal_effects(view)
    features = dict.fromkeys([*([pages.feature] if pages else []), *curve_features(view)])
    return {
        "signal_effects": effects,
        "signal_charts": [
            (
                f"The {stage} rate by {one.feature}",
                _chart(SQUARE, curves.plot_signal, model, one.feature, stage),
            )
            for stage, one in effects[:_SIGNAL_CHARTS]
        ],
        "curves": {
            by: _chart(WIDE, curves.plot_position_curves, model, by)
            for by in list(features)[:_CURVE_CHARTS]
        },
    }


def _calibration(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Charts, each after what it shows."""
    for fit in evaluation.stages:
        chart = _chart(SQUARE, charts.plot_calibration, evaluation, fit.stage)
        yield f"Observed against predicted {fit.stage} rate", chart
    if evaluation.ads:
        chart = _chart(SQUARE, charts.plot_earnings, evaluation)
        yield "Earned against predicted revenue of each ad", chart


def _chart(inches: tuple[float, float], plot: Callable[..., Axes], *arguments: Any) -> str:
    """A chart as the address of an image that holds its own bytes."""
    figure = Figure(inches, layout="constrained")
    plot(*arguments, ax=figure.add_subplot())
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()
