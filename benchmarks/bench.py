"""The programs, files and stored peer figures that all rows share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from corpora import sequences
from results import Measure


@dataclass
class Bench:
    shared: Path  # holds corpora/, patterns/ and models/
    work: Path
    wapiti: Path
    wapyti: Path
    peers: dict[str, Measure]
    keep_peers: bool
    measured: set[str] = field(default_factory=set)  # peers run since the start

    def corpus(self, name: str, part: str = "train") -> Path:
        return self.shared / "corpora" / name / f"{part}.txt"

    def pattern(self, name: str) -> Path:
        return self.shared / "patterns" / f"{name}.txt"

    def sample(self, path: Path, size: int = 100) -> Path:
        """A file's first sequences, on which a run compiles the kernels that the whole needs."""
        sample = self.work / "sample.txt"
        sample.write_bytes(b"".join(islice(sequences(path), size)))
        return sample

    def peer(self, key: str, measure: Callable[[], Measure], *, again: bool = False) -> Measure:
        """A peer's figures: measured once per run, or kept from an earlier one."""
        if again or not (key in self.measured or (self.keep_peers and key in self.peers)):
            self.peers[key] = measure()
            self.measured.add(key)
        return self.peers[key]
