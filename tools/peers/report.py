"""The results as a Markdown table."""

import statistics
from collections import defaultdict

from search import Row

OURS = "sonopipe"
WORD_COLUMNS = ("Hardware", "Workload", "Program", "Setting")
NUMBER_COLUMNS = ("Time, ms", "Over the faster peer", "Error, dB", "From sonopipe's image, dB")


def by_device(rows: list[Row]) -> dict[str, dict[str, list[Row]]]:
    """Rows by their hardware, then by workload, in the order of measuring."""
    groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["hardware"]][row["workload"]].append(row)
    return groups


def speed(row: Row, rivals: list[Row]) -> float | None:
    """A row's speed over that of the faster peer; None unless both were measured."""
    times_ms = [r["kernel_ms"] for r in rivals if r["program"] != OURS and "kernel_ms" in r]
    return float(min(times_ms) / row["kernel_ms"]) if times_ms and "kernel_ms" in row else None


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def cells(row: Row, rivals: list[Row]) -> list[str]:
    if "failed" in row:
        return ["failed", "", "", "", ""]
    share, ratio = row.get("timed_share", 1), speed(row, rivals)
    return [
        row["setting"] + (f"; scaled from {share:.1%} of the pixels" if share < 1 else ""),
        figure(row["kernel_ms"]),
        "" if ratio is None else f"{figure(ratio)}x",
        f"{row['error_db']:.1f}",
        f"{row['difference_db']:.1f}" if "difference_db" in row else "",
    ]


def table(rows: list[Row]) -> str:
    lines = [[*WORD_COLUMNS, *NUMBER_COLUMNS]]
    lines.append(["---"] * len(WORD_COLUMNS) + ["--:"] * len(NUMBER_COLUMNS))
    for hardware, workloads in by_device(rows).items():
        for workload, rivals in workloads.items():
            for row in rivals:
                heads = [hardware, f"`{workload}`"] if row is rivals[0] else ["", ""]
                lines.append([*heads, row["program"], *cells(row, rivals)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary(rows: list[Row]) -> str:
    """For the jobs of a sweep: the mean ratio over the faster peer, and the worst jobs."""
    ratios = sorted(
        (ratio, row["workload"], f"{row['job']}; limited by {row.get('limit', 'its kernel')}")
        for workloads in by_device(rows).values()
        for rivals in workloads.values()
        for row in rivals
        if "job" in row and (ratio := speed(row, rivals))
    )
    if not ratios:
        return ""
    mean = statistics.geometric_mean(ratio for ratio, _, _ in ratios)
    head = f"\nThe geometric mean of {len(ratios)} jobs is {figure(mean)}x. The worst are:\n\n"
    return head + "".join(f"- {figure(r)}x, `{name}`: {job}\n" for r, name, job in ratios[:5])
