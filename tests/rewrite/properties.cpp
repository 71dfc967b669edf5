// What holds of every pass, on seeded random graphs and on whole models.
#include <filesystem>

#include <support/hazards.hpp>
#include <support/paths.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include "../../examples/resnet18/resnet18.hpp"
#include "examples.hpp"

using namespace support;

namespace {

std::string bytes_of(const Graph& graph) {
  return detail::proto::serialize(detail::export_model(graph));
}

RandomGraph sample(unsigned seed) {
  return random_graph(first_seed() + seed, {.has_symbols = seed % 3 == 0});
}

void check_same_results(const RandomGraph& original, const Graph& changed) {
  Expectation(original.graph, original.inputs).check(evaluate(changed, original.inputs));
}

constexpr RewriteOptions verified{.verifies = true};

/// Runs `pass`, and checks that running it again changes nothing.
Graph run_twice(const Graph& graph, const Pass& pass) {
  INFO(std::string(pass.name));
  Graph once = run_pass(graph, pass, verified);
  const Graph twice = run_pass(once, pass, verified);
  REQUIRE(text_of(twice) == text_of(once));
  REQUIRE((bytes_of(twice) == bytes_of(once)));
  return once;
}

Graph run_random_passes(Graph graph, unsigned seed, int count) {
  std::mt19937 random(seed);
  for (int i = 0; i < count; ++i)
    graph = run_twice(graph, passes()[static_cast<Index>(random()) % passes().size()]);
  return graph;
}

void check_round_trip(const Graph& graph) {
  const std::string saved = bytes_of(graph);
  const detail::proto::Model model = detail::proto::parse_model(saved);
  REQUIRE(detail::restore_saved(model).has_value());
  const Graph loaded = detail::import_model(model).graph;
  REQUIRE(text_of(loaded) == text_of(graph));
  REQUIRE((bytes_of(loaded) == saved));
}

RandomGraph load_case(const std::filesystem::path& folder) {
  RandomGraph loaded{onnx::load(folder / "model.onnx"), {}};
  for (Index i = 0; i < loaded.graph.inputs().size(); ++i)
    loaded.inputs.push_back(to_array(
        detail::proto::read_tensor(folder / "test_data_set_0" / detail::join("input_", i, ".pb"))));
  return loaded;
}

} // namespace

TEST_CASE("the default pipeline keeps results, and twice equals once") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    const Graph optimized = run_twice(original.graph, find_pass("default"));
    INFO("became\n", text_of(optimized));
    check_same_results(original, optimized);
  }
}

TEST_CASE("passes run in any order, and each changes nothing the second time") {
  for (unsigned seed = 1000; seed < 1200; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    const Graph changed = run_random_passes(original.graph, seed, 6);
    INFO("became\n", text_of(changed));
    check_same_results(original, changed);
  }
}

TEST_CASE("with inexact rules off, results are the same to the last bit") {
  for (unsigned seed = 2000; seed < 2150; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    const Vec<Array> inputs = with_hazards(original.graph, original.inputs, seed);
    check_within(original.graph, optimize(original.graph, {.may_change_rounding = false}), inputs,
                 0);
  }
}

TEST_CASE("save, load and save gives the same bytes, before and after optimising") {
  for (unsigned seed = 3000; seed < 3100; ++seed) {
    const RandomGraph original = sample(seed);
    INFO("seed ", seed, ":\n", text_of(original.graph));
    check_round_trip(original.graph);
    check_round_trip(optimize(original.graph));
  }
}

TEST_CASE("the same holds of the stored cases") {
  unsigned count = 0;
  for (const char* root : {"tests/cases", "tests/io/onnx/cases"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(source_path(root))) {
      if (file.path().filename() != "model.onnx") continue;
      INFO(file.path().string());
      const RandomGraph original = load_case(file.path().parent_path());
      for (const Graph& changed : {run_twice(original.graph, find_pass("default")),
                                   run_random_passes(original.graph, ++count, 6)}) {
        check_within(original.graph, changed, original.inputs, 1e-5);
        check_round_trip(changed);
      }
    }
  }
  CHECK(count > 30);
}

TEST_CASE("the same holds of ResNet-18") {
  Graph graph = example::resnet18;
  for (const NodeId id : graph.params()) {
    const Node& node = graph[id];
    const Array value = random_array(DType::f32, node.shape, static_cast<unsigned>(id));
    const auto fan_in = static_cast<float>(detail::product(node.shape.from(1)));
    for (float& element : value.values<float>())
      element = node.name.ends_with("var") ? element + 1.5F : element * std::sqrt(3 / fan_in);
    graph.set_weight(node.name, value);
  }
  const Graph optimized = run_twice(run_random_passes(graph, 1, 3), find_pass("default"));
  check_round_trip(optimized);
  CHECK(work_of(optimized).find("batch_norm") == std::string::npos);
  CHECK(optimized.params().size() == 2 * 21);
  CHECK(optimized.weight("layer4.1.conv2.weight.folded").shape() == IntSpan{512, 512, 3, 3});

  const Array image = random_array(DType::f32, {1, 3, 224, 224}, 0);
  const Session unfolded(graph, {.rewrites = {.may_change_rounding = false}});
  check_close(Session(optimized).run({image})[0].view(), unfolded.run({image})[0].view(), 1e-4);
}
