#include <algorithm>

#include <doctest/doctest.h>

#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;

namespace {

/// Each sample plus a weight times the one five steps before it, and the sum of all so far.
constexpr auto echo = graph([](Graph& g) {
  const auto total = state<float>(g, "total");
  const auto x = input<float, 2>(g, "x");
  const auto next = total + sum(x);
  update(total, next);
  const auto delayed = slice<0, 0, 2>(with_history<0, 5>(x, "past"));
  return std::tuple(x + param<float>(g, "gain") * delayed, next);
});

} // namespace

TEST_CASE("a call that is refused for its outputs leaves the state as it was") {
  Model<echo> model({{"gain", Array::of<float>({}, {100})}});
  float samples[] = {1, 2};
  Vec<Array> outputs{Array::borrow(DType::f32, {1}, samples)};
  CHECK_THROWS_WITH(model.run_into({Array::of<float>({2}, {1, 2})}, outputs),
                    doctest::Contains("the memory given"));
  CHECK_THROWS_WITH(model(Tensor<float, 2>{1, 2}, view<2>(+samples), view<>(samples + 1)),
                    "the memory given for outputs 0 and 1 overlaps");
  CHECK(model.state().at("total").get<float>(0) == 0);
}

TEST_CASE("a model holds state with no allocation or lock, and a copy is another stream") {
  Model<echo> model({{"gain", Array::of<float>({}, {100})}});
  static_assert(Model<echo>::input_count == 1 && Model<echo>::state_count == 2);
  const auto play = [](Model<echo>& stream, int from, int to) {
    for (int time = from; time < to; time += 2) {
      const auto now = static_cast<float>(time);
      float samples[] = {now, now + 1};
      Tensor<float> total;
      const long before = support::allocations_and_locks();
      stream(view<2>(samples), view<2>(samples), total);
      const long after = support::allocations_and_locks();
      CHECK(after == before);
      CHECK(samples[0] == now + 100 * std::max(now - 5, 0.0F));
      CHECK(samples[1] == now + 1 + 100 * std::max(now - 4, 0.0F));
      CHECK(*total.data() == (now + 1) * (now + 2) / 2);
    }
  };
  play(model, 0, 20);
  const Weights saved = model.state();
  CHECK(saved.at("past").get<float>(0) == 15);
  Model<echo> other = model;
  play(model, 20, 40);
  play(other, 20, 30);
  model.set_state(saved);
  play(model, 20, 24);
  model.reset_state();
  play(model, 0, 10);
}
