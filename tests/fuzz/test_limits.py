"""Input past a stated limit is refused, in a process that could not have held it."""

import gzip
import io
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

from reluproof.frontends import limits
from support.query_files import query_text, save_chain

UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import reluproof as rp
from reluproof.frontends.vnnlib import bind, read_property
network = rp.load_network("model.onnx")
readers = {"query": lambda path: bind(read_property(path), network), "model": rp.load_network}
for path in sys.argv[1:]:
    try:
        readers.get(path.partition("-")[0], rp.load_dataset)(path)
        print(path, "was accepted")
    except rp.InputError as error:
        print(error)
"""


def npy_header(shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def npz_of(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("inputs.npy", content)
    return stream.getvalue()


def png_header(size):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", size, size, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")


def oversized_files():
    def query(*assertions):
        return query_text(1, 1000, *assertions).encode()

    either = "(or (<= Y_0 0) (<= Y_1 0))"
    bomb = gzip.compress(b" " * (1 << 24)) * 200
    return {
        "query-nested.vnnlib": query("(and " * 10**5 + "(<= X_0 1)" + ")" * 10**5),
        "query-cases.vnnlib": query(*[either] * 60),
        "query-factors.vnnlib": query(f"(and {either * 60})"),
        "query-wide.vnnlib": query(f"(or {'(<= Y_0 1)' * (limits.MAX_CASES + 1)})"),
        "query-tokens.vnnlib": query(f"(<= (+ {'1 ' * limits.MAX_STATEMENT_TOKENS}) Y_0)"),
        "query-comparisons.vnnlib": query(*[either] * 16, *["(<= Y_2 1)"] * 100),
        "query-numbers.vnnlib": query(*[either] * 16),
        "query-digits.vnnlib": query(f"(<= (* {'0.1 ' * 10**5} Y_0) 1)"),
        "query-tensor.vnnlib": b"(declare-network f (declare-input X real [100000,100000]))",
        "query-bomb.vnnlib.gz": bomb,
        "model-bomb.onnx.gz": bomb,
        "model-nested.json": b'{"a": "]]]]", "b": ' + b"[" * 10**6,
        "shape.npy": npy_header((10**6, 10**6)),
        "shape.npz": npz_of(npy_header((10**6, 10**6))),
        "wide.csv": b"1," * 10**5 + b"\n" + b"1,1\n" * 10**4,
        "large.png": png_header(12_000),
        "huge.png": png_header(10**5),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_each_limit_refuses_within_two_gigabytes(tmp_path):
    save_chain(tmp_path / "model.onnx", (np.ones((1000, 1)), np.zeros(1000)))
    files = oversized_files()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    sparse = ["query-long.vnnlib", "model-long.onnx", "long.npz"]
    for name in sparse:
        with open(tmp_path / name, "wb") as file:
            file.truncate(3 * limits.MAX_FILE_BYTES)
    names = [*files, *sparse]
    command = [sys.executable, "-c", UNDER_A_CAP, *names]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for name, line in zip(names, run.stdout.splitlines(), strict=True):
        assert line.startswith(name) and "limit" in line, line


def test_brackets_inside_json_strings_do_not_count(tmp_path):
    (tmp_path / "a.json").write_text('["\\\\", "\\"' + "[" * 1000 + '"]')
    assert limits.read_json(tmp_path / "a.json") == ["\\", '"' + "[" * 1000]
