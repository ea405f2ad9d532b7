"""Lengths of time as users write them."""

import re

_UNITS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|[smhd]?)", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a length of time such as 30s, 10m or 8h")
    return float(match[1]) * _UNITS[match[2]]
