"""Time every method beside its fastest peer, through Python, the command line, the adapter and the procedures.

All shapes go through Python. The other interfaces get one shape for each method, or else those of --shapes.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.suite.cases import AGREEMENT, CASES, Score
from benchmarks.suite.datasets import SHAPES, Sample
from benchmarks.suite.interfaces import JobInputs
from benchmarks.suite.measurement import JobTimer, Measurement
from benchmarks.suite.summary import INTERFACES, LEGEND, Row, format_summary

SIZES = (1_000, 10_000, 100_000)
MIN_SIZE = 1_000  # thinned shapes and small groups need this many
_NOT_STARTED = Measurement(error="not started")


@cache
def _get_sample(shape: str, size: int) -> Sample:
    return SHAPES[shape](size)


def _build_row(
    case: tuple[str, str, str], sample: Sample, score: Score, ours: Measurement, peer: str, baseline: Measurement
) -> Row:
    def get_figures(measurement: Measurement) -> tuple[float, float, float, str]:
        value = (
            np.nan if measurement.labels is None else float(score.compute(sample, measurement.labels, baseline.labels))
        )
        return measurement.seconds, measurement.megabytes, value, measurement.error

    method, shape, interface = case
    return Row(
        method, shape, len(sample.true_labels), interface, *get_figures(ours), peer, *get_figures(baseline), score.name
    )


class SuiteRunner:
    """Runs one method on one shape through one interface, at rising sizes."""

    def __init__(self, timer: JobTimer, inputs: JobInputs, sizes: list[int]) -> None:
        self.timer, self.inputs, self.sizes = timer, inputs, sorted(sizes)
        self._in_python: dict[tuple[str, str], list[Measurement]] = {}

    def _measure(self, method: str, shape: str, interface: str, size: int) -> Measurement:
        sample = _get_sample(shape, size)
        return self.timer.measure(
            self.inputs.prepare(interface, method, shape, sample, CASES[method].get_options(sample))
        )

    def _iter_measurements(self, method: str, shape: str, interface: str) -> Iterator[Measurement]:
        if interface != "cli":  # imports and query plans; a command always starts cold
            self._measure(method, shape, interface, MIN_SIZE)
        measurement = Measurement()
        for size in self.sizes:
            measurement = _NOT_STARTED if measurement.error else self._measure(method, shape, interface, size)
            yield measurement

    def _measure_in_python(self, method: str, shape: str) -> list[Measurement]:
        """Measure in Python. This comes first, and so leaves compiled code on disk for the other processes."""
        if (method, shape) not in self._in_python:
            self._in_python[method, shape] = list(self._iter_measurements(method, shape, "python"))
        return self._in_python[method, shape]

    def compare_with_peer(self, method: str, shape: str) -> Iterator[Row]:
        case, baseline, previous_size = CASES[method], Measurement(0), 1
        for size, ours in zip(self.sizes, self._measure_in_python(method, shape), strict=True):
            sample = _get_sample(shape, size)
            peer = case.get_peer(sample)
            would_time_out = (
                baseline.error or baseline.seconds * (size / previous_size) ** peer.exponent > self.timer.timeout
            )
            skipped = would_time_out or len(sample.true_labels) > peer.max_nodes
            baseline, previous_size = (
                _NOT_STARTED if skipped else self.timer.measure(partial(peer.prepare, sample)),
                size,
            )
            yield _build_row((method, shape, "python"), sample, case.score, ours, peer.name, baseline)

    def compare_with_python(self, method: str, shape: str, interface: str) -> Iterator[Row]:
        pairs = zip(
            self.sizes,
            self._measure_in_python(method, shape),
            self._iter_measurements(method, shape, interface),
            strict=True,
        )
        for size, baseline, ours in pairs:
            yield _build_row((method, shape, interface), _get_sample(shape, size), AGREEMENT, ours, "Python", baseline)


def iter_rows(options: argparse.Namespace) -> Iterator[Row]:
    with JobInputs() as inputs, closing(JobTimer(options.timeout)) as timer:
        runner = SuiteRunner(timer, inputs, options.sizes)
        for interface in (name for name in INTERFACES if name in options.interfaces):
            for method in options.methods:
                case = CASES[method]
                shapes = options.shapes or (case.shapes if interface == "python" else [case.interface_shape])
                for shape in (name for name in shapes if name in case.shapes):
                    if interface == "python":
                        yield from runner.compare_with_peer(method, shape)
                    else:
                        yield from runner.compare_with_python(method, shape, interface)


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="nodes; 128d and 1536d get a tenth")
    parser.add_argument("--methods", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one run (default: 20)")
    parser.add_argument("--record", type=Path, help="add the rows to this file, and summarise all that it holds")
    options = parser.parse_args(arguments)
    if min(options.sizes) < MIN_SIZE:
        parser.error(f"sizes start at {MIN_SIZE}")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_arguments(arguments or [])
    recorded_lines = options.record.read_text().splitlines() if options.record and options.record.exists() else []
    rows = [Row(**json.loads(line)) for line in recorded_lines]
    print(LEGEND)
    for row in iter_rows(options):
        print(row.format_line(), flush=True)
        rows.append(row)
        if options.record:
            with options.record.open("a") as record:
                print(json.dumps(row._asdict()), file=record)
    latest = {(row.method, row.shape, row.n_nodes, row.interface): row for row in rows}
    print(format_summary(list(latest.values())) if latest else "None of these methods takes these shapes.")


if __name__ == "__main__":
    main(sys.argv[1:])
