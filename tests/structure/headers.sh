#!/usr/bin/env bash
# Every header compiles alone, and all do together with their .ipp files inline. Those that need MPI
# or LLVM are checked where that is on the include path.
#
#   headers.sh INCLUDE_FOLDER COMPILER [FLAG...]
set -euo pipefail
cd "$1"
shift
compile=("$@" -DTENON_SEPARATE_COMPILATION)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Parsing what headers have in common is most of the work. So each starts from the first of these
# that it includes anyway, precompiled.
shared=(tenon/exec/model/model.hpp tenon/plan/planner.hpp tenon/expr/tensor.hpp
  tenon/io/onnx/import/site.hpp tenon/rewrite/rules/queries.hpp tenon/kernels/common/epilogue.hpp
  tenon/simd/batch.hpp tenon/ops/common.hpp tenon/ops/operators.hpp tenon/ir/graph.hpp
  tenon/core/array.hpp tenon/core/error.hpp)

precompile() {
  local file=$scratch/${1//\//_}
  echo "#include <$1>" >"$file"
  "${compile[@]}" -x c++-header "$file" -o "$file.gch"
}

compile_alone() {
  local includes candidate start=() file=$scratch/${1//\//_}.cpp
  # Without the system's folders, finding the includes takes no time.
  includes=$("${compile[0]}" -x c++ -std=c++20 -I. -nostdinc -nostdinc++ \
    -DTENON_SEPARATE_COMPILATION -M -MG -w "$1") || return
  for candidate in "${shared[@]}"; do
    [[ $includes == *"$candidate"* ]] || continue
    start=(-include "$scratch/${candidate//\//_}")
    break
  done
  echo "#include <$1>" >"$file"
  "${compile[@]}" "${start[@]}" -fsyntax-only "$file"
}

# Calls a function on each further argument, with a worker for each core.
on_all_cores() {
  local action=$1 items=("${@:2}") cores worker i
  cores=$(nproc)
  for ((worker = 0; worker < cores; ++worker)); do
    for ((i = worker; i < ${#items[@]}; i += cores)); do
      "$action" "${items[i]}" || echo "${items[i]} does not compile alone" >>"$scratch/failures"
    done &
  done
  wait
}

has() { echo "#include <$1>" | "${compile[@]}" -E -x c++ - &>/dev/null; }
headers=(-name '*.hpp')
has mpi.h || headers+=(-not -name mpi.hpp)
has benchmark/benchmark.h || headers+=(-not -name bench.hpp -not -name add_benchmark.hpp -not -name counters.hpp)
has llvm-c/Core.h || headers+=(-not -path 'tenon/jit*')
mapfile -t found < <(find tenon "${headers[@]}" | sort)

on_all_cores precompile "${shared[@]}"
on_all_cores compile_alone "${found[@]}"
if [[ -f $scratch/failures ]]; then
  cat "$scratch/failures" >&2
  exit 1
fi

printf '#include <%s>\n' "${found[@]}" >"$scratch/together.cpp"
"$@" -fsyntax-only "$scratch/together.cpp"
