"""What passes between the parent and a worker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from mcstudy.run.blocks import Blocks
from mcstudy.store.part import Layout, Part

if TYPE_CHECKING:
    from mcstudy.store.parquet import Encoded
    from mcstudy.study.program import Program

Variants = dict[str, tuple[str, ...]]  # by method, as canonical text
Site = tuple[int, int, int]  # a call: the function with its arguments, its first replication, its rows


class Span(NamedTuple):
    """Replications `start:stop` of one scenario, for some methods and variants."""

    seed: int
    scenario: str
    variants: Variants
    start: int
    stop: int


class Failure(NamedTuple):
    function: str
    message: str
    timeout: float | None = None

    @property
    def is_out_of_memory(self) -> bool:
        return "MemoryError" in self.message


class InputFile(NamedTuple):
    path: str
    digest: str
    stamp: str  # sizes and times when the digest was taken


@dataclass(frozen=True)
class Shipment:
    """The heavy part of a job, which a worker is sent once."""

    program: Program
    contents: dict[str, dict[str, bytes]]  # of the input files, for workers that do not share our disk


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share."""

    identity: str
    fingerprints: dict[str, dict[str, str]]
    timeout: float | None


@dataclass(frozen=True)
class Task:
    job: Job
    spans: list[Span]
    files: dict[str, InputFile]
    layout: Layout = field(default_factory=dict)
    deaths: dict[Site, Failure] = field(default_factory=dict)  # calls known to kill their worker
    global_generators: frozenset[str] = frozenset()  # those that the study is known to use
    seconds: float = 1.0  # after this long, return what is finished
    patience: float = 0.0  # how long to wait for a busy worker before starting another
    check_only: bool = False


class Death(NamedTuple):
    exit_code: int | None
    span: int
    function: int | None  # its number; None if no function of the study was running
    site: Site


class Progress(NamedTuple):
    """How far a span got, and what the scheduler can learn from it."""

    reached: int
    seconds: float
    rows: int
    blocks: Blocks | None  # set where cutting a block in two would waste much work


@dataclass
class Outcome:
    progress: list[Progress] = field(default_factory=list)  # for the first spans
    parts: list[Part | Encoded] = field(default_factory=list)
    global_generators: frozenset[str] = frozenset()
    death: Death | None = None
    needs_shipment: bool = False  # a cluster's worker has not been sent the study yet
    error: str | None = None  # the message of a StudyError, which ends the run
