"""Questions about a network of two inputs, or about its twin with many, answered exactly.

The twin reads each input as the mean of several, with random signs. Every region and norm here is
convex and treats those alike, so some optimum has them all equal, and the plane's answer holds.
"""

import math
from fractions import Fraction

import numpy as np
from soundness.questions import BALLS, DOMAIN, CutBox, Question, Subject

import reluproof as rp
from support import exact_plane as oracle

NORMS = (1, 2, math.inf)
HAIR = 1e-6


def pick(random, choices):
    return choices[random.integers(len(choices))]


def is_float(*numbers):
    return all(float(number) == number for number in numbers)


class Plane:
    """`copies` is a power of two, so that the twin's weights are exact."""

    def __init__(self, random, layers, center, copies):
        self.random, self.center, self.copies = random, center, copies
        self.signs = random.choice([-1.0, 1.0], 2 * copies)
        self.origin = oracle.rational(center)
        output = oracle.exact_output(oracle.exact_layers(layers), center)
        others = np.delete(np.arange(len(output)), output.argmax()).tolist()
        targets = others if random.random() < 0.6 else [pick(random, others)]
        self.lead_at_center = oracle.lead(output, targets)
        self.polygons = oracle.lead_polygons(oracle.patterns(layers, [-1, -1], [1, 1]), targets)
        first = self.spread(layers[0][0]) / copies, layers[0][1]
        self.subject = Subject([first, *layers[1:]], self.spread(center), targets)
        leads = [vertex[2] for polygon in self.polygons for vertex in polygon]
        self.unit = float(max(leads) - min(leads)) or 1.0

    def spread(self, pairs):
        return np.repeat(pairs, self.copies, axis=-1) * self.signs

    def ball(self, order, radius):
        """A region, and its polygons; None for those of a disc."""
        if order == 2:
            return BALLS[order](radius), None
        u, v = self.origin
        if order == 1:
            normals, reach = [(1, 1), (1, -1), (-1, 1), (-1, -1)], Fraction(radius) / self.copies
        else:
            normals, reach = [(1, 0), (-1, 0), (0, 1), (0, -1)], Fraction(radius)
        sides = [(a, b, a * u + b * v + reach) for a, b in normals]
        return BALLS[order](radius), oracle.within(self.polygons, sides)

    def box(self, radii, cut=False):
        lower, upper = np.clip([self.center - radii, self.center + radii], *DOMAIN)
        ends = np.sort([self.spread(lower), self.spread(upper)], axis=0)
        (left, bottom), (right, top) = oracle.rational(np.array([lower, upper]))
        sides = [(1, 0, right), (-1, 0, -left), (0, 1, top), (0, -1, -bottom)]
        region = rp.Box(*ends)
        if cut:
            normal = self.random.normal(size=2)
            limit = float(normal @ self.center + 0.3 * abs(normal) @ radii)
            sides.append((*oracle.rational(normal), Fraction(limit)))
            region = CutBox(*ends, self.spread(normal) / self.copies, limit)
        return region, oracle.within(self.polygons, sides)

    def nearest(self, polygons, margin, order):
        """The twin's least length and its point in the plane; None if no point has the margin."""
        if self.lead_at_center >= margin:
            return Fraction(0), self.origin
        if not (reaching := oracle.reaching(polygons, Fraction(margin))):
            return None
        found, point = oracle.nearest(reaching, self.origin, order)
        return found * (1 if order == math.inf else self.copies), point

    def distance(self, polygons, margin, order):
        found = self.nearest(polygons, margin, order)
        return found and float(found[0]) ** (0.5 if order == 2 else 1)

    def question(self, region, polygons, margin, norm, domain=DOMAIN):
        if polygons is None:
            norm, found = 2, self.nearest(self.polygons, margin, 2)
            reached = found is not None and found[0] <= Fraction(region.radius) ** 2
            worst = margin, float(oracle.highest(self.polygons)[2])
        else:
            top = oracle.highest(polygons)[2]
            reached, worst = top >= margin, (float(top),) * 2
        least = self.distance(polygons or self.polygons, margin, norm) if reached else None
        optima = {"feasibility": None, "closest": (least, least), "worst": worst}
        if domain is None or (polygons is None and self.copies > 2):  # endless, or takes seconds
            del optima["worst"]
        return Question(self.subject, region, margin, norm, reached, optima, domain)

    def random_region(self):
        radii, kind = self.random.uniform(0.1, 0.9, 2), self.random.random()
        if kind < 0.4:
            return self.box(radii, cut=kind < 0.1)
        return (
            self.ball(1, radii[0] * self.copies) if kind < 0.55 else self.ball(math.inf, radii[0])
        )

    def beside_radius(self, step):
        """The radius is `step` from the least distance. Linear bounds are tight on a small one."""
        nearby = float(self.lead_at_center) + self.unit * 10 ** self.random.uniform(-3, -1)
        margin = pick(self.random, (0.0, 0.0, nearby))
        order = pick(self.random, (*NORMS, math.inf))
        least = self.distance(self.polygons, margin, order)
        if least is None or least + step <= 0:
            return self.beside_margin(step, self.random_region())
        return self.question(*self.ball(order, least + step), margin, order)

    def beside_margin(self, step, area):
        """The margin is `step`, in units of the network's range, below the largest lead."""
        margin = float(oracle.highest(area[1])[2]) - step * self.unit
        return self.question(*area, margin, pick(self.random, NORMS))

    def unrestricted(self):
        norm = pick(self.random, NORMS)
        least = self.distance(self.polygons, 0.0, norm)
        inside = least is not None and least + abs(self.center).max() < 1
        domain = None if inside and self.random.random() < 0.5 else DOMAIN
        return self.question(rp.Unrestricted(), self.polygons, 0.0, norm, domain)

    def near_optimum(self):
        random = self.random
        step = pick(random, (-1, 1)) * (HAIR if random.random() < 0.6 else random.uniform(0, 0.1))
        if (kind := random.random()) < 0.08:
            return self.unrestricted()
        return (
            self.beside_radius(step)
            if kind < 0.6
            else self.beside_margin(step, self.random_region())
        )

    def zero_width(self):
        """A point, a line, or a box far thinner than a solver's tolerance."""
        random, step = self.random, pick(self.random, (-HAIR, HAIR))
        if (kind := random.random()) < 0.25:
            return self.beside_margin(step, self.ball(pick(random, (1, math.inf)), 0.0))
        radii = [pick(random, (0.0, 0.0, 1e-12)), 0.0 if kind < 0.35 else random.uniform(0.2, 1)]
        return self.beside_margin(step, self.box(random.permutation(radii)))

    def tied(self):
        """The target is met with nothing to spare, at a point made of floats, if there is one."""
        random = self.random
        if random.random() < 0.3:
            return self.beside_radius(-HAIR)
        order = pick(random, (1, math.inf))
        found = self.nearest(self.polygons, 0.0, order)
        if found and is_float(found[0], *found[1]) and random.random() < 0.6:
            return self.question(*self.ball(order, float(found[0])), 0.0, order)
        area = self.ball(math.inf, random.integers(1, 8) / 8)
        return self.beside_margin(0 if is_float(*oracle.highest(area[1])) else -HAIR, area)

    def hairline(self):
        """The margin is one of the floats next to the largest lead."""
        area = self.box(self.random.uniform(0, 0.5, 2))
        top = float(oracle.highest(area[1])[2])
        margin = float(np.nextafter(top, pick(self.random, (-np.inf, np.inf))))
        return self.question(*area, margin, math.inf)
