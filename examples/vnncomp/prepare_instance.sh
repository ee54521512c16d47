#!/bin/sh
# usage: prepare_instance.sh v1 CATEGORY ONNX VNNLIB
# Nothing may be analysed here, and reluproof needs no conversion: this only checks the install.
set -eu
[ $# -eq 4 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB" >&2; exit 1; }
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)

PATH="$here/.venv/bin:$PATH"
reluproof supports --onnx-operators >/dev/null
