"""What every fork of gtefuzz in the tests finds loaded and cached."""

import gc
from importlib import import_module

import forked  # noqa: F401
import pytest  # noqa: F401  each fork loads its parent's script again

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.cli import dispatching
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.reports.pages import environment

for module, _ in dispatching.COMMANDS.values():
    import_module(f"gtefuzz.fuzzer.cli.{module}")
import_module("gtefuzz.fuzzer.service.dashboard")
edge_corpus.load()
for shard, _ in zip(Plan(0).generated(), range(4), strict=False):
    list(shard.batches())
for action in COMMANDS:
    tape_of(frozenset(), action)
for name in environment().list_templates(["jinja"]):
    environment().get_template(name)
gc.freeze()
