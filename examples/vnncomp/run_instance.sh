#!/bin/sh
# usage: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT_FILE TIMEOUT
set -eu
[ $# -eq 6 ] && [ "$1" = v1 ] || {
    echo "usage: $0 v1 CATEGORY ONNX VNNLIB RESULT_FILE TIMEOUT" >&2
    exit 1
}
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)

PATH="$here/.venv/bin:$PATH"
exec reluproof verify --network "$3" --result-file "$5" --timeout "$6" -- "$4" >/dev/null
