"""A run as it was asked for, checked before any work starts."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcstudy.run.config import Config, Source, compose
from mcstudy.run.plan import Plan, make_plan
from mcstudy.run.settings import Settings, check_settings
from mcstudy.run.spans import share_of
from mcstudy.study.fingerprint import digest
from mcstudy.study.loading import LoadedStudy, load_study


@dataclass(frozen=True)
class Request:
    config: Config
    study: LoadedStudy
    settings: Settings
    plan: Plan
    command: str

    @functools.cached_property
    def wanted(self) -> dict[str, range]:
        """Each scenario's replications."""
        count, shard = self.settings.replications, self.settings.shard
        numbers = {scenario: i for i, scenario in enumerate(sorted(self.plan.scenarios))}
        return {scenario: share_of(count, numbers[scenario], shard) for scenario in self.plan.scenarios}

    def resolved(self) -> dict[str, Any]:
        """The composed config as plain data."""
        grid = [
            sorted(
                (s, sorted((m, sorted(v)) for m, v in own.items())) for s, own in self.plan.scenarios.items()
            )
        ]
        return {
            "study": self.study.origin or self.study.name,
            **self.settings.as_data(),
            "parameters": self.plan.values,
            "scenarios": len(self.plan.scenarios),
            "grid_digest": digest(repr(grid)),
        }


def make_request(source: Source, overrides: Mapping[str, Any], command: str) -> Request:
    config = compose(source, overrides)
    study = load_study(config.study)
    given = dict(config.settings)
    if "replications" in overrides and isinstance(given["until"], dict) and not _sets_maximum(overrides):
        given["until"] = {**given["until"], "max": given["replications"]}
    settings = check_settings(given, study)
    return Request(
        config, study, settings, make_plan(config, study, settings.methods, len(settings.seeds)), command
    )


def _sets_maximum(overrides: Mapping[str, Any]) -> bool:
    return "until.max" in overrides or "max" in (overrides.get("until") or {})
