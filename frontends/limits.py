"""The stated limits on input, and the readers that enforce them before memory is spent."""

import gzip
import io
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

MAX_FILE_BYTES = 1 << 30  # also the arrays of one file or dataset, once unpacked
MAX_DECOMPRESSED_BYTES = 1 << 28  # of a .gz file
MAX_TEXT_BYTES = 1 << 28  # of a table, .nnet or JSON file
MAX_QUERY_BYTES = 1 << 26
MAX_TENSOR_ENTRIES = 1 << 27
MAX_STATEMENT_TOKENS = 2_000_000  # words and brackets of one assertion
MAX_NESTING = 200
MAX_CASES = 100_000  # of a query, once its disjunctions are multiplied out
MAX_EXPANDED_COMPARISONS = 5_000_000  # over all of those cases
MAX_EXPANDED_ENTRIES = 1 << 26  # the numbers in their boxes and rows
MAX_NUMBER_BITS = 1 << 13  # of an exact intermediate result in a query

FilePath = str | os.PathLike[str]


def check_bytes(size: int, what: object, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{what} is larger than the limit of {limit >> 20:,} MiB")


def check_tensor_size(shape: Iterable[int], what: str) -> None:
    sizes = [int(size) for size in shape]
    if min(sizes, default=0) < 0:
        raise InputError(f"{what} has a negative size in its shape {tuple(sizes)}")
    # An empty tensor can still have an axis that nothing could loop over.
    if math.prod(size or 1 for size in sizes) > MAX_TENSOR_ENTRIES:
        raise InputError(f"{what} is larger than the limit of {MAX_TENSOR_ENTRIES:,} entries")


def check_nesting(brackets: bytes, opening: bytes, closing: bytes, what: object) -> None:
    """Refuse text, free of comments and strings, whose brackets nest too deeply."""
    table = bytes.maketrans(opening + closing, b"\x01" * len(opening) + b"\xff" * len(closing))
    others = bytes(range(256)).translate(None, opening + closing)
    steps = np.frombuffer(brackets.translate(table, others), np.int8)
    # 16 bits are enough: the depth passes the limit long before it can wrap around.
    if steps.cumsum(dtype=np.int16).max(initial=0) > MAX_NESTING:
        raise InputError(f"{what}: brackets nest deeper than the limit of {MAX_NESTING} levels")


@contextmanager
def opened(path: FilePath, limit: int = MAX_FILE_BYTES) -> Iterator[IO[bytes]]:
    """A seekable stream of a file's content, decompressed if its name ends in .gz."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_bytes(size, f"{path}: the file", limit)
            if Path(path).suffix.lower() == ".gz":
                limit = min(limit, MAX_DECOMPRESSED_BYTES)
                with gzip.open(file) as unpacked:
                    yield _buffered(unpacked, f"{path}: the decompressed file", limit)
            else:
                yield file if size else _buffered(file, f"{path}: the file", limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the file ({error.strerror})") from None


def _buffered(stream: IO[bytes] | gzip.GzipFile, what: str, limit: int) -> IO[bytes]:
    content = io.BytesIO()
    while piece := stream.read(1 << 18):
        check_bytes(content.tell() + len(piece), what, limit)
        content.write(piece)
    content.seek(0)
    return content


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    with opened(path, limit) as stream:
        return stream.read()


def read_text(path: FilePath, limit: int = MAX_TEXT_BYTES) -> str:
    content = read_bytes(path, limit)
    if b"\0" in content:
        raise InputError(f"{path}: this is not UTF-8 text; save it with that encoding")
    return content.decode("utf-8-sig", "backslashreplace")


def read_json(path: FilePath) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: FilePath) -> Any:
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, bytes(range(256)).translate(None, b'"[]{}'))
    symbols = np.frombuffer(marks, np.uint8)
    in_string = np.logical_xor.accumulate(symbols == ord('"'))
    check_nesting(symbols[~in_string].tobytes(), b"[{", b"]}", path)
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: this is not valid JSON ({error})") from None


def read_arrays(path: FilePath) -> dict[str, Array]:
    """The arrays of a .npz file by name, or the one of a .npy file as "arr_0"."""
    with opened(path) as stream:
        return _read_arrays(stream, path)


def _read_arrays(stream: IO[bytes], path: FilePath) -> dict[str, Array]:
    import zipfile

    try:
        if stream.read(8).startswith(np.lib.format.MAGIC_PREFIX):
            stream.seek(0)
            return {"arr_0": _read_array(stream, str(path))}
        with zipfile.ZipFile(stream) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
            check_bytes(sum(m.file_size for m in members), f"{path}: the unpacked file")
            return {
                m.filename[:-4]: _read_array(archive.open(m), f"{path}: {m.filename[:-4]!r}")
                for m in members
            }
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and numpy's header parser each have their own
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: not a .npy or .npz file, or a damaged one ({cause})") from None


def _read_array(stream: IO[bytes], what: str) -> Array:
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{what} holds pickled Python objects, which are never loaded; "
            "save it as an array of numbers or with .astype(str)"
        )
    check_bytes(math.prod(size or 1 for size in shape) * max(dtype.itemsize, 1), what)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
