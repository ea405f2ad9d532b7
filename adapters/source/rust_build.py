"""Build a Rust file or a Cargo project."""

import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gtefuzz.adapters import command_lines
from gtefuzz.adapters.source import tools
from gtefuzz.adapters.source.c_build import tracer_object
from gtefuzz.adapters.source.recipe import Recipe
from gtefuzz.adapters.source.tools import SDK, BuildError, Made, Variant, call
from gtefuzz.adapters.target import TargetError

_USES_SDK = re.compile(rb"\bmod\s+gtefuzz\s*;")
_CHOICES = ("--bin", "--example", "-p", "--package")


def _hooks(*names: str) -> list[str]:
    options = (f"-Cllvm-args=-sanitizer-coverage-{each}" for each in ("level=3", *names))
    return ["-Cpasses=sancov-module", *options]


_FEEDBACK = ["--cfg=gtefuzz_feedback", *_hooks("trace-pc-guard", "trace-compares")]
_TRACING = [
    *("--cfg=gtefuzz_tracing", "-Copt-level=0", "-Cdebuginfo=2", "-Cforce-frame-pointers=yes"),
    *_hooks("trace-pc", "prune-blocks=0", "trace-compares", "trace-loads", "trace-stores"),
]
_TRACING_PROFILE = {"PANIC": "abort", "LTO": "off", "STRIP": "none", "SPLIT_DEBUGINFO": "off"}


def build(recipe: Recipe, variant: Variant, program: Path, made: Made) -> None:
    compile_with = (_cargo if recipe.language == "cargo" else _rustc)(recipe, program, made)
    if variant != "fast":
        tracer = tracer_object(tools.first_compiler(), program.parent)
        compile_with([*_TRACING, f"-Clink-arg={tracer}"], True)
        return
    try:
        compile_with(_FEEDBACK, False)
    except BuildError:
        compile_with([], False)
        made.advice = "The target was built without feedback, which needs Rust 1.82."


_Compile = Callable[[Sequence[str], bool], None]  # given our flags, and whether they trace


def _rustc(recipe: Recipe, program: Path, made: Made) -> _Compile:
    (main,) = recipe.files
    mirror = _Mirror(program.parent / "mirror", main.resolve())
    has_edition = any(flag[0].startswith("--edition") for flag in recipe.flags)
    defaults = ["--edition=2021"] * (not has_edition) + ["-Copt-level=3", "-Cdebug-assertions=no"]
    rules = program.with_suffix(".d")

    def compile_with(flags: Sequence[str], traces: bool) -> None:
        ours = [*flags, *["-Cpanic=abort"] * traces, mirror.remapping, "--cap-lints=allow"]
        output = ["--crate-name=gte", f"--emit=link,dep-info={rules}", "-o", str(program)]
        rustc = os.getenv("RUSTC", "rustc")
        try:
            call([rustc, *defaults, *recipe.flag_words, *ours, mirror.of(main.resolve()), *output])
        finally:
            made.inputs += tools.prerequisites(rules)

    return compile_with


def _cargo(recipe: Recipe, program: Path, made: Made) -> _Compile:
    (given,) = recipe.files
    manifest = (given if given.name == "Cargo.toml" else given / "Cargo.toml").resolve()
    project = json.loads(
        call(["cargo", "metadata", "--no-deps", "--format-version=1"], manifest.parent)
    )
    root = Path(project["workspace_root"])
    manifests = [Path(each["manifest_path"]) for each in project["packages"]]
    made.inputs += [*manifests, root / "Cargo.toml", root / "Cargo.lock"]
    package, target = _adapter_in(project, recipe, manifest.parent)
    mirror = _Mirror(program.parent / "mirror", Path(target["src_path"]), root / "Cargo.lock")
    host = re.findall(r"host: (\S+)", call(["cargo", "-vV"], root))[0]
    kind, output = target["kind"][0], program.parent / "cargo"
    built = output / host / "release" / ("examples" if kind == "example" else "") / target["name"]
    # With no --target, the flags would reach build scripts too.
    command = ["cargo", "build", "--quiet", "--release", "--target", host, "--target-dir", output]
    command += ["--package", package["name"], f"--{kind}", target["name"]]
    command += [w for flag in recipe.flags if flag[0].split("=")[0] not in _CHOICES for w in flag]

    def compile_with(flags: Sequence[str], traces: bool) -> None:
        ours = [*flags, mirror.remapping, "--cap-lints=allow"]
        more = {f"CARGO_PROFILE_RELEASE_{k}": v for k, v in _TRACING_PROFILE.items() if traces}
        if theirs := command_lines.split(os.getenv("RUSTFLAGS", "")):
            more["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join([*theirs, *ours])
        try:
            # Unlike the variable, this adds to the flags in the project's own configuration.
            added = f"target.{host}.rustflags={json.dumps(ours)}"
            call([*command, "--config", added], mirror.of(root), more)
        except BuildError:
            made.inputs += [each for m in manifests for each in m.parent.glob("src/**/*.rs")]
            raise
        finally:
            made.inputs += [Path(target["src_path"]), *tools.prerequisites(built.with_suffix(".d"))]
        shutil.copy(built.with_name(built.name + program.suffix), program)

    return compile_with


def _adapter_in(project: Any, recipe: Recipe, folder: Path) -> tuple[Any, Any]:
    """The package and the program in it that the flags name, or else the one that uses the SDK."""
    chosen = dict("=".join(flag).partition("=")[::2] for flag in recipe.flags)
    name, owner = (chosen.get(a) or chosen.get(b) for a, b in (_CHOICES[:2], _CHOICES[2:]))
    found = [
        (package, target)
        for package in project["packages"]
        if package["name"] == owner
        or (not owner and folder in Path(package["manifest_path"]).parents)
        for target in package["targets"]
        if target["kind"][0] in ("bin", "example")
        if target["name"] == name
        or (not name and _USES_SDK.search(Path(target["src_path"]).read_bytes()))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        names = " and ".join(target["name"] for _, target in found)
        raise TargetError(f"{names} all use gtefuzz: choose one with --bin or --example")
    lack = f"is named {name}" if name else "has `mod gtefuzz;`"
    raise TargetError(f"no program or example in {folder} {lack}")


class _Mirror:
    """The user's tree in links, so that our gtefuzz.rs and Cargo's lock can be written in it."""

    def __init__(self, top: Path, main: Path, lock: Path | None = None) -> None:
        self._top, self.remapping = top, f"--remap-path-prefix={top}={main.anchor}"
        shutil.rmtree(top, ignore_errors=True)
        folders = {*main.parents, *(lock.parents if lock else ())}
        sdk = main.parent / "gtefuzz" / "mod.rs"  # Cargo would take a gtefuzz.rs for a program
        hidden = {*folders, sdk.parent, main.with_name("gtefuzz.rs"), lock}
        for folder in sorted(folders):
            self.of(folder).mkdir()
            for each in set(folder.glob("*")) - hidden:
                self.of(each).symlink_to(each, os.path.isdir(each))  # noqa: PTH112  Path's raises
        if main.name == "gtefuzz.rs":
            raise TargetError(f"{main} has the name of the SDK's module: rename it")
        self.of(sdk.parent).mkdir()
        self.of(sdk).symlink_to(SDK / "gtefuzz.rs")
        if lock and lock.exists():
            shutil.copyfile(lock, self.of(lock))

    def of(self, path: Path) -> Path:
        return self._top / path.relative_to(path.anchor)
