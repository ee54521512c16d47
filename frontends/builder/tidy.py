"""Drops the layers that recording leaves behind, with no arithmetic on any weight."""

from collections import Counter
from dataclasses import replace

from reluproof.ir.network import Layer, Term
from reluproof.ir.operators import Gather


def tidy(layers: list[Layer]) -> tuple[Layer, ...]:
    """Keep what the last layer needs, and join each plain bias or ReLU to the layer it follows."""
    readers = Counter([len(layers)])
    for source in range(len(layers), 0, -1):
        if readers[source]:
            readers.update(term.source for term in layers[source - 1].terms)

    kept: list[Layer] = []
    moved = {0: 0}
    for source, layer in enumerate(layers, 1):
        if not readers[source]:
            continue
        terms = tuple(Term(moved[term.source], term.operator) for term in layer.terms)
        if _only_shifts_or_rectifies(layer) and terms[0].source:
            before = kept[terms[0].source - 1]
            shared = readers[layer.terms[0].source] > 1
            if not (shared or before.relu or (before.bias.any() and layer.bias.any())):
                kept[terms[0].source - 1] = replace(
                    before,
                    bias=before.bias + layer.bias,
                    relu=layer.relu,
                    name=layer.name if layer.relu else before.name,
                    user_shape=layer.user_shape,
                    user_order=layer.user_order,
                    tightening_algorithm=layer.tightening_algorithm,
                )
                moved[source] = terms[0].source
                continue
        kept.append(replace(layer, terms=terms))
        moved[source] = len(kept)
    return tuple(kept)


def _only_shifts_or_rectifies(layer: Layer) -> bool:
    if len(layer.terms) != 1 or not layer.is_exact or not (layer.relu or layer.bias.any()):
        return False
    operator = layer.terms[0].operator
    return isinstance(operator, Gather) and operator.is_diagonal and (operator.weights == 1).all()
