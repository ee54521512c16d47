"""Train the digit classifier that `reluproof demo` uses.

Usage: python examples/train_demo_network.py api/data
Writes digits.onnx and digits.npz (held-out digits) there. Needs scikit-learn.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HELD_OUT = 48


def to_onnx(classifier: MLPClassifier) -> onnx.ModelProto:
    """Images of shape (batch, 1, 8, 8) to ten logits."""
    nodes, weights = [helper.make_node("Flatten", ["image"], ["relu0"])], []
    layers = list(zip(classifier.coefs_, classifier.intercepts_, strict=True))
    for number, (weight, bias) in enumerate(layers, 1):
        names = [f"weight{number}", f"bias{number}"]
        weights += map(numpy_helper.from_array, (np.float32(weight), np.float32(bias)), names)
        dense = "logits" if number == len(layers) else f"dense{number}"
        nodes.append(helper.make_node("Gemm", [f"relu{number - 1}", *names], [dense], dense))
        if number < len(layers):
            nodes.append(helper.make_node("Relu", [dense], [f"relu{number}"], f"relu{number}"))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 1, 8, 8])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "digits", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main(folder: Path) -> None:
    pixels, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(
        pixels / 16, labels, test_size=HELD_OUT, stratify=labels, random_state=0
    )
    classifier = MLPClassifier((16, 16), alpha=0.3, max_iter=2000, random_state=0)
    classifier.fit(train, train_labels)
    print(f"held-out accuracy: {classifier.score(test, test_labels):.1%}")
    onnx.save(to_onnx(classifier), folder / "digits.onnx")
    images = test.reshape(-1, 1, 8, 8).astype(np.float32)
    np.savez_compressed(folder / "digits.npz", images=images, labels=test_labels)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
