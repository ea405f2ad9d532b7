"""What every fork of gtefuzz in the tests finds loaded and cached."""

import gc
from importlib import import_module

import forked  # noqa: F401
import numpy as np
import pytest  # noqa: F401  each fork loads its parent's script again

from gtefuzz.adapters import probe
from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.all_tests_log import logged_inputs
from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.fuzzer.cli import dispatching
from gtefuzz.fuzzer.generation.coverage import value_edges
from gtefuzz.fuzzer.generation.recipes import corpus_cases
from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.cases import NOTHING, STEPS
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.commands import Command
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.reports.pages import environment

for module, _ in dispatching.COMMANDS.values():
    import_module(f"gtefuzz.fuzzer.cli.{module}")
for module in ("fuzzer.service.dashboard", "fuzzer.places.placing", "adapters.source.target"):
    import_module(f"gtefuzz.{module}")
for module in ("filelock", "multiprocess.popen_fork", "gtefuzz.adapters.elf_blocks"):
    import_module(module)
edge_corpus.load()
logged_inputs()
probe.rom()
Plan(0).required()
for shard, _ in zip(Plan(0).generated(), range(4), strict=False):
    list(shard.batches())
for style in Style:
    draw(style, range(64), 1, np.random.default_rng(0))
for command in Command:
    value_edges(command)
    corpus_cases(command)
for action in filter(None, STEPS.values()):
    tape_of(frozenset(), action)
for action in (NOTHING, *COMMANDS):
    fixed_cases(action)
for name in environment().list_templates(["jinja"]):
    environment().get_template(name)
gc.freeze()
