#!/usr/bin/env bash
# SOURCE must fail to compile, with one short error that holds the text of each of its
# `// expect: TEXT` lines. Spaces do not count, as compilers differ in them.
#
#   check.sh SOURCE COMPILER [FLAG...]
set -euo pipefail
source=$1
shift
max_lines=15
max_bytes=3000

refuse() {
  printf '%s: %s\n%s\n' "$source" "$1" "$output" >&2
  exit 1
}

if output=$(LC_ALL=C "$@" -fsyntax-only -fdiagnostics-color=never "$source" 2>&1); then
  refuse "it compiled"
fi

# Quoted source lines are left out, or the expected text could match the source itself.
message=$(grep -vE '^ *[0-9]* \|( |$)' <<<"$output")

errors=$(grep -c 'error: ' <<<"$message" || true)
[[ $errors -eq 1 ]] || refuse "there are $errors errors"
lines=$(wc -l <<<"$message")
[[ $lines -le $max_lines ]] || refuse "the message has $lines lines, more than $max_lines"
# All that the user sees counts, but not the length of the paths to this checkout.
tree=$(cd "$(dirname "$source")/../.." && pwd)
bytes=$(wc -c <<<"${output//"$tree"/}")
[[ $bytes -le $max_bytes ]] || refuse "the message has $bytes bytes, more than $max_bytes"

# Clang shows a long sentence in pieces.
message=$(sed -E '/Mistake</s/"\}, Say<[0-9]+>\{"//g' <<<"$message")
mapfile -t expected < <(sed -n 's|.*// expect: ||p' "$source")
[[ ${#expected[@]} -gt 0 ]] || refuse "it has no '// expect:' line"
for text in "${expected[@]}"; do
  [[ ${message// /} == *"${text// /}"* ]] || refuse "the message lacks '$text'"
done
