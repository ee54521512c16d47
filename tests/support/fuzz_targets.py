"""Each parser that we wrote, as a function of bytes that may raise only InputError."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

import reluproof as rp
from reluproof.frontends.instances import read_instances
from reluproof.frontends.vnnlib import bind, read_property
from support.query_files import query_text, within, write
from support.small_networks import random_chain

PLAIN = random_chain([2, 3, 2])
# With few inputs a proof splits those, and with many it splits ReLUs.
BRANCHING = [random_chain([3, 6, 5, 2]), random_chain([40, 5, 4, 2])]
HEADED = [random_chain([2, 2], head=head) for head in ("softmax", "log_softmax", "sigmoid")]
WORDS = b'( ) [ ] , " 0 -1 1e308 5e-324 1e999 NaN inf null true [] {} 99999999999999999999'.split()


def with_words_replaced(content, chance):
    """A mutation that mostly keeps the syntax, and so reaches what lies behind it."""
    pieces = re.findall(rb"[\w.-]+|.", content, re.DOTALL) or [b""]
    for _ in range(chance.randint(1, 2)):
        place = chance.randrange(len(pieces))
        pieces[place] = chance.choice(chance.choice([WORDS, pieces]))
    return b"".join(pieces)


class Target(NamedTuple):
    suffix: str
    read: Callable[[Path], object]
    seeds: Callable[[Path], list[bytes]]  # may leave companion files in the folder

    def run(self, folder, content):
        path = folder / f"input{self.suffix}"
        path.write_bytes(content)
        with suppress(rp.InputError):
            self.read(path)


def read_vnnlib(path):
    written = read_property(path)
    for network in PLAIN, *HEADED:
        with suppress(rp.UnsupportedError):
            for case in bind(written, network).query.cases:
                assert np.isfinite(case.constraints.limit).all()
                assert np.isfinite(case.constraints.on_output).all()
                assert not np.isnan([case.region.lower, case.region.upper]).any()


def vnnlib_seeds(folder):
    outputs = "(or (and (< Y_0 (* 2 Y_1)) (!= Y_0 0.3)) (not (>= (/ Y_1 3) -1e-3)))"
    version_2 = """(vnnlib-version <2.0>) ; a comment
        (declare-network f (declare-input X real [1,2]) (declare-output Y float64 [2]))
        (assert (<= X[0,0] 1.5)) (assert (=> (== X[0,1] 2) (> (- Y[0] (+ Y[1] X[0,0])) 0)))"""
    version_1 = query_text(2, 2, "(<= X_1 0.5)", within(-1, 1), "(<= (* 3 X_0) (- 1 X_1))", outputs)
    return [version_1.encode(), version_2.encode()]


def read_network(path):
    network = rp.load_network(path)
    if network.input_size < 10**4:
        assert network(np.zeros((1, *network.input_shape))).size == network.output_size


def nnet_seeds(folder):
    header = "// a comment\n2,2,1,2,\n2,2,1,\n0,\n-1,0,\n1,9,\n0,4,7,\n2,9,3,\n"
    return [(header + "1,-2,\n3e-1,4,\n0.5,\n-1,\n1,1,\n0,\n").encode()]


def native_seeds(folder):
    layers = [
        rp.Conv2d(np.ones((2, 2, 1, 2)), np.zeros(2)),
        rp.ReLU(),
        rp.MaxPool((1, 2, 2, 1)),
        rp.Flatten(),
        rp.Linear(np.ones((8, 3)), np.zeros(3)),
    ]
    seeds = []
    for name, network in ("a", rp.Sequential(layers, input_shape=(4, 4, 1))), ("b", PLAIN):
        rp.save_network(network, path := folder / f"{name}.json")
        seeds.append(json.dumps(json.loads(path.read_text())).encode())
    return seeds


def read_certificate(path):
    """The file is a certificate's header alone, since a mutated archive only fails its checksum."""
    header = path.read_bytes()
    network = next((n for n in BRANCHING if n.digest.encode() in header), BRANCHING[0])
    with np.load(path.with_name(network.digest)) as seed:
        arrays = {**seed, "header": np.frombuffer(header, np.uint8)}
    np.savez(archive := path.with_suffix(".npz"), **arrays)
    rp.check_certificate(archive, network)


def certificate_seeds(folder):
    seeds = []
    for network in BRANCHING:
        just_above = rp.maximize(network, -1, 1, output=0).bound + 1e-2
        box = [within(-1, 1, index) for index in range(network.input_size)]
        text = query_text(len(box), 2, *box, f"(>= Y_0 {just_above})")
        path = folder / network.digest
        rp.verify_query(write(folder / "seed.vnnlib", text), network, certificate=path)
        with np.load(path) as seed:
            seeds.append(seed["header"].tobytes())
    return seeds


TARGETS = {
    "vnnlib": Target(".vnnlib", read_vnnlib, vnnlib_seeds),
    "nnet": Target(".nnet", read_network, nnet_seeds),
    "native": Target(".json", read_network, native_seeds),
    "certificate": Target(".json", read_certificate, certificate_seeds),
    "dataset": Target(
        ".csv", rp.load_dataset, lambda _: [b'Title\n;a;b;label\n0;1,5;"2";cat\n', b"1,0.5,2e-3\n"]
    ),
    "instances": Target(
        ".csv", read_instances, lambda _: [b"sep=;\nmodel;query;time\na.onnx;b.vnnlib;1,5\n"]
    ),
}
