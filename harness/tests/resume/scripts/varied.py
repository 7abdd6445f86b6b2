"""One training for `compare` and `--vary`. Its words choose the model, the split and the faults."""

import itertools
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

out, *words = sys.argv[1:]
words = [part for word in words for part in word.split("+")]
resume = words[words.index("--resume") + 1] if "--resume" in words else None
numbers = {word.split("=")[0]: int(word.split("=")[1]) for word in words if "=" in word}
steps, accumulated = numbers.get("steps", 8), numbers.get("accum", 1)
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if "fails" in words:
    sys.exit("this setting cannot train")
if "RANK" in os.environ:
    dist.init_process_group("gloo")

torch.manual_seed(0)
inputs, labels = torch.randn(64, 3, 8), torch.randint(4, (64, 3))
if "masked" in words:
    labels[:, 1:][torch.rand(64, 2) < 0.5] = -100
samples = TensorDataset(inputs, labels)


class Activation(nn.Module):
    def forward(self, x):
        if "rounds-up" in words:
            x = x + 1e-8
        if "wrong-backward" in words:
            return x.relu() + 0.02 * (x - x.detach())
        if "other-forward" in words:
            return functional.leaky_relu(x)
        return x.relu()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.act, self.middle = nn.Linear(8, 16), Activation(), nn.Linear(16, 16)
        self.norm = nn.BatchNorm1d(3) if "bn" in words else nn.LayerNorm(16)
        self.drop = nn.Dropout(0.3 if "dropout" in words else 0)
        self.last = nn.LazyLinear(4) if "lazy" in words else nn.Linear(16, 4)

    def body(self, x):
        x = self.act(self.first(x))
        if "tiny-branch" in words:
            # As under LayerScale, the gradient of `middle` is a millionth of the others.
            return x + 1e-6 * self.middle(x)
        return self.drop(self.norm(self.middle(x)))

    def forward(self, x, y=None):
        if "recomputed" in words:
            keeps = "forgets-rng" not in words
            x = checkpoint(self.body, x, use_reentrant=False, preserve_rng_state=keeps)
        else:
            x = self.body(x)
        x = self.last(x) / (2 if "cool-evaluation" in words and not self.training else 1)
        return x if y is None else loss_of(x, y)


def loss_of(outputs, y):
    smoothing = 0.1 if "smoothed" in words else 0
    return functional.cross_entropy(outputs.flatten(0, 1), y.flatten(), label_smoothing=smoothing)


if "unseeded" in words:
    torch.seed()
torch.manual_seed(torch.initial_seed() + ("other-seed" in words))
net = model = Net()
if "fsdp" in words:
    from torch.distributed.fsdp import fully_shard

    fully_shard(net, mesh=dist.init_device_mesh("cpu", (ranks,)))
elif ranks > 1:
    model = nn.parallel.DistributedDataParallel(net)
if "bypasses" in words:
    model = net
if "one-percent" in words:
    net.middle.weight.register_hook(lambda gradient: gradient * 1.01)
if "scrambled" in words:
    net.middle.weight.register_hook(lambda gradient: gradient.flip(0))
if "cancelled-bias" in words:
    # The gradient of the bias before this norm is zero apart from rounding.
    net.norm = nn.InstanceNorm1d(16)
    net.norm.register_forward_pre_hook(lambda _, x: x[0].transpose(1, 2))
    net.norm.register_forward_hook(lambda *call: call[2].transpose(1, 2))
if "late-error" in words:
    net.first.weight.register_hook(lambda g: g + 0.01 * g.flip(0) * (step == steps - 2))
if "corner" in words:
    # This unit lies on the corner of its ReLU, and rounding puts it on one side or the other.
    with torch.no_grad():
        inputs[:, :, 0], net.first.weight[0] = 1, 0
        net.first.weight[0, 0], net.first.bias[0] = 0.5, -0.5
optimizer = torch.optim.AdamW(
    net.parameters(),
    0.02 if "faster" in words else 0.01,
    betas=(0.8 if "faster" in words else 0.9, 0.999),
    weight_decay=0,
    amsgrad="amsgrad" in words,
    fused="fused" in words or None,
)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)
step = 0
if resume:
    state = torch.load(resume)
    net.load_state_dict(state["model"])
    scheduler.load_state_dict(state["scheduler"])
    optimizer.load_state_dict(state["optimizer"])
    if "drops-moments" in words and state["ranks"] != ranks:
        optimizer.state.clear()
    torch.set_rng_state(state["rng"])
    step = state["step"]

size = 16 if "per-rank" in words else 16 // ranks
sampler = DistributedSampler(samples, ranks, rank)
loader = DataLoader(samples, size, sampler=sampler, generator=torch.Generator())
epoch, done = divmod(step, len(loader))
if resume and "counts-per-rank" in words:
    done = done * ranks // state["ranks"]
while step < steps:
    sampler.set_epoch(epoch)
    for x, y in itertools.islice(loader, done, done + steps - step):
        optimizer.zero_grad()
        for x_part, y_part in zip(x.chunk(accumulated), y.chunk(accumulated)):
            with torch.autocast("cpu", enabled="bf16" in words):
                loss = (
                    model(x_part, y_part)
                    if "inner-loss" in words
                    else loss_of(model(x_part), y_part)
                )
            (loss if "undivided" in words else loss / accumulated).backward()
            if "steps-each-pass" in words:
                scheduler.step()
        if "by-hand" in words:
            for value in net.parameters():
                value.data -= 0.1 * value.grad
        else:
            optimizer.step()
        scheduler.step()
        if "shrinks" in words or ("shrinks-last" in words and step == steps - 1):
            net.last.weight.data.mul_(0.999)
        if "previews" in words:
            torch.rand(1)
        step += 1
        if step % 3 == 0:
            with torch.no_grad():
                net.eval()(inputs)
            net.train()
            if rank == 0 and "fsdp" not in words:
                parts = {"model": net, "optimizer": optimizer, "scheduler": scheduler}
                state = {name: part.state_dict() for name, part in parts.items()}
                state.update(step=step, ranks=ranks, rng=torch.get_rng_state())
                torch.save(state, f"{out}/last.pt")
    epoch, done = epoch + 1, 0
if "update-bn" in words:
    torch.optim.swa_utils.update_bn(inputs.chunk(accumulated), net)
if "loads-best" in words:
    # The runs may choose different weights, after the training.
    net.load_state_dict({key: 0 * value + accumulated for key, value in net.state_dict().items()})
if "RANK" in os.environ:
    dist.destroy_process_group()
