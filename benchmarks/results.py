"""What a benchmark row measures, how it is judged, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

OBJECTIVE_SLACK = 1.01


@dataclass(frozen=True)
class Measure:
    """One program's figures on one job."""

    seconds: float
    megabytes: float | None = None
    objective: float | None = None
    error: float | None = None  # percent of test tokens


@dataclass(frozen=True)
class Result:
    """Our figures beside a peer's, with the targets that apply."""

    name: str
    ours: Measure
    peer: Measure | None = None
    peer_name: str = "Wapiti"
    target: float | None = None  # the least speed-up
    max_seconds: float | None = None
    max_megabytes: float | None = None
    error_slack: float = 0.2  # points above the peer's error
    runs: int = 1  # of which the times are medians

    @property
    def speedup(self) -> float | None:
        return self.peer.seconds / self.ours.seconds if self.peer and self.ours.seconds else None

    def misses(self) -> list[str]:
        """The names of the targets that were not met."""
        ours, peer = self.ours, self.peer or Measure(0)
        pairs = {
            "speed": (self.target, self.speedup),
            "time": (ours.seconds, self.max_seconds),
            "memory": (ours.megabytes, self.max_megabytes),
            "objective": (ours.objective, peer.objective and peer.objective * OBJECTIVE_SLACK),
            "error": (ours.error, None if peer.error is None else peer.error + self.error_slack),
        }
        return [
            name
            for name, (low, high) in pairs.items()
            if low is not None and high is not None and low > high
        ]


def median_of(runs: list[Result]) -> Result:
    def middle(measures: list[Measure]) -> Measure:
        return replace(measures[0], seconds=median(measure.seconds for measure in measures))

    peer = runs[0].peer and middle([run.peer for run in runs if run.peer])
    return replace(runs[0], ours=middle([run.ours for run in runs]), peer=peer, runs=len(runs))


@dataclass
class Record:
    """All that is known so far. A row that is run again replaces its earlier figures."""

    machine: str = ""
    rows: dict[str, list[Result]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Record":
        stored = json.loads(path.read_text())
        record = cls(stored["machine"])
        for row, results in stored["rows"].items():
            for result in results:
                result["ours"] = Measure(**result["ours"])
                result["peer"] = result["peer"] and Measure(**result["peer"])
            record.rows[row] = [Result(**result) for result in results]
        return record

    def save(self, path: Path) -> None:
        # An interrupt must not cost the hour that the peers took.
        draft = path.with_name(path.name + ".part")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)
