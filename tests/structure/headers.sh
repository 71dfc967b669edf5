#!/usr/bin/env bash
# Every header compiles alone, and all do together with their .ipp files inline.
#
#   headers.sh INCLUDE_FOLDER COMPILER [FLAG...]
set -euo pipefail
include=$1
shift
compile=("$@" -DTENON_SEPARATE_COMPILATION)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# xsimd takes longer to parse than any header here, so those that use it share it precompiled.
echo '#include <xsimd/xsimd.hpp>' >"$scratch/shared.hpp"
"${compile[@]}" -x c++-header "$scratch/shared.hpp" -o "$scratch/shared.hpp.gch"

headers=(-name '*.hpp' -not -name mpi.hpp)
if ! echo '#include <llvm-c/Core.h>' | "${compile[@]}" -x c++ -E - &>/dev/null; then
  headers+=(-not -path "$include/tenon/jit*")
fi

status=0
while read -r header; do
  echo "#include <$header>" >"$scratch/alone.cpp"
  shared=()
  if [[ $("${compile[@]}" -M "$scratch/alone.cpp") == *xsimd/xsimd.hpp* ]]; then
    shared=(-include "$scratch/shared.hpp")
  fi
  "${compile[@]}" "${shared[@]}" -fsyntax-only "$scratch/alone.cpp" || status=1
done < <(find "$include" "${headers[@]}" -printf '%P\n' | sort)

find "$include" "${headers[@]}" -printf '#include <%P>\n' | sort >"$scratch/together.cpp"
"$@" -fsyntax-only "$scratch/together.cpp" || status=1
exit "$status"
