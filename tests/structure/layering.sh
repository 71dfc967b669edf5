#!/usr/bin/env bash
# A folder under include/tenon may include only itself and the folders before it.
#
#   layering.sh INCLUDE_FOLDER
set -euo pipefail
cd "$1/tenon"

declare -A layer=([core]=1 [kernels]=2 [ir]=3 [ops]=4 [eval]=5 [expr]=6 [rewrite]=7
  [grad.hpp]=7 [plan]=8 [exec]=9 [io]=10 [jit]=11 [train]=11 [bench]=11)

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
  fi
done < <(grep -roE '^ *# *include *(<tenon/[^>]*>|"[^"]*")' -- */)

exit "$status"
