#!/usr/bin/env bash
# Builds the wheel, installs it in a new environment, and runs its tests and the manual's Python.
# CMAKE_ARGS reaches the build.
#
#   tests/python/run.sh FOLDER [PYTEST ARGS]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
folder=${1:?usage: tests/python/run.sh FOLDER [PYTEST ARGS]}
shift

[[ -x $folder/venv/bin/pip ]] || python3 -m venv "$folder/venv"
pip=("$folder/venv/bin/pip" --quiet)
rm -rf "$folder/wheel"
"${pip[@]}" wheel --no-deps --wheel-dir "$folder/wheel" --config-settings "build-dir=$(realpath "$folder")" "$root"
"${pip[@]}" install --no-compile numpy onnx onnxscript pytest torch
"${pip[@]}" install --force-reinstall --no-deps "$folder"/wheel/*.whl
PYTHONDONTWRITEBYTECODE=1 "$folder/venv/bin/pytest" --quiet -p no:cacheprovider "$root/tests/python" "$@"
