"""What a report says about a study besides its numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StudyFunction:
    name: str
    role: str  # setup, generate, step, method or truth
    doc: str = ""


@dataclass(frozen=True)
class Message:
    """An error or warning, and how many rows carry it."""

    kind: str  # error or warning
    method: str
    text: str
    count: int


@dataclass(frozen=True)
class Description:
    name: str = "Simulation study"
    doc: str = ""
    functions: Sequence[StudyFunction] = ()
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    messages: Sequence[Message] = ()
