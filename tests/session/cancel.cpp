// Stopping a run between its steps, and inside one.
#include <atomic>

#include <support/arrays.hpp>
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
