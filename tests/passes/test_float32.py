"""In float32 arithmetic, bounds and verdicts cover the network as it really runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reluproof as rp
from reluproof.passes import Analysis, Fuse, IntervalBounds, LinearBounds, LPBounds, SlopeBounds
from reluproof.passes.rounding import with_rounding
from support.query_files import run_model, save_chain
from support.random_networks import dense_layers, generators
from support.small_networks import chain


def single_layers(random):
    return [
        tuple(a.astype(np.float32) for a in pair) for pair in dense_layers(random, [6, 8, 6, 2])
    ]


def float32_run(layers, x, random):
    """Each layer's pre-activations, summed one term at a time in a random order."""
    found = []
    for weights, bias in layers:
        terms = random.permuted(np.column_stack([weights * x, bias]), axis=1)
        found.append(terms.cumsum(1, dtype=np.float32)[:, -1])
        x = np.maximum(found[-1], 0)
    return found


def contains(analysis, run):
    pairs = zip(analysis.layers, run, strict=True)
    return all(((b.lower <= z) & (z <= b.upper)).all() for b, z in pairs)


@given(generators, st.sampled_from([IntervalBounds, LinearBounds, SlopeBounds, LPBounds]))
def test_bounds_contain_runs_in_any_order_of_summation(random, bounds):
    layers, x = single_layers(random), random.normal(size=6).astype(np.float32)
    network, box = chain(*layers), (x, np.nextafter(x, np.float32(np.inf)))
    rounded = Analysis(with_rounding(network, "float32"), *box).then(Fuse(), bounds())
    runs = [float32_run(layers, x, random) for _ in range(10)]
    assert all(contains(rounded, run) for run in runs)
    assert (rounded.bounds.output.upper - rounded.bounds.output.lower < 1e-3).all()
    assert not any(contains(bounds()(Analysis(network, x, x)), run) for run in runs)


@settings(max_examples=8)
@given(generators)
def test_what_onnxruntime_does_is_never_proved_impossible(tmp_path_factory, random):
    path = save_chain(tmp_path_factory.mktemp("model") / "net.onnx", *single_layers(random))
    network, x = rp.load_network(path), random.random(6).astype(np.float32)
    ran, real = np.diff(run_model(path, x)[0].astype(float)).item(), np.diff(network(x)).item()
    sign = np.sign(ran - real)

    def status(arithmetic, extra=0.0):
        return rp.find_adversarial_example(
            network,
            x,
            int(sign > 0),
            perturbation=rp.LInfBall(0),
            margin=sign * ran + extra,
            objective="feasibility",
            arithmetic=arithmetic,
        ).status

    assert status("real") == status("float32", 1e-3) == "robust"
    assert status("float32") == "unknown"


@pytest.mark.parametrize("strategy", ["auto", "mip"])
def test_a_proof_that_float32_cancels_is_withheld(strategy):
    """relu(x + 2^24) - 2^24 is x, but 0 in float32."""
    network = chain(([[1]], [2**24]), ([[1], [0]], [-(2**24), 0.125]))
    asked = {"perturbation": rp.Box(0.25, 1), "objective": "feasibility", "strategy": strategy}
    assert rp.find_adversarial_example(network, [0.5], **asked).status == "robust"
    result = rp.find_adversarial_example(network, [0.5], arithmetic="float32", **asked)
    assert result.status == "unknown"
