"""What a loaded network keeps besides its layers, to restate questions and replay witnesses."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from reluproof.ir.arrays import Array

Head = Literal["softmax", "log_softmax", "sigmoid"]


class Tensor(NamedTuple):
    """An input or output of the original model, with dynamic axes set to 1."""

    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class OnnxSource:
    """The model as the user runs it.

    A flat network input, once normalised, is cut into `inputs` in order. If the model has a fixed
    batch of `copies` independent samples, each input is that many copies of the one sample.
    """

    model: bytes  # self-contained; the tensors named in `logits` are among its outputs
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]  # the user's own numeric outputs, after any head
    logits: tuple[str, ...]  # flattened and joined, they are the IR's output
    copies: int = 1


@dataclass(frozen=True, eq=False)
class Metadata:
    name: str = ""
    dtype: str = "float64"  # the precision that the model runs in
    channel_axis: int | None = None  # an axis of the input shape, if it is known
    classes: tuple[Any, ...] | None = None  # the label of each class index
    head: Head | None = None  # dropped from the end of the model
    # One output as a binary classifier: class 1 above this value of the output after any head.
    threshold: float | None = None
    # Normalisation declared at load time; the first layers apply it, the ONNX model does not.
    # Both broadcast against the input shape.
    mean: Array | None = None
    std: Array | None = None
    input_range: tuple[Array, Array] | None = None  # the first layers clip raw inputs to it
    onnx: OnnxSource | None = None
