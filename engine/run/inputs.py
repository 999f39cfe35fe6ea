"""The files that parameters name: their fingerprints, and their way to workers."""

from pathlib import Path

from mcstudy.cache import cache_folder
from mcstudy.errors import StudyError
from mcstudy.run.tasks import InputFile
from mcstudy.study.fingerprint import content_digest, files_under
from mcstudy.study.program import write_once


def input_file(path: Path) -> InputFile:
    stamp = _stamp(path)
    return InputFile(str(path), content_digest(path), stamp)


def check_unchanged(file: InputFile) -> None:
    path = Path(file.path)
    if file.stamp and not (
        path.exists() and (_stamp(path) == file.stamp or content_digest(path) == file.digest)
    ):
        raise StudyError(
            f"{path} changed during the run, which stopped so as not to mix results; run it again"
        )


def contents(file: InputFile) -> dict[str, bytes]:
    """By path from the folder that holds `file`."""
    path = Path(file.path)
    found = {each.relative_to(path.parent).as_posix(): each.read_bytes() for each in files_under(path)}
    check_unchanged(file)
    return found


def unpacked(file: InputFile, shipped: dict[str, bytes]) -> InputFile:
    """This machine's copy of a file that was shipped."""
    folder = cache_folder() / "inputs" / file.digest
    for name, content in shipped.items():
        write_once(folder / name, content)
    return InputFile(str(folder / Path(file.path).name), file.digest, "")


def _stamp(path: Path) -> str:
    return repr([(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files_under(path))])
