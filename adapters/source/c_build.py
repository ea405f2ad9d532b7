"""Build C and C++."""

from collections.abc import Sequence
from pathlib import Path

from gtefuzz.adapters.source import tools
from gtefuzz.adapters.source.recipe import C_SUFFIXES, CPP_SUFFIXES, Recipe
from gtefuzz.adapters.source.tools import SDK, TRACER, BuildError, Compiler, Made, Variant, call

_COVERAGE = "-fsanitize-coverage=trace-pc,trace-cmp"
_UNOPTIMISED = ("-O0", "-g", "-fno-lto", "-fno-omit-frame-pointer", "-fno-sanitize=all")
# Unoptimised, a call of C's plain `inline` needs a body. This gives one to each file, and the
# linker takes the first, unless it is zig's.
_INLINE_BODIES = "-fgnu89-inline"
# What an optimiser makes use of. Shifts of negative values are left out: no compiler does.
_CHECKS = "shift-exponent,integer-divide-by-zero,float-cast-overflow,builtin"


def build(recipe: Recipe, variant: Variant, program: Path, made: Made) -> None:
    has_cpp = any(each.suffix in CPP_SUFFIXES for each in recipe.files)
    theirs = tools.first_compiler(has_cpp)

    def is_clang(compiler: Compiler) -> bool:
        return tools.is_clang(compiler.cpp if has_cpp else compiler.c)

    def attempt(compiler: Compiler, flags: Sequence[str], glue: Sequence[str]) -> None:
        job = _Job(recipe, compiler, has_cpp, program, made)
        try:
            job.run(variant, flags, glue)
        except BuildError as problem:
            if variant == "fast" or compiler.is_zig or "undefined" not in str(problem):
                raise
            job.run(variant, [*flags, _INLINE_BODIES], glue)

    header = ["-include", str(SDK / "gtefuzz.h")]
    if variant == "fast":
        try:
            coverage = _COVERAGE + ",no-prune" * is_clang(theirs)
            attempt(theirs, [coverage], [*header, "-DGTEFUZZ_FEEDBACK"])
        except BuildError:
            attempt(theirs, [], header)
            made.advice = "The target was built without feedback, which needs gcc 12 or clang 13."
        return
    glue = ["-include", str(TRACER.with_suffix(".h"))]
    if variant == "checking":
        overflow = ",signed-integer-overflow" * (("-fwrapv",) not in recipe.flags)
        checks = f"{_CHECKS},{'array-bounds' if is_clang(theirs) else 'bounds'}{overflow}"
        recover = ["-fno-sanitize-trap=all"] * is_clang(theirs) + [f"-fsanitize-recover={checks}"]
        attempt(theirs, [*_UNOPTIMISED, f"-fsanitize={checks}", *recover], glue)
        return
    made.advice = f"Places rest on the lines that ran. To follow values too, {tools.GET_CLANG}."
    if clang := next(filter(is_clang, tools.compilers(has_cpp)), None):
        try:
            attempt(clang, [*_UNOPTIMISED, f"{_COVERAGE},no-prune,trace-loads,trace-stores"], glue)
            made.advice = ""
            return
        except BuildError as problem:
            error = next((e for e in str(problem).splitlines() if "error" in e), "")
            made.advice = f"Places rest on the lines that ran, since clang failed. {error}"
    made.has_values = False
    attempt(theirs, [*_UNOPTIMISED, _COVERAGE], glue)


def tracer_object(compiler: Compiler, folder: Path) -> Path:
    flags = ["-O2", "-fPIC", "-fno-omit-frame-pointer", "-fno-sanitize=all", f"-I{SDK}"]
    call([*compiler.c, *flags, "-c", TRACER, "-o", folder / "tracer.o"])
    return folder / "tracer.o"


class _Job:
    def __init__(
        self, recipe: Recipe, compiler: Compiler, has_cpp: bool, program: Path, made: Made
    ) -> None:
        self._recipe, self._compiler, self._program, self._made = recipe, compiler, program, made
        self._linker = compiler.cpp if has_cpp else compiler.c
        # zig would otherwise tune for this machine, and trap on what other compilers let pass.
        self._defaults = ["-O2", "-g", *["-mcpu=baseline", "-fno-sanitize=all"] * compiler.is_zig]

    def run(self, variant: Variant, flags: Sequence[str], glue_flags: Sequence[str]) -> None:
        sources = [e for e in self._recipe.files if e.suffix in (*C_SUFFIXES, *CPP_SUFFIXES)]
        serving = [each for each in sources if b"gtefuzz_serve" in each.read_bytes()]
        glue = (serving or sources)[:1]
        objects = [
            self._compile(source, number, [*flags, *(glue_flags if source in glue else ())])
            for number, source in enumerate(sources)
        ]
        if variant != "fast":
            objects.append(tracer_object(self._compiler, self._program.parent))
        libraries = [each for each in self._recipe.files if each not in sources]
        # The hooks are ours, so no runtime for them may be linked in.
        ours = ("-fsanitize-coverage", "-x", "-std=") + ("-fsanitize",) * (variant != "fast")
        theirs = [w for flag in self._recipe.flags if not flag[0].startswith(ours) for w in flag]
        inputs: list[str | Path] = [*objects, *libraries, *theirs, "-lm", "-w"]
        inputs += ["-Wl,-z,muldefs"] * (_INLINE_BODIES in flags)
        try:
            call([*self._linker, *self._defaults, *inputs, "-o", self._program])
        except BuildError as problem:
            if not serving:
                hint = (
                    "No file calls gtefuzz_serve. `gtefuzz sdk` writes one to start from, glue.c."
                )
                problem.args = (f"{problem}\n\n{hint}",)
            raise

    def _compile(self, source: Path, number: int, ours: Sequence[str]) -> Path:
        is_cpp = source.suffix in CPP_SUFFIXES
        theirs = [
            # Under -isystem a header would not be listed among the inputs.
            "-I" if word == "-isystem" else word
            for word in self._recipe.flag_words
            if not word.startswith("-std=") or ("++" in word) == is_cpp
        ]
        ours = [each for each in ours if not (is_cpp and each == _INLINE_BODIES)]
        output = self._program.with_name(f"{number}.o")
        rules = output.with_suffix(".d")
        command = [*(self._compiler.cpp if is_cpp else self._compiler.c), *self._defaults, *theirs]
        try:
            call(
                [
                    *command,
                    *ours,
                    f"-I{SDK}",
                    "-w",
                    "-MMD",
                    "-MF",
                    rules,
                    "-c",
                    source,
                    "-o",
                    output,
                ]
            )
        finally:
            self._made.inputs += tools.prerequisites(rules)
        return output
