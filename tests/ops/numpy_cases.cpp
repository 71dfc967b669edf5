// Linear algebra and NumPy's vocabulary, against NumPy's values and PyTorch's gradients.
#include "numpy_cases.hpp"

#include <tenon/grad.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/messages.hpp>

#include "support/arrays.hpp"
#include "support/paths.hpp"

using namespace numpy_cases;

namespace {

/// As the file's standard operators say it, without the listing that Tenon would read instead.
Graph through_onnx(const Graph& graph) {
  detail::proto::Model model = detail::export_model(graph);
  model.metadata.clear();
  return detail::import_model(model, {}).graph;
}

void check_case(const Weights& arrays, const std::string& name, DType dtype, bool has_open_sizes) {
  INFO(name, " in ", std::string(name_of(dtype)), has_open_sizes ? ", of open sizes" : "");
  Vec<Array> inputs = numbered(arrays, name + "/x");
  Graph graph = graph_of(name, inputs, dtype, has_open_sizes);
  Vec<Array> expected{arrays.at(name + "/y")};
  if (arrays.contains(name + "/dy")) {
    graph = vjp(graph, {"@inputs"});
    inputs.push_back(arrays.at(name + "/dy"));
    expected.append(numbered(arrays, name + "/dx"));
  }
  const double tolerance = dtype == DType::f32 ? 1e-3 : name.ends_with("hilbert") ? 1e-6 : 1e-11;
  for (const Vec<Array>& results :
       {evaluate(graph, inputs), Session(graph).run(inputs), evaluate(through_onnx(graph), inputs)})
    for (Index i = 0; i < expected.size(); ++i)
      support::check_close(results[i].view(), expected[i].view(), tolerance);
}

} // namespace

TEST_CASE("the reference, the kernels and saved files agree with NumPy and PyTorch") {
  const Weights arrays =
      load_weights(support::source_path("tests/ops/data/numpy_cases.safetensors"));
  Index count = 0;
  for (const auto& [key, array] : arrays) {
    if (!key.ends_with("/y")) continue;
    const std::string name = key.substr(0, key.size() - 2);
    ++count;
    check_case(arrays, name, DType::f64, false);
    if (!name.ends_with("hilbert")) check_case(arrays, name, DType::f32, false);
    // These need some of their extents fixed.
    if (!name.ends_with("wide") && name != "cross" && name != "causal_attention")
      check_case(arrays, name, DType::f64, true);
  }
  CHECK(count > std::ssize(functions));
}

TEST_CASE("matrices without elements, and in 16 bits") {
  Graph g;
  const Var none = g.input("none", DType::f32, {2, 0, 0});
  const Var half = cast(g.input("a", DType::f32, {2, 2}), DType::f16);
  for (const Var result :
       {det(none), eigh(none).vectors, qr(none).r, solve(none, none), inverse(half)})
    g.output(Text("y", g.outputs().size()), result);
  const Vec<Array> results =
      Session(g).run({Array(DType::f32, {2, 0, 0}), Array::of<float>({2, 2}, {0, 2, 4, 0})});
  CHECK(results[0].get<float>(1) == 1);
  CHECK(results[1].shape() == IntSpan{2, 0, 0});
  CHECK(results[4].dtype() == DType::f16);
  CHECK(results[4].get<float>(1) == 0.25F);
}

TEST_CASE("operands that do not fit are refused with the cause") {
  using doctest::Contains;
  Graph g;
  const Var tall = g.input("tall", DType::f32, {3, 2});
  const Var square = g.input("square", DType::f32, {2, 2});
  CHECK_THROWS_WITH(inverse(tall), Contains("needs square matrices"));
  CHECK_THROWS_WITH(solve(square, tall), Contains("inner extents differ"));
  CHECK_THROWS_WITH(solve(square, cast(square, DType::f16)), Contains("element types differ"));
  CHECK_THROWS_WITH(det(cast(square, DType::i32)), Contains("needs floating-point"));
  CHECK_THROWS_WITH(cross(tall, tall), Contains("vectors of 3"));
  CHECK_THROWS_WITH(split(tall, 0, {2}), Contains("do not fill the axis"));
  CHECK_THROWS_WITH(einsum("ij,ik", {tall, square}), Contains("extents of one label differ"));
  CHECK_THROWS_WITH(einsum("ij->k", {tall}), Contains("in no term"));
  CHECK_THROWS_WITH(einsum("ij,j", {tall}), Contains("one term an operand"));
}
