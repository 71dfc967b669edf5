#!/usr/bin/env bash
# A folder under include/tenon may include only itself and the folders before it. Graphs and their
# rewrites mean the same on every target, so those folders include nothing of the kernels either.
#
#   layering.sh INCLUDE_FOLDER
set -euo pipefail
cd "$1/tenon"

declare -A layer=([core]=1 [simd]=2 [kernels]=3 [ir]=4 [ops]=5 [eval]=6 [expr]=7 [rewrite]=8
  [grad.hpp]=8 [plan]=9 [exec]=10 [stream.hpp]=11 [sparsify]=11 [quantize]=11 [io]=12 [jit]=13 [train]=13 [bench]=13)

status=0
complain() {
  echo "$1" >&2
  status=1
}

for folder in */; do
  [[ -v layer[${folder%/}] ]] || complain "$folder has no place in the order of folders"
done

while IFS=: read -r file directive; do
  own=${file%%/*}
  used=${directive#*<tenon/}
  used=${used%%[/>]*}
  if [[ $directive == *\"* ]]; then
    complain "$file: $directive should be written <tenon/...>"
  elif [[ $used != "$own" && ${layer[$used]:-99} -ge ${layer[$own]:-0} ]]; then
    complain "$file: $directive reaches into a later layer"
  elif [[ $own =~ ^(ir|ops|eval|expr|rewrite)$ && $used =~ ^(kernels|simd)$ ]]; then
    complain "$file: $directive ties a graph's meaning to the kernels"
  fi
done < <(grep -roE '^ *# *include *(<tenon/[^>]*>|"[^"]*")' -- */)

exit "$status"
