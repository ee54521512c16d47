#!/bin/sh
# usage: install_tool.sh v1
set -eu
[ "${1:-}" = v1 ] || { echo "usage: $0 v1" >&2; exit 1; }
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)

"${PYTHON:-python3}" -m venv "$here/.venv"
"$here/.venv/bin/pip" install "$here/../.."
