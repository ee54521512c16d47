import numpy as np
import pytest
from click.testing import CliRunner
from onnx.helper import make_node
from PIL import Image

import reluproof as rp
from reluproof.cli import main
from reluproof.frontends.dataset_matching import as_samples, match_inputs, match_labels
from support.query_files import save_graph
from support.small_networks import random_chain

NCHW = np.arange(2 * 3 * 4 * 5.0).reshape(2, 3, 4, 5)
NHWC = NCHW.transpose(0, 2, 3, 1)


def taking(shape, **metadata):
    return random_chain([int(np.prod(shape)), 3], input_shape=shape, **metadata)


@pytest.mark.parametrize(
    ("data", "layout", "wanted", "axis"),
    [
        (NCHW, None, NCHW, 0),
        (NHWC, None, NCHW, 0),
        (NHWC, None, NCHW, None),
        (NCHW, None, NHWC, 2),
        (NCHW.reshape(2, -1), None, NCHW, 0),
        (NHWC.reshape(2, -1), "NHWC", NCHW, 0),
        (NHWC.reshape(2, -1), "NHWC", NCHW, None),
        (NCHW.reshape(2, -1), "nchw", NHWC, 2),
        (NHWC[:, :3, :3], "NHWC", NCHW[:, :, :3, :3], 0),
        (NCHW.T, "WHCN", NCHW, 0),
        (NCHW[:, 0], None, NCHW[:, :1], 0),
        (NHWC[..., :1], "NHWC", NCHW[:, :1], 0),
        (NCHW[:, 0], None, NCHW[:, 0].reshape(2, -1), None),
    ],
)
def test_channels_are_matched_and_restored(data, layout, wanted, axis):
    dataset = rp.Dataset(data, layout=layout)
    network = taking(wanted.shape[1:], channel_axis=axis)
    flat, _, _, restore = match_inputs(network, dataset.inputs, None, dataset.layout)
    assert np.array_equal(flat, wanted.reshape(2, -1))
    assert np.array_equal(restore(flat[1]), dataset.inputs[1])


def test_a_transposition_is_announced():
    (note,) = match_inputs(taking((3, 4, 5), channel_axis=0), NHWC, None).notes
    assert "transposed from (4, 5, 3) to (3, 4, 5)" in note


@pytest.mark.parametrize(
    ("data", "layout", "shape"),
    [
        (NCHW, None, (3, 5, 4)),
        (NCHW[:, 0], None, (1, 5, 4)),
        (NCHW, "NHWC", (3, 4, 5)),
        (NCHW[:, :2], None, (3, 4, 5)),
    ],
)
def test_other_shapes_are_never_just_reshaped(data, layout, shape):
    with pytest.raises(rp.InputError, match="but the network takes"):
        match_inputs(taking(shape, channel_axis=0), data, None, layout)


def test_colour_pictures_for_a_flat_network_need_a_layout(tmp_path):
    Image.fromarray(NHWC[0].astype(np.uint8)).save(tmp_path / "a.png")

    def matched(layout):
        data = rp.load_dataset(tmp_path / "a.png", layout=layout)
        return match_inputs(taking((60,)), data.inputs, None, data.layout).inputs[0]

    assert np.array_equal(matched("NCHW"), NCHW[0].ravel())
    assert np.array_equal(matched("NHWC"), NHWC[0].ravel())
    with pytest.raises(rp.InputError, match="--layout"):
        matched(None)


@pytest.mark.parametrize("command", ["attack", "evaluate --jobs 1"])
def test_a_table_of_colour_pixels_needs_a_layout(tmp_path, monkeypatch, command):
    """The first class wins only if the second cell of a row is read as green."""
    monkeypatch.chdir(tmp_path)
    nodes = [make_node("Conv", ["x", "w", "b"], ["z"]), make_node("Flatten", ["z"], ["y"])]
    weights = np.zeros((2, 3, 2, 2))
    weights[0, 1, 0, 0] = 1
    save_graph("m.onnx", nodes, {"w": weights, "b": [0, 0.5]}, {"x": [1, 3, 2, 2]}, {"y": [1, 2]})
    (tmp_path / "d.csv").write_text("0,0,255" + ",0" * 10)

    def run(options):
        return CliRunner().invoke(main, f"{command} m.onnx d.csv --epsilon 0.1 --json {options}")

    assert run("").exit_code == 2 and "--layout" in run("").stderr
    robust = '"status": "robust"' if command == "attack" else '"robust": 1'
    assert robust in run("--layout NHWC").stdout
    assert robust not in run("--layout NCHW").stdout


@pytest.mark.parametrize(
    ("dtype", "domain", "divisor"),
    [("u1", (0, 1), 255), ("u1", (0, 255), 1), ("u1", None, 1), ("i8", (0, 1), 1)],
)
def test_only_bytes_on_the_unit_domain_are_divided(dtype, domain, divisor):
    assert match_inputs(taking((2,)), np.ones((1, 2), dtype), domain).divisor == divisor


def test_a_bare_sample_is_a_dataset_of_one():
    assert len(as_samples(taking((1, 4, 5)), rp.Dataset(NCHW[0, 0]))) == 1
    assert len(as_samples(taking((5,)), rp.Dataset(NCHW[0, 0]))) == 4


def test_nan_names_its_sample():
    with pytest.raises(rp.InputError, match=r"sample 1 .*NaN"):
        match_inputs(taking((1,)), [[0], [np.nan]], None)


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (None, [2, 0]),
        (None, ["2", "0"]),
        ((5, 2, 9), [9.0, 5.0]),
        (("5", "2", "9"), [9, 5]),
        (("ant", "bee", "cat"), ["Cat", "ant"]),
        (("ant", "bee", "cat"), [2, 0]),
    ],
)
def test_labels_are_matched_through_the_classes(classes, labels):
    assert match_labels(taking((2,), classes=classes), labels).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("classes", "label"), [(None, 3), (None, -1), (None, 0.5), (None, "cat"), ((5, 2, 9), 0)]
)
def test_an_unknown_label_is_refused(classes, label):
    with pytest.raises(rp.InputError, match="not one of the network's classes"):
        match_labels(taking((2,), classes=classes), [label])
