"""A run's traces: read at its start, played on the target, and blamed on its findings."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from gtefuzz.adapters import compiler
from gtefuzz.corpora.files import InputError, reading
from gtefuzz.corpora.reading import case_files, read_stretches
from gtefuzz.corpora.trace_records import TraceSummary
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.generation.idioms import Shape, idioms_in
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.corpus_folder import edges_covered
from gtefuzz.fuzzer.run.dispatch import Dispatcher
from gtefuzz.fuzzer.run.results import Results
from gtefuzz.fuzzer.traces.blame import Trace, blame
from gtefuzz.fuzzer.traces.distilling import distil
from gtefuzz.fuzzer.traces.playing import play
from gtefuzz.models.batch import Batch
from gtefuzz.models.stretches import Stretch


class Traces:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.gaps, self._copies = list[str](), list[TemporaryDirectory[str]]()
        self._traces = list(map(self._read, case_files(paths)))
        self._leads: dict[str, Batch] = {}

    def _read(self, file: Path) -> Trace:
        path = self._copy(file) if file.exists() and not file.is_file() else file
        trace = distil(read_stretches(path, self.gaps.append))
        if not len(trace.cases):
            raise InputError(f"{file}: this trace has no command to fuzz from")
        if trace.undefined:
            self.gaps.append(f"The undefined commands of {file}: {trace.undefined:,}")
        edges, commands = len(edges_covered(trace.cases)), dict(trace.commands)
        summary = TraceSummary(
            str(file), trace.operations, commands, len(trace.cases), edges, trace.has_frames
        )
        return Trace(path.resolve(), summary, trace)

    def _copy(self, pipe: Path) -> Path:
        """A trace is read several times."""
        self._copies.append(TemporaryDirectory(prefix="gtefuzz-"))
        path = Path(self._copies[-1].name, pipe.name)
        with reading(pipe, streamed=True), pipe.open("rb") as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return path

    @property
    def summaries(self) -> tuple[TraceSummary, ...]:
        return tuple(each.summary for each in self._traces)

    def states(self) -> Batch:
        return Batch.join([Batch.none(), *(each.distilled.cases for each in self._traces)])

    def idioms(self) -> tuple[Shape, ...]:
        learnt = (idioms_in(map(Stretch.case, each.distilled.start)) for each in self._traces)
        return tuple(dict.fromkeys(shape for shapes in learnt for shape in shapes))

    def play(self, dispatcher: Dispatcher, results: Results, deadline: Deadline) -> Batch:
        """Returns the cases that lead up to what went wrong."""
        for at, trace in enumerate(self._traces):
            results.update(phase="trace", slowed=compiler.trouble)
            try:
                replay, some = dispatcher.call(play, trace.path, trace.summary, deadline)
            except InputError as problem:  # as on a cluster that shares no files
                self.gaps.append(
                    f"{trace.summary.file} as a whole, which a worker cannot read: {problem}"
                )
                continue
            if left := trace.summary.operations - replay.operations:
                why = replay.death or "--time ran out"
                self.gaps.append(f"The last {left:,} operations of {trace.summary.file}: {why}")
            self._traces[at] = trace._replace(summary=replace(trace.summary, replay=replay))
            results.update(traces=self.summaries)
            self._leads[trace.summary.file] = some
        return Batch.join([Batch.none(), *self._leads.values()])

    def leave_unplayed(self) -> None:
        self.gaps += (
            f"{e.file} as a whole, since --against takes only its states" for e in self.summaries
        )

    def doubts(self, blamed: Sequence[TraceSummary], ledger: Ledger) -> tuple[list[str], list[str]]:
        """The traces that went wrong by no entry, and a gap for each of which that is unsure."""
        unaccounted, unsure = [], []
        dies_anywhere = any(each.claim.is_fatal for each in ledger.live)
        is_modelled = all(each.cause or each.kind in ("crash", "hang") for each in ledger.live)
        for trace in blamed:
            if not (replay := trace.replay):
                continue
            last = self._leads[trace.file][-1:]
            if replay.death and not (dies_anywhere or ledger.fatal(last).any()):
                unaccounted.append(trace.file)
            elif replay.effect.reads and not trace.is_explained:
                if is_modelled and not replay.death:
                    unaccounted.append(trace.file)
                else:
                    unsure.append(f"Whether the findings are all that is wrong in {trace.file}")
        return unaccounted, unsure

    def blame(self, dispatcher: Dispatcher, results: Results, limit: Deadline) -> None:
        if self._traces and results.result.findings:
            results.update(phase="trace")
            deadline = Deadline(limit.left / 2)
            counted, summaries = dispatcher.call(blame, dispatcher.ledger, self._traces, deadline)
            results.update(traces=tuple(summaries))
            for name, changes in counted.items():
                results.changes(name, changes)
