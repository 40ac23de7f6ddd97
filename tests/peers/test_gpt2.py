"""The GPT-2 example. A tiny model in shards is checked against JAX. A published one, in the folder
that GPT2_FOLDER names, is checked against the reference implementation if that is installed."""

import json
import os
import subprocess
import tempfile
import unittest
from importlib.util import find_spec
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file, save_file

PUBLISHED = os.environ.get("GPT2_FOLDER")
PROMPT = "  It's 2,024\u00b0 in Z\u00fcrich\u2014\u65e5\u672c \U0001f642"
PROMPT += " we'LL see...\n\n\tx1 <|endoftext|> Once"


def run(folder, prompt, tokens):
    """The text, and the logits of the prompt."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "logits.npy"
        command = [os.environ["GPT2"], folder, prompt, str(tokens), "0", path]
        return subprocess.check_output(command, text=True).removesuffix("\n"), np.load(path)


def in_jax(weights, heads, tokens):
    def layer(name, x):
        weight = weights[name + ".weight"]
        y = x @ weight if weight.ndim == 2 else jax.nn.standardize(x, epsilon=1e-5) * weight
        return y + weights[name + ".bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for i in range(sum(name.endswith("ln_1.bias") for name in weights)):
        qkv = layer(f"h.{i}.attn.c_attn", layer(f"h.{i}.ln_1", x)).reshape(len(x), 3, heads, -1)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=1), is_causal=True)
        x += layer(f"h.{i}.attn.c_proj", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(layer(f"h.{i}.mlp.c_fc", layer(f"h.{i}.ln_2", x)))
        x += layer(f"h.{i}.mlp.c_proj", hidden)
    return layer("ln_f", x) @ weights["wte.weight"].T


def write_tiny_model(folder):
    """Its tokens are the bytes."""
    shapes = {"wte.weight": (256, 12), "wpe.weight": (20, 12)}
    layers = {"ln_1": (12,), "ln_2": (12,), "attn.c_attn": (12, 36), "attn.c_proj": (12, 12)}
    layers |= {"mlp.c_fc": (12, 48), "mlp.c_proj": (48, 12)}
    named = {f"h.{i}.{name}": shape for i in range(2) for name, shape in layers.items()}
    for name, shape in (named | {"ln_f": (12,)}).items():
        shapes |= {name + ".weight": shape, name + ".bias": shape[-1:]}
    random = np.random.default_rng(0)
    weights = {name: np.float32(random.normal(0, 0.4, shape)) for name, shape in shapes.items()}
    files = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for file in set(files.values()):
        save_file({name: x for name, x in weights.items() if files[name] == file}, folder / file)
    hidden = [*range(33), *range(127, 161), 173]
    spelled = {chr(256 + hidden.index(b) if b in hidden else b): b for b in range(256)}
    sizes = {"vocab_size": 256, "n_positions": 20, "n_embd": 12, "n_head": 3, "n_layer": 2}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "vocab.json").write_text(json.dumps(spelled))
    (folder / "config.json").write_text(json.dumps(sizes))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return weights


class Gpt2(unittest.TestCase):
    def test_a_tiny_model_in_shards(self):
        with tempfile.TemporaryDirectory() as folder:
            expected = in_jax(write_tiny_model(Path(folder)), 3, np.array(list(b"Hello, world")))
            np.testing.assert_allclose(run(folder, "Hello, world", 0)[1], expected, 0, 1e-4)

    @unittest.skipUnless(PUBLISHED, "GPT2_FOLDER is not set")
    def test_a_published_model_against_jax(self):
        stored = load_file(Path(PUBLISHED) / "model.safetensors")
        weights = {name.removeprefix("transformer."): x for name, x in stored.items()}
        vocabulary = json.loads((Path(PUBLISHED) / "vocab.json").read_text())
        heads = json.loads((Path(PUBLISHED) / "config.json").read_text())["n_head"]
        words = ["The", " capital", " of", " France", " is"]
        tokens = np.array([vocabulary[word.replace(" ", "\u0120")] for word in words])
        expected = in_jax(weights, heads, tokens)
        text, logits = run(PUBLISHED, "".join(words), 1)
        np.testing.assert_allclose(logits, expected, 0, 1e-3)
        last = text.removeprefix("".join(words)).replace(" ", "\u0120")
        self.assertEqual(vocabulary[last], expected[-1].argmax())

    @unittest.skipUnless(PUBLISHED and find_spec("transformers"), "needs transformers too")
    def test_a_published_model_against_transformers(self):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        tokeniser = AutoTokenizer.from_pretrained(PUBLISHED)
        model = AutoModelForCausalLM.from_pretrained(PUBLISHED)
        for prompt in (PROMPT, "Count with me: " + " ".join(map(str, range(400)))):
            tokens = tokeniser(prompt, return_tensors="pt")
            text, logits = run(PUBLISHED, prompt, 12)
            miss = np.abs(logits - model(**tokens).logits[0].detach().numpy()).max()
            print(f"{len(logits)} tokens: the logits differ by at most {miss:.1e}")
            self.assertLess(miss, 1e-3)
            written = model.generate(**tokens, max_new_tokens=12, do_sample=False)[0]
            self.assertEqual(text, tokeniser.decode(written, clean_up_tokenization_spaces=False))
