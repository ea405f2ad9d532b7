"""An EXE that asks a real console what no data settles, and prints a console log of it."""

from collections.abc import Iterator

from gtefuzz.corpora.console_log import format_command, format_section
from gtefuzz.models.cases import command, write
from gtefuzz.reports.exports.psexe import Script


def survey_exe(tests: Iterator[tuple[list[int], int]]) -> bytes:
    """A test is 64 values to write, and a word."""
    script, section = Script(), ""

    def say(text: str) -> None:
        script.add("say", script.store(text.encode()))

    labels = {
        arrow: [script.store(f"{arrow} r[{register}] = 0x".encode()) for register in range(64)]
        for arrow in "><"
    }
    say("==== UNDEFINED COMMANDS AND RESERVED BITS ====\n")
    for number, (values, word) in enumerate(tests, 1):
        if section != format_section(word):
            section = format_section(word)
            say(f"{section}\n")
        say(f"Test {number}\n")
        for register, value in enumerate(values):
            script.add("say", labels[">"][register])
            script.add("say_value", value)
            script.add_step(write(register, value))
        say(f"{format_command(word)}\n")
        script.add_step(command(word))
        for register in range(64):
            script.add("say", labels["<"][register])
            script.add("say_register", register)
    say("==== END ====\n")
    script.add("paint")
    return script.as_exe()
