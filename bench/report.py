"""Writes the tables and the chart of the runs that `scripts/bench` recorded.

Usage: report.py RESULTS.jsonl TABLE.md CHART.svg
"""

import json
import math
import sys
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from statistics import median


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Series:
    """The runs of one measurement."""

    unit: str = ""
    values: list[float] = field(default_factory=list)
    peak_kib: int = 0

    def cells(self) -> list[str]:
        if not self.values:
            return ["", ""]
        unit = self.unit if self.unit.startswith("/") else f" {self.unit}"
        spread = f"{figure(min(self.values))}–{figure(max(self.values))}"
        return [figure(median(self.values)) + unit, spread if self.values[1:] else ""]

    def memory(self) -> str:
        return f"{self.peak_kib * 1024 / 1e6:,.0f} MB" if self.peak_kib else ""


@dataclass
class Row:
    """With a peer, the target is for the ratio of the medians, or else for the median."""

    name: str
    own: Series
    peer_name: str = ""
    peer: Series = field(default_factory=Series)
    bound: str = ""
    target: float | None = None

    def ratio(self) -> float | None:
        if self.own.values and self.peer.values and median(self.peer.values) > 0:
            return median(self.own.values) / median(self.peer.values)
        return None

    def goal(self) -> str:
        if self.target is None:
            return ""
        sign = "≥" if self.bound == "min" else "≤"
        unit = "x" if self.peer_name else f" {self.own.unit}"
        return f"{sign} {self.target:g}{unit}".strip()

    def verdict(self) -> str:
        own = median(self.own.values) if self.own.values else None
        judged = self.ratio() if self.peer_name else own
        if judged is None:
            return "no result"
        if self.target is None:
            return ""
        met = judged >= self.target if self.bound == "min" else judged <= self.target
        return "met" if met else "missed"

    def cells(self) -> dict[str, str]:
        ratio = self.ratio()
        own, peer = self.own.cells(), self.peer.cells()
        return {
            "Work": f"`{self.name}`" if self.name.startswith("--") else self.name,
            "Runs": str(len(self.own.values)),
            "Median": own[0],
            "Min–max": own[1],
            "Peak memory": self.own.memory(),
            "Beside": self.peer_name,
            "Its median": peer[0],
            "Its min–max": peer[1],
            "Its peak memory": self.peer.memory(),
            "Ratio": "" if ratio is None else f"{figure(ratio)}x",
            "Target": self.goal(),
            "Result": self.verdict(),
        }


@dataclass
class Part:
    """What one call of `scripts/bench` recorded for one part of a group."""

    started: str
    scale: str
    series: dict[str, Series] = field(default_factory=dict)
    named_rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def rows(self) -> list[Row]:
        shown = {name for row in self.named_rows for name in (row.name, row.peer_name)}
        rest = [
            Row(name, one) for name, one in self.series.items() if name not in shown
        ]
        return self.named_rows + rest


def latest_parts(results: Path) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    for entry in map(json.loads, results.read_text("utf-8").splitlines()):
        part = parts.get(entry["part"])
        if part is None or part.started != entry["started"]:
            part = parts[entry["part"]] = Part(entry["started"], entry["scale"])
        name = entry["name"]
        if entry["kind"] == "failure":
            part.failures.append(name)
            continue
        own = part.series.setdefault(name, Series())
        if entry["kind"] == "run":
            own.unit = entry["unit"]
            own.values.append(entry["value"])
            own.peak_kib = max(own.peak_kib, entry["peak_kib"] or 0)
        else:
            row = Row(
                name, own, entry["peer"], bound=entry["bound"], target=entry["target"]
            )
            if row.peer_name:
                row.peer = part.series.setdefault(row.peer_name, Series())
            part.named_rows.append(row)
    return parts


def table(rows: list[Row]) -> list[str]:
    """Leaves out the columns that no row fills."""
    if not rows:
        return []
    cells = [row.cells() for row in rows]
    columns = [column for column in cells[0] if any(row[column] for row in cells)]
    rule = [
        "---" if column in ("Work", "Beside", "Result") else "---:"
        for column in columns
    ]
    lines = [columns, rule, *([row[column] for column in columns] for row in cells)]
    return [f"| {' | '.join(line)} |" for line in lines] + [""]


def markdown(parts: dict[str, Part]) -> str:
    groups: dict[str, dict[str, Part]] = {}
    for name, part in parts.items():
        groups.setdefault(name.partition("/")[0], {})[name] = part
    lines = []
    for group, members in groups.items():
        lines += [f"## {group}", ""]
        lines += table([row for part in members.values() for row in part.rows()])
        scaled = [
            f"`{name}` at {part.scale}"
            for name, part in members.items()
            if float(part.scale) != 1
        ]
        if scaled:
            lines += [f"Not at the default `SCALE`: {', '.join(scaled)}.", ""]
        for name, part in members.items():
            if part.failures:
                failed = ", ".join(f"`{failure}`" for failure in part.failures)
                lines += [f"Runs of `{name}` that failed: {failed}.", ""]
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """A bar from 1x to each ratio that has a target, on a logarithmic axis."""
    bars = [
        (row, ratio, row.target)
        for row in rows
        if (ratio := row.ratio()) and row.target
    ]
    powers = [
        math.log2(value) for _, ratio, target in bars for value in (ratio, target)
    ]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    left, span, top, step = 440, 360, 50, 22
    bottom = top + step * len(bars)

    def x(ratio: float) -> int:
        return round(left + span * (math.log2(ratio) - low) / (high - low))

    def text(across: int, down: int, anchor: str, words: str) -> str:
        return f'<text x="{across}" y="{down}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(across: int, down: int, width: int, height: int, colour: str) -> str:
        return f'<rect x="{across}" y="{down}" width="{width}" height="{height}" fill="{colour}"/>'

    width, height = left + span + 170, bottom + 10
    shapes = [
        box(0, 0, width, height, "#fff"),
        text(10, 18, "start", "Ratios of medians. A black mark is the target."),
    ]
    for power in range(low, high + 1):
        tick = 2.0**power
        shapes.append(
            box(x(tick), top - 4, 1, bottom - top + 4, "#ddd" if power else "#888")
        )
        shapes.append(text(x(tick), top - 10, "middle", f"{tick:.3g}x"))
    for number, (row, ratio, target) in enumerate(bars):
        y = top + step * number
        start, end = sorted((x(1), x(ratio)))
        colour = "#2b7bba" if row.verdict() == "met" else "#d9730d"
        outcome = f"{figure(ratio)}x, {row.verdict()} ({row.goal()})"
        shapes += [
            text(left - 10, y + 15, "end", f"{row.name} ÷ {row.peer_name}"),
            box(start, y + 4, max(end - start, 2), 14, colour),
            box(x(target) - 1, y + 1, 2, 20, "#000"),
            text(left + span + 10, y + 15, "start", outcome),
        ]
    root = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
    font = 'font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {root} {font}>", *shapes, "</svg>", ""])


def main() -> None:
    results, table_file, chart_file = map(Path, sys.argv[1:])
    if not results.exists():
        sys.exit(f"{results} does not exist: run a group first")
    parts = latest_parts(results)
    table_file.write_text(markdown(parts), "utf-8")
    rows = [row for part in parts.values() for row in part.rows()]
    chart_file.write_text(chart(rows), "utf-8")


if __name__ == "__main__":
    main()
