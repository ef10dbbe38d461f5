"""Prometheus metrics. With several workers, each answers for all."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.00005, 0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    """No label takes a caller's text, so the number of series is bounded."""

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self.decisions = Histogram(
            "bnads_decision_seconds",
            "Time to choose and log a slate",
            buckets=_SECONDS,
            registry=own,
        )
        self.revenue = Counter("bnads_expected_revenue", "Of the slates served", registry=own)
        self.explored = Counter("bnads_explored_slates", "Slates that explored", registry=own)
        self.empty = Counter("bnads_empty_slates", "Requests shown no ad", registry=own)
        self.events = Counter("bnads_events", "Events, repeats too", ["event"], registry=own)
        self.failures = Counter("bnads_failures", "Requests that failed", ["status"], registry=own)
        self.reloads = Counter("bnads_reloads", "Replaced files seen", ["result"], registry=own)

    def text(self) -> bytes:
        """Every metric, in Prometheus's text format."""
        registry = self._registry
        if SHARED_FOLDER_VARIABLE in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)
        return generate_latest(registry)
