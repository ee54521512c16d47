"""A model with a fixed batch size as one network over all of its samples."""

import math
from dataclasses import replace

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.metadata import Tensor
from reluproof.ir.network import Layer, Network, Term
from reluproof.ir.operators import Sparse


def whole_batch(network: Network) -> Network:
    """The copies side by side, with inputs and outputs in the order of the model's own tensors."""
    source = network.metadata.onnx
    if source is None or source.copies == 1:
        return network
    copies = source.copies
    # For each value of the network: where each of its entries comes from in (copy, entry) order.
    orders = [np.arange(copies * layer.size) for layer in network.layers]
    orders.insert(0, _tensor_order(source.inputs, copies))
    if len(source.outputs) > 1:
        orders[-1] = _tensor_order(source.outputs, copies)
    layers = tuple(
        _repeat(layer, copies, orders[index], orders)
        for index, layer in enumerate(network.layers, 1)
    )

    def repeat_input(values: Array | None) -> Array | None:
        if values is None:
            return None
        return np.tile(np.broadcast_to(values, network.input_shape).ravel(), copies)[orders[0]]

    metadata = replace(
        network.metadata,
        channel_axis=None,
        classes=None,
        mean=repeat_input(network.metadata.mean),
        std=repeat_input(network.metadata.std),
        onnx=replace(source, copies=1),
    )
    return Network(layers, (copies * network.input_size,), metadata)


def _tensor_order(tensors: tuple[Tensor, ...], copies: int) -> Array:
    ends = np.cumsum([math.prod(tensor.shape) // copies for tensor in tensors])
    positions = np.arange(copies * ends[-1]).reshape(copies, -1)
    return np.concatenate([part.ravel() for part in np.split(positions, ends[:-1], axis=1)])


def _repeat(layer: Layer, copies: int, order: Array, orders: list[Array]) -> Layer:
    from scipy.sparse import block_diag, csr_array

    terms = []
    for source, operator in layer.terms:
        blocks = csr_array(block_diag([operator.rows(np.arange(layer.size))] * copies))
        terms.append(Term(source, Sparse(blocks[order][:, orders[source]].sorted_indices())))
    return replace(
        layer,
        terms=tuple(terms),
        bias=np.tile(layer.bias, copies)[order],
        absolute_error=np.tile(np.broadcast_to(layer.absolute_error, layer.size), copies)[order],
        user_shape=layer.user_shape and (copies, *layer.user_shape),
        user_order=None,
    )
