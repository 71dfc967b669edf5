// What holds of every pass, on seeded random graphs.
#include <string>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <support/random_graph.hpp>
#include <tenon/io/onnx/parse.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/io/onnx/serialize.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/rewrite/passes.hpp>

using namespace support;

namespace {

std::string text_of(const Graph& graph) { return std::string(to_text(graph).view()); }
std::string bytes_of(const Graph& graph) {
  return detail::proto::serialize(detail::export_model(graph));
}

RandomGraph sample(unsigned seed) { return random_graph(seed, {.has_symbols = seed % 3 == 0}); }

void check_same_results(const RandomGraph& original, const Graph& changed) {
  const Vec<Array> expected = evaluate(original.graph, original.inputs);
  const Vec<Array> actual = evaluate(changed, original.inputs);
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < expected.size(); ++i)
    check_close(actual[i].view(), expected[i].view(), original.tolerance);
}

constexpr RewriteOptions verified{.verifies = true};

} // namespace

TEST_CASE("the default pipeline keeps results, and twice equals once") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    const Graph once = optimize(original.graph, verified);
    INFO("became\n", text_of(once));
    check_same_results(original, once);
    const Graph twice = optimize(once, verified);
    REQUIRE(text_of(twice) == text_of(once));
    REQUIRE((bytes_of(twice) == bytes_of(once)));
  }
}

TEST_CASE("passes run in any order, and each changes nothing the second time") {
  for (unsigned seed = 1000; seed < 1200; ++seed) {
    const RandomGraph original = sample(seed);
    std::mt19937 random(seed);
    Graph graph = original.graph;
    for (int i = 0; i < 6; ++i) {
      const Pass& pass = passes()[static_cast<Index>(random()) % passes().size()];
      INFO("seed ", seed, ", ", std::string(pass.name), " on\n", text_of(graph));
      graph = run_pass(graph, pass, verified);
      const Graph again = run_pass(graph, pass, verified);
      REQUIRE(text_of(again) == text_of(graph));
      REQUIRE((bytes_of(again) == bytes_of(graph)));
    }
    INFO("seed ", seed, ":\n", text_of(original.graph), "became\n", text_of(graph));
    check_same_results(original, graph);
  }
}

TEST_CASE("with inexact rules off, results are the same to the last bit") {
  for (unsigned seed = 2000; seed < 2150; ++seed) {
    RandomGraph original = sample(seed);
    original.tolerance = 0;
    INFO("seed ", seed, ":\n", text_of(original.graph));
    check_same_results(original, optimize(original.graph, {.may_change_rounding = false,
                                                           .may_change_special_values = false}));
  }
}

TEST_CASE("save, load and save gives the same bytes, before and after optimising") {
  for (unsigned seed = 3000; seed < 3100; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    for (const Graph& graph : {original.graph, optimize(original.graph)}) {
      const std::string saved = bytes_of(graph);
      const std::optional<Graph> loaded = detail::restore_saved(detail::proto::parse_model(saved));
      REQUIRE(loaded.has_value());
      REQUIRE(text_of(*loaded) == text_of(graph));
      REQUIRE((bytes_of(*loaded) == saved));
    }
  }
}
