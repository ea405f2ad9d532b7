import pickle

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.pacing import Pace
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.triage.pipeline import triage
from gtefuzz.fuzzer.triage.session import Known
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case, command, write
from gtefuzz.models.causes import NO_CAUSES

CORPUS = edge_corpus.load().cases


def test_a_deadline_travels_as_the_time_that_is_left(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 100)
    deadline = clock.Deadline(30)
    monkeypatch.setattr(clock, "now", lambda: 110)
    sent = pickle.dumps(deadline)
    monkeypatch.setattr(clock, "now", lambda: 5)
    assert pickle.loads(sent).left == 20


def test_the_runner_answers_up_to_a_crash_and_within_its_budget(fake):
    fatal = Case((write(9, -0x200), command(0x0C)))
    batch = Batch.of([Case((command(0x28),))] * 700 + [fatal] * 2)
    with Runner(fake("crash")) as runner:
        with runner.within(0):
            assert len(runner.ask(batch).answers) == 0
        reply = runner.ask(batch)
    assert (len(reply.answers), reply.death.alone, reply.death.cases.cases()) == (
        700,
        True,
        [fatal],
    )


def test_quick_transfers_do_not_make_a_message_of_commands_large():
    pace, writes, commands = (
        Pace(2.0),
        *(Batch.of([Case((s,))] * 999) for s in (write(0, 1), command(1))),
    )
    for _ in range(5):
        pace.note(writes[: pace.room(writes)], 1e-4)
    pace.note(commands[: pace.room(commands)], 0.02 * pace.room(commands))
    assert (pace.room(writes), pace.room(commands)) == (999, 6)


def test_triage_with_no_time_left_still_reports_what_it_was_given():
    oracle = Oracle(Runner("model:sqr-squares-ir0"))
    seen = oracle.compare(CORPUS[:100], NO_CAUSES).mismatches[:1]
    known = triage(oracle, Known(Ledger()), Problem(seen, (seen.cases,)), clock.Deadline(0))
    (found,) = known.ledger.entries
    assert (found.id, found.minimised, found.differences[0].name) == ("sqr-mac0", False, "MAC0")
