"""Native layers against plain NumPy, and their file format."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reluproof as rp
from reluproof import layers
from reluproof.passes.fusion import fuse
from support.onnx_models import normal, outline

IMAGE = normal(5, 4, 2, dtype="float64")
SQUARE = [[1, 2], [3, 4]]


def correlate(image, kernel, stride, pads):
    padded = np.pad(image, [pads[:2], pads[2:], (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], (0, 1))
    return np.einsum("yxihw,hwio->yxo", patches[::stride, ::stride], kernel)


class Fold(layers.Layer):
    def forward(self, x):
        return layers.maximum(layers.absolute(x[:2]), 2 * x[2:] - 1) / 3


def every_layer(**options):
    return rp.Sequential(
        [
            rp.Normalize([0.1, 0.2], [2, 3]),
            rp.Conv2d(normal(3, 2, 2, 3), normal(3), padding=(1, 1, 0, 1)),
            rp.ReLU("lp"),
            rp.MaxPool((1, 2, 2, 1)),
            rp.Pool((2, 1, 1), "mean"),
            rp.Flatten((2, 0, 1)),
            rp.Linear(normal(12, 3), normal(3)),
            rp.MaskedReLU([-1, 0, 1]),
            rp.SkipBlock([rp.Zero(), rp.ReLU(), rp.Linear(normal(3, 3), layout="out_in")]),
        ],
        IMAGE.shape,
        **options,
    )


def test_linear_takes_in_out_and_a_square_weight_states_its_layout():
    assert rp.Linear([[1, 2, 3], [4, 5, 6]], [[1, 0, 0]])([1, 10]).tolist() == [42, 52, 63]
    assert rp.Linear(SQUARE, layout="in_out")([1, 1]).tolist() == [4, 6]
    assert rp.Linear(SQUARE, layout="out_in")([1, 1]).tolist() == [3, 7]


@given(
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from(["same", "valid", 1, (2, 0), (0, 1, 2, 3)]),
)
def test_convolution_pads_as_the_reference_does(height, width, stride, padding):
    kernel, bias = normal(height, width, 2, 3), normal(3)
    pads = {"valid": (0, 0, 0, 0), 1: (1, 1, 1, 1), (2, 0): (2, 2, 0, 0)}.get(padding, padding)
    if padding == "same":
        totals = [
            max((-(-n // stride) - 1) * stride + k - n, 0) for n, k in ((5, height), (4, width))
        ]
        pads = [side for total in totals for side in (total // 2, total - total // 2)]
    expected = correlate(IMAGE, kernel, stride, pads) + bias
    assert rp.Conv2d(kernel, bias, stride, padding)(IMAGE) == pytest.approx(expected)
    flux = rp.Conv2d(kernel.transpose(1, 0, 2, 3), bias, stride, padding, "WHIO")
    assert flux(IMAGE[None]) == pytest.approx(expected[None])
    torch = rp.Conv2d(kernel.transpose(3, 2, 0, 1), bias, stride, padding, "OIHW", "NCHW")
    assert torch(IMAGE.transpose(2, 0, 1)) == pytest.approx(expected.transpose(2, 0, 1))


@given(st.tuples(*[st.integers(1, 5)] * 3), st.sampled_from(["max", "mean"]))
def test_pooling_keeps_partial_windows_and_never_pads(window, function):
    expected = IMAGE - 9
    for axis, length in enumerate(window):
        pieces = np.split(expected, range(length, expected.shape[axis], length), axis)
        expected = np.stack([getattr(piece, function)(axis) for piece in pieces], axis)
    assert rp.Pool(window, function)(IMAGE - 9) == pytest.approx(expected)
    assert rp.Pool((1, *window), function)(IMAGE - 9) == pytest.approx(expected)


def test_entrywise_layers_and_flatten():
    assert rp.ReLU()([-1, 2]).tolist() == [0, 2]
    assert rp.MaskedReLU([-1, -1, 0, 0, 1, 1])([-1, 2] * 3).tolist() == [0, 0, 0, 2, -1, 2]
    assert rp.Normalize([1, 2], [3, 4])(IMAGE) == pytest.approx((IMAGE - [1, 2]) / [3, 4])
    assert rp.Zero()([1, 2]).tolist() == [0, 0]
    assert np.array_equal(rp.Flatten()(IMAGE), IMAGE.ravel())
    for axes in (2, 0, 1), (0, 3, 1, 2):
        assert np.array_equal(rp.Flatten(axes)(IMAGE), IMAGE.transpose(2, 0, 1).ravel())


def test_masked_units_take_no_relu():
    masks = [-1, 0, 1, 0], [0] * 4, [1, -1, 1, 1]
    assert [rp.Sequential([rp.MaskedReLU(mask)], 4).relu_count for mask in masks] == [2, 4, 0]


def test_a_skip_block_reads_the_last_values_in_order():
    widen = rp.Linear([[1, -1]])
    block = rp.SkipBlock([rp.Linear([[100]]), rp.Zero(), rp.Linear([[1], [10]])])
    assert rp.Sequential([widen, rp.ReLU(), block])([[2], [-3]]).tolist() == [[202], [-270]]


def test_a_network_is_its_layers_in_turn():
    network = every_layer(name="all")
    values = [IMAGE]
    for layer in network.definition[:-1]:
        values.append(layer(values[-1]))
    expected = np.maximum(values[-2], 0) + normal(3, 3) @ values[-1]
    assert network(IMAGE) == pytest.approx(expected)
    assert fuse(network)(np.stack([IMAGE] * 2)) == pytest.approx(np.stack([expected] * 2))
    assert "2: ReLU(tightening_algorithm=lp)" in repr(network)
    assert [layer.tightening_algorithm for layer in network.layers if layer.user_shape] == [
        "lp",
        None,
        None,
    ]
    assert replace(network, input_shape=(40,)).layers is network.layers


def test_channels_last_relus_share_their_layer_and_are_reported_in_the_users_order():
    first = rp.Conv2d(normal(2, 2, 2, 3), normal(3))
    parts = [first, rp.ReLU(), rp.Conv2d(normal(2, 2, 3, 2)), rp.ReLU(), rp.Flatten()]
    network = rp.Sequential([*parts, rp.Linear(normal(40, 2))], IMAGE.shape)
    assert outline(network) == "gather relu(conv) relu(conv) dense"
    assert rp.compute_bounds(network, IMAGE, IMAGE).layers[0].lower == pytest.approx(first(IMAGE))


def test_a_layer_of_your_own_is_lowered_and_travels_without_its_class():
    network = rp.Sequential([Fold()], 4)
    assert network([-6, 1, 2, 5]) == pytest.approx([2, 3])
    assert b"test_native" not in pickle.dumps(network)


class Square(layers.Layer):
    def forward(self, x):
        return x * x


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: rp.Linear(SQUARE), "square, so pass layout"),
        (lambda: rp.Linear([[1, 2]], [1]), "2 outputs but a bias"),
        (lambda: rp.Linear([[1, np.nan]]), "NaN"),
        (lambda: rp.Linear([[1, 2]])(IMAGE), r"put Flatten\(\) before it"),
        (lambda: rp.Conv2d(normal(2, 2, 3, 1))(IMAGE), "3 channel"),
        (lambda: rp.Conv2d(normal(2, 2, 3, 1), padding=(1, 2, 3)), "3 numbers"),
        (lambda: rp.MaskedReLU([0, 1])([1, 2, 3]), "mask has shape"),
        (lambda: rp.Flatten((1, 3, 2, 4)), "counting from 0"),
        (lambda: rp.ReLU("exact"), "choose one of"),
        (lambda: rp.Sequential([rp.ReLU()]), "pass input_shape"),
        (lambda: rp.Sequential([rp.ReLU], 2), "not a layer"),
        (lambda: rp.Sequential([Square()], 2), r"layer 0 \(Square\).*not piecewise linear"),
        (lambda: rp.Sequential([rp.SkipBlock([rp.ReLU()] * 2)], 2), "2 branches"),
        (
            lambda: rp.Sequential([rp.Linear([[1, 2]]), rp.SkipBlock([rp.ReLU()] * 2)]),
            "different shapes",
        ),
        (lambda: rp.Linear.from_params({}, "fc", (1, 2)), "no entry 'fc/weight'"),
        (
            lambda: rp.Linear.from_params({"f/w": [[1]], "f/b": [1]}, "f", (1, 2), "w", "b"),
            r"\(1, 2\) is expected",
        ),
    ],
)
def test_a_mistake_is_named(build, cause):
    with pytest.raises(rp.InputError, match=cause):
        build()


def round_trip(network, folder):
    rp.save_network(network, folder / "n.json")
    loaded = rp.load_network(folder / "n.json")
    assert (loaded.digest, loaded.input_shape) == (network.digest, network.input_shape)
    for name, value in vars(network.metadata).items():
        assert name == "onnx" or np.array_equal(getattr(loaded.metadata, name), value), name
    for ours, theirs in zip(loaded.layers, network.layers, strict=True):
        for name in "user_shape", "user_order", "tightening_algorithm":
            assert np.array_equal(getattr(ours, name), getattr(theirs, name))
    return loaded


def test_saving_keeps_the_layers_as_written(tmp_path):
    network = every_layer(name="all", classes=["a", "b", "c"])
    assert repr(round_trip(network, tmp_path)) == repr(network)
    assert json.loads((tmp_path / "n.json").read_text())["version"] == 1


def test_any_other_network_is_saved_in_its_lowered_form(tmp_path):
    round_trip(rp.Sequential([Fold()], 4, "own"), tmp_path)
    rp.save_network(every_layer(), tmp_path / "n.json")
    round_trip(rp.load_network(tmp_path / "n.json", mean=[1, 2], std=3), tmp_path)
    (tmp_path / "m.nnet").write_text("1,2,1,2\n2,1\n0\n-inf,0\n2,3\n1,2,7\n3,4,10\n2,1\n0\n")
    round_trip(rp.load_network(tmp_path / "m.nnet"), tmp_path)


def test_every_export_survives_saving(shared, tmp_path):
    for path in sorted((shared / "exports").glob("*.onnx")):
        if not any(word in path.name for word in ("gated", "gelu", "tanh", "lstm")):
            round_trip(rp.load_network(path), tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version is 2"),
        ({"format": "other"}, "not a native network"),
        ({"weights": "../n.weights.npz"}, "outside the model's folder"),
        ({"weights": "absent.npz"}, "missing"),
        ({"weights": "pickled.npz"}, "pickled"),
        ({"layers": [{"type": "Tanh"}]}, "type is 'Tanh'"),
        ({"layers": [{"type": "ReLU", "leak": 0.1}]}, "leak"),
        ({"layers": [{"type": "Linear", "weight": "w"}]}, "no array 'w'"),
        ({"input_shape": [10**5, 10**5, 2]}, "limit"),
    ],
)
def test_a_bad_description_is_refused(tmp_path, change, cause):
    rp.save_network(every_layer(), path := tmp_path / "n.json")
    np.savez(tmp_path / "pickled.npz", array0=np.array([{}]))
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(rp.InputError, match=cause):
        rp.load_network(path)
