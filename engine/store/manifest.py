"""manifest.json: what a results folder holds and how it was made. It is only ever read as plain data."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcstudy.errors import StudyError

FORMAT = 1


@dataclass
class Manifest:
    study: dict[str, Any]  # name, origin, docstring, functions, parameters
    config: dict[str, Any]  # the last run's, resolved
    command: str
    versions: dict[str, str]
    timings: list[dict[str, Any]] = field(default_factory=list)  # one entry for each run that computed
    requested: dict[str, int] = field(
        default_factory=dict
    )  # by method: replications × variants of the last run
    unrequested: dict[str, int] = field(default_factory=dict)  # those stored beyond that
    complete: bool = False
    parts: list[str] = field(default_factory=list)  # only to notice a lost file: the parts record progress

    def encode(self) -> bytes:
        return json.dumps({"format_version": FORMAT, **vars(self)}, indent=1).encode()

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            fields = json.loads(path.read_bytes())
            check_format(fields["format_version"], path)
            return cls(**{each.name: fields[each.name] for each in dataclasses.fields(cls)})
        except NewerFormat:
            raise
        except (ValueError, KeyError, TypeError):
            raise StudyError(
                f"{path} is damaged or not mcstudy's; running the study again rewrites it"
            ) from None


class NewerFormat(StudyError):
    pass


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise NewerFormat(
            f"{path} has format version {version}, and this mcstudy reads up to {FORMAT}; upgrade it"
        )
