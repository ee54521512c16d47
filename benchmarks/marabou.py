"""Marabou as a peer for run.py. Run it with a Python that has `maraboupy`.

python benchmarks/run.py acasxu \
    --peer 'VENV/bin/python benchmarks/marabou.py {onnx} {vnnlib} {timeout}'
"""

import math
import sys

from maraboupy import MarabouCore

if __name__ == "__main__":
    onnx, vnnlib, timeout = sys.argv[1:]
    options = ["--timeout", str(math.ceil(float(timeout))), "--verbosity", "0"]
    sys.exit(MarabouCore.maraboupyMain(["Marabou", onnx, vnnlib, *options]))
