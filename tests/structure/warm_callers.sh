#!/usr/bin/env bash
# Loading a model calls cold functions. GCC must not take the user's code that follows for cold too,
# which it would optimise for size: see core/compiler/cold.hpp.
#
#   warm_callers.sh GCC [FLAG...]
set -euo pipefail

"$@" -O2 -x c++ -S -o - - <<'END' |
#include <tenon/tenon.hpp>
using namespace tenon;
extern "C" void after_loading(), after_packing(), after_binding(), after_saving();

constexpr auto net = graph([](Graph& g) {
  const auto x = conv(input<float, 1, 2, 1, 1>(g, "x"), param<float, 2, 2, 1, 1>(g, "filters"));
  const auto vector = [&](const char* name) { return param<float, 2>(g, name); };
  return batch_norm(x, vector("scale"), vector("bias"), vector("mean"), vector("variance"));
});

void serve(const char* path, Graph& other) {
  const Weights weights = load_weights(path);
  after_loading();
  const Model<net> model(weights);
  after_packing();
  other.set_weights(weights);
  after_binding();
  save_weights(path, weights);
  after_saving();
}
END
  awk '
    $1 == ".text" || $1 == ".section" { is_cold = /unlikely/ }
    /after_[a-z]+ing/ {
      ++calls
      if (is_cold) { print "the call of " $2 " is cold"; ++cold }
    }
    END { exit cold > 0 || calls < 4 }'
