// What other threads, and other processes, may do to a session that is in use.
#include <atomic>
#include <thread>

#include <support/arrays.hpp>

#include <tenon/core/triple_buffer.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

Weights both_filled(float value) {
  const Array filled = Array::of<float>({64}, Vec<float>::filled(64, value));
  return {{"a", filled}, {"b", filled}};
}

} // namespace

TEST_CASE("a run sees all of the old weights or all of the new") {
  Graph g;
  const Var x = g.input("x", DType::f32, {64});
  g.output("a_sum", sum(x + g.param("a", DType::f32, {64})));
  g.output("b_sum", sum(x + g.param("b", DType::f32, {64})));
  g.set_weights(both_filled(0));
  Session session(g, {.threads = 2});
  const Session copy = session;

  constexpr int last = 20;
  std::atomic<int> mixed = 0;
  const auto run_until_last = [&] {
    for (float seen = 0; seen != 64 * last;) {
      const Weights sums = session.run_named({{"x", Array(DType::f32, {64})}});
      seen = sums.at("a_sum").get<float>(0);
      if (seen != sums.at("b_sum").get<float>(0)) ++mixed;
    }
  };
  {
    const std::jthread runners[] = {std::jthread(run_until_last), std::jthread(run_until_last)};
    for (int value = 1; value <= last; ++value)
      session.set_weights(both_filled(static_cast<float>(value)));
  }
  CHECK(mixed == 0);
  CHECK(session.graph().weight("a").get<float>(0) == last);
  CHECK(copy.run({Array(DType::f32, {64})})[0].get<float>(0) == 0);
}

TEST_CASE("a model's weights reach its thread whole and in order") {
  detail::TripleBuffer<Ints> buffer;
  buffer.update([](const Ints&) { return Ints{0, 0}; });
  const auto count_up = [&] {
    for (int i = 0; i < 2000; ++i)
      buffer.update([](const Ints& old) { return Ints{old[0] + 1, old[1] + 1}; });
  };
  const std::jthread writers[] = {std::jthread(count_up), std::jthread(count_up)};
  bool is_sound = true;
  for (Index seen = 0; seen != 4000; std::this_thread::yield()) {
    const Ints& now = buffer.read();
    is_sound = is_sound && now[0] == now[1] && now[0] >= seen;
    seen = now[0];
  }
  CHECK(is_sound);
}
