"""What the CPU does straight after a transfer, and which must change nothing.

Each leaves zero in t2 if all went well. They read only LZCR and TRX, so that a GTE whose reads
have side effects is not blamed on its CPU.
"""

from gtefuzz.adapters.probe import move_from, move_to
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import ASTRAY, UNTRAPPED, WRITE, Step
from gtefuzz.models.ways import PLACE

STALE = 0x5EED5EED  # put where an answer should land, and easy to spot if none does
ADDRESS_ERRORS = {"LWC2": 4, "SWC2": 5}  # AdEL and AdES


def aside_source(step: Step, label: str, spare: int) -> list[str]:
    place = PLACE.of(step.op)
    if place == "misaligned":
        return _misaligned(step, spare)
    if place in ("bc2f", "bc2t"):
        # The offset is 2, which does least harm where the word is taken for a command.
        right, astray = "move t2, zero", f"addiu t2, zero, {ASTRAY}"
        slot, passed = (right, astray) if place == "bc2f" else ("nop", right)
        return [astray, f"{place} {label}", slot, passed, f"{label}:"]
    register = reg.LZCR if step.register < 32 else reg.NAMES.index("TRX")
    if place == "r0":
        return _into_r0(register, label)
    overwrite = ["addiu t0, t1, 1", "addiu t1, t1, 1", "nop", "xor t2, t0, t1"]
    return [f"li t1, {STALE}", move_from(register, "t0"), *overwrite]


def _misaligned(step: Step, spare: int) -> list[str]:
    """The same transfer again, off by 1 to 3 bytes. The handler clears t2 and steps over it."""
    name = "LWC2" if step.kind == WRITE else "SWC2"
    return f"""
        li      t3, {spare}
        li      t0, {STALE}
        sw      t0, 0(t3)
        sw      t0, 4(t3)
        addiu   t1, zero, {4 * ADDRESS_ERRORS[name]}
        addiu   t2, zero, {UNTRAPPED}
        {name.lower()} {step.register}, {1 + step.register % 3}(t3)
        nop
        nop
        lw      t1, 0(t3)
        sltiu   t3, t2, 1           # what it stored counts only if it did trap
        subu    t3, zero, t3
        xor     t1, t1, t0
        and     t1, t1, t3
        or      t2, t2, t1
    """.splitlines()


def _into_r0(register: int, label: str) -> list[str]:
    """Where r0 takes the value, a read of zero mends it, so that the program can go on."""
    scratch = reg.NAMES.index("RES1") if register < 32 else register
    return f"""
        lui     t0, 0
        {move_from(register, "zero")}
        or      t1, zero, t0
        or      t2, zero, t1
        beq     t2, t0, {label}
        nop
        {move_from(scratch, "t1")}
        nop
        {move_to(scratch, "t0")}
        nop
        nop
        {move_from(scratch, "zero")}
        {move_to(scratch, "t1")}
        nop
        nop
    {label}:
    """.splitlines()
