"""A use of each operator that the importer knows, in groups that are imported as one model each.

Every case has a weight of its own, so the check's message names the case whose gradient is wrong.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations

SHAPE = (4, 6, 5)
GROUPS = {}


class Case(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(SHAPE) + 0.5)
        self.function = function

    def forward(self, x):
        result = self.function(x * self.weight)
        parts = result if isinstance(result, (tuple, list)) else [result]
        rows = [y.expand(x.size(0), 1) if y.dim() == 0 else y.reshape(x.size(0), -1) for y in parts]
        return torch.cat([row.float() for row in rows], 1)


class Group(nn.ModuleDict):
    def forward(self, x):
        return torch.cat([case(x) for case in self.values()], 1)


class Using(nn.Module):
    """A function of some layers or tensors, and then of x."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function = function
        self.parts = nn.ParameterList(parts)

    def forward(self, x):
        return self.function(*self.parts, x)


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(5))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        if self.training:
            self.steps.data += 1
            self.mean = self.mean + (x.detach().mean((0, 1, 2)) - self.mean) / self.steps
        return x - self.mean


def model(cases):
    torch.manual_seed(0)
    return Group({name: Case(function) for name, function in cases.items()}), torch.randn(3, *SHAPE)


def group(cases):
    GROUPS[cases.__name__] = cases
    return lambda: model(cases())


def on_rows(layer):
    return Using(lambda layer, x: layer(x.flatten(2)), layer)


def on_volumes(layer):
    return Using(lambda layer, x: layer(torch.stack([x, x.sin()], 1)), layer)


def on_sequences(layer):
    return Using(lambda layer, x: layer(x[:, 0, :3])[0], layer)


def labels(x, classes=4):
    return (x.detach().abs() * 7).long() % classes


def corners(x):
    """Exactly -3, 0, 3 or 6, with a gradient."""
    return x - x.detach() + (labels(x) - 1) * 3


@group
def convolutions():
    def modulated(convolve, x):
        weight = x[:, :, :2, None, :3].expand(-1, -1, -1, 2, -1).flatten(0, 1)
        return convolve(
            x[:, : 2 if convolve is F.conv2d else 4].flatten(0, 1)[None],
            weight,
            groups=len(x),
            stride=2,
        )

    return {
        "plain": nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2),
        "dilated": nn.Conv2d(4, 2, 3, padding=2, dilation=2),
        "dilated_strided": nn.Conv2d(4, 4, (2, 3), 2, (3, 1), (3, 2), groups=4),
        "same": nn.Conv2d(4, 2, (2, 4), padding="same"),
        "reflect": nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        "replicate": nn.Conv2d(4, 2, 3, padding=2, padding_mode="replicate"),
        "circular": nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
        "one_axis": on_rows(nn.Conv1d(4, 3, 3, 2, 4, 4)),
        "three_axes": on_volumes(nn.Conv3d(2, 4, 3, (2, 1, 2), 1, groups=2)),
        "transposed": nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        "transposed_dilated": nn.ConvTranspose2d(4, 2, 2, 1, 1, 1, dilation=2),
        "transposed_one_axis": on_rows(nn.ConvTranspose1d(4, 2, 4, 2, 1)),
        "transposed_three_axes": on_volumes(nn.ConvTranspose3d(2, 4, 3, 2, 1, 1, groups=2)),
        "modulated": lambda x: [modulated(f, x) for f in (F.conv2d, F.conv_transpose2d)],
        "unfold": nn.Unfold((2, 3), (2, 1), 1, 2),
        "fold": on_rows(nn.Fold((7, 6), 2)),
        "pixel_shuffle": nn.Sequential(nn.PixelShuffle(2), nn.PixelUnshuffle(2)),
    }


@group
def pooling():
    def unpool(x):
        return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(6, 5))

    return {
        "max": nn.MaxPool2d(3, 2, 1),
        "max_ceil": nn.MaxPool2d(3, 2, ceil_mode=True),
        "max_dilated": nn.MaxPool2d(2, 1, 1, 2),
        "max_ties": lambda x: F.max_pool3d(corners(x), 2),
        "max_one_axis": on_rows(nn.MaxPool1d(4, 3, 1, ceil_mode=True)),
        "max_indices": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        "unpool": unpool,
        "average": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        "average_inside": nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        "average_one_axis": on_rows(nn.AvgPool1d(4)),
        "average_three_axes": on_volumes(nn.AvgPool3d(2, divisor_override=3)),
        "adaptive": nn.AdaptiveAvgPool2d((4, 1)),
        "adaptive_max": nn.AdaptiveMaxPool2d((4, 2)),
        "power": nn.LPPool2d(2, 2),
        "nearest": nn.Upsample(scale_factor=(2, 1.7)),
        "nearest_exact": nn.Upsample((4, 7), mode="nearest-exact"),
        "linear": on_rows(nn.Upsample(41, mode="linear")),
        "bilinear": nn.Upsample(scale_factor=1.5, mode="bilinear", align_corners=True),
        "bicubic": nn.Upsample((7, 3), mode="bicubic"),
        "trilinear": on_volumes(nn.Upsample(scale_factor=2, mode="trilinear")),
        "antialias": lambda x: F.interpolate(x, (3, 2), mode="bilinear", antialias=True),
        "grid": lambda x: F.grid_sample(x, x[:, :2].movedim(1, 3) / 2, align_corners=False),
        "area": lambda x: F.interpolate(x, (3, 2), mode="area"),
    }


@group
def norms():
    return {
        "batch": nn.BatchNorm2d(4),
        "cumulative": on_rows(nn.BatchNorm1d(4, momentum=None)),
        "untracked": nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        "of_tokens": Using(lambda norm, x: norm(x.reshape(-1, 5)), nn.BatchNorm1d(5)),
        "twice": Using(lambda norm, x: norm(norm(x).sin()), nn.SyncBatchNorm(4)),
        "layer": nn.LayerNorm((6, 5)),
        "group": nn.GroupNorm(2, 4),
        "instance": nn.InstanceNorm2d(4, affine=True),
        "instance_tracked": nn.InstanceNorm2d(4, track_running_stats=True),
        "rms": nn.RMSNorm(5, 1e-6),
        "local": nn.LocalResponseNorm(3, 0.5),
        "unit": lambda x: F.normalize(x.relu(), dim=1),
        "weight": parametrizations.weight_norm(nn.Conv2d(4, 2, 1)),
        "weight_by_column": parametrizations.weight_norm(nn.Linear(5, 2), dim=1),
        "spectral": parametrizations.spectral_norm(nn.Linear(5, 3)),
        "old_spectral": nn.utils.spectral_norm(nn.Linear(5, 3)),
        "own_buffers": Averaging(),
        "by_hand": lambda x: (x - x.mean((0, 2), True)) / x.std((0, 2), keepdim=True),
    }


@group
def activations():
    layers = "ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU Mish Softplus Softsign Sigmoid"
    layers += " LogSigmoid Tanh Hardtanh Hardsigmoid Hardswish Tanhshrink Softshrink Hardshrink"

    def everywhere(layer):
        return Using(lambda f, x: f(torch.cat([x, corners(x), x * 100], 1)).asinh(), layer)

    return {
        **{name: everywhere(getattr(nn, name)()) for name in layers.split()},
        "gelu_tanh": nn.GELU("tanh"),
        "glu": nn.GLU(1),
        "softmax": lambda x: (x.softmax(1), x.log_softmax(2), F.softmin(x, 3)),
    }


@group
def arithmetic():
    return {
        "bounds": lambda x: (corners(x).clamp(0, 3), corners(x).clamp_min(0), corners(x).abs()),
        "tensor_bounds": lambda x: x.clamp(x.sin() - 0.5, x.cos() + 2),
        "ties": lambda x: (torch.maximum(corners(x), corners(-x).flip(1)), x.min(x.sin())),
        "powers": lambda x: (x**3, (x * x + 1) ** -0.5, x.relu() ** 1.5, 2**x, x.abs() ** x.sin()),
        "logarithms": lambda x: (x.abs().log2(), x.expm1(), x.logaddexp(-x), x.sigmoid().logit()),
        "angles": lambda x: (x.atan(), (x.sin() / 2).acos(), x.atan2(x.flip(1)), x.sinh()),
        "steps": lambda x: (x.round(), x.ceil(), x.sign(), x.trunc(), x % 0.7, x.fmod(0.7)),
        "integers": lambda x: x * (labels(x, 9) // 2 + (x * 3).int() - labels(x) ** 2),
        "logic": lambda x: x * ((x > 0) & ~(x > 1) | (x <= -1) ^ (x != x.relu())),
        "masked": lambda x: x.masked_fill(x < 0, -torch.inf).nan_to_num(neginf=2).lerp(x, 0.3),
        "batch_size": lambda x: (x / x.size(0), x * (x.numel() - 1) ** -0.5),
    }


@group
def reductions():
    return {
        "extremes": lambda x: (*x.max(1), *x.min(-1, True), x.argmax(2), x.argmin(1)),
        "ties": lambda x: (corners(x).amax((1, 3)), corners(x).amin(2), corners(x).max(1)[0]),
        "spread": lambda x: (x.var(1), x.std((2, 3), False), *torch.var_mean(x, 2, correction=0)),
        "lengths": lambda x: (x.norm(dim=1), x.norm(1, 2), torch.linalg.norm(x, 3, 3)),
        "running": lambda x: (x.cumsum(2), x.cumprod(-1), x.prod(1), x.logsumexp((1, 2))),
        "sorted": lambda x: (*x.topk(2, 1), *x.sort(-1), x.argsort(2, descending=True)),
        "truth": lambda x: x.sum(1) * (x > 1).any(1) + (x > -1).all(1),
        "of_the_batch": lambda x: (x.mean(), x.var(), x.norm(), x.sum(0).square().mean()),
        "covariance": lambda x: (x[:, 0, 0].T @ x[:, 1, 1]).square().mean(),
    }


@group
def indexing():
    def assigned(x):
        y = x.new_zeros(x.shape)
        y[:, 1:, ::2] = x[:, :-1, 1::2]
        row = y[:, 2]
        y[:, 2, 1] += x[:, 0, 0]
        y.transpose(2, 3)[:, 0].add_(1)
        y[x > 1] = 0.5
        y[:, [3, 0]] = y[:, :2].clone()
        return y, row

    def own_rows(x):
        return x[torch.arange(len(x)), labels(x[:, 0, 0, 0])]

    def two_batches(x):
        first, second = torch.cat([x, x.sin()]).cos().chunk(2)
        return first * second

    def questions(x):
        assert x.isfinite().all()
        steps = torch.arange(5)
        return x[..., : int(steps.max())] * x.data[..., 1:] if (steps < 9).all() else x

    def hidden(x):
        with torch.no_grad():
            scale = x.abs().sum(1, keepdim=True)
        return x / scale + x.detach()

    return {
        "slices": lambda x: (x[:, 1::2, -3:], x[..., -1], *x.split([1, 3], 1), *x.unbind(1)),
        "copies": lambda x: (
            x.repeat(1, 2, 1, 2),
            x.repeat_interleave(2, 2),
            x.roll((1, -2), (1, 3)),
        ),
        "parts": lambda x: (x.tril(1), x.diagonal(1, 2, 3), x.unfold(2, 3, 2), F.pad(x, (-1, 2))),
        "assigned": assigned,
        "lists": lambda x: (x[:, [2, -1]], x[:, [0, 1], :, [4, 2]].movedim(0, 1)),
        "own_rows": own_rows,
        "gather": lambda x: (x.gather(1, labels(x[:, :2, :3])), x.gather(3, labels(x))),
        "scatter": lambda x: (x.scatter(1, labels(x[:, :1]), 2.0), x.scatter_add(3, labels(x), x)),
        "index_add": lambda x: x.index_add(1, torch.tensor([1, 1]), x[:, :2]),
        "one_hot": lambda x: F.one_hot(labels(x[..., 0]), 5) * x,
        "embedding": Using(lambda table, x: table(labels(x)) * x[..., None], nn.Embedding(4, 2, 1)),
        "bag_mean": Using(
            lambda bag, x: bag(labels(x[:, 0, 0])) * x[:, 0, 0, :2],
            nn.EmbeddingBag(4, 2, padding_idx=1),
        ),
        "bag_sum": Using(
            lambda bag, x: bag(labels(x[:, 0, 0]), per_sample_weights=x[:, 1, 1]),
            nn.EmbeddingBag(4, 2, mode="sum"),
        ),
        "two_batches": two_batches,
        "questions": questions,
        "no_grad": hidden,
    }


@group
def attention():
    attend = F.scaled_dot_product_attention

    def padded(layer, x):
        rows = x[:, :, :, 0].transpose(0, 1)
        return layer(rows, src_key_padding_mask=x[:, :, 0, 1].cumsum(1) > x[:, :1, 0, 1]).transpose(
            0, 1
        )

    return {
        "causal": lambda x: attend(x, x.sin(), x.cos(), is_causal=True, scale=0.3),
        "empty_rows": lambda x: attend(x, x, x, (x[..., :1] > 0).expand(-1, -1, -1, 6)),
        "grouped": lambda x: attend(x, x[:, :2], x[:, 2:], x[..., 0, None], 0.2, enable_gqa=True),
        "encoder": Using(padded, nn.TransformerEncoderLayer(6, 2, 8)),
        "distances": lambda x: (
            torch.cdist(x, x.cos(), 1),
            torch.cdist(x.flatten(1, 2), x.cos().flatten(1, 2).repeat(1, 2, 1)),
        ),
        "einsum": lambda x: torch.einsum("bhtd,bhsd->bts", x, x.sin()),
        "matrices": Using(lambda w, x: (w @ x, x @ x[:, :1].mT), nn.Parameter(torch.randn(2, 6))),
        "bilinear": Using(lambda layer, x: layer(x, x.sin()), nn.Bilinear(5, 5, 2)),
    }


@group
def recurrent():
    return {
        "lstm": on_sequences(nn.LSTM(5, 4, 2, True, True, 0.3, True, proj_size=2)),
        "gru": on_sequences(nn.GRU(5, 3, batch_first=True, bias=False)),
        "plain": on_sequences(nn.RNN(5, 3, batch_first=True)),
        "cell": Using(lambda cell, x: cell(x[:, 0, 1], cell(x[:, 0, 0])), nn.LSTMCell(5, 3)),
    }


@group
def losses():
    weights = torch.tensor([1.0, 2, 0.5, 3])

    def classes(x):
        return labels(x[:, 0])

    return {
        "classes": lambda x: F.cross_entropy(x, classes(x), weights, ignore_index=1),
        "smoothed": lambda x: F.cross_entropy(
            x, classes(x), weights, ignore_index=2, label_smoothing=0.1
        ),
        "each": lambda x: F.cross_entropy(x[..., 0, 0], classes(x)[:, 0, 0], reduction="none"),
        "soft": lambda x: F.cross_entropy(x, x.sin().softmax(1), weights, label_smoothing=0.2),
        "nll": lambda x: F.nll_loss(x, classes(x), weights, ignore_index=0, reduction="sum"),
        "binary": lambda x: F.binary_cross_entropy(
            x.sigmoid(), x.cos().abs(), weights[:, None, None]
        ),
        "logits": lambda x: F.binary_cross_entropy_with_logits(
            corners(x), x.sigmoid(), pos_weight=weights[1]
        ),
        "kl": lambda x: F.kl_div(x.log_softmax(1), x.sin().softmax(1), reduction="batchmean"),
        "distances": lambda x: [f(x, x.sin() * 2) for f in (F.mse_loss, F.l1_loss, F.huber_loss)],
        "smooth_l1": lambda x: F.smooth_l1_loss(x, x.cos(), beta=0.5),
        "cosine": lambda x: F.cosine_similarity(x, x.sin()[:, :, :1]),
        "triplet": lambda x: F.triplet_margin_loss(x[:, 0, 0], x[:, 1, 0], x[:, 2, 0]),
    }


@group
def draws():
    def stochastic_depth(x):
        return x * x.new_empty(x.size(0), 1, 1, 1).bernoulli_(0.7).div_(0.7)

    return {
        "dropout": nn.Dropout(0.3, inplace=True),
        "channels": nn.Dropout2d(),
        "rows": on_rows(nn.Dropout1d()),
        "alpha": nn.AlphaDropout(),
        "transposed": lambda x: F.dropout(x.transpose(0, 1).flatten(0, 1)).view(4, -1, 30).sum(0),
        "stochastic_depth": stochastic_depth,
        "normal": lambda x: x * torch.randn_like(x) + torch.normal(x.detach(), 2.0),
        "uniform": lambda x: (
            x * torch.rand(x.size(0), 1, 1, 5) + torch.empty_like(x).uniform_(2, 3)
        ),
        "integers": lambda x: x * torch.randint(2, 9, (x.size(0), 1, 1, 1)),
        "bernoulli": lambda x: x * x.sigmoid().detach().bernoulli(),
        "of_weights": Using(
            lambda w, x: x @ F.dropout(w + torch.randn_like(w)), nn.Parameter(torch.rand(5, 2))
        ),
        "gumbel": lambda x: F.gumbel_softmax(x, hard=True, dim=1),
    }
