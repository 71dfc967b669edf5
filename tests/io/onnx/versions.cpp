// Corners of the specification that its own tests leave out: old files, new opsets, narrow types.

#include <cmath>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>

#include "models.hpp"

using namespace models;
using Values = std::vector<double>;

namespace {

/// The first output of one node, whose inputs a, b, ... are weights.
Values apply_node(const std::string& type, Index opset, Span<Array> inputs,
                  const std::vector<proto::Attribute>& attributes = {}) {
  proto::Model source = model(graph({}, {node(type, {}, {"y"}, attributes)}), opset);
  for (const Array& input : inputs) {
    Names& names = source.graph.nodes[0].inputs;
    names.emplace_back(1, static_cast<char>('a' + names.size()));
    add_weight(source, names.back(), input);
  }
  return models::run(imported(source), {});
}

proto::Attribute real_attribute(const std::string& name, float value) {
  proto::Attribute made = attribute(name, Kind::f);
  made.f = value;
  return made;
}

Array half_floats(IntSpan shape, double value) {
  const Array array(DType::f16, shape);
  for (Index i = 0; i < array.size(); ++i) array.set(i, value);
  return array;
}

doctest::Approx within(double value, double share) {
  return doctest::Approx(value).epsilon(share).scale(0);
}

} // namespace

TEST_CASE("the highest opset of a domain counts, and the oldest files imply the first") {
  // Softmax takes all the axes from the second on until opset 13, and then only the last.
  proto::Model source =
      model(graph({typed("x", {"1", "2", "2"})}, {node("Softmax", {"x"}, {"y"})}));
  const Array x(DType::f32, {1, 2, 2});
  source.opsets = {{"", 11}, {"ai.onnx", 13}, {"", 12}};
  CHECK(run(imported(source), {x})[0] == 0.5);
  source.opsets.clear();
  source.ir_version = 2;
  CHECK(run(imported(proto::parse_model(serialize(source))), {x})[0] == 0.25);
}

TEST_CASE("placeholders for a size do not tie axes together") {
  for (const char* name : {"?", "*", "-1", "None"}) {
    proto::Model source = model(graph({typed("x", {"n", "n"})}, {node("Neg", {"x"}, {"y"})}));
    source.graph.inputs[0].type.shape = {{{}, name}, {{}, name}};
    CHECK(run(imported(source), {floats({1, 2}).reshaped({1, 2})}) == Values{-1, -2});
  }
}

TEST_CASE("a subgraph may list its initializers as inputs") {
  proto::Graph branch = graph({typed("w", {"1"})}, {node("Neg", {"w"}, {"n"})}, {"n"});
  branch.initializers = {proto::to_tensor("w", floats({3}))};
  const proto::Node choice =
      node("If", {"c"}, {"y"}, {subgraph("then_branch", branch), subgraph("else_branch", branch)});
  CHECK(run(imported(model(graph({typed("c", {}, DType::boolean)}, {choice}), 9)),
            {Array::of<bool>({}, {true})}) == Values{-3});
}

TEST_CASE("a loop's counter has the rank that its body declares") {
  const proto::Graph body =
      graph({typed("i", {"1"}, DType::i64), typed("on", {"1"}, DType::boolean)}, {}, {"on", "i"});
  const Graph loaded =
      imported(model(graph({typed("n", {"1"}, DType::i64)},
                           {node("Loop", {"n", ""}, {"y"}, {subgraph("body", body)})})));
  CHECK(evaluate(loaded, {list({3})})[0].shape() == IntSpan{3, 1});
  CHECK(run(loaded, {list({3})}) == Values{0, 1, 2});
}

TEST_CASE("what tools write beyond the specification is read as they mean it") {
  CHECK(apply_node("Neg", 13, {floats({1})}, {integer("__note", 1)}) == Values{-1});
  CHECK(apply_node("LayerNormalization", 12, {floats({1, 3}), floats({2, 2})},
                   {real_attribute("epsilon", 0)}) == Values{-2, 2});
}

TEST_CASE("empty axes and empty lists of axes") {
  CHECK(apply_node("Hardmax", 13, {floats({})}).empty());
  CHECK(apply_node("MeanVarianceNormalization", 13, {floats({1, 3})}, {integers("axes", {})}) ==
        Values{-1, 1});
}

TEST_CASE("operators as of opsets 24 to 29") {
  const Array a = floats({1, 2, 3, 4});
  CHECK(apply_node("Gemm", 29, {a.reshaped({2, 2, 1}), floats({10, 1}).reshaped({2, 1})},
                   {integer("transA", 1)}) == Values{12, 34});
  CHECK(apply_node("Gemm", 29, {a, a.reshaped({4, 1})}, {integer("transA", 1)}) == Values{30});
  CHECK_FAILS(apply_node("Gemm", 28, {a.reshaped({1, 1, 4}), a.reshaped({4, 1})}), "needs 2 axes");

  const Array image = floats({0, 1, 2, 3, 4, 5, 6, 7}).reshaped({1, 2, 2, 2});
  CHECK(apply_node("SpaceToDepth", 28, {image}, {integer("blocksize", 2)}) ==
        Values{0, 4, 1, 5, 2, 6, 3, 7});
  CHECK(apply_node("SpaceToDepth", 28, {image}, {integer("blocksize", 2), text("mode", "CRD")}) ==
        Values{0, 1, 2, 3, 4, 5, 6, 7});

  CHECK(apply_node("HammingWindow", 28, {list({4})})[0] == within(4.0 / 46, 1e-5));
  CHECK(apply_node("HammingWindow", 29, {list({4})})[0] == within(0.08, 1e-5));
  CHECK(apply_node("MeanVarianceNormalization", 29, {floats({1, 3})},
                   {integers("axes", {0}), real_attribute("epsilon", 1)}) == Values{-0.5, 0.5});
  CHECK(apply_node("SwiGLU", 28, {floats({1}), floats({3})}, {real_attribute("alpha", 2)})[0] ==
        within(3 / (1 + std::exp(-2)), 1e-5));
  CHECK(apply_node("GeGLU", 29, {floats({1}), floats({2})})[0] ==
        within(1 + std::erf(std::sqrt(0.5)), 1e-5));

  // Both scores are zero, so they stay so under the cap, and the mask is added after it.
  const Array keys(DType::f32, {1, 1, 2, 1});
  CHECK(apply_node("Attention", 24,
                   {Array(DType::f32, {1, 1, 1, 1}), keys, floats({0, 1}).reshaped(keys.shape()),
                    floats({0, 3}).reshaped({1, 2})},
                   {real_attribute("softcap", 1)})[0] == within(1 / (1 + std::exp(-3)), 1e-5));
}

TEST_CASE("an operator on float16 neither overflows nor cancels on its way") {
  const Array large = half_floats({1, 1, 1, 1}, 300);
  CHECK(apply_node("LRN", 13, {large}, {integer("size", 1)})[0] ==
        within(300 / std::pow(10, 0.75), 1e-3));
  CHECK(apply_node("GlobalLpPool", 22, {large}) == Values{300});
  CHECK(apply_node("LpPool", 22, {large}, {integers("kernel_shape", {1, 1})}) == Values{300});
  CHECK(apply_node("Elu", 22, {half_floats({1}, -0x1p-13)})[0] == within(-0x1p-13, 1e-3));

  // From a zero state, a GRU gives (1 - update gate) * candidate.
  CHECK(apply_node(
            "GRU", 22,
            {half_floats({1, 1, 1}, 8), half_floats({1, 3, 1}, 1), half_floats({1, 3, 1}, 0)})[0] ==
        within(std::tanh(8) / (1 + std::exp(8)), 2e-3));
}
