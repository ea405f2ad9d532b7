"""What it takes to make a problem repeat: its case alone, the cases before it, a number of
operations, or luck. Each answer is tried on a fresh process."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from gtefuzz.corpora.case_text import MOST_REPEATED, format_cases, format_step
from gtefuzz.corpora.records import COUNTED, Claim, Finding
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.ledger import rates
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.standing import with_rate
from gtefuzz.fuzzer.triage import findings
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    PIECE_STEPS,
    Case,
    Step,
    action_name,
    command_names,
    read,
    step_name,
    write,
)
from gtefuzz.models.lanes import Words, anywhere
from gtefuzz.models.outputs import FAMILIES, STAGES, names_of

_HISTORY_KEPT = 32  # cases, for a reader to look at where none make it repeat
_RECENT = 256  # cases, among which a frequent flake's cause must lie
_SURVEYED = 1 << 16  # cases: 3,000 a command
_SURE_STRIKES = 8  # a command that would be struck so often is missed once in 3,000
_SURVEYED_DEATHS = 24  # each costs a restart
_MOST_REPLAYED = 1 << 20  # commands, which bounds what a pause late in a long run costs
_NARROWING = 64  # each pass over a count costs a death, and finds six bits of it
_WEAR_TRIALS = 4  # a death at random passes each, at best, once in four
_LEAK = "Look for state that outlives a load of all registers, or is never initialised."
_WEAR = "Look for a counter, a buffer or a leak that grows with each operation."


def of_mismatch(
    oracle: Oracle, ledger: Ledger, seen: Comparison, wrong: Words, before: Sequence[Batch]
) -> Confirmed:
    """For a wrong answer that does not repeat alone. `wrong` has the registers that came right."""

    def repeats(cases: Batch) -> bool:
        again = oracle.compare(cases, seen.causes)
        last = again[again.positions == len(cases) - 1].wrong
        return bool((last.registers & wrong).any() or (last.steps.any() and seen.wrong.steps.any()))

    name, claim = _where_it_strikes(oracle, ledger, seen.cases, wrong)
    history = _history(before, rate := rates.measure(oracle, ledger, claim))
    kept = _shortest_history(oracle.runner, history, repeats)
    blamed = seen.wrong.words != 0
    blamed[seen.cases.depth :] &= wrong != 0
    case, differences = findings.with_reads(seen, blamed)
    names = ", ".join(each.name for each in differences[:4])
    summary = f"Wrong {names or 'answers'}{_where_and_when(claim, kept)}."
    earlier = map(findings.with_right_reads, (kept or history[-_HISTORY_KEPT:])[:-1])
    finding = Finding(
        id=name,
        kind="flaky",
        summary=summary,
        fix=_LEAK,
        commands=command_names(claim.actions),
        registers=tuple(each.name for each in differences),
        case=format_cases([*earlier, case], findings.comment(summary, differences)),
        differences=differences,
        claim=claim,
    )
    return Confirmed(with_rate(finding, *rate), findings.as_text(history))


def of_death(oracle: Oracle, ledger: Ledger, death: Death, is_sure: bool) -> Confirmed | None:
    """For one that no case causes alone. None for a pause: a silence that nothing repeats, unless
    it `is_sure` to be a fault."""
    runner = oracle.runner
    with runner.patient() if death.kind == "hang" else nullcontext():
        if not (again := _dies_again(runner, death)) and not is_sure:
            return None
    with runner.hurried(death.kind):
        if worn := _worn_out(runner, death):
            return worn
        name, claim = _where_it_dies(oracle, ledger, death)
        rate = rates.measure(oracle, ledger, claim)
        history = _history([*death.before, death.cases], rate)
        kept = _shortest_history(runner, history, lambda e: runner.ask(e).death) if again else None
        summary = f"The target {death.how}{_where_and_when(claim, kept)}."
        finding = Finding(
            id=name,
            kind="flaky",
            summary=summary,
            commands=command_names(claim.actions),
            case=findings.as_text(kept or history[-_HISTORY_KEPT:], summary),
            stderr=death.stderr,
            claim=claim,
        )
    return Confirmed(with_rate(finding, *rate), findings.as_text(history))


def _where_and_when(claim: Claim, kept: list[Case] | None) -> str:
    place = " in " + " and ".join(command_names(claim.actions)) if 0 < len(claim.steps) < 3 else ""
    return f"{place}, {'but only after other cases' if kept else 'at random'}"


# After the cases before it


def _history(messages: Sequence[Batch], rate: tuple[int, int]) -> list[Case]:
    """What strikes often needs no long one, though an unseeded rand() makes it seem to."""
    return Batch.join(messages)[-_RECENT if rate[0] >= _SURE_STRIKES else 0 :].cases()


def _shortest_history(
    runner: Runner, cases: list[Case], repeats: Callable[[Batch], object]
) -> list[Case] | None:
    """The last case, after as few of those before it as make it repeat."""

    def repeats_afresh(some: list[Case]) -> bool:
        runner.restart()
        return not runner.budget.passed and bool(repeats(Batch.of(some)))

    with runner.within_share(0.3):
        if not repeats_afresh(cases):
            return None
        length = 2
        while length < len(cases) and not repeats_afresh(cases[-length:]):
            length *= 2
    return cases[-length:]


def _dies_again(runner: Runner, death: Death) -> bool:
    """On its last messages, over and over, until a process has had twice as much as the first."""
    runner.restart()
    messages = (*death.before, death.cases)
    commands = sum(np.count_nonzero(each.ops & KIND_MASK == COMMAND) for each in messages)
    rounds = -(-2 * min(death.served["commands"], _MOST_REPLAYED) // (commands or _MOST_REPLAYED))
    for message in (each for _ in range(max(2, rounds)) for each in messages):
        if runner.budget.passed or isinstance(runner.send(message), Death):
            return True
    return False


# After a number of operations


def _worn_out(runner: Runner, death: Death) -> Confirmed | None:
    for counted, step in _fillers(death):
        most = min(2 * death.served[counted], MOST_REPEATED)
        if not (count := _fatal_count(runner, step, most)):
            continue
        # The process was sent a state before those steps, and is read back after them.
        with runner.patient() if death.kind == "hang" else nullcontext():
            if _fatal_count(runner, step, count, stride=PIECE_STEPS) is None or count == 1:
                return None
        if not all(_dies_late(runner, step, count) for _ in range(_WEAR_TRIALS)):
            return None
        summary = f"The target {death.how} after {count:,} {counted}, each time that it is started."
        if step.kind == COMMAND:
            summary += f" They were all {action_name(COMMAND | step.value)}."
        text = f"# {summary}\nrepeat {count} {format_step(step)}\n"
        finding = Finding(
            id=f"flaky-{death.kind}",
            kind="flaky",
            summary=summary,
            fix=_WEAR,
            case=text,
            stderr=death.stderr,
            claim=Claim(outputs=(death.kind,), after={counted: count}),
        )
        return Confirmed(finding, text)
    return None


def _dies_late(runner: Runner, step: Step, count: int) -> bool:
    half, whole = (_fatal_count(runner, step, e, stride=PIECE_STEPS) for e in (count // 2, count))
    return half is None and whole is not None


def _fillers(death: Death) -> Iterator[tuple[str, Step]]:
    """Harmless steps, one of which may be what the target counts."""
    words = death.cases.actions()[death.cases.ops & KIND_MASK == COMMAND] & ~np.uint32(KIND_MASK)
    yield from (
        ("commands", Step(COMMAND, each)) for each, _ in Counter(words.tolist()).most_common()
    )
    yield from zip(COUNTED[1:], (write(reg.RES1, 0), read(reg.RES1, 0)), strict=True)


def _fatal_count(runner: Runner, step: Step, most: int, stride: int = 0) -> int | None:
    """How many of a step kill a fresh process. With a stride, only to within that."""
    safe = 0
    for size in [stride] if stride else (PIECE_STEPS, _NARROWING, 1):
        runner.restart()
        done = 0
        while done < most and not runner.budget.passed:
            count = min(safe - done, PIECE_STEPS) if done < safe else min(size, most - done)
            if isinstance(runner.send(_repeated(step, count, continues=done > 0)), Death):
                break
            done += count
        else:
            return None
        if done < safe:  # it died sooner this time
            return None
        safe, most = done, done + count
    return most


def _repeated(step: Step, count: int, continues: bool) -> Batch:
    ops, values = np.full((2, count, 1), np.array(step)[:, np.newaxis, np.newaxis], np.uint32)
    return Batch(np.zeros((64, 1), np.uint32), ops, values, continues)


# At random


def _where_it_strikes(
    oracle: Oracle, ledger: Ledger, cases: Batch, wrong: Words
) -> tuple[str, Claim]:
    """The commands in which the same outputs go wrong, and all that goes wrong with them."""
    counts, spoilt = Counter[int](), dict[int, Words]()
    for action, (_, _, strikes, _) in _survey(oracle, ledger):
        # Flags alone are the mark of another flake than one that spoils values.
        starts_alike = anywhere(strikes[: reg.FLAG]) == bool(wrong[: reg.FLAG].any())
        alike = strikes[:, anywhere(strikes * (wrong != 0)) & starts_alike]
        counts[action] += alike.shape[1]
        spoilt[action] = np.hstack([spoilt.get(action, wrong[:, :0]), alike])
    stage = _stage_of(+counts, cases)
    actions = STAGES[stage or "decoder"].intersection(COMMAND | each for each in ledger.commands)
    # In a sequence, a later command may have carried the wrong value on.
    is_direct = cases.lengths()[0] <= 1 or not any(counts[each] for each in actions)
    own = np.hstack([wrong[:, : int(is_direct)], *(spoilt[e] for e in actions if e in spoilt)])
    claim = Claim(steps=tuple(map(step_name, sorted(actions))), outputs=names_of(own))
    family = next((name for name, each in FAMILIES.items() if each.spoilt_in(own).any()), "read")
    return re.sub("-+", "-", f"flaky-{stage}-{family}"), claim


def _survey(oracle: Oracle, ledger: Ledger) -> Iterator[tuple[int, rates.Strikes]]:
    most, deaths = min(_SURVEYED, ledger.share_of_cases()), oracle.runner.deaths
    with oracle.runner.within_share(0.3):
        for each in rates.trial(oracle, ledger, frozenset(), most):
            yield from each.items()
            if oracle.runner.deaths - deaths >= _SURVEYED_DEATHS:
                return


def _where_it_dies(oracle: Oracle, ledger: Ledger, death: Death) -> tuple[str, Claim]:
    counts = sum((Counter({a: e.deaths}) for a, e in _survey(oracle, ledger)), Counter[int]())
    stage = _stage_of(counts, death.cases)
    steps = tuple(map(step_name, sorted(STAGES.get(stage, ()))))
    name = re.sub("-+", "-", f"flaky-{stage}-{death.kind}")
    return name, Claim(steps=steps, outputs=(death.kind,))


def _stage_of(counts: Counter[int], cases: Batch) -> str:
    """The narrowest that holds the flake, or none if it may strike any command.

    `cases` hold the step that was struck. Two commands that share no stage are two flakes.
    """
    sent = [each for each in cases.actions().T.ravel().tolist() if each & KIND_MASK == COMMAND]
    own = max(reversed(sent), key=counts.__getitem__, default=None)
    if own is None or (not counts[own] and len({*sent}) > 1):
        return ""
    struck = {own, *counts}
    stage = min((name for name in STAGES if struck <= STAGES[name]), key=lambda e: len(STAGES[e]))
    if len(struck) == 2 and len(STAGES[stage]) > 2 and counts[own] >= 2:
        return step_name(own).lower()
    is_sure = len(struck) == len(STAGES[stage]) or counts.total() >= _SURE_STRIKES * len(struck)
    return stage if is_sure and stage != "decoder" and counts.total() > 1 else ""
