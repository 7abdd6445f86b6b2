"""Small models that are imported, and others that must be refused."""

import random

import torch
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):
    """BatchNorm, dropout, a frozen and an unused layer, and a head that starts at zero."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.frozen = nn.Conv2d(4, 4, 1).requires_grad_(False)
        self.unused, self.head = nn.Linear(2, 2), nn.Linear(4, 3)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        x = F.interpolate(self.stem(x), scale_factor=1.5, mode="bilinear")
        return self.head(F.dropout(self.frozen(x).mean((2, 3)), 0.2, self.training))


def classifier():
    return Classifier(), (torch.randn(8, 2, 6, 6), torch.arange(8) % 3)


class LanguageModel(nn.Module):
    """Tied weights, padding, and a loss that is a mean over tokens and not over samples."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 8, padding_idx=0), nn.Linear(8, 11)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.head.weight = self.embedding.weight

    def forward(self, ids, y, scale=1.0):
        logits = self.head(self.layer(self.embedding(ids), src_key_padding_mask=ids == 0)) * scale
        return {
            "loss": F.cross_entropy(logits.view(len(ids) * 4, -1), y.flatten()),
            "logits": logits,
        }


def language_model():
    ids = torch.tensor([[3, 1, 4, 1], [5, 9, 0, 0], [2, 6, 5, 0]])
    return LanguageModel(), {"ids": ids, "y": ids.flip(0).masked_fill(ids == 0, -100), "scale": 0.5}


def deep():
    """Float32 rounding changes its gradients by much more than any fixed tolerance."""
    blocks = [[nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU()] for _ in range(24)]
    return nn.Sequential(*(layer for block in blocks for layer in block)), torch.randn(6, 16)


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear, self.function, self.calls, self.seen = nn.Linear(4, 4), function, 0, []
        self.register_buffer("last", torch.zeros(4))
        self.register_buffer("unsaved", torch.zeros(4), persistent=False)

    def forward(self, x):
        return self.function(self, self.linear(x))


def around(function):
    return lambda: (nn.Sequential(nn.Identity(), Around(function)), torch.randn(3, 4))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def count_calls(module, x):
    module.calls += 1
    return x * (module.calls < 1000)


def hook(_, x):
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient.clamp(-100, 100))
    return x


def hook_on_step(_, x):
    if x.grad_fn:
        x.grad_fn.register_prehook(lambda gradients: (gradients[0].clamp(-100, 100),))
    return x


def initialize_once(module, x):
    if not module.seen:
        module.seen.append(None)
        module.linear.bias.data.sub_(x.mean(0))
    return x


def seed_again(_, x):
    torch.manual_seed(5)
    return x * torch.rand(4)


def remember(module, x):
    module.seen.append(None)
    return x * len(module.seen)


def write_behind_autograd(_, x):
    y = x.clone()
    y.data.mul_(2)
    return x + y


behind_autograd = around(write_behind_autograd)
large_integers = around(lambda _, x: x * (((x > 0).long() + 2**24) % 2))
contrastive = around(lambda _, x: (x @ x.T).logsumexp(1))
mixup = around(lambda _, x: x + x.flip(0))
softmax_over_batch = around(lambda _, x: x.softmax(0))
view_for_transpose = around(lambda _, x: x.view(4, -1).sum(0))
position = around(lambda _, x: x * (torch.arange(len(x)) < 100)[:, None])
branch_on_data = around(lambda _, x: x if x.sum() > 0 else -x)
branch_on_size = around(lambda _, x: x if x.size(0) < 64 else -x)
branch_on_one = around(lambda _, x: x if x.size(0) > 1 else -x)
size_from_data = around(lambda _, x: x[x > 0].sum())
fixed_size = around(lambda _, x: x.view(3, -1))
unknown_operator = around(lambda _, x: x.lgamma())
half_precision = around(lambda _, x: x.bfloat16().float())
custom_backward = around(lambda _, x: Reverse.apply(x))
gradient_hook = around(hook)
step_hook = around(hook_on_step)
first_call = around(initialize_once)
own_seed = around(seed_again)
own_generator = around(lambda _, x: x * torch.rand(4, generator=torch.Generator()))
ghost_batches = around(lambda _, x: torch.cat([part - part.mean(0) for part in x.split(16)]))
hashed = around(lambda _, x: x * ((x > 0).long() * 50021 % 97))
python_counter = around(count_calls)
python_list = around(remember)
python_random = around(lambda _, x: x * (random.random() < 2))
one_sample_kept = around(lambda module, x: x + module.last.copy_(x[0].detach()))
unsaved_state = around(lambda module, x: x + module.unsaved.add_(1))
not_a_number = around(lambda _, x: (-x * x).sqrt())
broken = around(lambda _, x: x.no_such_method())


def changed(change):
    """A model of `around` whose last layer `change` has been given."""

    def make():
        model, batch = around(lambda module, x: x @ getattr(module, "other", torch.eye(4)))()
        change(model[1])
        return model, batch

    return make


@changed
def shared_memory(module):
    module.other = nn.Parameter(module.linear.weight.t())


@changed
def kept_view(module):
    module.other = module.linear.weight.detach()


@changed
def late_hook(module):
    module.linear.weight.register_post_accumulate_grad_hook(lambda _: None)


class Merging(nn.Linear):
    """In evaluation its weight includes the adapter."""

    def __init__(self):
        super().__init__(4, 4)
        self.adapter = nn.Parameter(torch.ones(4, 4))

    def train(self, mode=True):
        self.weight.data += (self.training - mode) * self.adapter.data
        return super().train(mode)

    def forward(self, x):
        return F.linear(x, self.weight + self.training * self.adapter, self.bias)


def merges_in_eval():
    return nn.Sequential(nn.Identity(), Merging()), torch.randn(3, 4)


def no_batch():
    return nn.Linear(2, 2)


def uneven_batch():
    return nn.Bilinear(2, 2, 2), (torch.randn(3, 2), torch.randn(4, 2))


def in_half():
    return nn.Linear(2, 2).bfloat16(), torch.randn(3, 2).bfloat16()
