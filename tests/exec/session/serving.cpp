// What sessions share, and deadlines.
#include <chrono>

#include <support/arrays.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::check_close;
using support::random_array;

namespace {

constexpr Index side = 256;
constexpr Index weight_bytes = side * side * 4;

Graph product_with(const Array& weight) {
  Graph g;
  g.output("y", matmul(g.input("x", DType::f32, {1, weight.shape()[0]}), g.param("w", weight)));
  return g;
}

/// Moves only when `ticking` runs.
struct TestClock {
  using duration = std::chrono::milliseconds;
  using time_point = std::chrono::time_point<TestClock>;
  static inline int ticks = 0;
  static time_point now() { return time_point(duration(ticks)); }
};

constexpr Op ticking{
    .name = "ticking",
    .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
    .reference = [](const Call& call) { call.results[0].set(0, ++TestClock::ticks); }};

} // namespace

TEST_CASE("the sessions of one graph pack its weights once, and free them with the last") {
  const Graph g = product_with(random_array(DType::f32, {side, side}, 1));
  const Array x = random_array(DType::f32, {1, side}, 2);
  const Index before = detail::memory_in_use;
  {
    std::optional<Session> first(std::in_place, g);
    first->run({x});
    const Index with_one = detail::memory_in_use;
    CHECK(with_one - before >= weight_bytes);
    const Session second(g);
    second.run({x});
    CHECK(detail::memory_in_use - with_one < weight_bytes);
    first.reset();
    check_close(second.run({x})[0].view(), evaluate(g, {x})[0].view());
  }
  CHECK(detail::memory_in_use == before);
}

TEST_CASE("sessions share nothing that differs") {
  const Array weight = random_array(DType::f32, {side, side}, 1);
  std::vector<Session> alive;
  const auto check = [&](const Array& own, const KernelOptions& kernels) {
    const Graph g = product_with(own);
    const Array x = random_array(DType::f32, {1, own.shape()[0]}, 2);
    check_close(alive.emplace_back(g, SessionOptions{.kernels = kernels}).run({x})[0].view(),
                evaluate(g, {x})[0].view());
  };
  check(weight, {});
  check(weight, {.tile_vectors = 1});
  weight.set(side + 5, 100);
  check(weight, {});
  check(weight.reshaped({side / 2, side * 2}), {});
  check(random_array(DType::f32, {side, side}, 3), {});
}

TEST_CASE("sessions share a pool, and keep it alive") {
  const Graph g = product_with(random_array(DType::f32, {2 * side, 2 * side}, 1));
  const Array x = random_array(DType::f32, {1, 2 * side}, 2);
  auto pool = std::make_shared<ThreadPool>(2);
  static int jobs = 0;
  static const auto dispatch = pool->run;
  pool->run = [](detail::TaskRunner& self, Index count, auto task, const void* closure) {
    ++jobs;
    dispatch(self, count, task, closure);
  };
  const Session sessions[] = {Session(g, {.pool = pool}), Session(g, {.pool = pool})};
  pool.reset();
  for (const Session& session : sessions) {
    jobs = 0;
    check_close(session.run({x})[0].view(), evaluate(g, {x})[0].view());
    CHECK(jobs > 0);
  }
}

TEST_CASE("a run takes no step after its deadline, and leaves the state as it was") {
  Graph g;
  const Var last = state(g, "last", DType::f32, {1});
  Var x = g.input("x", DType::f32, {1});
  for (int i = 0; i < 5; ++i) x = g.add(ticking, {x});
  update(last, x);
  g.output("y", last + 0.5);
  const Array zero(DType::f32, {1});
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(g, {.backend = backend});
    TestClock::ticks = 0;
    CHECK_THROWS_WITH_AS(
        session.run({zero}, {.deadline = TestClock::now() + TestClock::duration(2)}),
        doctest::Contains("passed its deadline"), Error);
    CHECK(TestClock::ticks == 2);
    const auto never = std::chrono::steady_clock::time_point::max();
    CHECK(session.run({zero}, {.deadline = never})[0].get<float>(0) == 0.5);
    CHECK_THROWS_AS(session.run({zero}, {.deadline = std::chrono::system_clock::now()}), Error);
  }
}
