// Each kind of error, as a caller of the public functions meets it.
#include <optional>

#include <support/paths.hpp>
#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

template <class Work> std::optional<ErrorKind> kind_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

#define CHECK_KIND(KIND, ...) CHECK((kind_of([&] { __VA_ARGS__; }) == ErrorKind::KIND))

/// Leaves room for little more than what is in use.
struct ScarceMemory {
  ScarceMemory() { set_memory_limit(detail::memory_in_use + (1 << 16)); }
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory() { set_memory_limit(0); }
};

Graph scaled_weight() {
  Graph g;
  const Var w = g.param("w", Array(DType::f32, {512, 512}));
  g.output("y", matmul(g.input("x", DType::f32, {1, 512}), exp(w)));
  return g;
}

} // namespace

TEST_CASE("a graph or a file that breaks the rules is a bad model") {
  const support::ScratchFolder folder;
  Graph g;
  CHECK_KIND(bad_model, g.input("a", DType::f32, {2}) + g.input("b", DType::f32, {3}));
  CHECK_KIND(bad_model, onnx::load(folder.write("cut.onnx", "\x08\x07\x3a\x7f")));
  CHECK_KIND(bad_model, load_weights(folder.write("text.safetensors", "hello")));
  CHECK_KIND(bad_model, imported(model(graph({typed("x", {"2"})}, {node("Neg", {"z"}, {"y"})}))));
}

TEST_CASE("what one call is given is bad input, on every back end") {
  Graph g;
  const Var x = g.input("x", DType::f32, {unknown});
  const Var z = g.input("z", DType::f32, {unknown});
  g.output("y", gather(x + z, g.input("at", DType::i64, {1})));
  const Array two = floats({1, 2});
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(g, {.backend = backend});
    CHECK_KIND(bad_input, session.run({two, two}));
    CHECK_KIND(bad_input, session.run({two, two, two}));
    CHECK_KIND(bad_input, session.run({two, floats({1, 2, 3}), list({0})}));
    CHECK_KIND(bad_input, session.run({two, two, list({2})}));
    CHECK_KIND(bad_input, session.run_named({{"w", two}}));
    CHECK(session.run({two, two, list({1})})[0].get<float>(0) == 4);
  }
  const support::ScratchFolder folder;
  CHECK_KIND(bad_input, onnx::load(folder.path("absent.onnx")));
  CHECK_KIND(bad_input, load_npy(folder.write("text.npy", "hello")));
  CHECK_KIND(bad_input, Session(scaled_weight()).set_weights({{"w", two}}));
  CHECK_KIND(bad_input, run_passes(g, {"no-such-pass"}));
}

TEST_CASE("what is valid but beyond Tenon is unsupported") {
  const std::vector<proto::ValueInfo> x{typed("x", {"2"})};
  CHECK_KIND(unsupported, imported(model(graph(x, {node("StringNormalizer", {"x"}, {"y"})}))));
  CHECK_KIND(unsupported, imported(model(graph(x, {node("Neg", {"x"}, {"y"})}), 999)));

  static constexpr Op opaque{.name = "opaque",
                             .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); }};
  Graph g;
  g.output("y", sum(g.add(opaque, {g.input("x", DType::f32, {2})})));
  const support::ScratchFolder folder;
  CHECK_KIND(unsupported, onnx::save(folder.path("opaque.onnx"), g));
  CHECK_KIND(unsupported, grad(g, {"x"}));
}

TEST_CASE("the caller's limits cancel a run, however deep it is") {
  Graph g;
  const auto step = [](Var i, Span<Var> state, Span<Var> /*constants*/) {
    return Vec<Var>{i >= 0, state[0] + 1};
  };
  g.output("y", loop(g.input("trips", DType::i64, {}), {g.scalar(DType::f32, 0)}, {}, step)[0]);
  const Array trips = Array::of<Index>({}, {100});
  const std::atomic<bool> cancel = true;
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(g, {.backend = backend});
    CHECK_KIND(cancelled, session.run({trips}, {.max_loop_iterations = 10}));
    CHECK_KIND(cancelled, session.run({trips}, {.cancel = &cancel}));
  }
}

TEST_CASE("running out of memory is not taken for something else") {
  const Graph g = scaled_weight();
  const support::ScratchFolder folder;
  onnx::save(folder.path("model.onnx"), g);
  const Array x(DType::f32, {1, 512});
  const Session session(g);
  {
    const ScarceMemory scarce;
    CHECK_KIND(out_of_memory, Array(DType::f32, {1 << 20}));
    CHECK_KIND(out_of_memory, session.run({x}));
    CHECK_KIND(out_of_memory, onnx::load(folder.path("model.onnx")));
    // Folding passes over a node that it cannot compute, but not for this reason.
    CHECK_KIND(out_of_memory, optimize(g));
  }
  CHECK(session.run({x})[0].size() == 512);
  CHECK(optimize(g).find("w") < 0);
}
