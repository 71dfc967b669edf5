// GCC 12 drops these steps unless they are guarded; see core/compiler/keep_stores.hpp.
#include <doctest/doctest.h>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr int gated_rounds = 17;

/// Each round is one step that stages `gain`, transposed, on the stack.
constexpr auto gated = graph([](Graph& g) {
  auto x = input<float, 2, 36, 8>(g, "x");
  const auto gain = transpose<0, 2, 1>(input<float, 2, 8, 36>(g, "gain"));
  const auto is_open = x > 0;
  for (int round = 0; round < gated_rounds; ++round) {
    x = where(is_open, gain, 0) + where(is_open, 0, where(is_open, 0, gain) * x);
    output(g, Text("sum", round), sum(x));
  }
});

} // namespace

TEST_CASE("every step of a declared model runs") {
  Tensor<float, 2, 36, 8> x;
  Tensor<float, 2, 8, 36> gain;
  for (Index i = 0; i < x.size; ++i) {
    x.data()[i] = i % 3 == 0 ? 7 : -1;
    gain.data()[i] = 2;
  }
  Vec<Array> sums;
  Model<gated>().run_into({x.array(), gain.array()}, sums);
  for (int round = 0; round < gated_rounds; ++round)
    CHECK(sums[round].get<int>(0) == 192 * 2 - 384 * (2 << round));
}
