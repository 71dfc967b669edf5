// Stopping a run between its steps, and inside one.
#include <atomic>
#include <chrono>
#include <thread>

#include <support/arrays.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

std::atomic<bool> is_cancelled = false;
int calls = 0;

/// Stands for another thread, at a known point of the run.
constexpr Op cancelling{.name = "cancelling",
                        .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
                        .reference =
                            [](const Call& call) {
                              ++calls;
                              is_cancelled = true;
                              call.results[0].set(0, 1);
                            }};

} // namespace

TEST_CASE("a cancelled run takes no further step, and the session stays usable") {
  Graph g;
  g.output("y", g.add(cancelling, {g.add(cancelling, {g.input("x", DType::f32, {1})})}));
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(g, {.backend = backend});
    is_cancelled = false;
    calls = 0;
    CHECK_THROWS_WITH_AS(session.run({Array(DType::f32, {1})}, {.cancel = &is_cancelled}),
                         doctest::Contains("cancelled"), Error);
    CHECK(calls == 1);
    CHECK(session.run({Array(DType::f32, {1})})[0].get<float>(0) == 1);
  }
}

TEST_CASE("a long step that is cancelled leaves its result unfinished") {
  const auto is_cut_short = [](IntSpan shape, const auto& layer) {
    Graph g;
    g.output("y", layer(g.input("x", DType::f32, shape)));
    detail::Workspace workspace;
    detail::ConstantCache constants;
    const detail::ExecutablePlan plan(g, {}, constants, {workspace});
    const Vec<Array> outputs = plan.allocate_outputs();
    const Index last = outputs[0].size() - 1;
    constexpr float untouched = 12345;
    outputs[0].set(last, untouched);
    is_cancelled = true;
    CHECK_THROWS_AS(plan.run({Array(DType::f32, shape)}, outputs,
                             {workspace, nullptr, {.cancel = &is_cancelled}}),
                    Error);
    return outputs[0].get<float>(last) == untouched;
  };
  CHECK(is_cut_short({200, 200}, [](Var x) { return matmul(x, x); }));
  CHECK(is_cut_short({200, 64}, [](Var x) { return attention(x, x, x); }));
  CHECK(is_cut_short({1 << 12, 1 << 10}, [](Var x) { return tanh(x); }));
}

TEST_CASE("a run that waits for the state of a session keeps its deadline") {
  static std::atomic<bool> is_inside = false;
  static constexpr Op waiting{
      .name = "waiting", .infer = cancelling.infer, .reference = [](const Call& call) {
        is_inside = true;
        is_inside.notify_all();
        is_inside.wait(true);
        call.results[0].set(0, 1);
      }};
  Graph g;
  const Var x = g.add(waiting, {g.input("x", DType::f32, {1})});
  g.output("y", with_history(x, 0, 1, "past"));
  const Session session(g);
  const Array input(DType::f32, {1});
  const std::jthread holder([&] { (void)session.run({input}); });
  is_inside.wait(false);
  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  CHECK_THROWS_WITH((void)session.run({input}, {.deadline = soon}), "the run passed its deadline");
  is_inside = false;
  is_inside.notify_all();
}
