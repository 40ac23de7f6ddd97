"""Compares our VAE with that of diffusers on one 256 x 256 picture: results, time and memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from program import finish

TIMES = 4


def in_diffusers(folder: str, direction: str, source: str, target: str, times: str) -> None:
    """With the arguments and output of vae.c. It keeps only the half that it needs."""
    import torch
    from diffusers import AutoencoderKL

    vae = AutoencoderKL.from_pretrained(folder)
    delattr(vae, "decoder" if direction == "encode" else "encoder")
    vae = vae.to(memory_format=torch.channels_last)
    x = torch.from_numpy(np.load(source)).permute(0, 3, 1, 2)
    with torch.inference_mode():
        for _ in range(int(times)):
            began = time.monotonic()
            if direction == "encode":
                latent = vae.encode(x).latent_dist
                y = torch.cat([latent.mean, latent.std], 1)
            else:
                y = vae.decode(x).sample
            print(time.monotonic() - began)
    np.save(target, y.permute(0, 2, 3, 1).numpy())


def compare(folder: str, direction: str, scratch: Path) -> None:
    commands = {"ours": ["vae"], "theirs": [sys.executable, __file__, "--peer"]}
    seconds, peaks = {}, {}
    for name, command in commands.items():
        files = [scratch / f"{direction}.npy", scratch / f"{name}.npy"]
        words = [*command, folder, direction, *map(str, files), str(TIMES)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            peaks[name] = finish(process)
            seconds[name] = statistics.median(map(float, process.communicate()[0].split()[1:]))
    ours, theirs = (np.load(scratch / f"{name}.npy") for name in commands)
    print(
        f"| {direction} | {np.abs(ours - theirs).max():.5f} ({np.abs(theirs).max():.1f}) "
        f"| {seconds['ours']:.2f} | {seconds['theirs']:.2f} "
        f"| {peaks['ours']:.0f} | {peaks['theirs']:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    y, x = np.mgrid[:256, :256] / 256
    picture = np.stack([np.sin(9 * x + 30 * y * y), np.sign(x - y) * x, np.cos(40 * x * y)], -1)
    print("| | Largest difference (value) | Seconds | Of PyTorch | Peak MiB | Of PyTorch |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        np.save(scratch / "encode.npy", picture[None].astype(np.float32))
        compare(folder, "encode", scratch)
        np.save(scratch / "decode.npy", np.split(np.load(scratch / "theirs.npy"), 2, -1)[0])
        compare(folder, "decode", scratch)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        in_diffusers(*sys.argv[2:])
    else:
        main()
