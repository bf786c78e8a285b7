"""Users' strings and columns of figures, as text for a terminal."""

from collections.abc import Sequence

from wapyti.plots import printable

LONGEST_NAME = 200  # bytes; bundles of morphological features differ only far in
MOST_LISTED = 10


def shown(name: str) -> str:
    """On one line, and as valid text, whatever bytes it holds."""
    return name if name.isprintable() and len(name) < 50 else printable(name, LONGEST_NAME)


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(map(shown, names[:MOST_LISTED])) + f" and {more} more" * (more > 0)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are flush left, and the others flush right. Empty rows stay."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    lines = (
        [
            cell.ljust(width) if k < left else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=False))
        ]
        for row in rows
    )
    return "\n".join("  ".join(cells).rstrip() for cells in lines)
