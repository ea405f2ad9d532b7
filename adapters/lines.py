"""`lines:COMMAND`: a program that takes a request a line, as docs/protocol.md describes."""

import contextlib
import re
import threading
from collections.abc import Sequence

import numpy as np

from gtefuzz.adapters.child import START_SECONDS, Child, empty_case_error, refuse_cpu_steps
from gtefuzz.adapters.target import Target, TargetDied, TargetError
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE, Case
from gtefuzz.models.footprints import footprint_of
from gtefuzz.models.lanes import Words, only_if
from gtefuzz.models.registers import RES1, STORED

_FLUSH = b"f 0 00000000\n"
_ECHO = b"r %d 00000000\nw %d 5a5a1234\nr %d 00000000\n" % ((RES1,) * 3)  # no command uses RES1
_TOO_MANY = "the target gave more answers than it was sent reads"
_ANSWER = re.compile(rb"^=.*", re.MULTILINE)
_WELL_FORMED = re.compile(rb"=[0-9a-fA-F]{8}\s*")
_BURIED = re.compile(rb"^[^=\n].*=[0-9a-fA-F]{8}\r?$", re.MULTILINE)
# Bytes kept: of an unfinished line, far more than an answer has; and of output, for an error.
_LONGEST_LINE, _LAST_WORDS = 200, 2000
_LETTERS = {WRITE: "w", COMMAND: "c", READ: "r"}
_HEADS = np.array(
    [f"{_LETTERS.get(op & KIND_MASK)} {op & REGISTER_MASK} " for op in range(READ + 64)], "S5"
)


class _Conversation(Child):
    _unfinished = b""  # the start of a line
    _restore, _echo = b"", None  # the request that undoes the last echo; what the first one gave
    _printed = b""  # the end of its output since the last request
    _buried = 0  # lines that may be an answer behind other text

    def ask_and_check(self, requests: bytes, count: int, patience: float) -> Words:
        """A stray answer would shift all later ones, so the last is one that is known."""
        answers = self.ask(self._restore + requests + _ECHO, count + 2, patience)
        self._restore = b"w %d %08x\n" % (RES1, answers[-2])
        self._echo = answers[-1] if self._echo is None else self._echo
        if answers[-1] != self._echo:
            self.refuse(_TOO_MANY)
        return answers[:-2]

    def ask(self, requests: bytes, count: int, patience: float) -> Words:
        """A thread writes, since the target may wait for us to read before it reads on."""
        writer = threading.Thread(target=self._tell, args=(requests + _FLUSH,), daemon=True)
        self._printed, self._buried = b"", 0
        self.expect(patience)
        writer.start()
        answers: list[bytes] = []
        while len(answers) < count:
            if (more := self._answers()) is None:
                self._refuse_buried(count - len(answers))
                raise self.death()
            answers += more
        writer.join()
        if self.hung:
            raise self.death()
        self.expect(None)
        if len(answers) > count:
            self.refuse(_TOO_MANY)
        digits = b"".join(each[1:9] for each in answers).decode()
        return np.frombuffer(bytes.fromhex(digits), ">u4").astype(np.uint32)

    def _refuse_buried(self, missing: int) -> None:
        """Text with no line end hides the next answer, and the wait for it looks like a hang."""
        last = self._printed.rstrip().rpartition(b"\n")[2]
        if self.hung and self._buried == missing and _WELL_FORMED.fullmatch(last):
            self.refuse("the target printed text in front of an answer: end each line that it logs")

    def death(self) -> TargetDied:
        """Many programs print their last words to standard output."""
        died = super().death()
        since_answer = _ANSWER.split(self._printed)[-1]
        words = since_answer.decode(errors="replace").strip()
        return TargetDied(died.kind, died.how, died.stderr or words)

    def _tell(self, requests: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # how it ended tells why
            self.send(requests)

    def _answers(self) -> list[bytes] | None:
        """None at the end of its output. Other lines do not break a silence."""
        if not (data := self.output.read(1 << 16)):
            return None
        lines, _, rest = (self._unfinished + data).rpartition(b"\n")
        self._unfinished, answers = rest[:_LONGEST_LINE], _ANSWER.findall(lines)
        self._printed = (self._printed + data)[-_LAST_WORDS:]
        if lines.count(b"=") > len(answers):
            self._buried += len(_BURIED.findall(lines))
        if not all(map(_WELL_FORMED.fullmatch, answers)):
            bad = next(each for each in answers if not _WELL_FORMED.fullmatch(each))
            text = bad[:40].decode(errors="replace").strip()
            self.refuse(f"the target printed {text!r}, where = and eight hex digits were due")
        if answers:
            self.heard()
        return answers

    def holds_back(self, requests: bytes, patience: float) -> bool:
        """Whether answers come once its input ends."""
        self.expect(patience)
        self._tell(requests)
        self.input.close()
        while (answers := self._answers()) == []:
            continue
        self.close()
        return bool(answers)


class LinesTarget(Target):
    takes_lean = True

    def __init__(self, command: Sequence[str], timeout: float | None) -> None:
        self._command, self.timeout = command, timeout or 2.0
        self._child: _Conversation | None = None

    def start(self) -> None:
        if self._child:
            return
        self._child = _Conversation(self._command, self.is_terse)
        patience = max(START_SECONDS, self.timeout)
        try:
            # Twice, so that answers which nobody asked for have time to show.
            for _ in range(2):
                self._run(Batch.of([Case(())]), patience)
        except TargetDied as died:
            raise TargetError(self._why_it_died(died, patience)) from None

    def _why_it_died(self, died: TargetDied, patience: float) -> str:
        if died.kind == "hang":
            if _Conversation(self._command).holds_back(b"r 0 00000000\n" + _FLUSH, patience):
                return (
                    "the target answers only when its input ends: it must flush its output on `f`"
                )
            return (
                f"{died}; it must answer each `r` with a line such as =0001FFFF, and flush on `f`"
            )
        return empty_case_error(died, self._dies)

    def _dies(self, loads: Sequence[int], reads: Sequence[int]) -> bool:
        self._child = _Conversation(self._command)
        try:
            self._ask(Batch.of([Case(())]), loads, reads, START_SECONDS)
        except TargetDied:
            return True
        self.stop()
        return False

    def run(self, batch: Batch) -> Answers:
        refuse_cpu_steps(batch)
        self.start()
        return self._run(batch, self.timeout)

    def _run(self, batch: Batch, patience: float) -> Answers:
        return Answers(self._ask(batch, () if batch.continues else STORED, range(64), patience))

    def run_lean(self, cases: Batch) -> Words:
        self.start()
        own = footprint_of(cases)
        return self._ask(cases, own.loads, own.reads, self.timeout)[1:]

    def _ask(
        self, batch: Batch, loads: Sequence[int], reads: Sequence[int], patience: float
    ) -> Words:
        """A row for each step, and then one for each of the `reads`."""
        assert self._child
        first, last = (
            np.array([kind | each for each in some], np.uint32)[:, np.newaxis].repeat(len(batch), 1)
            for kind, some in ((WRITE, loads), (READ, reads))
        )
        ops = np.vstack([first, batch.ops, last]).T
        values = np.vstack([batch.state[list(loads)], batch.values, np.zeros_like(last)]).T
        is_read, answers = ops & KIND_MASK == READ, np.zeros(ops.shape, np.uint32)
        requests = _lines(ops[ops != NOTHING], only_if(~is_read, values)[ops != NOTHING])
        try:
            answers[is_read] = self._child.ask_and_check(requests, int(is_read.sum()), patience)
        except (TargetDied, TargetError):
            self.stop()
            raise
        return np.ascontiguousarray(answers.T[len(loads) :])

    def stop(self) -> None:
        if self._child:
            self._child.close()
        self._child = None


def _lines(ops: Words, values: Words) -> bytes:
    lines = np.empty(len(ops), "S5, S8, S1")
    lines["f0"], lines["f2"] = _HEADS[ops], b"\n"
    lines["f1"] = np.frombuffer(values.astype(">u4").tobytes().hex().encode(), "S8")
    return lines.tobytes().replace(b"\0", b"")
