"""The check after reading labelled data: is each row's last token really its label?

Wapiti takes that on trust. The rules here need evidence, since sound files mix widths, start rows
with #, and have labels that occur once. docs/formats.md lists them for users.
"""

import re
from collections.abc import Callable, Collection, Iterator

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError, show
from wapyti.features import shapes
from wapyti.features.columns import Batch, error_at
from wapyti.features.glance import (
    SENTENCES,
    SHIFTED_CELLS,
    UNCHECKED,
    are_sentences,
    are_tagged_sentences,
)
from wapyti.features.patterns import Patterns
from wapyti.features.tally import Tally, tally_of, total

RARE = 0.05  # a width with at most this share of the rows is unusual
MOST_PENDING = 64  # tallies that wait to be added up
_HEADING = (
    rb"(?i)((gold|true|ner?|pos|i?ob2?|bio|chunk|entity)[ _-]?)?"
    rb"(words?|tokens?|form|text|id|labels?|tags?|class|target|entity|chunk|gold|ner"
    rb"|[ux]?pos|iob2?|bio)"
)
_LABEL_OR_HEADING = rb"(?i)misc|lemma|category|type|annotations?|comments?|notes?"

Finding = tuple[Array, str]  # which groups of a tally show it, and its cause with {} for the label


class Check:
    """Give it the `tally` of each batch in order, then call `finish`.

    `known` labels, such as a model's, are above suspicion. Each row ends in `n_labels` labels.
    """

    def __init__(
        self, patterns: Patterns, by_line: bool, known: Collection[bytes] = (), n_labels: int = 1
    ) -> None:
        self.n_read, self.n_labels = patterns.n_columns, n_labels
        self.raw = not patterns.items  # all tokens are features, so rows have any width
        self.by_line, self.known = by_line, set(known)
        self.tallies: list[Tally] = []
        self.name: str | None = None
        self.format: str | None = None

    def tally(self, batch: Batch, gold: Array) -> Tally | None:
        """Threads may call this at once."""
        self.name, self.format = batch.name, batch.format
        if batch.format == "wapiti" and batch.name is not None:
            return None
        return tally_of(batch, gold, self.n_read, self.n_labels)

    def add(self, tally: Tally | None) -> None:
        if tally:
            self.tallies.append(tally)
        if len(self.tallies) > MOST_PENDING:
            self.tallies = [total(self.tallies)]

    def finish(self) -> None:
        """Refuse the data at the first row that shows a misreading."""
        if not self.tallies:
            return
        rows = _Rows(total(self.tallies), self)
        found = [
            (np.flatnonzero(groups)[rows.place[groups].argmin()], cause)
            for groups, cause in rows.findings()
            if groups.any()
        ]
        if found:
            group, cause = min(found, key=lambda item: rows.place[item[0]])
            raise self._error(rows.place[group], cause.format(show(rows.names[rows.label[group]])))

    def _error(self, place: int, cause: str) -> DataError:
        cause += "" if self.format else UNCHECKED
        if self.name is None:  # the library's spelling
            cause = cause.replace("--skip REGEX", "skip").replace(
                "--format wapiti", "format='wapiti'"
            )
        return error_at(self.name, place, cause)


class _Rows:
    """A tally's groups of rows, as arrays with an entry per group, and the rules on them."""

    def __init__(self, tally: Tally, check: Check) -> None:
        self.tally, self.check, self.names = tally, check, tally.labels
        self.label, shape, self.count, self.place = tally.table
        self.width, self.cells, self.flags = shapes.unpack(shape)
        self.new = self._named(lambda name: name not in check.known)
        self.first = self.place == self.place.min()
        # Comments may be many, so they have no say in what is usual.
        self.weight = self.count * ~self._has(shapes.HASHED)
        self.n_rows = self.weight.sum()
        by_width = np.bincount(self.width, self.weight)
        self.commonest = int(by_width.argmax())
        usual = by_width > max(RARE * self.n_rows, 1)
        self.usual = usual[self.width]
        self.regular = 0 < usual.sum() <= 3 and by_width[~usual].sum() <= max(self.n_rows / 10, 1)

    def findings(self) -> Iterator[Finding]:
        """Of two findings on one row, the earlier here is the likelier cause."""
        padded = self._named(lambda name: not name or name != name.strip())
        yield padded & self.new, "the label {} is empty, or has space around it; mend the row"
        if self.check.format == "wapiti":
            return
        if self.check.format == "conllu":
            blank = self.new & (self.names == [b"_"])
            yield blank, "the field that --target names is _ for every word, so there is no label"
            return
        lines, check = self.tally.first_lines, self.check
        if not check.by_line and check.n_labels == 1:
            prose = not check.raw and are_sentences(lines, check.n_read)
            if prose or are_tagged_sentences(lines):
                yield self.first, SENTENCES
        yield (
            self._comments(),
            (
                "the label {} is only on rows that start with #; "
                "if they are comments, give --skip REGEX, such as '^#\\s'"
            ),
        )
        yield self._title(), "this looks like a title row, with {} for a label; give --skip REGEX"
        yield (
            self._cut(),
            (
                "the file ends inside the label {}, which starts another; "
                "mend the row if it was cut, and end it with a newline"
            ),
        )
        yield from self._cells()
        yield (
            self._unlabelled(),
            (
                "the label {} is only on rows of an unusual width; add the row's label, "
                "or give --skip REGEX for a title or a comment"
            ),
        )
        yield self._observations(), "the label {} looks like an observation; add the row's label"

    def _has(self, flags: int) -> Array:
        return self.flags & flags > 0

    def _named(self, test: Callable[[bytes], object]) -> Array:
        return np.array([bool(test(name)) for name in self.names])[self.label]

    def _only_on(self, groups: Array) -> Array:
        """The groups whose label is new, and on no rows but these."""
        return self.new & ~np.isin(self.label, self.label[~groups])

    def _comments(self) -> Array:
        """Hashtags and pound signs may have labels of their own, but they look like other rows."""
        cells = np.bincount(self.cells, self.weight)
        untabbed = (self.cells == 1) & (cells[:2].sum() == 0)
        odd = (~self.usual & self.regular) | untabbed
        if self.check.raw and self.check.by_line:  # texts to classify, of any length
            odd &= self._has(shapes.BARE)
        opening = self._only_on(self._has(shapes.OPENING)) & self._named(lambda name: name != b"#")
        if len(set(self.label[opening].tolist())) < 3 or self.check.by_line:
            setting = self._named(lambda name: b"=" in name[1:])  # as in `# id 7 domain=en`
            unlike = self._unlike(opening) | (setting & ~(setting & ~opening).any())
            bare = self._has(shapes.BARE) & unlike
            opening &= self._has(shapes.ASSIGNS) | bare
        return self._only_on(self._has(shapes.HASHED) & odd) | opening

    def _unlike(self, groups: Array) -> Array:
        """The groups whose label is a word, in a case that no label of the other groups has."""

        def case(name: bytes) -> tuple[bool, bool, bool]:
            return name.islower(), name.isupper(), name.istitle()

        others = {self.names[y] for y in self.label[~groups].tolist()} | self.check.known
        cases = set(map(case, others))
        word = re.compile(rb"[A-Za-z_ \x80-\xff]{3,}").fullmatch
        return groups & self._named(lambda name: word(name) and case(name) not in cases)

    def _title(self) -> Array:
        """A first label that occurs once is common, so the row must also read like a title."""
        totals = np.bincount(self.label, self.count)
        count, name = totals[self.label[self.first][0]], self.names[self.label[self.first][0]]
        first = self.first & self.new
        headings = {field for field in self.tally.first_fields if re.fullmatch(_HEADING, field)}
        if name in headings and len(headings) > 1:  # each of some joined files may have it
            return first & (count <= max(RARE * self.n_rows, 1))
        alone = first & (count == 1)
        if headings and re.fullmatch(_LABEL_OR_HEADING, name) and self.n_rows >= 1 / RARE:
            return alone
        if name in headings and name.lower() != b"pos" and self.n_rows >= 1 / RARE:
            return alone
        untabbed = (self.cells == 1) & (self.count[self.cells == 1].sum() == 1)
        return (self._unlike(alone) | (alone & untabbed)) & (self.n_rows >= 1 / RARE)

    def _cut(self) -> Array:
        last = self.tally.unterminated
        names = {*self.names, *self.check.known} - {last}
        if last is None or not any(name.startswith(last) for name in names):
            return np.zeros_like(self.first)
        groups = self.label == self.names.index(last)
        return groups & self.new & (self.count[groups].sum() == 1)

    def _cells(self) -> Iterator[Finding]:
        """A spreadsheet's rows have one number of cells. Tabs that only align columns vary."""
        if self.check.format or self.check.name is None:
            return
        by_cells = np.bincount(self.cells, self.weight)
        n_cells = by_cells.argmax()
        widest = self.weight[self.width == self.commonest].sum()
        if n_cells > 1 and by_cells[n_cells] >= min(0.9 * self.n_rows, widest + 1):
            table = self.cells == n_cells
            even, split = table & ~self._has(shapes.UNEVEN), table & self._has(shapes.SPLIT_LABEL)
            n_even = self.count[even].sum()
            # Spaces may part the last columns too. Then whole cells have the same labels, or none.
            whole = even & ~np.isin(self.label, self.label[split])
            if n_even <= RARE * self.n_rows:
                whole &= ~self._named(self.tally.features.__contains__)
            merged = len(self.names) == self.check.n_labels == 1 and self.n_rows >= 1 / RARE
            if whole.any() or (merged and self.check.n_read < n_cells):
                yield split, "a label holds a space, so only {} would count; give --format tsv"
            # A lone tab may well come after features that spaces part.
            if n_even >= (1 if n_cells > 2 else by_cells[n_cells] / 2):
                yield table & self._has(shapes.SHIFTED), SHIFTED_CELLS
            if self.check.raw and self.check.n_labels == 1 and n_cells > 2:
                yield table & (self.width > n_cells) & (n_even > 0.9 * self.n_rows), SHIFTED_CELLS
            quoted = self._named(lambda name: len(name) > 2 and name[0] == name[-1] == shapes.MARK)
            if not self._has(shapes.QUOTE).any():
                cause = "this cell is quoted as a spreadsheet does it; give --format tsv"
                yield (self._has(shapes.QUOTED) & (self.check.n_read > 0)) | quoted.all(), cause
        if self.regular and self.check.n_read:
            yield (
                self._has(shapes.INDENTED) & ~self.usual & (self.width < self.commonest),
                (
                    "the row's first token seems to be a space, which shifts the columns; "
                    "put tabs between them, and give --format tsv"
                ),
            )

    def _unlabelled(self) -> Array:
        """Rows of one width are sound if most of them have labels that other rows have too."""
        found = np.zeros_like(self.first)
        if not self.regular:
            return found
        features = self._named(self.tally.features.__contains__)
        for width in sorted(set(self.width.tolist())):
            rows = self.width == width
            share, narrow = 0.5, width < self.commonest
            strange = rows & self._only_on(rows | ~self.usual) & ~self._has(shapes.HASHED)
            if self.check.raw and self.check.n_labels == 1:  # where a label may have its own width
                strange &= narrow & (features | self._named(_may_be_observation))
            # Many rows, or those of a tiny file, must also end as wider rows do before their label.
            if self.usual[rows][0] or self.n_rows < (5 if narrow else 1 / RARE):
                strange &= features & (self.width == width + 1).any() & (not self.check.raw)
                share = 0.9
            found |= strange & (self.count[strange].sum() >= share * self.count[rows].sum())
        # Where two widths are usual, a wide row without its label is as wide as the others.
        narrower = self.usual & (self.width > 2) & np.isin(self.width + 1, self.width[self.usual])
        lost = features & self._only_on(narrower)
        alone = not (features & ~lost).any() and self.count[lost].sum() <= RARE * self.n_rows
        return found | (lost & alone & (not self.check.raw))

    def _observations(self) -> Array:
        """Without patterns, widths say little. A rare label of the form u:word=x says more."""
        if not self.check.raw or self.check.by_line or self.check.n_labels > 1:
            return np.zeros_like(self.first)

        def is_observation(name: bytes) -> bool:
            seen = b"=" in name or (len(name) > 2 and name in self.tally.features)
            return seen and _may_be_observation(name)

        groups = self.new & self._named(is_observation)
        return groups & (self.count[groups].sum() <= max(RARE * self.n_rows, 1))


def _may_be_observation(name: bytes) -> bool:
    return name.startswith((b"u", b"b", b"*"))
