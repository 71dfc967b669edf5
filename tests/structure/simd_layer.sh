#!/usr/bin/env bash
# Only simd/ names xsimd or an intrinsic, and the planner includes no loop that needs either.
#
#   simd_layer.sh INCLUDE_FOLDER COMPILER [FLAG...]
set -euo pipefail
folder=$1
shift

status=0
if grep -rnE --exclude-dir=simd 'xsimd(::|/)|intrin\.h|arm_neon|\b(_mm[0-9]*_|__m[0-9]{3})|\bv[a-z0-9]+q_[a-z_]*[fsu][0-9]+\(' \
  "$folder/tenon" >&2; then
  echo "these lines belong in simd/" >&2
  status=1
fi

included=$("$@" -x c++ -M - <<<'#include <tenon/plan/make_plan.hpp>')
if [[ $included == *xsimd/* ]]; then
  echo "plan/ includes xsimd: it should include a kernel's spec, and not its loops" >&2
  status=1
fi

exit "$status"
