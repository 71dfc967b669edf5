#!/usr/bin/env bash
# What find_package says when parts are missing, and exporting a target that links Tenon.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

configure() { cmake -G Ninja --no-warn-unused-cli -DTENON_WITH_JIT=OFF "$@" >/dev/null; }

# A subproject is installed with its parent, so the first two bring Tenon along.
for how in add_subdirectory fetch find_package; do
  others=
  [[ $how != find_package ]] || others=$scratch/fetch
  configure -S "$here/exporting" -B "exporting-$how" -DHOW="$how" -DCHECKOUT="$here/../.." \
    -DCMAKE_PREFIX_PATH="$others"
  cmake --install "exporting-$how" --prefix "$how" >/dev/null
  configure -S "$here/importing" -B "importing-$how" -DCMAKE_PREFIX_PATH="$scratch/$how;$others"
  cmake --build "importing-$how" >/dev/null
done

finds() {
  local printed
  printed=$(cmake -G Ninja -S "$here/optional" -B optional -U 'TENON_*' -U WANTED -U LANGUAGE \
    -DCMAKE_PREFIX_PATH="$scratch/fetch" -DTENON_WITH_JIT=OFF "${@:2}" 2>&1)
  if ! grep -qx "found:$1" <<<"$printed" || grep -q Tenon <<<"$printed"; then
    printf 'With %s, expected only "found:%s", but got:\n%s\n' "${*:2}" "$1" "$printed" >&2
    exit 1
  fi
}

finds " tenon tenon_onnx"
finds " tenon tenon_onnx" -DWANTED="COMPONENTS;onnx;OPTIONAL_COMPONENTS;jit"
finds " tenon_onnx" -DWANTED="COMPONENTS;jit"
finds " tenon_onnx" -DWANTED="COMPONENTS;misspelt"
finds " tenon tenon_onnx" -DTENON_WITH_JIT=ON -DTENON_LLVM_CONFIG="$scratch/absent"
finds " tenon" -DTENON_PROTOZERO_INCLUDE_DIR="$scratch"
finds "" -DTENON_PROTOZERO_INCLUDE_DIR="$scratch" -DWANTED="COMPONENTS;onnx"
finds "" -DTENON_XSIMD_INCLUDE_DIR="$scratch"
finds "" -DLANGUAGE=NONE
