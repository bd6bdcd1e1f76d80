"""The measured rows as text: one line for each, the worst of them, and a table with a row for each method."""

from typing import NamedTuple

import numpy as np
import pandas as pd

INTERFACES = ("python", "cli", "adapter", "cypher")
LEGEND = """\
Each pair is graphclust / its peer. Every ratio is above 1 where graphclust is better: quicker, smaller, more accurate.
The peer of the other interfaces is graphclust in Python. Accuracy is ARI (adjusted Rand index against the truth), same
(against the peer's labels), size (nodes per cluster) or balance (powers of ten below a random split's imbalance).
Memory is what the job adds, outside Neo4j's heap. A peer that would time out is not started.
"""
_MIN_MEGABYTES = 5  # less is lost in the noise of sampling
_MIN_SCORE = 0.01  # an ARI can be 0 or less
_N_WORST_ROWS = 8


class Row(NamedTuple):
    """What was not measured is NaN."""

    method: str
    shape: str
    n_nodes: int
    interface: str
    seconds: float
    megabytes: float
    score: float
    error: str
    peer: str
    peer_seconds: float
    peer_megabytes: float
    peer_score: float
    peer_error: str
    score_name: str

    @property
    def speed(self) -> float:
        """After a timeout of one side, it is a bound."""
        return np.nan if self.error and self.peer_error else self.peer_seconds / self.seconds

    @property
    def memory(self) -> float:
        return np.maximum(self.peer_megabytes, _MIN_MEGABYTES) / np.maximum(self.megabytes, _MIN_MEGABYTES)

    @property
    def accuracy(self) -> float:
        return np.maximum(self.score, _MIN_SCORE) / np.maximum(self.peer_score, _MIN_SCORE)

    def format_line(self) -> str:
        errors = [
            f"{side}: {message}" for side, message in (("GRAPHCLUST", self.error), ("peer", self.peer_error)) if message
        ]
        return (
            f"{self.method:11} {self.shape:11} {self.n_nodes:9,} {self.interface:7} | {self.peer:17} | "
            f"{self.seconds:7.3f} /{self.peer_seconds:7.3f} s {self.speed:7.3f}x | "
            f"{self.megabytes:4.0f} /{self.peer_megabytes:5.0f} MB {self.memory:6.2f}x | "
            f"{self.score_name} {self.score:.3f} / {self.peer_score:.3f} {self.accuracy:.2f}x".replace("nan", "  -")
            + "".join(f" | {error}" for error in errors)
        )


def _build_frame(rows: list[Row]) -> pd.DataFrame:
    """Tabulate the rows with their ratios, and the growth in time per tenfold size since the size before."""
    frame = pd.DataFrame(rows).assign(
        **{ratio: [getattr(row, ratio) for row in rows] for ratio in ("speed", "memory", "accuracy")}
    )
    series = frame.sort_values("n_nodes").groupby(["method", "shape", "interface"])
    previous = series[["seconds", "n_nodes"]].shift()
    frame["growth"] = (frame.seconds / previous.seconds) ** (1 / np.log10(frame.n_nodes / previous.n_nodes))
    frame["is_largest"] = frame.n_nodes.eq(series.n_nodes.transform("max"))
    return frame


def _format_median_and_worst(frame: pd.DataFrame, column: str) -> str:
    """The median, and the worst with its shape and size."""
    values = frame[column].dropna()
    if values.empty:
        return "-"
    worst = frame.loc[values.idxmax() if column == "growth" else values.idxmin()]
    return f"{values.median():.3g}; {worst[column]:.2g} ({worst['shape']}, {worst.n_nodes:,})"


def _format_overhead(frame: pd.DataFrame) -> str:
    """Seconds beyond Python's, at the smallest and the largest size."""
    overhead = (frame.seconds - frame.peer_seconds).groupby(frame.n_nodes).median().dropna()
    return "-" if overhead.empty else f"{overhead.iloc[0]:+.2f} to {overhead.iloc[-1]:+.1f} s"


def format_summary(rows: list[Row]) -> str:
    """The failures, the worst rows and the Markdown table."""
    frame = _build_frame(rows)
    python = frame[frame.interface == "python"]
    lines = ["", "Did not finish:", *([row.format_line() for row in rows if row.error] or ["none"])]
    for ratio in ("speed", "memory", "accuracy"):
        lines += [
            "",
            f"Worst {ratio}:",
            *(rows[index].format_line() for index in python[ratio].dropna().nsmallest(_N_WORST_ROWS).index),
        ]
    steepest = frame.growth[frame.is_largest].dropna().nlargest(_N_WORST_ROWS)
    lines += [
        "",
        "Worst growth:",
        *(f"{rows[index].format_line()} | {growth:.0f}-fold" for index, growth in steepest.items()),
    ]
    titles = ["method", "speed", "memory", "accuracy", "time per tenfold size", *INTERFACES[1:]]
    lines += ["", "Median; worst (where). The interfaces add these seconds, from the smallest size to the largest.", ""]
    table = [titles, ["---"] * len(titles)]
    for method, method_rows in python.groupby("method", sort=False):
        ratios = [_format_median_and_worst(method_rows, ratio) for ratio in ("speed", "memory", "accuracy")]
        overhead = [
            _format_overhead(frame[(frame.method == method) & (frame.interface == name)]) for name in INTERFACES[1:]
        ]
        table.append(
            [method, *ratios, _format_median_and_worst(method_rows[method_rows.is_largest], "growth"), *overhead]
        )
    return "\n".join([*lines, *(f"| {' | '.join(cells)} |" for cells in table)])
