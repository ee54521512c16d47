"""An exact oracle for networks with two inputs, which shares no code with the product.

Each ReLU pattern is a convex polygon, cut out in rational arithmetic. A vertex is a tuple
(u, v, *values), and the values are affine on its polygon. Layers are pairs (weights as outputs x
inputs, bias), with ReLUs between them.
"""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

rational = np.frompyfunc(Fraction, 1, 1)


def exact_layers(layers):
    return [tuple(rational(np.asarray(part, float)) for part in layer) for layer in layers]


def exact_output(layers, point):
    """`layers` come from `exact_layers`, and may have any number of inputs."""
    values = rational(np.ravel(point))
    for weights, bias in layers[:-1]:
        values = np.maximum(weights @ values + bias, 0)
    return layers[-1][0] @ values + layers[-1][1]


def lead(output, targets):
    return max(output[targets]) - max(np.delete(output, targets))


def clipped(polygon, heights):
    """The part of a polygon where the affine function with these values is at least zero."""
    if min(heights) >= 0:
        return polygon
    kept = []
    for (a, at_a), (b, at_b) in pairwise([*zip(polygon, heights, strict=True)] * 2):
        kept.append([a] if at_a >= 0 else [])
        if at_a < 0 < at_b or at_b < 0 < at_a:
            share = at_a / (at_a - at_b)
            kept[-1].append(tuple(p + share * (q - p) for p, q in zip(a, b, strict=True)))
        if len(kept) == len(polygon):
            return [vertex for vertices in kept for vertex in vertices]


def _sides(polygon, column):
    heights = [vertex[column] for vertex in polygon]
    if min(heights) < 0 < max(heights):
        return [clipped(polygon, heights), clipped(polygon, [-height for height in heights])]
    return [polygon]


def patterns(layers, lower, upper):
    """Polygons that cover the box, with the outputs at their vertices."""
    (left, bottom), (right, top) = rational(np.array([lower, upper], float))
    corners = (left, bottom), (right, bottom), (right, top), (left, top)
    polygons = [[corner * 2 for corner in corners]]
    for depth, (weights, bias) in enumerate(exact_layers(layers), 1):
        mapped = {}
        for vertex in {vertex for polygon in polygons for vertex in polygon}:
            values = np.maximum(vertex[2:], 0) if depth > 1 else np.array(vertex[2:])
            mapped[vertex] = (*vertex[:2], *(weights @ values + bias))
        polygons = [[mapped[vertex] for vertex in polygon] for polygon in polygons]
        for neuron in range(len(bias) if depth < len(layers) else 0):
            polygons = [side for polygon in polygons for side in _sides(polygon, 2 + neuron)]
    return polygons


def lead_polygons(polygons, targets):
    """Vertices (u, v, lead). Over each point, the highest is the lead of the best target."""
    others = [2 + k for k in range(len(polygons[0][0]) - 2) if k not in targets]
    found = []
    for polygon in polygons:
        for rival in others:
            part = polygon
            for other in others:
                part = part and clipped(part, [p[rival] - p[other] for p in part])
            found += [[(*p[:2], p[2 + k] - p[rival]) for p in part] for k in targets if part]
    return found


def within(polygons, half_planes):
    """The parts where a u + b v <= limit, for each (a, b, limit)."""
    for a, b, limit in half_planes:
        parts = (clipped(p, [limit - a * u - b * v for u, v, *_ in p]) for p in polygons)
        polygons = [part for part in parts if part]
    return polygons


def highest(polygons):
    """The vertex with the largest lead."""
    return max((vertex for polygon in polygons for vertex in polygon), key=lambda v: v[2])


def reaching(polygons, margin):
    parts = (clipped(p, [vertex[2] - margin for vertex in p]) for p in polygons)
    return [part for part in parts if part]


def length(steps, order):
    """The norm, but squared for order 2, so that it stays rational."""
    sizes = [abs(step) for step in steps]
    return max(sizes) if order == math.inf else sum(size**order for size in sizes)


def nearest(polygons, center, order):
    """(length, point) on the polygons' edges, which is the nearest of all from outside them."""

    def candidates(a, b):
        (u, v), (du, dv) = (a[0] - center[0], a[1] - center[1]), (b[0] - a[0], b[1] - a[1])
        kinks = {
            1: [(u, du), (v, dv)],
            2: [(u * du + v * dv, du * du + dv * dv)],
            math.inf: [(u + v, du + dv), (u - v, du - dv)],
        }[order]
        for share in [0, *(-start / slope for start, slope in kinks if slope)]:
            if 0 <= share <= 1:
                steps = u + share * du, v + share * dv
                yield length(steps, order), (center[0] + steps[0], center[1] + steps[1])

    edges = (edge for polygon in polygons for edge in pairwise([*polygon, polygon[0]]))
    return min(found for edge in edges for found in candidates(*edge))
