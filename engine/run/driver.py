"""A run from start to finish: set aside what is stale, compute what is missing, store it as it arrives."""

import collections
import contextlib
import datetime
import time
import uuid
from collections.abc import Mapping, Sequence

from mcstudy.run import inputs, provenance
from mcstudy.run.casualties import Casualties
from mcstudy.run.pool import Lanes, local_lanes, raise_errors, run_tasks
from mcstudy.run.preflight import preflight
from mcstudy.run.progress import ProgressReport, note
from mcstudy.run.request import Request
from mcstudy.run.scheduler import Scheduler
from mcstudy.run.spans import missing_spans
from mcstudy.run.stale import prepare_folder, refuse_retyped_numbers, stale_parts, survivors_of_timeouts
from mcstudy.run.tasks import Job, Shipment, Span
from mcstudy.store.coverage import Coverage
from mcstudy.store.manifest import Manifest
from mcstudy.store.parquet import decode, verified
from mcstudy.store.part import Part, trimmed, work_by_method
from mcstudy.store.writer import Writer

_SURELY_LONG = 200_000


class Run:
    def __init__(self, request: Request, writer: Writer, resources: contextlib.ExitStack) -> None:
        self.request, self.writer, self._resources = request, writer, resources
        study, settings = request.study, request.settings
        self._job = Job(uuid.uuid4().hex, study.fingerprints, settings.timeout)
        self._casualties = Casualties(study.wiring, settings.timeout, note)
        self._progress = resources.enter_context(contextlib.closing(ProgressReport(study.name)))
        self._lanes: Lanes | None = None
        self._scheduler = Scheduler(
            self._job,
            request.plan.files,
            self._casualties,
            lanes=lambda: self.lanes.count(),
            layout=lambda: writer.layout,
            has_vectorized_methods=any(
                study.wiring.functions[name].function.vectorized for name in settings.methods
            ),
        )
        self.manifest = Manifest(
            provenance.description(study, request.plan),
            request.resolved(),
            request.command,
            provenance.versions(study),
            list(writer.previous.timings) if writer.previous else [],
        )
        self._stale = stale_parts(writer, self.manifest)
        fresh = {name: header for name, header in writer.headers.items() if name not in self._stale}
        refuse_retyped_numbers(request, fresh.values())
        self._salvaged: list[Part] = []
        for name, header in list(fresh.items()):
            if (kept := survivors_of_timeouts(request, header)) is not None:
                self._stale[name] = (
                    f"some rows timed out at {fresh.pop(name).timeout:g} s, and timeout is longer now"
                )
                part = decode(verified(writer.folder.parts / name))
                self._salvaged += trimmed(part, lambda s, kept=kept: [range(s.start, s.stop)] * (s in kept))  # type: ignore[misc]
        self._stored = Coverage([*fresh.values(), *(part.header for part in self._salvaged)])

    @property
    def given_up(self) -> list[str]:
        return list(self._casualties.given_up.values())

    @property
    def lanes(self) -> Lanes:
        """Opened when first needed, so that a run with nothing to do starts no worker."""
        if self._lanes is None:
            plan, settings, program = self.request.plan, self.request.settings, self.request.study.program
            if settings.backend.name == "dask":
                from mcstudy.run.cluster import dask_lanes

                # Text that names a file reaches the function unchanged, so a copy would go unused.
                files = {
                    name: inputs.contents(file) if name in plan.paths else {}
                    for name, file in plan.files.items()
                }
                shipment = Shipment(program, files)
                backend = settings.backend
                lanes = dask_lanes(backend.address, backend.wait, settings.jobs, self._job.identity, shipment)
            else:
                # With this many replications, even the fastest study keeps a second worker busy.
                is_long = settings.replications * len(plan.scenarios) >= _SURELY_LONG
                lanes = local_lanes(settings.jobs, Shipment(program, {}), min(settings.jobs, 1 + is_long))
            self._lanes = self._resources.enter_context(lanes)
        return self._lanes

    def complete(self) -> None:
        until, started = self.request.settings.until, time.perf_counter()
        wanted = (
            dict.fromkeys(self.request.plan.scenarios, range(until.min)) if until else self.request.wanted
        )
        spans = self._missing(wanted)
        if spans:
            preflight(
                spans, self.request.study.wiring, self.lanes, self._casualties, self._scheduler.task_for
            )
        prepare_folder(self.writer, self.manifest, self._stale)
        self.writer.add(self._salvaged)
        try:
            self._compute(wanted, spans)
            if until:
                self._continue_until_precise(wanted)
            self.manifest.complete = not self.given_up
        finally:
            if self._progress.done:
                now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
                timing = {"ended": now, "seconds": round(time.perf_counter() - started, 3)}
                self.manifest.timings.append(
                    timing | {"command": self.manifest.command, "versions": self.manifest.versions}
                )
            with contextlib.suppress(*() if self.manifest.complete else (OSError,)):
                self.writer.save(self.manifest)

    def _missing(self, wanted: Mapping[str, range]) -> list[Span]:
        return list(missing_spans(wanted, self.request.plan, self.request.settings.seeds, self._stored))

    def _compute(self, wanted: Mapping[str, range], spans: Sequence[Span]) -> None:
        self._record_request(wanted, spans)
        if not spans:
            return
        self.writer.save(self.manifest)
        self._scheduler.add(spans)
        self._progress.total += sum(_work(spans).values())
        for finished in run_tasks(self.lanes, self._scheduler.next_task, self._scheduler.record):
            parts = [part for _, outcome in finished for part in outcome.parts]
            self.writer.add(parts)
            for part in parts:
                self._stored.add(part.header)
            self._progress.advance(sum(work_by_method(part.header for part in parts).values()))
            raise_errors(finished)

    def _record_request(self, wanted: Mapping[str, range], missing: Sequence[Span]) -> None:
        """So that `status` can tell from the parts alone how far the request has come."""
        seeds, scenarios = self.request.settings.seeds, self.request.plan.scenarios
        requested = _work([Span(0, s, scenarios[s], 0, len(own) * len(seeds)) for s, own in wanted.items()])
        stored, lacking = work_by_method(self.writer.headers.values()), _work(missing)
        self.manifest.requested = dict(requested)
        self.manifest.unrequested = {
            method: stored[method] + lacking[method] - n for method, n in requested.items()
        }

    def _continue_until_precise(self, wanted: dict[str, range]) -> None:
        from mcstudy.run.until import imprecise, schedule
        from mcstudy.store.reader import StoredRows

        plan, settings = self.request.plan, self.request.settings
        assert settings.until
        scenarios = list(wanted)
        for count in schedule(settings.until):
            wanted |= dict.fromkeys(scenarios, range(count))
            self._compute(wanted, self._missing({scenario: wanted[scenario] for scenario in scenarios}))
            rows = StoredRows(self.writer.folder, self.writer.headers, self.manifest.study)
            if not (scenarios := imprecise(rows, plan, scenarios, settings.seeds, count, settings.until)):
                return
        until = settings.until
        note(
            f"in {len(scenarios)} of {len(wanted)} scenarios, the Monte Carlo SE of {until.measure} is still "
            f"above {until.mcse:g} at the maximum of {until.max:,} replications"
        )


def _work(spans: Sequence[Span]) -> collections.Counter[str]:
    work: collections.Counter[str] = collections.Counter()
    for span in spans:
        for method, variants in span.variants.items():
            work[method] += len(variants) * (span.stop - span.start)
    return work
