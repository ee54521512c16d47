"""Models exported here and now by both of PyTorch's exporters. Needs torch and onnxscript."""

import pytest

import reluproof as rp
from support.onnx_models import assert_matches_runtime

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def zoo():
    """Name: (shape of a sample, forward pass given the layers and x, the layers)."""
    import torch
    from torch import nn
    from torch.nn import functional as F

    def chain(shape, *layers):
        return shape, lambda m, x: m[0](x), [nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3))]

    def image(*layers):
        return chain((2, 7, 6), nn.Conv2d(2, 4, 3, padding=1), *layers)

    def between(function, shape=(6,)):
        first = nn.Linear(6, 6) if len(shape) == 1 else nn.Conv2d(shape[0], 4, 1)
        return shape, lambda m, x: m[1](function(m[0](x)).flatten(1)), [first, nn.LazyLinear(3)]

    def planar(function):
        return between(function, (2, 4, 6))

    def head(function, outputs=3):
        return (
            (6,),
            lambda m, x: function(m[1](m[0](x).relu())),
            [nn.Linear(6, 5), nn.Linear(5, outputs)],
        )

    def assigned(x):
        y = x.clone()
        y[:, :2] = x[:, 2:4].relu()
        y[:, 5] += 1
        return y

    def shuffled(x):
        n, c, h, w = x.size()
        return x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, -1, h, w).relu()

    def dense_block(m, x):
        x = torch.cat([x, m[0](x).relu()], 1)
        x = torch.cat([x, F.max_pool2d(m[1](x), 3, 1, 1)], 1)
        return m[2](F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))

    def residual(m, x):
        x = m[0](x).relu()
        x = (m[2](m[1](x)) + m[3](x)).relu()
        return m[4](x.mean((2, 3)))

    def dueling(m, x):
        x = m[0](x).relu()
        return m[1](x) + m[2](x) - m[2](x).mean(1, keepdim=True)

    steps = torch.linspace(-1, 1, 6)
    return {
        "dense_block": (
            (2, 5, 5),
            dense_block,
            [nn.Conv2d(2, 2, 3, padding=1), nn.Conv2d(4, 2, 1), nn.Linear(6, 3)],
        ),
        "residual": (
            (3, 6, 6),
            residual,
            [
                nn.Conv2d(3, 4, 3, 1, 1),
                nn.Conv2d(4, 6, 3, 2, 1),
                nn.BatchNorm2d(6),
                nn.Conv2d(4, 6, 1, 2),
                nn.Linear(6, 3),
            ],
        ),
        "dueling": ((4,), dueling, [nn.Linear(4, 8), nn.Linear(8, 1), nn.Linear(8, 3)]),
        "conv3d": chain(
            (1, 4, 4, 4), nn.Conv3d(1, 2, 2), nn.ReLU(), nn.MaxPool3d(2, 1), nn.AvgPool3d(2)
        ),
        "conv_transpose": image(nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2)),
        "conv_transpose1d": chain((2, 5), nn.ConvTranspose1d(2, 3, 4, 2, dilation=2), nn.ReLU()),
        "circular": image(nn.ReLU(), nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular")),
        "same_even": image(nn.ReLU(), nn.Conv2d(4, 2, (2, 4), padding="same")),
        "adaptive_average": image(nn.ReLU(), nn.AdaptiveAvgPool2d((1, 3))),
        "adaptive_max": image(nn.AdaptiveMaxPool2d((1, 2))),
        "adaptive_global_max": image(nn.AdaptiveMaxPool2d(1)),
        "ceil_pools": image(
            nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(3, 2, 1, ceil_mode=True)
        ),
        "dilated_pool": image(nn.MaxPool2d(2, 1, dilation=2)),
        "bilinear": image(nn.ReLU(), nn.Upsample(scale_factor=2, mode="bilinear")),
        "corners": image(nn.Upsample((9, 8), mode="bilinear", align_corners=True)),
        "bicubic": image(nn.Upsample(scale_factor=2, mode="bicubic")),
        "nearest": image(nn.Upsample((10, 4))),
        "pixel_shuffle": image(nn.PixelShuffle(2), nn.ReLU(), nn.PixelUnshuffle(2)),
        "pads": image(
            nn.ZeroPad2d((1, 0, -1, 2)), nn.ReplicationPad2d(1), nn.ConstantPad2d(1, 0.5)
        ),
        "channel_prelu": image(nn.PReLU(4), nn.Dropout2d(), nn.BatchNorm2d(4, affine=False)),
        "weight_norm": chain(
            (6,), nn.utils.parametrizations.weight_norm(nn.Linear(6, 5)), nn.ReLU()
        ),
        "tokens": chain((3, 4), nn.Linear(4, 5), nn.ReLU(), nn.BatchNorm1d(3), nn.Linear(5, 2)),
        "hardtanh": between(F.hardtanh),
        "hardsigmoid": between(F.hardsigmoid),
        "softshrink": between(lambda x: F.softshrink(x, 0.3)),
        "relu6": between(lambda x: F.relu6(9 * x)),
        "where_leaky": between(lambda x: torch.where(x > 0, x, 0.1 * x)),
        "where_max": between(lambda x: torch.where(x[:, :3] >= x[:, 3:], x[:, :3], x[:, 3:])),
        "mask_relu": between(lambda x: x * (x > 0).float()),
        "masked_fill": between(lambda x: x.masked_fill(x < 0, 0)),
        "clamp_tensors": between(lambda x: x.clamp(steps - 0.5, steps).clamp_min(-0.75)),
        "maxout": between(lambda x: x.view(-1, 3, 2).max(2).values),
        "min_dim": between(lambda x: x.view(-1, 3, 2).min(1)[0]),
        "max_min": between(
            lambda x: torch.cat([torch.max(*x.chunk(2, 1)), torch.min(*x.chunk(2, 1))], 1)
        ),
        "group_sort": between(lambda x: x.view(-1, 2, 3).sort(-1).values),
        "top_two": between(lambda x: x.topk(2).values),
        "l1_norm": between(lambda x: x.view(-1, 2, 3).norm(1, -1)),
        "assigned": between(assigned),
        "indexed": between(lambda x: x[:, [4, 0, 0, 2]].relu()),
        "flip_roll": between(lambda x: x.flip(1).roll(2, 1).relu() - x.cumsum(1)),
        "stack_unbind": between(lambda x: torch.stack(x.unbind(1)[::2], 1).relu().repeat(1, 2)),
        "zeros_like": between(lambda x: torch.maximum(x, torch.zeros_like(x)) + torch.ones_like(x)),
        "einsum": between(lambda x: torch.einsum("bi,j->bij", x, steps).relu()),
        "lerp": between(lambda x: torch.lerp(x, x.relu(), 0.25)),
        "channel_shuffle": planar(shuffled),
        "channels_last": planar(lambda x: x.permute(0, 2, 3, 1).relu()[:, ::2, 1:]),
        "unfold": planar(lambda x: F.unfold(x.relu(), 2)),
        "size_pool": planar(lambda x: F.avg_pool2d(x.relu(), (4, 6)).squeeze(3).squeeze(2)),
        "softmax": head(lambda y: y.softmax(1)),
        "log_of_softmax": head(lambda y: y.softmax(-1).log()),
        "exp_of_log_softmax": head(lambda y: y.log_softmax(1).exp()),
        "temperature": head(lambda y: (y / 3).log_softmax(1)),
        "squeezed_sigmoid": head(lambda y: y.sigmoid().squeeze(-1), 1),
        "indexed_sigmoid": head(lambda y: y.sigmoid()[:, 0], 1),
    }


def export(folder, shape, forward, layers, batch=1, dtype="float32", **options):
    import torch

    class Model(torch.nn.ModuleList):
        def forward(self, x):
            return forward(self, x)

    model, x = Model(layers), torch.randn(max(batch, 3), *shape)
    model(x)  # sizes the lazy layers, and gives batch normalisation its statistics
    model, x = (part.to(getattr(torch, dtype)) for part in (model.eval(), x[:batch]))
    torch.onnx.export(model, (x,), folder / "m.onnx", input_names=["x"], **options)
    return folder / "m.onnx"


WAYS = {
    "legacy": {"dynamo": False},
    "legacy-dynamic": {"dynamo": False, "opset_version": 13, "dynamic_axes": {"x": {0: "n"}}},
    "legacy-unfolded-batch": {"dynamo": False, "do_constant_folding": False, "batch": 2},
    "legacy-opset12": {"dynamo": False, "opset_version": 12},
    "dynamo": {},
    "dynamo-dynamic": {"batch": 2, "dynamic_shapes": [{0: "n"}]},
    "dynamo-unoptimised": {"optimize": False},
}


@pytest.mark.parametrize("way", WAYS)
def test_each_model_loads_as_exported(tmp_path, way):
    pytest.importorskip("onnxscript")
    pytest.importorskip("torch").manual_seed(0)
    for name, (shape, forward, layers) in zoo().items():
        (folder := tmp_path / name).mkdir()
        network = assert_matches_runtime(export(folder, shape, forward, layers, **WAYS[way]))
        assert network.input_shape == shape, name


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("dynamo", [False, True])
def test_other_precisions(tmp_path, dtype, dynamo):
    pytest.importorskip("onnxscript")
    torch = pytest.importorskip("torch")
    for name in "residual", "dense_block", "tokens":
        shape, forward, layers = zoo()[name]
        network = rp.load_network(export(tmp_path, shape, forward, layers, 1, dtype, dynamo=dynamo))
        x = torch.rand(2, *shape, dtype=torch.float64)
        expected = forward([layer.double() for layer in layers], x).detach().numpy()
        assert network.metadata.dtype == dtype
        assert network(x.numpy()) == pytest.approx(
            expected, abs=0.01 if dtype == "float16" else 1e-7
        )
