"""The end of a run: its summary, and what went wrong in it."""

import contextlib
import threading
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from mcstudy.run.driver import Run
from mcstudy.run.request import Request
from mcstudy.store.folder import Folder
from mcstudy.store.manifest import Manifest
from mcstudy.store.writer import Writer, writing

if TYPE_CHECKING:
    import pandas as pd

    from mcstudy.results import Results


@dataclass(frozen=True)
class Finished:
    results: "Results"
    summary: "pd.DataFrame"
    problems: list[str]  # methods that gave nothing, or were given up


def run_request(request: Request) -> Finished:
    with writing(Folder(request.settings.out)) as writer:
        with contextlib.ExitStack() as resources:
            run = Run(request, writer, resources)
            # The summary's imports overlap with the worker's start.
            importing = threading.Timer(0.02, import_module, ["mcstudy.results"])
            importing.start()
            resources.callback(importing.join)
            run.complete()
        results, summary = summarized(writer, run.manifest)
    return Finished(
        results, summary, run.given_up + _failed_throughout(writer, results, request.settings.methods)
    )


def summarized(writer: Writer, manifest: Manifest) -> tuple["Results", "pd.DataFrame"]:
    """The writer deletes summary.parquet whenever rows change, so one that exists is current."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from mcstudy.results import Results

    results = Results(writer.folder, manifest, writer.headers)
    with (
        contextlib.suppress(OSError, pa.ArrowInvalid),
        pq.ParquetFile(writer.folder.summary, page_checksum_verification=True) as file,
    ):
        return results, file.read().to_pandas()
    summary, sink = results.summary(), pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(summary, preserve_index=False), sink, write_page_checksum=True)
    writer.place(writer.folder.summary, sink.getvalue().to_pybytes())
    return results, summary


def _failed_throughout(writer: Writer, results: "Results", methods: list[str]) -> list[str]:
    problems = []
    for method in methods:
        headers = [header for header in writer.headers.values() if header.method == method]
        if headers and all(
            segment.failed == segment.rows for header in headers for segment in header.segments
        ):
            first = min(headers, key=lambda header: (not header.traceback, header.segments[0].start))
            messages = results.messages()
            commonest = messages[messages["method"] == method].iloc[0]
            cause = (first.traceback or commonest["message"]).rstrip()
            problems.append(
                f"every replication of {method} failed:\n{cause}\nto look into it: {commonest['replay']}"
            )
    return problems
