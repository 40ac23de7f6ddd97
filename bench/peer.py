"""What the two peers share: their command line and the timing loop."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from workloads import WORKLOADS, Workload


def arguments() -> tuple[Workload, int, Path]:
    """From `WORKLOAD TRACE`: the workload, the rows that need the JVP, and our trace."""
    workload = WORKLOADS[sys.argv[1]]
    return workload, workload.batch // 4, Path(sys.argv[2])


def serve(step: Callable[[bool], float]) -> None:
    """`step(True)` trains on our traced batch, `step(False)` on a new one. Both give the loss."""
    print(step(True), flush=True)
    for line in sys.stdin:
        end = time.perf_counter() + float(line.split()[1])
        seconds = []
        while (began := time.perf_counter()) < end:
            step(False)
            seconds.append(time.perf_counter() - began)
        print(*seconds, flush=True)
