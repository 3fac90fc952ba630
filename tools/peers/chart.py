"""The results as a chart: a panel for each device, a group of bars for each workload.

A sweep has one bar for each job.
"""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from report import OURS, by_device, figure, speed
from search import Row

OUR_COLOUR, FOLDED_COLOUR, PEER_COLOUR = "#0072b2", "#56b4e9", "#9a9a9a"


def draw_panel(axes: Axes, hardware: str, workloads: dict[str, list[Row]]) -> None:
    place, middles = 0, []
    for rivals in workloads.values():
        middles.append(place + (len(rivals) - 1) / 2)
        for row in rivals:
            ratio, ours = speed(row, rivals), row["program"] == OURS
            label = "failed" if "failed" in row else f"{figure(row['kernel_ms'])} ms"
            if ours and ratio is not None:
                label += f", {figure(ratio)}x"
            bar = axes.barh(place, ratio or 0, color=OUR_COLOUR if ours else PEER_COLOUR)
            axes.bar_label(bar, [f"{row['program']} {label}"], padding=4, fontsize=8)
            place += 1
        place += 1
    axes.set_yticks(middles, list(workloads))
    axes.set_ylim(place - 1, -1)
    axes.margins(x=0.35)
    axes.set_title(hardware, loc="left", fontsize=10)
    axes.set_xlabel("Speed over the faster peer")
    axes.spines[["top", "right"]].set_visible(False)


def draw_sweep(axes: Axes, hardware: str, jobs: dict[str, list[Row]]) -> None:
    """A bar for each job, slowest first."""
    ours = [(rivals[0], speed(rivals[0], rivals)) for rivals in jobs.values()]
    timed = sorted(((ratio, row["job"]) for row, ratio in ours if ratio), key=lambda pair: pair[0])
    kinds = {"Other jobs": OUR_COLOUR, "Full matrices, folded by reciprocity": FOLDED_COLOUR}
    for is_folded, (label, colour) in enumerate(kinds.items()):
        places = [i for i, (_, job) in enumerate(timed) if ("single elements" in job) == is_folded]
        bars = axes.bar(places, [timed[i][0] for i in places], color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=6)
    axes.axhline(1, color="black", linewidth=1, label="The faster of mach and ffdas")
    axes.legend(loc="upper left", frameon=False, fontsize=9)
    axes.set_title(hardware, loc="left", fontsize=10)
    axes.set(xticks=[], xlabel=f"{len(timed)} jobs drawn at random", ylabel="Speed over that peer")
    axes.margins(x=0.01)
    axes.spines[["top", "right"]].set_visible(False)


def make_chart(rows: list[Row]) -> Figure:
    devices = by_device(rows)
    if "job" in rows[0]:
        chart = Figure(figsize=(8, 3.2), layout="constrained")
        draw_sweep(chart.subplots(), *next(iter(devices.items())))
        return chart
    heights = [sum(len(r) + 1 for r in workloads.values()) for workloads in devices.values()]
    chart = Figure(figsize=(8, 0.17 * sum(heights) + 0.9 * len(heights)), layout="constrained")
    panels = chart.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for axes, (hardware, workloads) in zip(panels, devices.items(), strict=True):
        draw_panel(axes, hardware, workloads)
    return chart


def draw(rows: list[Row], path: Path) -> None:
    # With text as text, fixed ids and no date, the same figures give the same small file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        make_chart(rows).savefig(path, metadata={"Date": None})
