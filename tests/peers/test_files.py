"""NumPy and safetensors read our files, and we read theirs."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def meanflow(self, words):
        command = [os.environ["MEANFLOW"], *words.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def train(self, options):
        self.meanflow(f"train {options} --out run --overwrite --steps 2 --width 16 --batch 4")

    def test_tables_in_every_type_and_order_give_the_same_run(self):
        rows = np.random.default_rng(0).integers(-99, 99, (50, 3))
        samples = set()
        for dtype in ("<f4", "<f8", ">f8", "<i8"):
            for order in "CF":
                np.save(self.folder / "data.npy", rows.astype(dtype, order))
                self.train("data.npy")
                samples.add(self.meanflow("sample run -n 5"))
        self.assertEqual(len(samples), 1)

    def test_rotation_matrices_come_back_as_matrices(self):
        q = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 3, 3)))[0]
        np.save(self.folder / "data.npy", q * np.linalg.det(q)[:, None, None])
        self.train("data.npy --manifold so3")
        self.meanflow("sample run -n 7 -o samples.npy")
        samples = np.load(self.folder / "samples.npy")
        np.testing.assert_allclose(samples @ samples.mT, np.tile(np.eye(3), (7, 1, 1)), atol=1e-12)

    def test_latents_come_back_with_their_layout_and_scale(self):
        rng = np.random.default_rng(0)
        np.save(self.folder / "latents.npy", rng.normal(50, 3, (40, 4, 8, 8)).astype("f4"))
        np.save(self.folder / "labels.npy", rng.integers(0, 3, 40))
        self.train("latents.npy --label labels.npy")
        self.meanflow("sample run -n 30 --class 2 -o samples.npy")
        samples = np.load(self.folder / "samples.npy")
        self.assertEqual((samples.shape, samples.dtype), ((30, 4, 8, 8), np.float32))
        np.testing.assert_allclose([samples.mean(), samples.std()], [50, 3], atol=0.2)

    def test_a_checkpoint_rewritten_by_safetensors_gives_the_same_samples(self):
        self.train("spiral")
        before = self.meanflow("sample run -n 5")
        path = self.folder / "run" / "checkpoint.safetensors"
        with safe_open(path, "numpy") as file:
            note = file.metadata()["note"]
        self.assertEqual(json.loads(note)["step"], 2)
        tensors = {name: x.astype("f8") for name, x in load_file(path).items()}
        self.assertEqual(tensors["average.mlp.0.weight"].shape, (20, 16))
        save_file(tensors, path, {"note": note})
        self.assertEqual(self.meanflow("sample run -n 5"), before)

    def test_a_checkpoint_opens_however_python_saves_it_again(self):
        self.train("spiral")
        path = self.folder / "run" / "checkpoint.safetensors"
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
        tensors = load_file(path)

        def samples():
            self.meanflow("sample run -n 5 -o samples.npy")
            return np.load(self.folder / "samples.npy")

        before = samples()
        for kept in (metadata, None):
            save_file(tensors, path, kept)
            np.testing.assert_array_equal(samples(), before)
        for half in (np.float16, bfloat16):
            rounded = {name: x.astype(half) for name, x in tensors.items()}
            save_file({name: x.astype("f4") for name, x in rounded.items()}, path, metadata)
            expected = samples()
            save_file(rounded, path, metadata)
            np.testing.assert_array_equal(samples(), expected)
