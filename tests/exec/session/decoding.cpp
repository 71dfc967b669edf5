// Caches of keys and values, held by a session. What is expected comes with the exported models,
// or from the reference evaluator on the whole graph, with the caches passed by hand.
#include <algorithm>
#include <filesystem>

#include <support/arrays.hpp>
#include <support/paths.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>
#include <tenon/quantize/quantize.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using detail::join;
using support::check_close;
using support::random_array;

namespace {

constexpr Index batch = 2;
constexpr Index groups = 2;
constexpr Index width = 8;

Index count_kernel(const Profile& profile, std::string_view kernel) {
  return std::ranges::count(profile, kernel, &ProfileEvent::kernel);
}

Vec<Array> read_arrays(const std::string& stem) {
  Vec<Array> arrays;
  while (std::filesystem::exists(join(stem, arrays.size(), ".pb")))
    arrays.push_back(
        detail::proto::to_array(detail::proto::read_tensor(join(stem, arrays.size(), ".pb"))));
  return arrays;
}

/// One layer of attention, over caches that each test may lay out and read in its own way.
struct Layer {
  Index group_size = 3;
  Ints order = {0, 1, 2, 3}; ///< of a cache's axes: batch, heads, positions and width
  DType dtype = DType::f32;
  double cap = 0; ///< on the scores
  Var (*change)(Var cache) = [](Var cache) { return cache; };
  Var (*mask)(Var ahead) = [](Var ahead) {
    return where(ahead <= 0, ahead.graph().scalar(DType::f32, 0), -INFINITY);
  };

  Graph graph() const {
    Graph g;
    const Index items = g.symbol("batch");
    const Var x = g.input("x", dtype, {items, groups * (group_size + 2), g.symbol("new"), width});
    const Var heads = detail::extent_of(x, 1);
    Vec<Var> read;
    Var total;
    for (const char* name : {"keys", "values"}) {
      const Var cache =
          state(g, name, dtype, detail::permuted({items, groups, g.symbol("past"), width}, order));
      const Var rows = slice(x, 1, read.size() * groups, (read.size() + 1) * groups);
      const Ints back = detail::inverse_permutation(order);
      const Var all = concat({cache, transpose(rows, order)}, back[2]);
      update(cache, all);
      const Var seen = change(transpose(all, back));
      total = detail::extent_of(seen, 2);
      read.push_back(gather(seen, range(heads - 2 * groups) / group_size, 1));
    }
    const Var count = detail::extent_of(x, 2);
    const Var ahead = range(total) - unsqueeze(range(count) + (total - count), {1});
    const Var query = slice(x, 1, 2 * groups);
    const Var added = cast(mask(ahead), dtype);
    if (cap == 0) {
      g.output("y", attention(query, read[0], read[1], added));
    } else {
      const Var scores = matmul(query * 0.5, transpose(read[0])) * 3;
      g.output("y", matmul(softmax(tanh(scores / cap) * cap + added), read[1]));
    }
    return g;
  }

  Array tokens(Index count, unsigned seed) const {
    return random_array(dtype, {batch, groups * (group_size + 2), count, width}, seed);
  }

  /// Returns why the caches were copied.
  std::string check(IntSpan counts, const SessionOptions& options = {}) const {
    const Graph g = graph();
    const Session session(g, options);
    const Array empty(dtype, detail::permuted({batch, groups, 0, width}, order));
    Vec<Array> expected{Array(), empty, empty};
    for (unsigned step = 0; step < counts.size(); ++step) {
      const Array x = tokens(counts[step], step);
      const Vec<Array> next = evaluate(g, {x, expected[1], expected[2]});
      expected = {next[2], next[0], next[1]};
      check_close(session.run({x})[0].view(), expected[0].view(),
                  dtype == DType::f16 ? 2e-3 : 1e-5);
    }
    check_close(session.state().at("keys").view(), expected[1].view(), 0);
    check_close(session.state().at("values").view(), expected[2].view(), 0);
    return session.why_caches_are_copied();
  }
};

int plans_made = 0;

/// Its shape rule runs whenever a graph is made for certain sizes.
constexpr Op counting{.name = "counting",
                      .infer =
                          [](Inference& in) {
                            ++plans_made;
                            in.result(in[0].dtype, in[0].shape);
                          },
                      .reference = [](const Call& call) { call.results[0].set(0, 0); }};

} // namespace

TEST_CASE("exported decoders work in place, and give the logits and caches of their makers") {
  for (const auto& entry :
       std::filesystem::directory_iterator(support::source_path("tests/cases/decoders"))) {
    const std::string folder = entry.path();
    CAPTURE(folder);
    const Graph plain = onnx::load(folder + "/model.onnx");
    const Session session(carry(plain, "present.*", "past_key_values.*"));
    for (int step = 0; step < 3; ++step) {
      const Vec<Array> inputs = read_arrays(join(folder, "/test_data_set_", step, "/input_"));
      const Vec<Array> expected = read_arrays(join(folder, "/test_data_set_", step, "/output_"));
      const Index first = inputs.size() - (expected.size() - 1);
      Profile profile;
      check_close(session.run(inputs.span().first(first), {}, &profile)[0].view(),
                  expected[0].view());
      CHECK(session.why_caches_are_copied() == "");
      CHECK(count_kernel(profile, "cached_attention") == 2);
      const Weights state = session.state();
      for (Index i = first; i < inputs.size(); ++i)
        check_close(state.at(join(plain[plain.inputs()[i]].name)).view(),
                    expected[1 + i - first].view());
    }
  }
}

TEST_CASE("a decoder with narrow weights works in place") {
  const std::string folder = support::source_path("tests/cases/decoders/llama_traced");
  for (const WeightFormat format : {WeightFormat::int8, WeightFormat::int4}) {
    const Graph small = quantize(onnx::load(folder + "/model.onnx"), {.weights = format});
    const Vec<Array> inputs = read_arrays(folder + "/test_data_set_0/input_");
    const Session session(carry(small, "present.*", "past_key_values.*"));
    check_close(session.run(inputs.span().first(3))[0].view(),
                Session(small).run(inputs)[0].view());
    CHECK(session.why_caches_are_copied() == "");
  }
}

TEST_CASE("caches of any layout grow in place, past their first room") {
  CHECK(Layer{}.check({5, 1, 1, 50, 1, 30, 1, 60, 1}) == "");
  CHECK(Layer{.group_size = 1}.check({1, 1, 4}) == "");
  CHECK(Layer{.group_size = 8}.check({30, 1, 1}, {.threads = 2}) == "");
  CHECK(Layer{.order = {0, 2, 1, 3}}.check({3, 1, 2}) == "");
  CHECK(Layer{.order = {0, 1, 3, 2}}.check({3, 1, 2}) == "");
  CHECK(Layer{.dtype = DType::f16}.check({3, 1, 2}) == "");
  const auto fading_window = [](Var ahead) {
    return where((ahead <= 0) & (ahead > -6), cast(ahead, DType::f32) / 4, -INFINITY);
  };
  CHECK(Layer{.mask = fading_window}.check({3, 1, 1, 1, 1, 1, 8}) == "");
}

TEST_CASE("attention with capped scores works in place") {
  CHECK(Layer{.cap = 2}.check({5, 1, 1, 30, 1}) == "");
  CHECK(Layer{.cap = 0.5}.check({3, 1}) == "");
}

TEST_CASE("a cache that is read in another way is copied, and is right") {
  const auto is_copied = [](Var (*change)(Var)) {
    return !Layer{.change = change}.check({1, 1, 1, 1, 1, 1, 1, 3, 1}).empty();
  };
  // While the cache is short, this one is all of it.
  CHECK(is_copied([](Var cache) { return slice(cache, 2, -6); }));
  CHECK(is_copied([](Var cache) { return tanh(cache); }));
  CHECK(is_copied([](Var cache) { return slice(cache, 1, -1, to_end, -1); }));
  CHECK(is_copied([](Var cache) { return cache - mean(cache, {2}, Reduced::keep); }));
  CHECK(Layer{}.check({2, 1}, {.backend = Backend::reference}) == "");
}

TEST_CASE("a size that changes only at a greater length is noticed") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 4});
  const Var cache = state(g, "cache", DType::f32, {g.symbol("past"), 4});
  const Var all = concat({cache, x}, 0);
  g.output("y", attention(x, all, all));
  g.output("sixths", range(detail::extent_of(cache, 0) / 6 + 1));
  update(cache, all);
  const Session session(g);
  for (Index step = 0; step < 8; ++step) {
    CHECK(session.run({random_array(DType::f32, {1, 4}, 1)})[1].size() == step / 6 + 1);
    CHECK(session.why_caches_are_copied().empty() == (step < 6));
    CHECK(session.state().at("cache").shape()[0] == step + 1);
  }
}

TEST_CASE("one plan serves every length") {
  Graph g = Layer{}.graph();
  g.output("counted", g.add(counting, {sum(Var(g, g.inputs()[0]), {2})}));
  const Session session(g);
  session.run({Layer{}.tokens(1, 0)});
  plans_made = 0;
  for (unsigned step = 0; step < 70; ++step) session.run({Layer{}.tokens(1, step)});
  CHECK(plans_made == 0);
}

TEST_CASE("a cache's memory follows its length, and not its limit") {
  const auto memory_after = [](Index steps, Index limit) {
    const Index before = detail::memory_in_use;
    const Session session(Layer{}.graph(), {.max_cache_length = limit});
    for (unsigned step = 0; step < steps; ++step) session.run({Layer{}.tokens(100, step)});
    return detail::memory_in_use - before;
  };
  const Index memory = memory_after(3, 10000);
  CHECK(memory > 0);
  CHECK(memory_after(3, Index{1} << 40) == memory);
}

TEST_CASE("state that is cut to a window is carried, and says why it is copied") {
  Graph g;
  const Var cache = state(g, "cache", DType::f32, {1, 1, g.symbol("past")});
  update(cache, slice(concat({cache, g.input("x", DType::f32, {1, 1, 1})}, 2), 2, -2));
  const Session session(g);
  for (const float x : {1.0F, 2.0F, 3.0F}) session.run({Array::of<float>({1, 1, 1}, {x})});
  check_close(session.state().at("cache").view(), Array::of<float>({1, 1, 2}, {2, 3}).view(), 0);
  CHECK(session.why_caches_are_copied() == "the next value of 'cache' does not append to it");
}

TEST_CASE("a branch around the cache is followed while the same side is taken") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 4});
  const Var goes_on = g.input("goes on", DType::boolean, {});
  const Var cache = state(g, "cache", DType::f32, {g.symbol("past"), 4});
  const Var all = if_else(
      goes_on, {cache, x}, [](Span<Var> in) { return Vec<Var>{concat(in, 0)}; },
      [](Span<Var> in) { return Vec<Var>{in[1]}; })[0];
  update(cache, all);
  g.output("y", attention(x, all, all));
  const Session session(g);
  Array past(DType::f32, {0, 4});
  unsigned seed = 0;
  for (const bool appends : {false, true, true, false, true}) {
    const Vec<Array> inputs{random_array(DType::f32, {1, 4}, ++seed),
                            Array::of<bool>({}, {appends})};
    const Vec<Array> expected = evaluate(g, {inputs[0], inputs[1], past});
    past = expected[0];
    check_close(session.run(inputs)[0].view(), expected[1].view());
    check_close(session.state().at("cache").view(), past.view(), 0);
    CHECK(session.why_caches_are_copied().empty() == appends);
  }
}

TEST_CASE("what a hidden key holds does not matter in a cache either") {
  const Layer layer{.mask = [](Var ahead) {
    return where(ahead == 0, ahead.graph().scalar(DType::f32, 0), -INFINITY);
  }};
  const Session session(layer.graph());
  const Array poisoned = layer.tokens(20, 0);
  poisoned.set(0, NAN);
  session.run({poisoned});
  const Array x = layer.tokens(1, 1);
  check_close(session.run({x})[0].view(), Session(layer.graph()).run({x})[0].view());
}

TEST_CASE("a full cache is refused, and a step that fails changes nothing") {
  const Layer layer;
  Graph g = layer.graph();
  const Var y(g, g.outputs().back().id);
  g.output("picked", gather(y, g.input("index", DType::i64, {})));
  const Array good = Array::of<Index>({}, {0});
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(g, {.backend = backend, .max_cache_length = 5});
    session.run({layer.tokens(3, 0), good});
    const Session untroubled = session; // NOLINT(performance-*): a copy is another text
    CHECK_THROWS_WITH_AS(session.run({layer.tokens(3, 1), good}),
                         doctest::Contains("the cache is full"), Error);
    CHECK_THROWS_AS(session.run({layer.tokens(2, 2), Array::of<Index>({}, {99})}), Error);
    CHECK_THROWS_AS(session.run({layer.tokens(2, 2)}), Error);
    check_close(session.state().at("keys").view(), untroubled.state().at("keys").view(), 0);
    check_close(session.run({layer.tokens(2, 3), good})[0].view(),
                untroubled.run({layer.tokens(2, 3), good})[0].view(), 0);
  }
}

TEST_CASE("caches are saved, restored and reset, and a copy is another stream") {
  const Layer layer;
  Session session(layer.graph());
  const Weights empty = session.state();
  const Array first = session.run({layer.tokens(4, 0)})[0];
  const Weights saved = session.state();
  const Session copy = session;
  const Array second = session.run({layer.tokens(1, 1)})[0];
  session.run({layer.tokens(1, 2)});
  check_close(copy.run({layer.tokens(1, 1)})[0].view(), second.view(), 0);
  session.set_state(saved);
  check_close(session.run({layer.tokens(1, 1)})[0].view(), second.view(), 0);
  session.reset_state();
  check_close(session.run({layer.tokens(4, 0)})[0].view(), first.view(), 0);
  session.set_state(empty);
  check_close(session.run({layer.tokens(4, 0)})[0].view(), first.view(), 0);
}

TEST_CASE("carry connects any output to an input that it fits") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n")});
  const Var total = g.input("total in", DType::f32, {g.symbol("n")}) + x;
  g.output("total out", total);
  g.output("twice", cast(total * 2, DType::i64));
  const Session session(carry(g, "* out", "* in"));
  session.run({Array::of<float>({2}, {1, 2})});
  CHECK(session.run({Array::of<float>({2}, {10, 20})})[0].get<Index>(1) == 44);

  const auto is_refused = [&](const char* output, const char* input, const char* cause) {
    CHECK_THROWS_WITH_AS(carry(g, output, input), doctest::Contains(cause), Error);
  };
  is_refused("thrice", "x", "no output 'thrice'");
  is_refused("t*", "x*", "no input 'xotal out'");
  is_refused("t*", "x", "in both");
  is_refused("twice", "x", "its next value is int64");
}
