"""A recipe says what kind of cases to make. NumPy expands it into thousands of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.generation.aiming import aim
from gtefuzz.fuzzer.generation.coverage import value_edges
from gtefuzz.fuzzer.generation.game_values import Group, groups_among, overlay
from gtefuzz.fuzzer.generation.mutation import mutate, mutate_in_bulk
from gtefuzz.fuzzer.generation.relations import relate, slight_writes
from gtefuzz.fuzzer.generation.sequences import DERIVED
from gtefuzz.fuzzer.generation.states import Style, draw, fill, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, REGISTER_MASK, WRITE
from gtefuzz.models.commands import SF, Command, mode_bits, reserved_bits
from gtefuzz.models.lanes import Mask, Words
from gtefuzz.models.observation import input_fields, inputs, outputs

# Neighbouring cases share their command words, since each new word costs a recompiler dearly.
_CASES_A_WORD, _MOST_WORDS = 16, 256
_JUMPS, _MOST_AIMED = 4, 1024  # an aimed case costs ten times as much as another


class Write(Enum):
    """Which registers a write step picks from."""

    INPUT = "an input of the recipe's last command"
    SLIGHT = "such an input, to change one bit of it before the same word runs again"
    SIDE_EFFECT = "one whose write does more or less than store"
    ANY = "any"


class Read(Enum):
    """Which registers a read step picks from."""

    OUTPUT = "an output of the command before it, or else of the one after"
    DERIVED = "one that is worked out when it is read"
    AGAIN = "the register of the last transfer"
    ANY = "any"


class Reserved(StrEnum):
    CLEAR = "clear"
    ONE = "one"
    RANDOM = "random"


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Command | Write | Read, ...]
    style: Style
    reserved: Reserved = Reserved.CLEAR
    noise: bool = False  # fill the registers that no command reads
    mutations: int = 0  # above zero, start from known cases in place of the style's states
    aimed: bool = False
    # With a number, inputs have the values of games: always, in the group that it counts to.
    special: int | None = None
    related: bool = False

    @cached_property
    def commands(self) -> list[Command]:
        return [step for step in self.steps if isinstance(step, Command)]

    def alone(self) -> "Recipe":
        return replace(self, steps=(self.commands[-1],), noise=False)

    @property
    def focus(self) -> Group | None:
        groups = groups_among(inputs(self.commands[-1])) if self.commands else []
        return groups[self.special % len(groups)] if groups and self.special is not None else None


@cache
def corpus_cases(command: Command) -> Batch:
    return singles(edge_corpus.load().cases, command)


def singles(cases: Batch, command: Command) -> Batch:
    return cases[(cases.lengths() == 1) & (cases.last_actions() == COMMAND | command)]


def expand(
    recipe: Recipe,
    count: int,
    rng: Generator,
    known: Batch | None = None,
    wanted: Mask | None = None,
    lean: bool = False,
    learnt: Words | None = None,
) -> Batch:
    """`known` holds cases of the recipe's first command to mutate; `wanted`, edges to aim at.

    Of a `lean` batch's state, only the command's inputs are set. `learnt` holds traced states.
    """
    commands = recipe.commands
    live = sorted({each for command in commands for each in inputs(command)} or reg.STORED)
    ops, values = np.empty((2, len(recipe.steps), count), np.uint32)
    for step, plan in enumerate(recipe.steps):
        if isinstance(plan, Command):
            ops[step], values[step] = COMMAND, _words(plan, recipe, count, rng)
        elif isinstance(plan, Write):
            ops[step], values[step] = _writes(plan, recipe, count, rng)
        else:
            ops[step], values[step] = READ | _read_registers(recipe, ops[:step], rng), 0
    first = recipe.steps.index(commands[0]) if commands else 0
    state = (np.empty if lean else np.zeros)((64, count), np.uint32)
    if commands and recipe.mutations and known:
        copies = rng.multinomial(count, np.full(len(known), 1 / len(known)))
        for register in live:
            state[register] = known.state[register].repeat(copies)
        (mutate_in_bulk if lean else mutate)(
            state, input_fields(commands[0]), recipe.mutations, rng
        )
        values[first] = known.values[0].repeat(copies) | values[first] & reserved_bits(commands[0])
    else:
        fill(state, recipe.style, live, rng)
    if focus := recipe.focus:
        overlay(state, groups_among(live), focus, rng, learnt)
    if commands and recipe.related:
        relate(state, input_fields(commands[-1]), rng)
    if commands and recipe.aimed and wanted is not None:
        _aim_some(recipe, state, values[first], wanted, rng)
    if Write.SLIGHT in recipe.steps:
        step = recipe.steps.index(Write.SLIGHT)
        ops[step], values[step] = slight_writes(state, input_fields(commands[-1]), rng)
        if commands[0] == commands[-1]:
            values[-1] = values[first]
    if recipe.noise:
        _add_noise(state, live, rng)
    return Batch(state, ops, values)


def _aim_some(recipe: Recipe, state: Words, words: Words, wanted: Mask, rng: Generator) -> None:
    command, some = recipe.commands[0], slice(0, None, -(-len(words) // _MOST_AIMED))
    if len(edges := np.flatnonzero(wanted[value_edges(command).index])):
        aimed, held = (
            state[:, some].copy(),
            range(64)[recipe.focus.registers] if recipe.focus else (),
        )
        aim(command, aimed, words[some], rng.choice(edges, aimed.shape[1]), _JUMPS, rng, held)
        state[:, some] = aimed


def _add_noise(state: Words, live: list[int], rng: Generator) -> None:
    idle = [register for register in reg.STORED if register not in live]
    # Overlapping stretches of one stream: no two registers of a case agree, and it is far cheaper.
    stream = random_words(rng, state.shape[1] + 64)
    for register in idle:
        state[register] = stream[register : register - 64]
    if reg.LZCS in idle:
        state[reg.LZCS] = state[reg.LZCS].view(np.int32) >> (state[reg.LZCS] & 31)


def _words(command: Command, recipe: Recipe, count: int, rng: Generator) -> Words:
    each = max(_CASES_A_WORD, count // _MOST_WORDS)
    bits = random_words(rng, -(-count // each))
    words = bits & mode_bits(command) | int(command)
    if recipe.style in (Style.GAME, Style.DIVIDER):
        words[len(words) // 8 :] |= SF
    if recipe.reserved is Reserved.RANDOM:
        words |= bits & reserved_bits(command)
    elif recipe.reserved is Reserved.ONE:
        singles = [1 << bit for bit in range(25) if reserved_bits(command) >> bit & 1]
        words |= rng.choice(singles, len(words)).astype(np.uint32)
    return np.repeat(words, each)[:count]


def _read_registers(recipe: Recipe, earlier: Words, rng: Generator) -> Words:
    plan, before = recipe.steps[len(earlier)], recipe.steps[: len(earlier)]
    transfers = [at for at, each in enumerate(before) if not isinstance(each, Command)]
    if plan is Read.AGAIN and transfers:
        return np.asarray(earlier[transfers[-1]] & REGISTER_MASK)
    choices: Sequence[int] = DERIVED if plan is Read.DERIVED else range(64)
    if plan is Read.OUTPUT and recipe.commands:
        done = [each for each in before if isinstance(each, Command)]
        choices = tuple(sorted(outputs(done[-1] if done else recipe.commands[0])))
    return np.array(rng.choice(choices, earlier.shape[1]), np.uint32)


def _writes(plan: Write, recipe: Recipe, count: int, rng: Generator) -> tuple[Words, Words]:
    if plan is Write.SIDE_EFFECT:
        choices: tuple[int, ...] = (*reg.SIDE_EFFECTS, reg.LZCS, reg.FLAG)
    elif plan is Write.INPUT and recipe.commands:
        choices = inputs(recipe.commands[-1])
    else:
        choices = tuple(range(64))
    # Each register takes a stretch of the cases, so that no value is drawn in vain.
    registers, each = rng.permutation(choices), -(-count // len(choices))
    values = draw(recipe.style, choices, each, rng)[registers].ravel()
    return (WRITE | registers.repeat(each)[:count]).astype(np.uint32), values[:count]
