// Quantising whole models, and comparing them.
#include <algorithm>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <support/paths.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>
#include <tenon/quantize/quantize.hpp>
#include <tenon/runtime.hpp>
#include <tenon/train/options.hpp>

using namespace tenon;
using doctest::Contains;
using support::random_array;

namespace {

/// A random weight, after which the nodes that follow are named.
Var weight(Graph& g, std::string_view name, IntSpan shape) {
  g.set_origin(name);
  return g.param(name, random_array(DType::f32, shape, static_cast<unsigned>(g.size())));
}

/// Every kind of weight, with extents that are odd and that blocks do not divide.
Graph assorted() {
  Graph g;
  const Var rows = gather(weight(g, "table", {9, 70}), g.input("ids", DType::i64, {2}));
  const Var wide = matmul(rows, weight(g, "right", {70, 36}));
  const Var odd = linear(wide, weight(g, "linear", {45, 36}));
  const Var image = reshape(matmul(odd, weight(g, "odd", {45, 75})), {2, 3, 5, 5});
  const Var small = conv(image, weight(g, "conv", {8, 3, 3, 3}));
  g.output("y", conv_transpose(small, weight(g, "up", {8, 3, 2, 2})));
  return g;
}

Graph residual_network() {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n"), 3, 8, 8});
  const Var ones = g.param("ones", Array::of<float>({4}, {1, 2, 1, 3}));
  const Var stem = conv(x, weight(g, "stem", {4, 3, 3, 3}), {.pad = 1});
  const Var pooled = max_pool(relu(batch_norm(stem, ones, ones, ones, ones)));
  const Var branch = conv(pooled, weight(g, "branch", {4, 4, 3, 3}), ones, {.pad = 1});
  const Var features = mean(relu(branch + pooled), {2, 3});
  g.output("y", linear(features, weight(g, "head", {5, 4})));
  return g;
}

Sample ids() { return {{Array::of<Index>({2}, {8, 3})}}; }
Sample images() { return {{random_array(DType::f32, {6, 3, 8, 8}, 1)}, "images"}; }

Index count(const Graph& graph, const Op& op) {
  Index total = 0;
  for (NodeId id = 0; id < graph.size(); ++id) total += graph[id].is(op) ? 1 : 0;
  return total;
}

} // namespace

TEST_CASE("each format stores every weight, within the error that its steps allow") {
  struct Expected {
    WeightFormat format;
    double step; ///< of weights from -1 to 1
    double most_share_of_bytes;
  };
  for (const auto [format, step, share] : {Expected{WeightFormat::int8, 1.0 / 127, 0.4},
                                           {WeightFormat::int4, 1.0 / 7, 0.3},
                                           {WeightFormat::float16, 0x1p-11, 0.5},
                                           {WeightFormat::bfloat16, 0x1p-8, 0.5}}) {
    QuantizeReport report;
    const Graph small = quantize(assorted(), {.weights = format, .report = &report});
    REQUIRE(report.weights.size() == 6);
    for (const QuantizeReport::Weight& line : report.weights) {
      INFO(line.name, " with steps of ", step);
      CHECK(small.find(line.name) < 0);
      CHECK(static_cast<double>(line.bytes_after) <=
            share * static_cast<double>(line.bytes_before));
      // Uniform errors of up to half a step, against uniform weights of up to 1.
      CHECK(line.error.value_or(1) < 0.6 * step);
    }
    const double error = compare(assorted(), small, {ids()}).outputs[0].relative_error;
    CHECK(error > 0);
    CHECK(error < 2 * step);

    const support::ScratchFolder folder;
    onnx::save(folder.path("small.onnx"), small);
    CHECK(to_text(onnx::load(folder.path("small.onnx"))).view() == to_text(small).view());
    // Without its listing, the file is read as any other tool would read it.
    detail::proto::Model file = detail::proto::read_model(folder.path("small.onnx"));
    CHECK((file.graph.initializers[0].data_type == detail::proto::int4_data_type) ==
          (format == WeightFormat::int4));
    file.metadata.clear();
    const Graph plain = detail::import_model(file, {}).graph;
    CHECK(compare(small, plain, {ids()}).outputs[0].relative_error < 1e-5);
  }
}

TEST_CASE("calibrated activations stay bytes from the input to the last layer") {
  QuantizeReport report;
  const Graph fast = quantize(residual_network(), {.calibration = {images()}, .report = &report});
  CHECK(report.comparison.layers.size() == 3);
  CHECK(report.comparison.outputs[0].relative_error < 0.03);
  const Graph integer = run_passes(fast, {"integer-layers", "default"});
  CHECK(count(integer, ops::quantize) == 1);
  CHECK(count(integer, ops::dequantize) == 1);
  CHECK(count(integer, ops::integer_conv) == 2);
  CHECK(count(integer, ops::quantized_add) == 1);
  CHECK(count(integer, ops::integer_matmul) == 1);
}

TEST_CASE("calibrated weights cannot saturate a pair of products, unless the full range is asked") {
  for (const bool is_full : {false, true}) {
    const Graph fast =
        quantize(residual_network(), {.calibration = {images()}, .uses_full_range = is_full});
    const auto values = fast.weight("branch.quantized").values<std::int8_t>();
    CHECK(std::max<int>(std::ranges::max(values), -std::ranges::min(values)) ==
          (is_full ? 127 : 64));
  }
}

TEST_CASE("the layer that suffers most can stay in floating point") {
  Graph model = assorted();
  // An outlier leaves few steps for the rest of its output's weights, and meets only zeros.
  for (Index column = 0; column < 36; ++column) model.weight("right").set(column, 300);
  for (Index row = 0; row < 9; ++row) model.weight("table").set(row * 70, 0);
  QuantizeReport report;
  const Graph small =
      quantize(model, {.samples = {ids()}, .keep = {"up"}, .keep_worst = 1, .report = &report});
  for (const QuantizeReport::Weight& line : report.weights)
    CHECK((small.find(line.name) >= 0) == (line.name == "right" || line.name == "up"));
  CHECK(report.comparison.outputs[0].relative_error < 0.02);
  CHECK_THROWS_WITH(quantize(model, {.keep = {"down"}}), Contains("no layer has a weight 'down'"));
}

TEST_CASE("weights that a format cannot hold are left, and channels of zeros stay zero") {
  Graph model = assorted();
  model.weight("odd").set(0, 1e6);
  model.weight("up").set(0, std::nan(""));
  for (Index i = 0; i < 27; ++i) model.weight("conv").set(i, 0);
  const Graph half = quantize(model, {.weights = WeightFormat::float16});
  CHECK(half.find("odd") >= 0);
  CHECK(half.find("up") >= 0);
  const Graph bytes = quantize(model);
  CHECK(bytes.weight("conv.quantized").get<int>(0) == 0);
  CHECK(bytes.weight("conv.scale").get<double>(0) > 0);
  CHECK(to_text(quantize(bytes)).view() == to_text(bytes).view());
}

TEST_CASE("calibration data that is not finite or does not fit is refused by name") {
  const auto calibrate = [](const Sample& sample) {
    quantize(residual_network(), {.calibration = {images(), sample}});
  };
  const Sample spoilt{{random_array(DType::f32, {1, 3, 8, 8}, 2)}, "spoilt"};
  spoilt.inputs[0].set(5, std::nan(""));
  CHECK_THROWS_WITH(calibrate(spoilt), Contains("spoilt: input 'x' has NaN at element 5"));
  spoilt.inputs[0].set(5, 3e38);
  CHECK_THROWS_WITH(calibrate(spoilt), Contains("NaN or infinite"));
  CHECK_THROWS_WITH(calibrate({{Array(DType::f32, {1, 3, 8, 9})}}),
                    Contains("sample 1: input 'x'"));
  CHECK_THROWS_WITH(calibrate({{Array(DType::f32, {0, 3, 8, 8})}}), Contains("'x' is empty"));
}

TEST_CASE("compare pairs layers by name, and inputs and outputs in any order") {
  const auto model = [](bool is_second) {
    Graph g;
    if (is_second) g.input("unused", DType::i64, {});
    const Var x = g.input("x", DType::f32, {1, 2});
    if (!is_second) g.input("unused", DType::i64, {});
    g.set_origin("layer");
    const Var y =
        matmul(x, g.param("w", Array::of<float>({2, 2}, {3, 0, 0, is_second ? 3.F : 4.F})));
    g.set_origin("root");
    const Var root = sqrt(y - 3.5);
    if (is_second) g.output("root", root);
    g.output("y", y);
    if (!is_second) g.output("root", root);
    return g;
  };
  const Sample ones{{Array::of<float>({1, 2}, {1, 1}), Array(DType::i64, {})}};
  const Comparison apart = compare(model(false), model(true), {ones});
  REQUIRE(apart.layers.size() == 1);
  CHECK(apart.layers[0].name == "layer");
  CHECK(apart.layers[0].relative_error == doctest::Approx(1.0 / 5)); // [3, 4] against [3, 3]
  CHECK(apart.outputs[0].largest_error == 1);
  CHECK(std::isinf(apart.outputs[1].relative_error));
  CHECK(compare(model(true), model(true), {{{ones.inputs[1], ones.inputs[0]}}})
            .outputs[0]
            .relative_error == 0);
}

TEST_CASE("quantising makes no parameter of a scale or of a buffer") {
  Graph g = assorted();
  g.note_weight(detail::note::buffer, "right");
  CHECK(trainable_weights(quantize(g, {.weights = WeightFormat::int8})).empty());
  const auto names = trainable_weights(quantize(g, {.weights = WeightFormat::float16}));
  CHECK(std::ranges::count(names, "linear.quantized") == 1);
  CHECK(std::ranges::count(names, "right.quantized") == 0);
}
