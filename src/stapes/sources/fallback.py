"""The prepared form of a model where it can be had, and otherwise the published one."""

import logging
from typing import Protocol

from stapes.errors import ModelError
from stapes.protocols import LoadSettings
from stapes.sources.cache import Opened, Recipe, RememberedRefusalError, load_prepared

_log = logging.getLogger("stapes")


class FallibleRecipe(Recipe[Opened], Protocol[Opened]):
    def fall_back(self, reason: str) -> Opened:
        """Open the slower form, or raise if that cannot give what the settings ask for."""


def load_or_fall_back(recipe: FallibleRecipe[Opened], settings: LoadSettings) -> tuple[Opened, str | None]:
    """Return the model, and why it is the slower form if it is. The user hears of that when it is first found out."""
    is_news = False
    if not settings.accelerate:
        reason = "accelerate is off"
    elif not settings.on_cpu:
        reason = f"the prepared form does not run on {settings.providers[0]}"
    else:
        try:
            return load_prepared(recipe), None
        except ModelError as error:
            reason, is_news = str(error), not isinstance(error, RememberedRefusalError)
    opened = recipe.fall_back(reason)
    if is_news:
        _log.warning("This model runs more slowly than it could: %s", reason)
    return opened, reason
