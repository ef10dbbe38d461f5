"""Replacing the model and the policy while requests go on."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import bnads
from bnads.core.errors import BnadsError, PolicyError
from bnads.model import Model
from bnads.service.decisions import Serving
from bnads.service.settings import Settings
from bnads.slates import Policy

log = logging.getLogger("uvicorn.error")
Part = TypeVar("Part")


class Watched:
    """Holds the current `Serving`. A request reads it once, so a swap never splits a request."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loaded = self._seen = self._stamps()
        self.current = Serving(self._model(), self._policy(), settings)
        self.stale = False

    def refresh(self) -> bool:
        """Load the files if they changed and have since kept still; say whether it tried."""
        before, self._seen = self._seen, self._stamps()
        if self._seen == self._loaded or self._seen != before:
            return False
        self._loaded, old = self._seen, self.current
        model, policy = _attempt(self._model), _attempt(self._changed_policy)
        self.stale = True
        # A file that is bad, or does not fit the other, must not hold back a good one.
        for one, other in ((model, policy), (model, old.policy), (old.model, policy)):
            if one and other and (new := _attempt(partial(Serving, one, other, self._settings))):
                self.current, self.stale = new, (one, other) != (model, policy)
                break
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
