// Kinks, ties, the derived modes, custom operators and errors. Expected slopes are PyTorch's, or
// worked out by hand.
#include <filesystem>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>

#include "cases.hpp"
#include "support/paths.hpp"

using namespace cases;
using Floats = std::vector<float>;

namespace {

Index count_of(const Graph& graph, const Op& op) {
  Index count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) count += graph[id].is(op) ? 1 : 0;
  return count;
}

constexpr Op cube_without_derivative{
    .name = "cube",
    .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
    .reference =
        [](const Call& call) {
          for (Index i = 0; i < call.results[0].size(); ++i)
            call.results[0].set(i, std::pow(call.operands[0].get<double>(i), 3));
        }};

template <int Factor>
constexpr Op cube{.name = "cube",
                  .infer = cube_without_derivative.infer,
                  .reference = cube_without_derivative.reference,
                  .derivative = [](Backward& step) {
                    step.give(0, step.gradient() * (step.operand(0) * step.operand(0) * Factor));
                  }};

} // namespace

TEST_CASE("the gradient cases") {
  for (const auto& entry :
       std::filesystem::directory_iterator(support::source_path("tests/cases/gradients"))) {
    const std::string folder = entry.path();
    INFO(folder);
    const auto read = [&](const char* kind, Index i) {
      return detail::proto::to_array(detail::proto::read_tensor(
          detail::join(folder, "/test_data_set_0/", kind, '_', i, ".pb")));
    };
    const Graph backward = grad(onnx::load(folder + "/model.onnx"), {"@inputs", "@params"});
    Vec<Array> inputs;
    while (inputs.size() < backward.inputs().size()) inputs.push_back(read("input", inputs.size()));
    const Vec<Array> results = Session(backward).run(inputs);
    support::check_close(results[0].view(), read("output", 0).view());
    for (Index i = 1; i < results.size(); ++i)
      support::check_close(results[i].view(), read("gradient", i - 1).view());
  }
}

TEST_CASE("kinks and ties") {
  CHECK(slopes({-1, 0, 1}, [](Var x) { return relu(x); }) == Floats{0, 0, 1});
  CHECK(slopes({-1, 0, 1}, [](Var x) { return abs(x); }) == Floats{-1, 0, 1});
  CHECK(slopes({0, 3, 6}, [](Var x) { return clip(x, 0, 6); }) == Floats{0, 1, 0});
  CHECK(slopes({-3, 0, 3}, [](Var x) { return hard_swish(x); }) == Floats{0, 0.5, 1});
  CHECK(slopes({-1, 0, 1}, [](Var x) { return max(x, 0); }) == Floats{0, 0.5, 1});
  CHECK(slopes({0, 3, 6}, [](Var x) { return min(max(x, 0), 6); }) == Floats{0.5, 1, 0.5});
  CHECK(slopes({2, 1, 2}, [](Var x) { return amax(x); }) == Floats{0.5, 0, 0.5});
  CHECK(slopes({0, 2}, [](Var x) { return pow(x, 0); }) == Floats{0, 0});
  CHECK(slopes({0, 2}, [](Var x) { return pow(0, x); }) == Floats{0, 0});
  CHECK(slopes({0, 0}, [](Var x) { return sqrt(sum(x * x)); }) == Floats{0, 0});
  CHECK(slopes({0, 2}, [](Var x) { return sqrt(sum(x * x)); }) == Floats{0, 1});
  CHECK(slopes({0, 0}, [](Var x) { return pow(sum(pow(abs(x), 3)), 1. / 3); }) == Floats{0, 0});
  CHECK(std::isinf(slopes({0}, [](Var x) { return sqrt(x); })[0]));
  CHECK(slopes({5, 5, 5, 1}, [](Var x) {
          return max_pool(reshape(x, {1, 1, 4}), {.window = 2, .stride = 1});
        }) == Floats{1, 1, 1, 0});
}

TEST_CASE("saturated activations have finite gradients") {
  for (const Op* op : {&ops::sigmoid, &ops::tanh, &ops::erf})
    CHECK(slopes({-1e30F, -200, 200, 1e30F}, [&](Var x) { return x.graph().add(*op, {x}); }) ==
          Floats{0, 0, 0, 0});
  for (const Op* op : {&ops::softplus, &ops::silu, &ops::gelu, &ops::gelu_tanh, &ops::hard_swish}) {
    INFO(op->name);
    CHECK(slopes({-1e30F, -200, 200, 1e30F}, [&](Var x) { return x.graph().add(*op, {x}); }) ==
          Floats{0, 0, 1, 1});
  }
  CHECK(slopes({-200, 200}, [](Var x) { return 1 / (1 + exp(-x)); }) == Floats{0, 0});
  CHECK(slopes({-1e4, 1e4}, [](Var x) { return log_softmax(x); }) == Floats{1, -1});
}

TEST_CASE("a gradient passes through casts, in its operand's type") {
  CHECK(slopes({1, 3}, [](Var x) { return cast(x, DType::f64) * cast(x, DType::f64); }) ==
        Floats{2, 6});
  CHECK(slopes({1, 3}, [](Var x) { return cast(cast(x, DType::i32), DType::f32) * x; }) ==
        Floats{1, 3});
  // The slopes of x / sqrt(mean(x * x)), summed, at (3, 4).
  const Floats halves = slopes(
      {3, 4}, [](Var x) { return rms_norm(cast(x, DType::f16), x.graph().scalar(DType::f16, 1)); });
  CHECK(halves[0] == doctest::Approx(0.04525).epsilon(0.002));
  CHECK(halves[1] == doctest::Approx(-0.03394).epsilon(0.002));
}

TEST_CASE("what is frozen costs nothing, and what is unused has zeros") {
  Case t(0);
  const Var hidden = relu(conv(t.input({1, 2, 6, 6}), t.weight({2, 2, 3, 3})));
  t.graph.output("y", conv(hidden, t.weight({2, 2, 3, 3})));
  t.weight({2});
  const Graph last = grad(t.graph, {"w1", "w2"});
  CHECK(count_of(last, ops::conv_weight_gradient) == 1);
  CHECK(count_of(last, ops::conv_transpose) == 0);
  CHECK(last.outputs()[2].name.view() == "w2.grad");
  support::check_close(evaluate(last, t.inputs)[2].view(), Array(DType::f64, {2}).view(), 0);
  CHECK(count_of(grad(t.graph, {"@inputs"}), ops::conv_weight_gradient) == 0);
}

TEST_CASE("a weight that happens to be 0 or 1 has its gradient, and can still be replaced") {
  Graph graph;
  const Var scaled = graph.input("x", DType::f32, {2}) * graph.param("one", init::constant({1}, 1));
  graph.output("y", scaled + graph.param("zero", init::constant({}, 0)));
  const Array at = Array::of<float>({2}, {3, 4});
  const Vec<Array> results = Session(grad(graph, {"@params"})).run({at});
  CHECK(results[1].get<float>(0) == 7);
  CHECK(results[2].get<float>(0) == 2);

  Graph by_input = grad(graph, {"x"});
  by_input.set_weight("one", init::constant({1}, 5));
  CHECK(Session(by_input).run({at})[1].get<float>(0) == 5);
}

TEST_CASE("Hessian-vector products, and gradients of gradients") {
  Graph graph;
  const Var x = graph.input("x", DType::f64, {2});
  const Var y = graph.input("y", DType::f64, {});
  graph.output("f", x * x * x * y);
  const Array at = Array::of<double>({2}, {1, 2});
  const Array five = Array::of<double>({}, {5});
  const Vec<Array> results =
      evaluate(hvp(graph, {"x", "y"}),
               {at, five, Array::of<double>({2}, {1, -1}), Array::of<double>({}, {2})});
  // 6xy v + 3x^2 w, and the sum of 3x^2 v.
  support::check_close(results[3].view(), Array::of<double>({2}, {36, -36}).view());
  support::check_close(results[4].view(), Array::of<double>({}, {-9}).view());
  CHECK(grad(grad(graph, {"x"}), {"x"}).outputs()[2].name.view() == "x.grad2");
}

TEST_CASE("the Jacobian of a linear map is its matrix, however it is built") {
  const Index sizes[][2] = {{2, 3}, {3, 2}, {260, 257}, {257, 260}, {1030, 1031}};
  for (const auto& [rows, columns] : sizes) {
    for (const bool has_symbols : {false, true}) {
      Case t(1, has_symbols);
      const Var matrix = t.weight({rows, columns});
      t.graph.output("y", matmul(matrix, t.input({columns})));
      support::check_close(Session(jacobian(t.graph, {"x0"})).run(t.inputs)[1].view(),
                           t.graph.weight("w0").view());
    }
  }
}

TEST_CASE("a Jacobian's graph does not grow with its directions") {
  const auto size_for = [](Index rows) {
    Case t(0);
    const Var hidden = tanh(linear(t.input({17}), t.weight({9, 17})));
    t.graph.output("y", tanh(linear(hidden, t.weight({rows, 9}))));
    return jacobian(t.graph, {"x0"}).size();
  };
  CHECK(size_for(3) == size_for(7));
}

TEST_CASE("a custom operator brings its own derivative, which the checker checks") {
  Case right(0);
  right.graph.output("y", right.graph.add(cube<3>, {right.input({5})}));
  CHECK(check_gradients(right.graph, right.inputs, {"x0"}).passed);
  CHECK(slopes({2}, [](Var x) { return gradients(x.graph().add(cube<3>, {x}), {x})[0]; }) ==
        Floats{12});

  const Array matrix = Session(jacobian(right.graph, {"x0"})).run(right.inputs)[1];
  for (Index i = 0; i < matrix.size(); ++i) {
    const auto x = right.inputs[0].get<double>(i / 5);
    CHECK(matrix.get<double>(i) == doctest::Approx(i % 6 == 0 ? 3 * x * x : 0));
  }

  Case wrong(0);
  wrong.graph.output("y", wrong.graph.add(cube<2>, {wrong.input({5})}));
  const GradientCheck check = check_gradients(wrong.graph, wrong.inputs, {"x0"});
  CHECK_FALSE(check.passed);
  CHECK(check.description.find("of 'x0' has the gradient") != std::string::npos);
}

TEST_CASE("errors name their cause") {
  Case t(0);
  const Var x = t.input({3});
  t.indices({1}, 3);
  t.graph.set_origin("layer 7");
  t.graph.output("y", t.graph.add(cube_without_derivative, {x}) * t.weight({3}));
  CHECK_THROWS_WITH_AS(grad(t.graph, {"x0"}),
                       "an operator has no derivative: cube: float64[3] at 'layer 7'", Error);
  CHECK(grad(t.graph, {"w0"}).outputs().size() == 2);
  CHECK_THROWS_WITH_AS(grad(t.graph, {"z"}),
                       "cannot differentiate by 'z': it is not an input or a weight", Error);
  CHECK_THROWS_WITH_AS(grad(t.graph, {"x1"}),
                       "cannot differentiate by 'x1': it is not floating-point", Error);

  Case whole(0);
  whole.graph.output("best", argmax(whole.input({3})));
  CHECK_THROWS_WITH_AS(grad(whole.graph, {"x0"}),
                       "the first output, 'best', is int64 and has no gradient", Error);
  CHECK_THROWS_WITH_AS(grad(whole.graph, {"@params"}),
                       "there is no floating-point input or weight to differentiate by", Error);
}
