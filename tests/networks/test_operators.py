"""Operators on worked examples, and against onnxruntime over their attributes and opsets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import reluproof as rp
from support.onnx_models import assert_matches_runtime, model_of, node, normal

B = [[1, 2], [3, 4]]
ROW = [[[1, 2, 3]]]
KERNEL = {"w": [[[1, 10]]]}
PADDED = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1]}
HALVING = {"kernel_shape": [2], "strides": [2]}


def ints(*values):
    return np.array(values)


WORKED = {
    "gemm": ([node("Gemm", "x b")], {"b": B}, [[1, 1]], [4, 6]),
    "gemm transposed": ([node("Gemm", "x b", transB=1)], {"b": B}, [[1, 1]], [3, 7]),
    "gemm scaled": (
        [node("Gemm", "x b c", alpha=2.0, beta=0.5)],
        {"b": B, "c": [10, 20]},
        [[1, 1]],
        [13, 22],
    ),
    "no bias after a bias": (
        [node("Gemm", "x b c", "h"), node("Gemm", "h b")],
        {"b": B, "c": [10, 20]},
        [[1, 1]],
        [92, 132],
    ),
    "constant first": (
        [node("Sub", "c x")],
        {"c": [[[10]], [[20]]]},
        [[[[1, 2]], [[3, 4]]]],
        [9, 8, 17, 16],
    ),
    "same upper": ([node("Conv", "x w", auto_pad="SAME_UPPER")], KERNEL, ROW, [21, 32, 3]),
    "same lower": ([node("Conv", "x w", auto_pad="SAME_LOWER")], KERNEL, ROW, [10, 21, 32]),
    "max padding is not zero": (
        [node("MaxPool", "x", **PADDED)],
        {},
        -np.array([[B]]),
        [-1, -2, -3, -4],
    ),
    "overlapping max": (
        [node("MaxPool", "x", kernel_shape=[3], strides=[2])],
        {},
        [[[1, 5, 2, 0, 3]]],
        [5, 3],
    ),
    "stacked pools": (
        [node("MaxPool", "x", "h", **HALVING), node("MaxPool", "h", **HALVING)],
        {},
        [[[1, 5, 2, 0, -3, -1, -4, -2]]],
        [5, -1],
    ),
    "average without padding": (
        [node("AveragePool", "x", **PADDED)],
        {},
        4 * np.array([[B]]),
        [4, 8, 12, 16],
    ),
    "average with padding": (
        [node("AveragePool", "x", count_include_pad=1, **PADDED)],
        {},
        4 * np.array([[B]]),
        [1, 2, 3, 4],
    ),
    "channels last": (
        [node("Transpose", "x", "t", perm=[0, 3, 1, 2]), node("Flatten", "t")],
        {},
        np.arange(8).reshape(1, 2, 2, 2),
        [0, 2, 4, 6, 1, 3, 5, 7],
    ),
    "whole numbers divide towards zero": (
        [node("Div", "a b", "i"), node("Gather", "x i", axis=1)],
        {"a": ints(-3), "b": ints(2)},
        [[5, 6, 7]],
        [7],
    ),
    "clipped constant": ([node("Clip", "c _ x")], {"c": [1, 5]}, 3, [1, 3]),
    "three largest": ([node("TopK", "x k", "y i")], {"k": ints(3)}, [[2, 9, -1, 4, 7]], [9, 7, 4]),
}


@pytest.mark.parametrize("name", WORKED)
def test_worked_example(name):
    nodes, constants, x, expected = WORKED[name]
    network = rp.load_network(model_of(nodes, np.shape(x), **constants))
    assert network(np.ravel(x)).ravel().tolist() == expected


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 3))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kernel, dilations = each(1, 3), each(1, 2)
    attributes = {"kernel_shape": kernel, "strides": each(1, 3)}
    if padding := draw(st.sampled_from([None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"])):
        attributes["auto_pad"] = padding
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    else:
        attributes["pads"] = np.minimum(each(0, 2) + each(0, 2), np.tile(kernel, 2) - 1).tolist()
        attributes["dilations"] = dilations
    space = (np.array(kernel) - 1) * dilations + each(1, 4)
    return [draw(st.integers(1, 2)), 2, *space.tolist()], attributes


@settings(max_examples=60)
@given(windows(), st.sampled_from([1, 2]), st.integers(0, 2))
def test_convolution(window, group, border):
    shape, attributes = window
    pads = ints(0, 0, *[border] * (len(shape) - 2), 0, 0, *[1] * (len(shape) - 2))
    nodes = [node("Pad", "x p", "h"), node("Conv", "h w b", group=group, **attributes)]
    weights = normal(4, 2 // group, *attributes["kernel_shape"])
    assert_matches_runtime(model_of(nodes, shape, w=weights, b=normal(4), p=pads), 1)


@settings(max_examples=60)
@given(windows(), st.sampled_from([1, 2]), st.integers(0, 2))
def test_transposed_convolution(window, group, extra):
    shape, attributes = window
    if "pads" in attributes:
        attributes["output_padding"] = [min(extra, s - 1) for s in attributes["strides"]]
    nodes = [node("ConvTranspose", "x w b", group=group, **attributes)]
    weights = normal(2, 3, *attributes["kernel_shape"])
    assert_matches_runtime(model_of(nodes, shape, w=weights, b=normal(3 * group)), 1)


@settings(max_examples=120)
@given(windows(), st.sampled_from([None, 0, 1]), st.integers(0, 1))
def test_pooling(window, count_include_pad, ceil_mode):
    shape, attributes = window
    attributes["ceil_mode"] = ceil_mode * ("pads" in attributes)
    operator = "MaxPool" if count_include_pad is None else "AveragePool"
    pool = node(operator, "x", count_include_pad=count_include_pad, **attributes)
    assert_matches_runtime(model_of([pool], shape, 19), 1)


@settings(max_examples=120)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.lists(st.integers(2, 9), min_size=4, max_size=4),
)
def test_resizing(mode, transformation, rounding, sizes):
    resize = node(
        "Resize",
        "x _ _ s",
        mode=mode,
        coordinate_transformation_mode=transformation,
        nearest_mode=rounding,
    )
    assert_matches_runtime(model_of([resize], [1, 2, *sizes[:2]], s=ints(1, 2, *sizes[2:])), 1)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 1), st.sampled_from([1, -1]))
def test_sorting(length, count, largest, axis):
    top = node("TopK", "x k", "y i", largest=largest, axis=axis)
    assert_matches_runtime(model_of([top], [1, length, length], k=ints(min(count, length))), 1)


def branch(operator):
    return helper.make_graph(
        [node(operator, "x", "b")], "b", [], [helper.make_empty_tensor_value_info("b")]
    )


FLOAT = TensorProto.FLOAT
GRAPHS = {
    "opset 7": (
        7,
        [node("Upsample", "x", "u", scales=[1.0, 1.0, 2.0, 1.5]), node("Clip", "u", min=-0.5)],
        {},
    ),
    "opset 9": (
        9,
        [
            node("Pad", "x", "p", pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5),
            node("Slice", "p", "s", starts=[1], ends=[-1], axes=[3]),
            node("Split", "s", "a b", axis=1),
            node("Squeeze", "b", "q", axes=[1]),
            node("ReduceSum", "q", axes=[2]),
        ],
        {},
    ),
    "opset 10": (10, [node("Resize", "x s", mode="linear")], {"s": [1, 1, 2, 1.5]}),
    "softmax flattens before opset 13": (11, [node("Softmax", "x")], {}),
    "sequences": (
        17,
        [
            node("SplitToSequence", "x", "s", axis=2),
            node("SequenceAt", "s i", "a"),
            node("Relu", "a", "r"),
            node("SequenceConstruct", "r a", "t"),
            node("ConcatFromSequence", "t", axis=1, new_axis=1),
        ],
        {"i": np.array(-1)},
    ),
    "branch on a shape": (
        17,
        [
            node("Size", "x", "n"),
            node("Greater", "n k", "c"),
            node("If", "c", then_branch=branch("Abs"), else_branch=branch("Neg")),
        ],
        {"k": np.array(5)},
    ),
    **{
        f"max pool padded by {low}": (
            17,
            [node("Pad", "x p v", "h"), node("MaxPool", "h", kernel_shape=[3, 3], strides=[2, 1])],
            {"p": ints(0, 0, 2, 1, 0, 0, 1, 2), "v": low},
        )
        for low in (-np.inf, np.finfo("float32").min)
    },
    "triangle": (17, [node("Trilu", "x k", upper=0)], {"k": np.array(1)}),
    "first power": (17, [node("Pow", "x e")], {"e": 1}),
    "quantised weights": (
        17,
        [node("DequantizeLinear", "q s", "w"), node("MatMul", "x w")],
        {"q": np.arange(8, dtype="int8").reshape(4, 2), "s": 0.1},
    ),
    "leaky by where": (
        17,
        [node("Greater", "x z", "c"), node("Mul", "x a", "m"), node("Where", "c x m")],
        {"z": 0, "a": [0.1, -2, 3, 1]},
    ),
    "threshold by where": (
        17,
        [node("LessOrEqual", "x t", "c"), node("Where", "c t x")],
        {"t": 0.3},
    ),
    "shifted by where": (
        17,
        [node("Less", "t x", "c"), node("Sub", "x t", "s"), node("Where", "c s z")],
        {"t": 0.3, "z": 0},
    ),
    "minimum by where": (
        17,
        [
            node("Neg", "x", "n"),
            node("GreaterOrEqual", "x n", "c"),
            node("Not", "c", "d"),
            node("Where", "d x n"),
        ],
        {},
    ),
    "relu by a mask": (
        17,
        [node("Greater", "x z", "c"), node("Cast", "c", "m", to=FLOAT), node("Mul", "m x")],
        {"z": 0},
    ),
    "mixed precision": (
        17,
        [
            node("Cast", "x", "h", to=TensorProto.FLOAT16),
            node("MatMul", "h w", "m"),
            node("Cast", "m", to=FLOAT),
        ],
        {"w": normal(4, 2, dtype="float16")},
    ),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name, batch):
    opset, nodes, constants = GRAPHS[name]
    network = assert_matches_runtime(model_of(nodes, [batch, 2, 3, 4], opset, **constants))
    assert network.input_shape == (2, 3, 4)


@pytest.mark.parametrize(
    "choice",
    [
        [node("Greater", "x t", "c"), node("Where", "c x z")],
        [node("Greater", "x z", "c"), node("Where", "c x tiny")],
        [
            node("Greater", "x z", "c"),
            node("Gather", "x i", "g", axis=1),
            node("Neg", "g", "n"),
            node("Where", "c x n"),
        ],
        [node("Greater", "x z", "c"), node("Cast", "c", "m", to=FLOAT), node("Add", "m x")],
    ],
)
def test_a_choice_that_jumps_is_refused_however_small_the_jump(choice):
    with pytest.raises(rp.UnsupportedError, match="jump"):
        rp.load_network(model_of(choice, [1, 2], t=0.5, z=0, tiny=1e-30, i=ints(1, 0)))


def test_softshrink_written_with_sign_is_accepted_only_where_it_is_continuous():
    nodes = [
        node("Abs", "x", "magnitude"),
        node("Greater", "magnitude limit", "outside"),
        node("Sign", "x", "sign"),
        node("Mul", "sign step", "signed"),
        node("Sub", "x signed", "shrunk"),
        node("Mul", "x zero", "inside"),
        node("Where", "outside shrunk inside"),
    ]
    assert_matches_runtime(model_of(nodes, [1, 9], limit=0.3, step=0.3, zero=0))
    for step, zero in (0.3000001, 0), (0.3, 1e-30):
        with pytest.raises(rp.UnsupportedError, match="jump"):
            rp.load_network(model_of(nodes, [1, 9], limit=0.3, step=step, zero=zero))
