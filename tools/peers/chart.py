"""The results as a chart: a panel for each device, a group of bars for each workload."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from report import OURS, by_device, figure, speed
from search import Row

OUR_COLOUR, PEER_COLOUR = "#0072b2", "#9a9a9a"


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


def draw(rows: list[Row], path: Path) -> None:
    devices = by_device(rows)
    heights = [sum(len(r) + 1 for r in workloads.values()) for workloads in devices.values()]
    chart = Figure(figsize=(8, 0.17 * sum(heights) + 0.9 * len(heights)), layout="constrained")
    panels = chart.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for axes, (hardware, workloads) in zip(panels, devices.items(), strict=True):
        draw_panel(axes, hardware, workloads)
    # With text as text, fixed ids and no date, the same figures give the same small file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        chart.savefig(path, metadata={"Date": None})
