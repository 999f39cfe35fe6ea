"""The statistics core. Every function takes one data set or, with leading axes, a block of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcstudy.stats.models import *  # noqa: F403
    from mcstudy.stats.panel import *  # noqa: F403
    from mcstudy.stats.regression import *  # noqa: F403
    from mcstudy.stats.resampling import *  # noqa: F403
    from mcstudy.stats.selection import *  # noqa: F403
    from mcstudy.stats.smoothing import *  # noqa: F403
    from mcstudy.stats.systems import *  # noqa: F403
    from mcstudy.stats.testing import *  # noqa: F403
    from mcstudy.stats.validation import *  # noqa: F403
else:
    # Each area loads a module when one of its names is first used, which keeps start-up short.
    _AREAS = "models panel regression resampling selection smoothing systems testing validation"
    _HOMES = {
        name: area
        for area in (import_module(f"{__name__}.{each}") for each in _AREAS.split())
        for name in area.__all__
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_HOMES[name], name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
