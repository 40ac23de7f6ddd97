"""A training step in PyTorch. Further arguments choose `compiled`, and `bf16` for autocast."""

import sys
from collections.abc import Callable

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

import peer
from workloads import BETA1, BETA2, DEVICE, EPSILON, RATE, ROWS, WEIGHT_DECAY, Workload

Tree = dict[str, Tensor]
Resampling = Callable[[Tensor], Tensor]


def linear(p: Tree, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, p[f"{name}.weight"].T, p[f"{name}.bias"])


def sinusoids(x: Tensor, count: int) -> Tensor:
    angles = x * 10000.0 ** (-2 * torch.arange(count // 2) / count)
    return torch.cat([angles.cos(), angles.sin()], -1)


def modulated(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, functional.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale)


def attention(p: Tree, name: str, x: Tensor, heads: int, moving: bool) -> Tensor:
    q, k, v = (
        linear(p, f"{name}.{part}", x).unflatten(-1, (heads, -1)).transpose(1, 2)
        for part in ("query", "key", "value")
    )
    if moving:  # the fused kernel has no JVP
        mixed = (q @ k.transpose(2, 3) * q.shape[-1] ** -0.5).softmax(-1) @ v
    else:
        mixed = functional.scaled_dot_product_attention(q, k, v)
    return linear(p, f"{name}.out", mixed.transpose(1, 2).flatten(2))


def condition(p: Tree, times: Tensor, labels: Tensor) -> Tensor:
    c = p["condition.label.table"][labels]
    for i in range(2):
        hidden = linear(p, f"condition.time{i}.in", sinusoids(times[:, i : i + 1], 256))
        c = c + linear(p, f"condition.time{i}.out", functional.silu(hidden))
    return functional.silu(c)[:, None]


def dit(w: Workload, p: Tree, z: Tensor, c: Tensor, moving: bool) -> Tensor:
    rows, columns = w.image[0] // w.patch, w.image[1] // w.patch
    squares = z.reshape(-1, rows, w.patch, columns, w.patch, w.image[2]).transpose(2, 3)
    places = torch.arange(rows * columns)[:, None]
    positions = [sinusoids(at, w.width // 2) for at in (places // columns, places % columns)]
    x = linear(p, "dit.patches", squares.flatten(3).flatten(1, 2)) + torch.cat(positions, -1)
    for i in range(w.depth):
        m = linear(p, f"dit.{i}.modulation", c).chunk(6, -1)
        attended = attention(p, f"dit.{i}.attention", modulated(x, m[0], m[1]), w.heads, moving)
        x = torch.addcmul(x, m[2], attended)
        hidden = linear(p, f"dit.{i}.expand", modulated(x, m[3], m[4]))
        hidden = functional.gelu(hidden, approximate="tanh")
        x = torch.addcmul(x, m[5], linear(p, f"dit.{i}.contract", hidden))
    shift, scale = linear(p, "dit.final_modulation", c).chunk(2, -1)
    patches = linear(p, "dit.final", modulated(x, shift, scale))
    return patches.reshape(squares.shape).transpose(2, 3).flatten(1)


def unet(w: Workload, p: Tree, z: Tensor, c: Tensor, moving: bool) -> Tensor:
    """Images are channels-last in memory, which is the faster layout on a CPU."""
    names = (f"unet.{i}" for i in range(len(p)))

    def convolution(name: str, x: Tensor) -> Tensor:
        filters = p[f"{name}.weight"].permute(3, 2, 0, 1)
        if moving and torch.is_autocast_enabled(DEVICE):  # autocast misses the tangent's type
            x = x.float().bfloat16()
        x = x.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(x, filters, p[f"{name}.bias"], padding=1)

    def norm(name: str, x: Tensor) -> Tensor:
        groups = max(g for g in range(1, min(32, x.shape[1] // 8) + 1) if x.shape[1] % g == 0)
        x = x.contiguous() if moving else x  # its JVP needs the channels first
        return functional.group_norm(x, groups, p[f"{name}.gain"], p[f"{name}.bias"], 1e-6)

    def block(x: Tensor, attends: bool, resample: Resampling = lambda x: x) -> Tensor:
        name = next(names)
        h = convolution(f"{name}.first", resample(functional.silu(norm(f"{name}.first_norm", x))))
        h = h + linear(p, f"{name}.condition", c[:, 0])[..., None, None]
        h = convolution(f"{name}.second", functional.silu(norm(f"{name}.second_norm", h)))
        x = resample(x)
        if x.shape != h.shape:
            x = linear(p, f"{name}.shortcut", x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        x = x + h
        if not attends:
            return x
        tokens = norm(f"{name}.attention_norm", x).flatten(2).mT
        return x + attention(p, f"{name}.attention", tokens, 1, moving).mT.reshape(x.shape)

    skips = [convolution("unet.stem", z.reshape(-1, *w.image).permute(0, 3, 1, 2))]
    for level in range(len(w.levels)):
        if level > 0:
            skips.append(block(skips[-1], False, lambda x: functional.avg_pool2d(x, 2)))
        for _ in range(w.depth):
            skips.append(block(skips[-1], level == 1))
    x = block(block(skips[-1], True), False)
    for level in reversed(range(len(w.levels))):
        for i in range(w.depth + 1):
            x = block(torch.cat([x, skips.pop()], 1), level == 1 and i == w.depth)
        if level > 0:
            x = block(x, False, lambda x: functional.interpolate(x, scale_factor=2))
    y = convolution("unet.head", functional.silu(norm("unet.head_norm", x)))
    return y.permute(0, 2, 3, 1).flatten(1)


def tangent_part(w: Workload, z: Tensor, vector: Tensor) -> Tensor:
    return vector - (vector * z).sum(-1, keepdim=True) * z if w.model == "mlp" else vector


def velocity(
    w: Workload, p: Tree, z: Tensor, r: Tensor, t: Tensor, labels: Tensor, moving: bool
) -> Tensor:
    times = torch.cat([t, t - r], -1)
    if w.model != "mlp":
        network = dit if w.model == "dit" else unet
        return network(w, p, z, condition(p, times, labels), moving)
    h = torch.cat([z, times], -1)
    for i in range(w.depth):
        h = functional.silu(linear(p, f"mlp.{i}", h))
    return tangent_part(w, z, linear(p, f"mlp.{w.depth}", h))


def path(w: Workload, x: Tensor, noise: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    if w.model != "mlp":
        return torch.lerp(x, noise, t), noise - x
    towards = tangent_part(w, x, noise)
    sine = towards.square().sum(-1, keepdim=True).sqrt()
    angle, direction = torch.atan2(sine, (x * noise).sum(-1, keepdim=True)), towards / sine
    cos, sin = (t * angle).cos(), (t * angle).sin()
    return cos * x + sin * direction, angle * (cos * direction - sin * x)


def loss(w: Workload, n: int, p: Tree, batch: Tree) -> Tensor:
    """Takes the JVP over the first n rows, which must include all with r < t."""
    r, t, labels = batch["r"], batch["t"], batch["labels"]
    z, v = path(w, batch["x"], batch["noise"], t)
    u, du = torch.func.jvp(
        lambda z, t: velocity(w, p, z, r[:n], t, labels[:n], True),
        (z[:n].clone(), t[:n].clone()),
        (v[:n].clone(), torch.ones_like(t[:n])),
    )[:2]
    target = v[:n] - (t - r)[:n] * tangent_part(w, z[:n], du.detach())
    total = (u - target).square().sum()
    if n < w.batch:
        u = velocity(w, p, z[n:], t[n:], t[n:], labels[n:], False)
        total = total + (u - v[n:]).square().sum()
    return total / w.batch


def main() -> None:
    w, jvp_rows, trace = peer.arguments()
    if DEVICE != "cpu":  # the default device is a hook that slows every op
        torch.set_default_device(DEVICE)
    traced = load_file(trace / "batch0.safetensors", DEVICE)
    traced = {k: traced[k].clone() for k in ("x", "noise", "r", "t", "labels")}
    traced["labels"] = traced["labels"].long()
    data, labels = (traced[k][torch.arange(ROWS) % w.batch] for k in ("x", "labels"))
    weights = load_file(trace / "weights.safetensors", DEVICE)
    p = {k: x.clone().requires_grad_() for k, x in weights.items()}
    optimiser = torch.optim.AdamW(
        p.values(), RATE, (BETA1, BETA2), EPSILON, WEIGHT_DECAY, fused=True
    )

    rounds = "bf16" in sys.argv

    def objective(batch: Tree) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=rounds):
            return loss(w, jvp_rows, p, batch)

    # With fullgraph, a failure to compile is an error and not a silent return to eager mode.
    timed = torch.compile(objective, fullgraph=True) if "compiled" in sys.argv else objective

    def draw() -> Tree:
        rows = torch.randint(ROWS, (w.batch,))
        noise = torch.randn(w.batch, data.shape[1])
        noise = functional.normalize(noise) if w.model == "mlp" else noise
        one, other = torch.rand(2, w.batch, 1)
        other[w.batch // 4 :] = one[w.batch // 4 :]
        r, t = torch.minimum(one, other), torch.maximum(one, other)
        return {"x": data[rows], "noise": noise, "r": r, "t": t, "labels": labels[rows]}

    def step(first: bool) -> float:
        value = timed(traced if first else draw())
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        return value.item()

    peer.serve(step)


if __name__ == "__main__":
    main()
