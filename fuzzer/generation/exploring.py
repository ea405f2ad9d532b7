"""Breed cases from what the target tells of its code.

Half of each generation tries to turn a comparison, by moving a field as far as its operands lay
apart. The other half varies the cases that reach rare code, since that is where a bug then shows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.adapters.feedback import BLOCK, EQUAL, GREATER, LESS, SITE, Sites
from gtefuzz.fuzzer.generation.fields import PickedFields
from gtefuzz.fuzzer.generation.mutation import mutate
from gtefuzz.fuzzer.generation.sequences import of_actions
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.commands import NUMBER_MASK, WORD_MASK, Command, mode_bits
from gtefuzz.models.lanes import Rows, Words, only_if
from gtefuzz.models.observation import input_fields, inputs

DEPTH = 3  # a command, a write and a command, which is enough to fill a cache and to spoil it
# A try guesses which field feeds a comparison, so it takes several. Operands that stay the same for
# so many hits are taken for fixed. The kept cases travel with every shard, so they are few.
_TRIES_A_SITE, _ENOUGH_TO_TELL, _MOST_KEPT = 16, 16, 48
_NEW_HISTORY = 0.1  # of the cases that are varied
_A_BLOCK = 16  # times the worth of a comparison's outcome that is as rare


class Explorer:
    """Of one command. It holds a case for each site that the target has reported."""

    def __init__(
        self, command: Command, others: Sequence[Command], donors: Batch, rng: Generator
    ) -> None:
        # Those that may go before it, each kind as often as another.
        self._actions = [
            *COMMAND | np.resize(others, 64),
            *range(WRITE, WRITE + 64),
            *range(READ, READ + 64),
        ]
        self._command, self._donors, self._rng = command, donors, rng
        self._sites, self._tries = np.zeros(0, SITE), np.zeros(0)
        self._cases = Batch.none().padded(DEPTH)
        words = [
            reg.Field("", each, 0, 32, True) for each in (*inputs(command), *range(64, 64 + DEPTH))
        ]
        halves = [reg.Field("", 64 + DEPTH // 2, shift, 16, True) for shift in (0, 16)]
        packed = [e for e in words if e.register >= 64 or len(reg.FIELDS[e.register]) > 1]
        # Rows from 64 on are the values of the steps.
        self._fields = (*input_fields(command), *packed, *halves)

    def learn(self, cases: Batch, sites: Sites) -> None:
        if cases.depth > DEPTH:  # they were sent with others, for a target that must be scrubbed
            sites = sites[cases.lengths()[sites["case"]] <= DEPTH]
            cases = cases.prefix(DEPTH)
        news = sites.copy()
        news["case"] += len(self._cases)
        both = np.concatenate([news, self._sites])
        keys, owners = np.unique(both["key"], return_inverse=True)
        gaps = both["left"] - both["right"]
        order = np.lexsort((np.abs(gaps.astype(float)), owners))
        closest = order[np.searchsorted(owners[order], np.arange(len(keys)))]
        merged = both[closest]
        merged["hits"] = np.minimum(np.bincount(owners, both["hits"]), 1 << 30)
        merged["varied"] = np.bincount(owners, both["varied"] | (gaps != gaps[closest][owners])) > 0
        tries = np.zeros(len(keys))
        tries[owners[len(news) :]] = self._tries
        # One that has come much closer is worth trying for longer.
        before = np.abs(gaps[len(news) :].astype(float))
        tries[owners[len(news) :][np.abs(gaps[closest][owners[len(news) :]]) < before / 16]] /= 2
        needed, merged["case"] = np.unique(merged["case"], return_inverse=True)
        self._cases = Batch.join([self._cases, cases])[needed]
        self._sites, self._tries = merged, tries

    def generation(self, count: int) -> Batch:
        if not len(self._sites):
            return self._donors[self._rng.integers(len(self._donors), size=count)]
        turning = self._turning(count // 2)
        return Batch.join([turning, self._varied(count - len(turning))])

    def kept(self) -> Batch:
        """The cases of the rarest sites, from which a later exploration goes on."""
        worth = np.bincount(self._sites["case"], self._worth(), len(self._cases))
        return self._cases[np.argsort(-worth, kind="stable")[:_MOST_KEPT]]

    def _worth(self) -> np.ndarray:
        worth: np.ndarray = (
            np.where(self._sites["key"] & 3 == BLOCK, _A_BLOCK, 1) / self._sites["hits"]
        )
        return worth

    def _varied(self, count: int) -> Batch:
        rng, worth, live = self._rng, self._worth(), list(inputs(self._command))
        cases = self._cases[rng.choice(self._sites["case"], count, p=worth / worth.sum())]
        donors = self._donors[rng.integers(len(self._donors), size=count)]
        taken = rng.random((len(live), count)) < rng.choice([0.05, 0.15, 0.4], count)
        cases.state[live] = np.where(taken, donors.state[live], cases.state[live])
        some = cases.state[:, ::2].copy()
        mutate(some, input_fields(self._command), 1, rng)
        cases.state[:, ::2] = some
        modes = only_if(rng.random(count) < 0.3, rng.integers(WORD_MASK, size=count))
        flips = only_if(cases.ops == COMMAND, modes & mode_bits(self._command))
        cases.values[:] ^= flips.astype(np.uint32)
        self._vary_history(cases, np.flatnonzero(rng.random(count) < _NEW_HISTORY))
        return cases

    def _vary_history(self, cases: Batch, chosen: Rows) -> None:
        """Another step comes first, or takes the place of one."""
        rng, actions = self._rng, np.array(self._actions, np.uint32)
        if not len(chosen):
            return
        new, lengths = (
            of_actions(rng.choice(actions, (1, len(chosen))), rng),
            cases.lengths()[chosen],
        )
        places = np.where(lengths < DEPTH, 0, rng.integers(DEPTH - 1, size=len(chosen)))
        for rows, own in ((cases.ops, new.ops), (cases.values, new.values)):
            rows[1:, chosen[lengths < DEPTH]] = rows[:-1, chosen[lengths < DEPTH]]
            rows[places, chosen] = own[0]

    def _unturned(self) -> Rows:
        """The comparisons with an outcome still unseen, those most worth a try first."""
        sites, keys = self._sites, self._sites["key"]
        outcomes = sum(np.isin(keys & ~np.uint32(3) | e, keys) for e in (LESS, EQUAL, GREATER))
        can_move = (sites["varied"] > 0) | (sites["hits"] < _ENOUGH_TO_TELL)
        chosen = np.flatnonzero((keys & 1 == 1) & (outcomes < 3) & can_move)
        sites, words = sites[chosen], self._words_of(self._cases[sites["case"][chosen].astype(int)])
        is_held = sum(
            self._holding(words, sites[side]).any(axis=0) & (abs(sites[side]) > 1)
            for side in ("left", "right")
        )
        # The console's own limits are compared with in hundreds of places, and a shortcut's in few.
        operands = np.array([sites["left"], sites["right"]])
        _, places, uses = np.unique(operands, return_inverse=True, return_counts=True)
        commonness = np.sqrt(uses[places].reshape(operands.shape).max(axis=0))
        cost = (1 + self._tries[chosen]) ** 2 * np.log2(2 + sites["hits"]) * commonness
        cost *= np.where(is_held, 1, 8)
        return chosen[np.argsort(cost * self._rng.uniform(1, 2, len(chosen)))]

    def _turning(self, count: int) -> Batch:
        rng, chosen = self._rng, self._unturned()[: count // _TRIES_A_SITE]
        self._tries[chosen] += 1
        sites = self._sites[chosen.repeat(_TRIES_A_SITE)]
        cases, count = self._cases[sites["case"].astype(np.intp)], len(sites)
        words = self._words_of(cases)
        is_left = rng.random(count) < 0.5
        ours, goal = (
            np.where(is_left, sites[a], sites[b]) for a, b in (("left", "right"), ("right", "left"))
        )
        holders = self._holding(words, ours)
        # Where no field holds the operand, it was worked out, and most often scaled by a shift.
        is_held = holders.any(axis=0) & (rng.random(count) < 0.8)
        picks = (rng.random(holders.shape) + (holders & is_held)).argmax(axis=0)
        shift = rng.choice([0, 0, 0, 4, 12, 12, *range(1, 24, 3)], count)
        move = np.where(is_held, goal - ours, goal - ours >> shift)
        field = PickedFields(self._fields, picks)
        field.set(words, field.get(words) + move + rng.choice([0, 0, 0, 0, 0, 0, 1, -1], count))
        is_write, is_command = (cases.ops & KIND_MASK == each for each in (WRITE, COMMAND))
        options = words[64:] & (WORD_MASK ^ NUMBER_MASK) | cases.values & NUMBER_MASK
        values = only_if(is_write, words[64:]) | only_if(is_command, options)
        return Batch(words[:64], cases.ops, values)

    def _words_of(self, cases: Batch) -> Words:
        return np.vstack([cases.state, cases.values])

    def _holding(self, words: Words, operands: Rows) -> np.ndarray:
        """A row a field. Each may have been widened with either sign."""
        held = [words[each.register] & each.mask for each in self._fields]
        return np.array(
            [
                (bits == operands << each.shift & each.mask) & (abs(operands) >> each.bits == 0)
                for each, bits in zip(self._fields, held, strict=True)
            ]
        )
