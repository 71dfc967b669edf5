#!/usr/bin/env bash
# Every function of the kernels that holds a loop, and that GCC is free to leave on its own, has the
# guard of core/compiler/keep_stores.hpp. Unoptimised, GCC inlines only what it must, and so shows
# them all.
#
#   kept_stores.sh GCC [FLAG...]
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$@" -O0 -x c++ -S -o /dev/null -fdump-tree-optimized="$scratch/dump" - <<'END'
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/tenon.hpp>
using namespace tenon;

auto for_sessions(detail::Hash kernel) { return step_function_at(detail::AtLevel<0>{}, kernel); }

// Small layers of fixed sizes have kernels of their own.
constexpr auto net = graph([](Graph& g) {
  const auto x = conv(input<float, 1, 2, 4, 4>(g, "x"), param<float, 2, 2, 3, 3>(g, "filters"));
  const auto y = linear(flatten(tanh(x)), param<float, 4, 8>(g, "weight"));
  return softmax(y / sum(y * y));
});
auto for_models(const Weights& weights) { return Model<net>(weights)(Tensor<float, 1, 2, 4, 4>()); }
END

awk '
  function judge() {
    if (has_loop && is_guarded) ++guarded
    if (has_loop && !is_guarded) { print "no keep_stores() in " name; ++unguarded }
  }
  /^;; Function / {
    judge()
    is_kernel = $3 ~ /^tenon::[a-z0-9_]+::detail::isa::/
    name = substr($0, 13, 200)
    has_loop = is_guarded = 0
  }
  !is_kernel { next }
  /^  <bb [0-9]+> :/ { block = $2 + 0 }
  /goto <bb / && $3 + 0 <= block { has_loop = 1 }
  /__asm__ __volatile__\(.*"memory"|^__attribute__.*noipa/ { is_guarded = 1 }
  END {
    judge()
    print guarded + 0 " functions have the guard, and " unguarded + 0 " lack it"
    exit unguarded > 0 || guarded == 0
  }' "$scratch/dump"
