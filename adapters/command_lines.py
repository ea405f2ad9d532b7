"""Commands as text, on a system where a backslash escapes and on one where it parts a path."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable

_IS_WINDOWS = os.name == "nt"


def split(command: str) -> list[str]:
    """The words of a target's command. Raises ValueError."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if _IS_WINDOWS else "\\"
    return list(lexer)


def join(words: Iterable[str]) -> str:
    """For `split`."""
    if not _IS_WINDOWS:
        return shlex.join(words)
    quoted = ('"' + each.replace('"', '"\'"\'"') + '"' for each in words)
    return " ".join(re.sub(r'^"([^\s\'"]+)"$', r"\1", each) for each in quoted)


def for_shell(words: Iterable[str]) -> str:
    """For a user to paste into sh, or into cmd."""
    return " ".join(map(_for_cmd, words)) if _IS_WINDOWS else shlex.join(words)


def _for_cmd(word: str) -> str:
    text = subprocess.list2cmdline([word])
    if '"' in word or "%" in word:  # quotes do not protect these from cmd
        return re.sub(r'["%&|<>^()]', r"^\g<0>", text)
    return f'"{text}"' if text == word and re.search(r"[&|<>^(),;]", word) else text
