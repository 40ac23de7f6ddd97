"""From pictures to latents and back, through a tiny VAE that is checked against JAX and Pillow."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from importlib.util import find_spec
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

WEIGHTS = "diffusion_pytorch_model.safetensors"
WIDTHS, GROUPS, LATENT, SIDE = (8, 16), 4, 2, 16
OLDER = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
TINY = "--size 16 --steps 4 --width 8 --depth 1 --batch 8"


class TinyVae:
    """It draws each weight when it is first used, under the name that diffusers gives it."""

    def __init__(self):
        self.weights, self.random = {}, np.random.default_rng(0)

    def get(self, name, *shape):
        if name not in self.weights:
            deviation = 1 / np.sqrt(np.prod(shape[1:]))
            self.weights[name] = np.float32(self.random.normal(0, deviation, shape))
        return self.weights[name]

    def convolve(self, name, x, out, size=3, stride=1):
        padding = (size // 2 if stride == 1 else 0, size // 2)
        filters = self.get(name + ".weight", out, x.shape[-1], size, size)
        y = jax.lax.conv_general_dilated(
            x, filters, (stride, stride), [padding] * 2, dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        return y + self.get(name + ".bias", out)

    def linear(self, name, x):
        width = x.shape[-1]
        return x @ self.get(name + ".weight", width, width).T + self.get(name + ".bias", width)

    def norm(self, name, x):
        width = x.shape[-1]
        y = jax.nn.standardize(x.reshape(len(x), -1, GROUPS, width // GROUPS), (1, 3), epsilon=1e-6)
        gain, bias = self.get(name + ".weight", width), self.get(name + ".bias", width)
        return y.reshape(x.shape) * gain + bias

    def residual(self, name, x, out):
        h = x
        for i in "12":
            h = self.convolve(f"{name}.conv{i}", jax.nn.silu(self.norm(f"{name}.norm{i}", h)), out)
        return h + (x if x.shape[-1] == out else self.convolve(name + ".conv_shortcut", x, out, 1))

    def middle(self, half, x):
        width, name = x.shape[-1], f"{half}.mid_block.attentions.0."
        x = self.residual(f"{half}.mid_block.resnets.0", x, width)
        tokens = self.norm(name + "group_norm", x).reshape(len(x), -1, 1, width)
        mixed = jax.nn.dot_product_attention(*(self.linear(f"{name}to_{c}", tokens) for c in "qkv"))
        x += self.linear(name + "to_out.0", mixed).reshape(x.shape)
        return self.residual(f"{half}.mid_block.resnets.1", x, width)

    def head(self, half, x, out):
        x = jax.nn.silu(self.norm(f"{half}.conv_norm_out", x))
        return self.convolve(f"{half}.conv_out", x, out)

    def encode(self, x):
        x = self.convolve("encoder.conv_in", x, WIDTHS[0])
        x = self.residual("encoder.down_blocks.0.resnets.0", x, WIDTHS[0])
        x = self.convolve("encoder.down_blocks.0.downsamplers.0.conv", x, WIDTHS[0], stride=2)
        x = self.middle("encoder", self.residual("encoder.down_blocks.1.resnets.0", x, WIDTHS[1]))
        x = self.convolve("quant_conv", self.head("encoder", x, 2 * LATENT), 2 * LATENT, 1)
        return np.concatenate([x[..., :LATENT], jnp.exp(x[..., LATENT:] / 2)], -1)

    def decode(self, x):
        x = self.convolve("post_quant_conv", x, LATENT, 1)
        x = self.middle("decoder", self.convolve("decoder.conv_in", x, WIDTHS[1]))
        for level, width in enumerate(reversed(WIDTHS)):
            for i in range(2):
                x = self.residual(f"decoder.up_blocks.{level}.resnets.{i}", x, width)
            if level == 0:
                x = x.repeat(2, 1).repeat(2, 2)
                x = self.convolve("decoder.up_blocks.0.upsamplers.0.conv", x, width)
        return np.asarray(self.head("decoder", x, 3))

    def save(self, folder, older=False):
        folder.mkdir(exist_ok=True)
        weights = self.weights
        for new, old in OLDER.items() if older else ():
            weights = {name.replace(new, old): x for name, x in weights.items()}
        save_file(weights, folder / WEIGHTS)
        config = {"_class_name": "AutoencoderKL", "act_fn": "silu", "block_out_channels": WIDTHS}
        config |= {"latent_channels": LATENT, "norm_num_groups": GROUPS, "layers_per_block": 1}
        (folder / "config.json").write_text(json.dumps(config))


class WithVae(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.vae = TinyVae()
        cls.picture = np.float32(np.random.default_rng(1).uniform(-1, 1, (1, SIDE, SIDE, 3)))
        cls.latent = cls.vae.encode(cls.picture)
        cls.decoded = cls.vae.decode(cls.latent[..., :LATENT])

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.vae.save(self.folder / "vae")

    def call(self, program, line, fails_with=None):
        done = subprocess.run(
            [os.environ[program], *line.split()],
            cwd=self.folder,
            env=os.environ | {"XDG_CACHE_HOME": str(self.folder / "cache")},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode != 0, bool(fails_with), done.stderr)
        self.assertIn(fails_with or "", done.stderr)
        return done.stderr


class Weights(WithVae):
    def test_both_halves_agree_with_jax_under_either_naming(self):
        means = self.latent[..., :LATENT]
        cases = {"encode": (self.picture, self.latent), "decode": (means, self.decoded)}
        for older in (False, True):
            self.vae.save(self.folder / "vae", older)
            for direction, (x, expected) in cases.items():
                np.save(self.folder / "x.npy", x)
                self.call("VAE", f"vae {direction} x.npy y.npy 1")
                np.testing.assert_allclose(np.load(self.folder / "y.npy"), expected, 1e-4, 1e-4)

    def test_wrong_or_damaged_weights_are_named(self):
        path, good = self.folder / "vae" / WEIGHTS, self.vae.weights
        name = "encoder.conv_in.weight"
        whole = path.read_bytes()
        for damage in (
            lambda: path.write_bytes(whole[:-100]),
            lambda: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
            lambda: save_file({"wte.weight": good[name]}, path),
            lambda: save_file(good | {name: good[name][:4]}, path),
            lambda: save_file(good | {name: good[name] * np.nan}, path),
            path.unlink,
        ):
            damage()
            self.call("VAE", "vae encode x.npy y.npy 1", f"vae/{WEIGHTS}")
        (self.folder / "vae/config.json").write_text('{"model_type": "gpt2"}')
        self.call("VAE", "vae encode x.npy y.npy 1", "vae/config.json: it describes no")


@unittest.skipUnless(find_spec("PIL"), "needs Pillow")
class Pictures(WithVae):
    def setUp(self):
        """One scene, saved in each way that cameras and editors do."""
        from PIL import Image

        super().setUp()
        y, x = np.mgrid[:64, :96]
        scene = np.uint8(np.stack([x * 2.6, y * 4, 127 + 120 * np.sin(x / 9 + y / 5)], -1))
        image = Image.fromarray(scene)
        square = image.crop((16, 0, 80, 64)).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        self.expected = self.vae.encode(np.float32(square)[None] / 127.5 - 1)[0, ..., :LATENT]
        for name in "ab":
            (self.folder / "data" / name).mkdir(parents=True)
        a, b, best = self.folder / "data/a", self.folder / "data/b", {"quality": 100}
        image.save(a / "plain.png")
        image.save(a / "misnamed.JPEG", "PNG")
        image.save(a / "progressive.JPG", progressive=True, **best)
        image.convert("CMYK").save(a / "inks.jpeg", **best)
        ink = 255 - np.float64(scene)
        alpha = ink.max(-1, keepdims=True)
        Image.fromarray(np.uint8(np.dstack([255 - 255 * ink / alpha, alpha]))).save(a / "clear.png")
        turns = Image.Transpose
        undoing = [turns.FLIP_LEFT_RIGHT, turns.ROTATE_180, turns.FLIP_TOP_BOTTOM, turns.TRANSPOSE]
        for tag, turn in enumerate([*undoing, turns.ROTATE_90, turns.TRANSVERSE, turns.ROTATE_270]):
            exif = Image.Exif()
            exif[0x112] = tag + 2
            image.transpose(turn).save(b / f"turned{tag}.jpg", exif=exif, **best)
        (a / "notes.txt").write_text("not a picture")

    def latents(self):
        (path,) = (self.folder / "cache/dualtape").glob("latents-*.npy")
        return np.load(path)

    def test_every_way_of_saving_gives_the_same_latent(self):
        said = self.call("MEANFLOW", f"train data --vae vae --out run {TINY}")
        self.assertIn("skipped 1 files", said)
        self.assertIn("2 classes: a, b", said)
        errors = np.abs(self.latents()[..., :LATENT] - self.expected).mean((1, 2, 3))
        self.assertEqual(len(errors), 12)
        self.assertLess(errors.max(), 0.03 * self.expected.std())

    def test_samples_are_decoded_pictures_and_encoding_happens_once(self):
        self.call("MEANFLOW", f"train data --vae vae --out run {TINY}")
        self.assertNotIn("encoding", self.call("MEANFLOW", f"train data --vae vae -o again {TINY}"))
        self.call("MEANFLOW", "train --resume run")
        self.call("MEANFLOW", "sample run -n 9 --class a -o pictures.npy")
        self.call("MEANFLOW", "plot run -o grid.png")

        # The same model, from the same latents as an array.
        np.save(self.folder / "latents.npy", self.latents())
        (self.folder / "labels.csv").write_text("a\n" * 5 + "b\n" * 7)
        settings = TINY.removeprefix("--size 16")
        self.call("MEANFLOW", f"train latents.npy --latents --label labels.csv -o bare {settings}")
        self.call("MEANFLOW", "sample bare -n 9 --class a -o samples.npy")
        decoded = self.vae.decode(np.load(self.folder / "samples.npy"))
        pictures = np.load(self.folder / "pictures.npy")
        self.assertEqual((pictures.dtype, pictures.shape), (np.uint8, (9, SIDE, SIDE, 3)))
        np.testing.assert_allclose(pictures, 127.5 * (decoded.clip(-1, 1) + 1), atol=0.6)

    def test_a_moved_or_changed_vae_is_noticed(self):
        self.call("MEANFLOW", f"train data --vae vae --out run {TINY}")
        shutil.move(self.folder / "vae", self.folder / "elsewhere")
        self.call("MEANFLOW", "sample run -n 1 -o a.png", "the run needs its VAE")
        self.call("MEANFLOW", "sample run -n 1 -o a.png --vae elsewhere")
        self.call("MEANFLOW", "sample run -n 1 -o data/a/plain.png --vae elsewhere", "elsewhere")
        shutil.move(self.folder / "data", self.folder / "moved")
        self.call("MEANFLOW", "sample run -n 1 -o moved/a/plain.png --vae elsewhere", "have moved")
        self.vae.save(self.folder / "vae", older=True)
        self.call("MEANFLOW", "sample run -n 1 -o a.png", f"{WEIGHTS} has changed")

    def test_an_unreadable_picture_is_named_before_any_is_encoded(self):
        for name in ("data/a/plain.png", "data/b/turned3.jpg"):
            path = self.folder / name
            whole = path.read_bytes()
            for damaged in (whole[: len(whole) // 2], b"", b"<html>Not found</html>"):
                path.write_bytes(damaged)
                self.call("MEANFLOW", f"train data --vae vae --out run {TINY}", name)
            path.write_bytes(whole)
        self.assertEqual(list((self.folder / "cache/dualtape").iterdir()), [])
