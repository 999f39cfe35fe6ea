"""Setting aside stored parts that other code made, or that came from other files, and saying what changed."""

from typing import Any

from mcstudy.errors import StudyError
from mcstudy.run import provenance
from mcstudy.run.progress import note
from mcstudy.store.manifest import Manifest
from mcstudy.store.part import Header
from mcstudy.store.writer import Writer
from mcstudy.study.fingerprint import changes


def why_stale(header: Header, study: dict[str, Any], timeout: float | None = None) -> str | None:
    """`study` is as a manifest describes it."""
    if header.method not in study["fingerprints"]:
        return "the study no longer has the method"
    changed = changes(header.code, study["fingerprints"][header.method])
    changed += [
        f"the file {name}" for name, own in header.files.items() if study["files"].get(name, own) != own
    ]
    if changed:
        return f"{', '.join(changed[:6])}{' and more' if changed[6:] else ''} changed"
    if header.timeout and timeout and timeout > header.timeout:
        return f"some rows timed out at {header.timeout:g} s, and timeout is longer now"
    return None


def stale_parts(writer: Writer, manifest: Manifest) -> dict[str, str]:
    """Each stale part's name, with the reason."""
    timeout, previous = manifest.config["timeout"], writer.previous
    reasons = {name: why_stale(header, manifest.study, timeout) for name, header in writer.headers.items()}
    if previous and previous.study["name"] != manifest.study["name"] and reasons and all(reasons.values()):
        raise StudyError(
            f"{writer.folder.path} holds the results of another study, {previous.study['name']}; "
            "choose another out="
        )
    return {name: reason for name, reason in reasons.items() if reason}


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
