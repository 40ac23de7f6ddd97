"""The timed workloads, and the line protocol that every contender speaks."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Plain MeanFlow under plain AdamW, which is what the peers implement.
PLAIN = (
    "method=meanflow jump-share=0.25   times=uniform time-power=1 prior=standard "
    "scaling=none optimiser=adamw rate=1e-4 beta2=0.99 weight-decay=0.01 warmup=0 "
    "final-rate=1 clip=0 weight-power=0 label-dropout=0"
)
RATE, BETA1, BETA2, EPSILON, WEIGHT_DECAY = 1e-4, 0.9, 0.99, 1e-8, 0.01
ROWS = 256


@dataclass(frozen=True)
class Workload:
    model: str
    width: int
    depth: int
    batch: int
    shard: int
    image: tuple[int, int, int] = (0, 0, 0)
    heads: int = 1
    patch: int = 4
    classes: int = 0
    levels: tuple[int, ...] = (1,)

    def arguments(self, dtype: str = "f32") -> list[str]:
        """The command line of our `workload` program."""
        domain = "sphere" if self.model == "mlp" else "x".join(map(str, self.image))
        names = ("model", "width", "depth", "batch", "shard", "heads", "patch")
        own = [f"{name}={getattr(self, name)}" for name in names]
        levels = "levels=" + ",".join(map(str, self.levels))
        threads = "threads=0" if DEVICE == "cpu" else "threads=1"
        return [domain, str(self.classes), dtype, *PLAIN.split(), *own, levels, threads]

    def flops(self) -> float:
        """Matrix FLOPs of a step: forward, backward, and a tangent on a quarter of the rows."""
        if self.model == "unet":
            return 0  # not counted
        w = self.width
        if self.model == "mlp":
            products = 5 * w + (self.depth - 1) * w * w + 3 * w
        else:
            height, width, channels = self.image
            tokens = height * width // self.patch**2
            block = tokens * (12 * w * w + 2 * tokens * w) + 6 * w * w
            ends = 2 * height * width * channels * w + 2 * (256 + w) * w + 2 * w * w
            products = self.depth * block + ends
        return 3.25 * 2 * products * self.batch


WORKLOADS = {
    "mlp-small": Workload("mlp", 64, 4, 256, 256),
    "mlp-mid": Workload("mlp", 256, 4, 1024, 256),
    "mlp-wide": Workload("mlp", 512, 4, 2048, 256),
    "dit-tiny": Workload("dit", 128, 4, 64, 8, (28, 28, 1), heads=4, classes=10),
    "dit-s4": Workload("dit", 384, 12, 16, 8, (32, 32, 4), heads=6, classes=1000),
    "unet": Workload("unet", 32, 1, 32, 4, (28, 28, 1), classes=10, levels=(1, 2, 2)),
    "dit-b4": Workload("dit", 768, 12, 256, 8, (32, 32, 4), heads=12, classes=1000),
}
DEVICE = os.environ.get("DEVICE", "cpu")


class Contender:
    """A process that prints a line of numbers once it is ready, and one for each command."""

    def __init__(self, command: Sequence[str]) -> None:
        began = time.perf_counter()
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.greeting = self.read()
        self.startup_seconds = time.perf_counter() - began

    def read(self) -> list[float]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args!r} ended with status {self.process.wait()}")
        return [float(word) for word in line.split()]

    def send(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def ask(self, command: str) -> list[float]:
        self.send(command)
        return self.read()

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def close(self) -> None:
        self.process.communicate()
