"""Results as a Markdown table and as a chart."""

from pathlib import Path

from results import Measure, Result

HEADER = [
    "row",
    "peer",
    "time",
    "speed-up",
    "target",
    "MB",
    "objective",
    "error %",
    "runs",
    "missed",
]
NOTE = "Two figures in a cell are wapyti's / the peer's. Memory under about 15 MB is not resolved."
MET, MISSED, UNJUDGED = "#2a6fb0", "#d9731a", "#9aa0a6"


def table(results: list[Result]) -> str:
    rows = [HEADER, ["---"] * len(HEADER), *map(cells, results)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", NOTE])


def cells(result: Result) -> list[str]:
    sides: list[Measure] = [result.ours, result.peer] if result.peer else [result.ours]

    def both(figure: str, form: str) -> str:
        values = [getattr(side, figure) for side in sides]
        return " / ".join(format(value, form) for value in values if value is not None)

    targets = [
        (result.target, "{:.2g}x"),
        (result.max_seconds, "{:g} s"),
        (result.max_megabytes, "{:,.0f} MB"),
    ]
    return [
        result.name,
        result.peer_name if result.peer else "",
        " / ".join(duration(side.seconds) for side in sides),
        f"{result.speedup:.3g}x" if result.speedup else "",
        ", ".join(form.format(value) for value, form in targets if value),
        both("megabytes", ",.0f"),
        both("objective", ",.1f"),
        both("error", ".2f"),
        str(result.runs),
        ", ".join(f"**{miss}**" for miss in result.misses()),
    ]


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def chart(results: list[Result], machine: str, path: Path) -> None:
    """A bar for each speed-up, from 1x on a log scale, with a tick at its target."""
    # Late, because the driver's size is a floor under the memory that it measures.
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    shown = [(result, result.speedup) for result in results if result.speedup]
    figure = Figure(figsize=(8.5, 1.8 + 0.28 * len(shown)), dpi=130, layout="constrained")
    axes = figure.subplots()
    for place, (result, speedup) in enumerate(shown):
        colour = MISSED if result.misses() else MET if result.target else UNJUDGED
        axes.barh(place, speedup - 1, left=1, height=0.65, color=colour)
        text = f"{speedup:.3g}x" + "".join(f", misses {miss}" for miss in result.misses())
        end = (max(speedup, result.target or 1, 1), place)
        axes.annotate(text, end, (6, 0), textcoords="offset points", va="center", size=8)
    targets = [result.target or float("nan") for result, _ in shown]
    (ticks,) = axes.plot(targets, range(len(shown)), "k|", ms=13, mew=1.8, label="target")
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_yticks(range(len(shown)), [f"{r.name} ({r.peer_name})" for r, _ in shown], size=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.set_xlim(axes.get_xlim()[0] / 1.3, axes.get_xlim()[1] * 4)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_xlabel("the peer's time divided by wapyti's")
    axes.set_title(machine, size=9)
    axes.spines[["top", "right"]].set_visible(False)
    kinds = {"met": MET, "missed": MISSED, "no speed target": UNJUDGED}
    handles = [ticks, *(Patch(color=colour, label=name) for name, colour in kinds.items())]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)
