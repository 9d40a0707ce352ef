"""Small pieces of wording."""

import shlex
import unicodedata
from collections.abc import Sequence

# Control codes, undecodable bytes, line breaks, and the marks that reverse the text around them.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Zl", "Zp"})
_REVERSING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: object) -> str:
    """A name from the user, with whatever could act on a terminal spelled out."""
    text = str(text)
    if text.isprintable():
        return text

    def spelled(letter: str) -> str:
        if "\udc80" <= letter <= "\udcff":
            return f"\\x{ord(letter) - 0xDC00:02x}"
        acts = unicodedata.category(letter) in _UNPRINTABLE or letter in _REVERSING
        return ascii(letter)[1:-1] if acts else letter

    return "".join(map(spelled, text))


def some(names: Sequence[str], most: int = 5) -> str:
    """`a, b, c and 12 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def count(number: int, noun: str) -> str:
    """`1 image`, `2 classes`, `1,200 copies`."""
    if number != 1:
        noun = _plural(noun)
    return f"{number:,} {noun}"


def _plural(noun: str) -> str:
    if noun.endswith("y"):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith("s") else f"{noun}s"


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_flag(name: str, value: object) -> str:
    """A setting as it is typed in a shell."""
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if isinstance(value, tuple | list):
        return " ".join(as_flag(name, each) for each in value)
    separator = "=" if str(value).startswith("-") else " "
    return f"{flag(name)}{separator}{shlex.quote(str(value))}"


def percent(share: float) -> str:
    # Two ways to one share can differ in the last bit, and must not round apart.
    return f"{100 * share + 1e-9:.1f} %"


def span(interval: tuple[float, float]) -> str:
    return f"{100 * interval[0]:.1f}–{100 * interval[1]:.1f}"


def size_in_words(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
