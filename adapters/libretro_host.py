"""A libretro frontend with no screen, sound or input, run as a script in a child process.

Usage: libretro_host.py CORE FOLDER CONTENT [KEY=VALUE]...
"""

import ctypes
import sys
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

# From libretro.h: RETRO_ENVIRONMENT_*, and RETRO_LOG_WARN.
GET_SYSTEM_DIRECTORY, SET_PIXEL_FORMAT, GET_VARIABLE, SET_VARIABLES = 9, 10, 15, 16
GET_LOG_INTERFACE, GET_SAVE_DIRECTORY = 27, 31
LOG_WARNING = 2
# ctypes has no variadic callbacks. On Linux, taking more than any message has of each class of
# argument and handing all of it on comes to the same.
VARIADIC: tuple[Any, ...] = (*[c_void_p] * 16, *[ctypes.c_double] * 8)


class Variable(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class Game(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("data", c_char_p), ("size", c_size_t), ("meta", c_char_p))


class Frontend:
    def __init__(self, folder: bytes, chosen: dict[bytes, bytes]) -> None:
        self.folder, self.chosen = folder, chosen
        self.choices: dict[bytes, list[bytes]] = {}
        self.log = CFUNCTYPE(None, c_int, c_char_p, *VARIADIC)(self._log)

    def _log(self, level: int, template: bytes, *arguments: float | None) -> None:
        if level >= LOG_WARNING:
            text = ctypes.create_string_buffer(1024)
            typed = (kind(value) for kind, value in zip(VARIADIC, arguments, strict=True))
            ctypes.CDLL(None).snprintf(text, c_size_t(len(text)), template, *typed)
            print(text.value.decode(errors="replace").strip(), file=sys.stderr)

    def environment(self, call: int, data: int) -> bool:
        if call in (GET_SYSTEM_DIRECTORY, GET_SAVE_DIRECTORY):
            ctypes.cast(data, POINTER(c_char_p))[0] = self.folder
        elif call == GET_LOG_INTERFACE:
            ctypes.cast(data, POINTER(c_void_p))[0] = ctypes.cast(self.log, c_void_p)
        elif call == SET_VARIABLES:
            for variable in iter(ctypes.cast(data, POINTER(Variable))):
                if not variable.key:
                    break
                if variable.value:
                    self.choices[variable.key] = variable.value.partition(b"; ")[2].split(b"|")
        elif call == GET_VARIABLE:
            variable = Variable.from_address(data)
            default = self.choices.get(variable.key, [None])[0]
            variable.value = self.chosen.get(variable.key, default)
            return variable.value is not None
        else:
            return call == SET_PIXEL_FORMAT
        return True

    def check_options(self) -> None:
        """A mistyped option must not leave the wrong CPU under test."""
        for key, value in self.chosen.items():
            if key not in self.choices:
                sys.exit(f"this core has no option {key.decode()}")
            if value not in self.choices[key]:
                sys.exit(f"{key.decode()} must be one of {b', '.join(self.choices[key]).decode()}")


def main(path: str, folder: str, content: str, *options: str) -> None:
    try:
        core = ctypes.CDLL(path)
        set_environment = core.retro_set_environment
    except (OSError, AttributeError) as problem:
        sys.exit(f"not a libretro core: {problem}")
    chosen = dict(option.encode().partition(b"=")[::2] for option in options)
    frontend = Frontend(folder.encode(), chosen)
    environment = CFUNCTYPE(c_bool, c_uint, c_void_p)(frontend.environment)
    set_environment(environment)
    nothing = CFUNCTYPE(c_size_t)(lambda: 0)
    for callback in ("video_refresh", "audio_sample", "input_poll", "input_state"):
        getattr(core, f"retro_set_{callback}")(nothing)
    swallow_audio = CFUNCTYPE(c_size_t, c_void_p, c_size_t)(lambda _, frames: frames)
    core.retro_set_audio_sample_batch(swallow_audio)
    core.retro_init()
    data = Path(content).read_bytes()
    core.retro_load_game.restype = c_bool
    if not core.retro_load_game(ctypes.byref(Game(content.encode(), data, len(data), None))):
        sys.exit("the core did not load a PS-X EXE")
    frontend.check_options()
    while True:
        core.retro_run()


if __name__ == "__main__":
    main(*sys.argv[1:])
