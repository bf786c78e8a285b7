"""Users' strings and columns of figures, as text for a terminal."""

from collections.abc import Sequence

from wapyti.plots import printable

LONGEST_NAME = 1000  # paths, and bundles of morphological features, are long
MOST_LISTED = 10


def shown(name: str) -> str:
    """On one line, and as valid text, whatever bytes it holds."""
    plain = len(name) <= LONGEST_NAME and name.isprintable()
    return name if plain else printable(name, LONGEST_NAME)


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
