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
shared=(tenon/exec/model.hpp tenon/plan/planner.hpp tenon/io/onnx/import/site.hpp
  tenon/kernels/epilogue.hpp tenon/core/simd.hpp tenon/ops/common.hpp tenon/ir/graph.hpp
  tenon/core/error.hpp)
for header in "${shared[@]}"; do
  echo "#include <$header>" >"$scratch/${header//\//_}"
  "${compile[@]}" -x c++-header "$scratch/${header//\//_}" -o "$scratch/${header//\//_}.gch"
done

has() { echo "#include <$1>" | "${compile[@]}" -E -x c++ - &>/dev/null; }
headers=(-name '*.hpp')
has mpi.h || headers+=(-not -name mpi.hpp)
has benchmark/benchmark.h || headers+=(-not -name bench.hpp -not -name add_benchmark.hpp -not -name counters.hpp)
has llvm-c/Core.h || headers+=(-not -path 'tenon/jit*')

status=0
while read -r header; do
  # Without the system's folders, finding the includes takes no time.
  includes=$("$1" -x c++ -std=c++20 -I. -nostdinc -nostdinc++ -DTENON_SEPARATE_COMPILATION \
    -M -MG -w "$header")
  start=()
  for candidate in "${shared[@]}"; do
    [[ $includes == *"$candidate"* ]] || continue
    start=(-include "$scratch/${candidate//\//_}")
    break
  done
  echo "#include <$header>" | tee -a "$scratch/together.cpp" >"$scratch/alone.cpp"
  "${compile[@]}" "${start[@]}" -fsyntax-only "$scratch/alone.cpp" || status=1
done < <(find tenon "${headers[@]}" | sort)

"$@" -fsyntax-only "$scratch/together.cpp" || status=1
exit "$status"
