"""Setting aside stored parts that other code made, or that came from other files, and saying what changed."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcstudy.errors import StudyError
from mcstudy.run import provenance
from mcstudy.run.progress import note
from mcstudy.run.request import Request
from mcstudy.store.manifest import Manifest
from mcstudy.store.part import Header, Segment
from mcstudy.store.writer import Writer
from mcstudy.study.fingerprint import changes


def why_stale(header: Header, study: dict[str, Any]) -> str | None:
    """`study` is as a manifest describes it."""
    if header.method not in study["fingerprints"]:
        return "the study no longer has the method"
    changed = changes(header.code, study["fingerprints"][header.method])
    changed += [
        f"the file {name}" for name, own in header.files.items() if study["files"].get(name, own) != own
    ]
    if changed:
        return f"{', '.join(changed[:6])}{' and more' if changed[6:] else ''} changed"
    return None


def stale_parts(writer: Writer, manifest: Manifest) -> dict[str, str]:
    """Each stale part's name, with the reason."""
    previous = writer.previous
    reasons = {name: why_stale(header, manifest.study) for name, header in writer.headers.items()}
    if previous and reasons and all(reasons.values()):
        old, origin = previous.study, manifest.study["origin"]
        has_moved = (
            not old["origin"] or not origin or old["origin"] == origin or not Path(old["origin"]).exists()
        )
        if old["name"] != manifest.study["name"] or not has_moved:
            other = old["origin"] or old["name"]
            raise StudyError(
                f"{writer.folder.path} holds the results of another study, {other}; choose another out="
            )
    return {name: reason for name, reason in reasons.items() if reason}


def refuse_retyped_numbers(request: Request, headers: Iterable[Header]) -> None:
    """Without a declared type, 1 and 1.0 are different cells that would look the same in the rows."""
    wiring, values = request.study.wiring, request.plan.values
    untyped = [name for name in values if any(each.annotation is Any for each in wiring.schemas(name))]
    asked = {(name, v): type(v) for name in untyped for v in values[name] if type(v) in (int, float)}
    texts = (
        {text for header in headers for s in header.segments for text in (s.scenario, s.variant)}
        if asked
        else ()
    )
    for name, value in (item for text in texts for item in json.loads(text).items()):
        if type(value) in (int, float) and asked.get((name, value), type(value)) is not type(value):
            raise StudyError(
                f"the folder holds {name}={value}, and {name} has no declared type; write it the same way"
            )


def survivors_of_timeouts(request: Request, header: Header) -> list[Segment] | None:
    """A longer timeout earns rows that timed out another try. Returns the segments that stay, if any go."""
    settings, scenarios = request.settings, request.plan.scenarios
    if not (header.timeout and settings.timeout and settings.timeout > header.timeout):
        return None

    def is_retried(segment: Segment) -> bool:
        is_asked = segment.seed in settings.seeds and segment.variant in scenarios.get(
            segment.scenario, {}
        ).get(header.method, ())
        return bool(segment.failed) and is_asked and segment.stop <= request.wanted[segment.scenario].stop

    kept = [segment for segment in header.segments if not is_retried(segment)]
    return kept if len(kept) < len(header.segments) else None


def prepare_folder(writer: Writer, manifest: Manifest, stale: dict[str, str]) -> None:
    """Leave only what `manifest`'s study would make, in that study's schema."""
    writer.clear_damage(note)
    if stale:
        methods: dict[str, dict[str, None]] = {}
        for name, reason in stale.items():
            methods.setdefault(reason, {})[writer.headers[name].method] = None
        aside = writer.supersede(list(stale))
        for reason, names in methods.items():
            note(f"{reason}: moved the results of {', '.join(names)} to {aside}")
    earlier = writer.previous.versions if writer.previous and writer.headers else {}
    if changed := provenance.version_changes(earlier, manifest.versions):
        note(f"library versions changed since the last run: {', '.join(changed)}; stored results are kept")
    if not writer.previous or writer.previous.study != manifest.study:
        writer.folder.summary.unlink(missing_ok=True)
    writer.save(manifest)
    writer.begin(manifest.study["parameters"])
