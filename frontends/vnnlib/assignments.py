"""Counterexamples in the formats of the VNN-LIB standard and of VNN-COMP."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reluproof.frontends.vnnlib.declarations import Declarations
from reluproof.ir.arrays import Array
from reluproof.ir.metadata import Tensor


@dataclass(frozen=True, eq=False)
class Assignment:
    """A value for each variable of a query. Those of a 1.0 query are the flat X and Y."""

    tensors: tuple[Tensor, ...]
    values: dict[str, Array]
    as_scalars: bool

    @classmethod
    def of(cls, declarations: Declarations, inputs: Array, outputs: Array) -> "Assignment":
        tensors = (*declarations.inputs, *declarations.outputs) or (
            Tensor("X", inputs.shape, "real"),
            Tensor("Y", outputs.shape, "real"),
        )
        ends = np.cumsum([math.prod(tensor.shape) for tensor in tensors])
        parts = np.split(np.concatenate([inputs, outputs]), ends[:-1])
        values = {t.name: part.reshape(t.shape) for t, part in zip(tensors, parts, strict=True)}
        return cls(tensors, values, declarations.network_name is None)

    def __str__(self) -> str:
        if self.as_scalars:
            pairs = (
                f"({name}_{index} {_decimal(value)})"
                for name, values in self.values.items()
                for index, value in enumerate(values)
            )
            return "(" + "\n ".join(pairs) + ")"
        lines = []
        for name, shape, dtype in self.tensors:
            lines.append(f"{name} {dtype} [{','.join(map(str, shape))}]")
            lines += map(_decimal, self.values[name].ravel())
        return "\n".join(lines)

    def serialise(self, folder: Path) -> None:
        """Write each variable as an ONNX TensorProto, in NAME.pb."""
        from reluproof.frontends.onnx_import.protos import messages, type_code

        for name, shape, declared in self.tensors:
            dtype = np.dtype("float64" if declared == "real" else declared)
            data = self.values[name].astype(dtype.newbyteorder("<")).tobytes()
            tensor = messages().TensorProto(
                name=name, dims=shape, data_type=type_code(dtype), raw_data=data
            )
            (folder / f"{name}.pb").write_bytes(tensor.SerializeToString())


def _decimal(value: np.floating) -> str:
    """Digits that read back as the same float64. The 2.0 grammar has no exponents."""
    return np.format_float_positional(value, trim="0")
