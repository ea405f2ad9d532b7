"""The letters in which an exported EXE shows its verdict: three dots by five."""

# A digit a row, from the top. Its highest bit is the leftmost dot.
_ROWS = """
    0:75557 1:26227 2:71747 3:71717 4:55711 5:74717 6:74757 7:71122 8:75757 9:75717
    A:25755 B:65656 C:34443 D:65556 E:74647 F:74644 G:34553 H:55755 I:72227 J:11152
    K:55655 L:44447 M:57755 N:65555 O:25552 P:65644 Q:25563 R:65655 S:34216 T:72222
    U:55557 V:55552 W:55775 X:55255 Y:55222 Z:71247 -:00700 +:02720 .:00002 ,:00024
    _:00007 ::02020
"""


def glyphs() -> list[int]:
    """For each ASCII code, a bit a dot in reading order, from the lowest."""
    drawn = {each[0]: "".join(f"{int(row):03b}" for row in each[2:]) for each in _ROWS.split()}
    return [int(drawn.get(chr(code).upper(), "0")[::-1], 2) for code in range(128)]
