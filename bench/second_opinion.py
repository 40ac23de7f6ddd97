"""Judges runs on Fashion-MNIST with PyTorch alone: in a network of its own, and for copies."""

import argparse
import gzip
import statistics
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from program import meanflow

ROWS = 5000


def read_idx(path: Path, header: int) -> Tensor:
    return torch.tensor(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header))


def as_images(pixels: Tensor) -> Tensor:
    return pixels.reshape(-1, 1, 28, 28) / 255


def trained_network(images: Tensor, labels: Tensor, path: Path) -> nn.Module:
    """Unlike ours, it has batch norm and max pooling. It is kept at `path`."""

    def stage(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]

    torch.manual_seed(0)
    network = nn.Sequential(
        *(*stage(1, 16), nn.MaxPool2d(2), *stage(16, 32), *stage(32, 32), nn.MaxPool2d(2)),
        *(*stage(32, 64), nn.Flatten(), nn.Linear(64 * 49, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(memory_format=torch.channels_last)
    if not path.exists():
        batches = [rows for _ in range(2) for rows in torch.randperm(len(images)).split(128)]
        optimiser = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, len(batches))
        for rows in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        torch.save(network.state_dict(), path)
    network.load_state_dict(torch.load(path))
    return network.eval().requires_grad_(False)


def frechet(a: Tensor, b: Tensor) -> float:
    first, second = a.double().T.cov(), b.double().T.cov()
    roots = torch.linalg.eigvals(first @ second).real.clamp(min=0).sqrt()
    return float(
        (a.mean(0) - b.mean(0)).square().sum() + (first + second).trace() - 2 * roots.sum()
    )


def coverage(reference: Tensor, points: Tensor) -> float:
    radii = torch.cdist(reference, reference).kthvalue(4).values
    return float((torch.cdist(points, reference) < radii).any(1).float().mean())


def nearest(images: Tensor, among: Tensor) -> Tensor:
    return torch.cat(
        [torch.cdist(x.flatten(1), among.flatten(1)).amin(1) for x in images[:2000].split(500)]
    )


class Judge:
    def __init__(self, folder: Path, kept: Path) -> None:
        self.training = as_images(read_idx(folder / "train-images-idx3-ubyte.gz", 16))
        self.test = as_images(read_idx(folder / "t10k-images-idx3-ubyte.gz", 16))[:ROWS]
        labels = read_idx(folder / "train-labels-idx1-ubyte.gz", 8).long()
        self.network = trained_network(self.training, labels, kept)
        self.real = self.features(self.training[:ROWS])
        self.usual = nearest(self.test, self.training)

    def features(self, images: Tensor) -> Tensor:
        return torch.cat([self.network[:-1](x) for x in images.split(250)])

    def shares(self, features: Tensor) -> Tensor:
        return self.network[-1](features).argmax(1).bincount(minlength=10)

    def figures(self, images: Tensor) -> dict[str, float]:
        found, distances = self.features(images), nearest(images, self.training)
        return {
            "Fréchet distance": frechet(self.real, found),
            "precision": coverage(self.real, found),
            "recall": coverage(found, self.real),
            "rarest class": float((self.shares(found) / self.shares(self.real)).min()),
            "nearest training image": float(distances.median() / self.usual.median()),
            "near copies": float((distances < self.usual.quantile(0.01)).float().mean()),
        }


def samples_of(run: Path, calls: str) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        meanflow("sample", run, "-n", str(ROWS), "--nfe", calls, "-o", f"{folder}/samples.npy")
        return as_images(torch.tensor(np.load(f"{folder}/samples.npy")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with Fashion-MNIST's four files")
    parser.add_argument("results", type=Path, help="of meanflow compare")
    parser.add_argument("cases", nargs="+", help="each as NAME:CALLS")
    options = parser.parse_args()
    judge = Judge(options.folder, options.results / "second-opinion.pt")
    floor = judge.figures(judge.test)
    print("| |", " | ".join(floor), "|\n|---|" + "---|" * len(floor))
    for case in options.cases:
        name, calls = case.split(":")
        runs = sorted(options.results.glob(f"*{name}.[0-9]"))
        seeds = [judge.figures(samples_of(run, calls)) for run in runs]
        means = (statistics.mean(seed[figure] for seed in seeds) for figure in floor)
        if seeds:
            print(f"| {name}, {calls} |", " | ".join(f"{mean:.3f}" for mean in means), "|")
    print("| floor |", " | ".join(f"{figure:.3f}" for figure in floor.values()), "|")


if __name__ == "__main__":
    main()
