"""The model and the policy being served, and their replacement while requests go on."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import bnads
from bnads.core.errors import BnadsError, PolicyError
from bnads.core.features import UNKNOWN, Given
from bnads.core.labels import fold
from bnads.model import Model
from bnads.service.settings import Settings
from bnads.slates import Policy
from bnads.slates.board import POSTERIOR_DRAWS

log = logging.getLogger("uvicorn.error")
Part = TypeVar("Part")

_QUICK_CELLS = 100_000  # placements x ads: about a quarter of a millisecond


class Serving:
    """One model under one policy, warmed so that no request waits for compiling or preparing."""

    def __init__(self, model: Model, policy: Policy, optimizer: str) -> None:
        self.model, self.policy, self.optimizer = model, policy, optimizer
        self.planner = model.planner(policy)
        self.versions = {"model_version": model.version, "policy_version": policy.version}
        names = (*policy.features, *model.forecaster.vocabulary.names)
        self._spelling = {fold(name): name for name in names}
        self._blank = dict.fromkeys(self._spelling.values())
        cells = len(self.planner.board.placements) * len(model.catalog)
        cells *= POSTERIOR_DRAWS if policy.explores else 1
        self._quick = cells <= _QUICK_CELLS and optimizer != "exact"
        typical = {feature.name: feature.labels[0] for feature in model.features}
        self.planner.slate(typical, optimizer=optimizer).to_dict(interval=False)

    def is_quick(self, given: Given) -> bool:
        """Whether a slate for this visitor needs no sum over unknown features, nor a solver."""
        if not self._quick:
            return False
        modelled = self.planner.rules.eligibility.modelled(given)
        return UNKNOWN not in self.model.forecaster.vocabulary.encode(modelled)[0].tolist()[0]

    def features(self, given: Given) -> Given:
        """What to log of a visitor: each feature of the model or the rules, and nothing else."""
        if given.keys() == self._blank.keys():
            return given
        spelt = {self._spelling.get(fold(name)): value for name, value in given.items()}
        return {name: spelt.get(name) for name in self._blank}


class Watched:
    """Holds the current `Serving`. A request reads it once, so a swap never splits a request."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loaded = self._seen = self._stamps()
        self.current = Serving(self._model(), self._policy(), settings.optimizer)
        self.stale = False

    def refresh(self) -> bool:
        """Load the files if they changed and have since kept still; say whether it tried."""
        before, self._seen = self._seen, self._stamps()
        if self._seen == self._loaded or self._seen != before:
            return False
        self._loaded, old = self._seen, self.current
        model, policy = _attempt(self._model), _attempt(self._changed_policy)
        new = _attempt(lambda: Serving(model or old.model, policy or old.policy, old.optimizer))
        self.current, self.stale = new or old, not (model and policy and new)
        log.info(
            "Serving model %(model_version)s, policy %(policy_version)s", self.current.versions
        )
        return True

    def _model(self) -> Model:
        model = bnads.load(self._settings.model)
        return model.with_ads(self._settings.ads) if self._settings.ads else model

    def _policy(self) -> Policy:
        settings = self._settings
        policy = Policy.load(settings.policy) if settings.policy else Policy()
        return policy.resized(settings.min_ads, settings.max_ads)

    def _changed_policy(self) -> Policy:
        policy, path = self._policy(), self._settings.policy
        if path and not Path(path).stat().st_size and policy != self.current.policy:
            raise PolicyError(f"{path} is empty. To drop every rule, leave a comment in it.")
        return policy

    def _stamps(self) -> list[tuple[int, int, int] | None]:
        paths = self._settings.model, self._settings.policy, self._settings.ads
        return [_stamp(Path(path)) for path in paths if path]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _attempt(load: Callable[[], Part]) -> Part | None:
    try:
        return load()
    except Exception as error:  # Whatever is wrong with a new file, the old one keeps serving.
        log.error("Keeping what was served: %s", error, exc_info=not isinstance(error, BnadsError))
        return None
