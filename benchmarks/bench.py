"""The programs and files that all rows share."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from corpora import DERIVED, derive, sequences
from process import RunError


@dataclass
class Bench:
    shared: Path  # holds corpora/, patterns/ and models/
    work: Path
    wapiti: Path
    wapyti: Path
    release: Path | None  # the `wapyti` of release 0.1.1
    judged: set[Path] = field(default_factory=set)  # models

    def corpus(self, name: str, part: str = "train") -> Path:
        if name not in DERIVED:
            return self.shared / "corpora" / name / f"{part}.txt"
        (source, rewrite), path = DERIVED[name], self.work / f"{name}-{part}.txt"
        if not path.exists():
            derive(self.corpus(source, part), rewrite, path)
        return path

    def earlier(self) -> Path:
        if not self.release:
            raise RunError("this row needs --release")
        return self.release

    def pattern(self, name: str) -> Path:
        return self.shared / "patterns" / f"{name}.txt"

    def sample(self, path: Path, size: int = 100) -> Path:
        """A file's first sequences, on which a run compiles the kernels that the whole needs."""
        sample = self.work / "sample.txt"
        sample.write_bytes(b"".join(islice(sequences(path), size)))
        return sample
