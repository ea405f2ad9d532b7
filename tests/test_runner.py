import pickle
from collections import Counter
from dataclasses import replace

from conftest import (
    all_ended,
    before_commands,
    build_example,
    descendants,
    need_program,
    wait_until,
)

from gtefuzz.adapters.processes import ProcessGroup
from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Claim, Finding
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.pacing import Pace
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.standing import replayed
from gtefuzz.fuzzer.run.shards import StoredShard, run_shard
from gtefuzz.fuzzer.triage.pipeline import triage
from gtefuzz.fuzzer.triage.session import Known
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, command, write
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


def test_a_crash_in_a_later_piece_of_a_case_is_tried_with_its_registers(fake):
    with Runner(fake("crash")) as runner:
        runner.ask(Batch.of([Case((write(9, -0x200),))]))
        death = runner.ask(replace(Batch.of([Case((command(0x0C),))]), continues=True)).death
    assert death.alone


def test_a_crash_at_random_vouches_only_for_deaths_in_its_commands(fake):
    claim = Claim(steps=("SQR",), outputs=("crash",))
    flake = Finding(id="f", kind="flaky", summary="", case="", claim=claim)
    with Runner(fake()) as runner:
        batches = (Batch.of([Case((command(each),))]) for each in (0x28, 0x0C))
        deaths = (Death("crash", "", "", each, (), Counter()) for each in batches)
        assert [Ledger(entries=(flake,)).vouching_for(runner, e) for e in deaths] == [flake, None]


def test_a_crash_whose_case_now_hangs_is_another_bug(tmp_path):
    with Runner(build_example(tmp_path, before_commands("sleep(99);")), 0.1) as runner:
        entries = (
            Finding(id=kind, kind=kind, status="known", summary="", case="command sqr\n")
            for kind in ("crash", "hang")
        )
        assert [replayed(Oracle(runner), e).status for e in entries] == ["fixed", "known"]


def test_a_wrapper_with_a_group_of_its_own_is_ended_whole():
    group = ProcessGroup()
    wrapper = group.spawn([need_program("timeout"), "99", "sleep", "99"])
    inside = wait_until(lambda: descendants(wrapper, "sleep"))
    group.kill()
    assert all_ended(inside)


def test_a_case_that_kills_the_target_counts_against_its_pass_rate(fake):
    cases = Batch.of([Case((command(0x0C),)), Case((command(0x0C),))])
    cases.state[9, 1] = -0x200 & 0xFFFFFFFF
    with Runner(fake("crash")) as runner:
        shard = StoredShard(stop=2, cases=cases)
        tally = run_shard(Oracle(runner), Ledger(), shard, clock.Deadline())
    assert (tally.singles[COMMAND | 0x0C], tally.failed[COMMAND | 0x0C]) == (2, 1)
