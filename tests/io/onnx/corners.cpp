// Composed operators at NaN, in 16 bits, at ties and at singular points. Expected values are worked
// out by hand, or in exact or double arithmetic.

#include <cmath>
#include <limits>

#include <tenon/io/onnx/convert.hpp>
#include <tenon/runtime.hpp>
#include <tenon/train.hpp>

#include "models.hpp"

using namespace models;
using Values = std::vector<double>;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double hole = std::numeric_limits<double>::quiet_NaN();

/// `values` are repeated to fill the shape.
Array tensor(IntSpan shape, const Values& values, DType dtype = DType::f32) {
  const Array array(dtype, shape);
  for (Index i = 0; i < array.size(); ++i)
    array.set(i, values[static_cast<std::size_t>(i) % values.size()]);
  return array;
}
Array halves(IntSpan shape, const Values& values) { return tensor(shape, values, DType::f16); }

/// Each element is judged against its own size, on the reference loops and on the kernels.
void check_last_output(const Graph& graph, Span<Array> inputs, const Values& expected) {
  for (const Backend backend : {Backend::reference, Backend::kernels}) {
    const Array actual = Session(graph, {.backend = backend}).run(inputs).back();
    const double tolerance = actual.dtype() == DType::f16 ? 1e-3 : 2e-5;
    REQUIRE(actual.size() == std::ssize(expected));
    Index i = 0;
    for (const double wanted : expected) {
      const auto got = actual.get<double>(i++);
      const bool is_close =
          std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * std::abs(wanted);
      CHECK_MESSAGE((is_close || got == wanted || (std::isnan(got) && std::isnan(wanted))),
                    "element ", i - 1, " is ", got, " but should be ", wanted);
    }
  }
}

/// A model of one node. An operand without a value is omitted.
struct Single {
  Single(const std::string& type, Span<Array> operands,
         const std::vector<proto::Attribute>& attributes = {}, Index opset = 24) {
    proto::Graph body = graph({}, {node(type, {}, {"y"}, attributes)});
    for (const Array& operand : operands) {
      Names& names = body.nodes[0].inputs;
      names.push_back(operand.has_value() ? detail::join('x', names.size()) : "");
      if (!operand.has_value()) continue;
      Names shape;
      for (const Index extent : operand.shape()) shape.push_back(std::to_string(extent));
      body.inputs.push_back(typed(names.back(), shape, operand.dtype()));
      inputs.push_back(operand);
    }
    loaded = imported(model(body, opset));
  }

  void gives(const Values& expected) const { check_last_output(loaded, inputs, expected); }
  void has_slopes(std::string_view by, const Values& expected) const {
    check_last_output(grad(loaded, {by}), inputs, expected);
  }

  Graph loaded;
  Vec<Array> inputs;
};

const proto::Attribute at_corners = text("coordinate_transformation_mode", "align_corners");

} // namespace

TEST_CASE("Resize decides ties as exact arithmetic does") {
  for (const auto& [before, after] :
       {std::pair<Index, Index>{28, 16}, {14, 39}, {26, 22}, {6, 45}}) {
    Values ramp;
    Values up;
    Values down;
    for (Index i = 0; i < before; ++i) ramp.push_back(static_cast<double>(i));
    for (Index i = 0; i < after; ++i) {
      up.push_back(ramp[static_cast<std::size_t>((2 * i + 1) * before / (2 * after))]);
      down.push_back(ramp[static_cast<std::size_t>(((2 * i + 1) * before - 1) / (2 * after))]);
    }
    const Vec<Array> operands{tensor({before}, ramp), {}, {}, list({after})};
    Single("Resize", operands, {text("nearest_mode", "round_prefer_ceil")}).gives(up);
    Single("Resize", operands, {text("coordinate_transformation_mode", "half_pixel_symmetric")})
        .gives(down);
  }
}

TEST_CASE("an element with no weight spreads neither NaN nor infinity") {
  const Array line = tensor({4}, {1, inf, 3, hole});
  Single("Resize", {line, {}, {}, list({7})}, {text("mode", "linear"), at_corners})
      .gives({1, inf, inf, inf, 3, hole, hole});
  Single("Resize", {tensor({9}, {2, 2, 2, 2, 2, 2, 2, hole, 2}), {}, {}, list({3})},
         {text("mode", "linear"), integer("antialias", 1)})
      .gives({2, 2, hole});
  const Array grid = tensor({1, 5, 1}, {-0.75, -0.25, 0.25, -inf, 3e38});
  for (const char* mode : {"nearest", "linear", "cubic"})
    Single("GridSample", {line.reshaped({1, 1, 4}), grid}, {text("mode", mode)})
        .gives({1, inf, 3, 0, 0});
  Single("RoiAlign", {tensor({1, 1, 2, 2}, {inf}), tensor({1, 4}, {-9, -9, -5, -5}), list({0})})
      .gives({0});
}

TEST_CASE("normalisations keep their precision far from zero") {
  // The mean, 30000 + 1/3, is not a float32.
  const Array x = tensor({1, 1, 3}, {30000, 30000, 30001});
  const double low = -1 / std::sqrt(2 + 9e-5);
  const Array one = floats({1});
  const Array zero = floats({0});
  Single("LayerNormalization", {x, floats({1, 1, 1})}).gives({low, low, -2 * low});
  Single("InstanceNormalization", {x, one, zero}).gives({low, low, -2 * low});
  Single("MeanVarianceNormalization", {x}, {integers("axes", {2})})
      .gives({-std::sqrt(0.5), -std::sqrt(0.5), std::sqrt(2)});
  Single("BatchNormalization", {x, one, one, floats({30000}), zero})
      .gives({1, 1, 1 + std::sqrt(1e5)});

  // Rows that lie across the memory have a kernel of their own.
  constexpr Index rows = 40;
  Graph across;
  const Var ones = across.param("ones", floats({1, 1, 1}));
  across.output("y",
                layer_norm(transpose(across.input("x", DType::f32, {3, rows})), ones, ones - 1));
  Values planes(2 * rows, 30000);
  planes.resize(3 * rows, 30001);
  Values expected;
  for (Index i = 0; i < rows; ++i) expected.insert(expected.end(), {low, low, -2 * low});
  check_last_output(across, {tensor({3, rows}, planes)}, expected);
}

TEST_CASE("results near zero do not vanish") {
  const double tiny = std::exp(-20);
  const Single loss("SoftmaxCrossEntropyLoss", {tensor({1, 2}, {20, 0}), list({0})});
  loss.gives({tiny});
  loss.has_slopes("x0", {-tiny, tiny});
  Single("LogSoftmax", {tensor({2, 2}, {20, -inf, 0, 0})}, {integer("axis", 0)})
      .gives({-tiny, -inf, -20, 0});
  Single("ReduceLogSumExp", {tensor({4, 2}, {0, -20, -inf, -inf, inf, 0, 0, 0})},
         {integers("axes", {1})}, 13)
      .gives({tiny, -inf, inf, std::log(2)});
  const Single unit("Elu", {tensor({4}, {-1e-9, -0.005, -30, -inf})});
  unit.gives({-1e-9, std::expm1(-0.005), -1, -1});
  unit.has_slopes("x0", {1, std::exp(-0.005), std::exp(-30), 0});
}

TEST_CASE("16-bit floats are rounded once") {
  const Array large = halves({1}, {60000});
  const Array offset = halves({1}, {-60000});
  Single("Mean", {large, large}).gives({60000});
  Single("Gemm", {halves({1, 1}, {300}), halves({1, 1}, {300}), offset}).gives({30000});
  for (const char* type : {"Conv", "ConvTranspose"})
    Single(type, {halves({1, 1, 1}, {300}), halves({1, 1, 1}, {300}), offset}).gives({30000});
  Single("LpNormalization", {halves({4}, {60000})}).gives({0.5, 0.5, 0.5, 0.5});
  Single("ReduceSumSquare", {halves({4096}, {0x1p-13})}).gives({0x1p-14});
  const Array many_zeros(DType::i64, {4096});
  Single("NegativeLogLikelihoodLoss", {halves({4096, 1}, {-100}), many_zeros}).gives({100});
  Single("Gather", {large, many_zeros}).has_slopes("x0", {4096});
  Single("Sigmoid", {halves({1}, {8})})
      .has_slopes("x0", {std::exp(8) / std::pow(1 + std::exp(8), 2)});
  Single("Asinh", {halves({1}, {300})}).has_slopes("x0", {1. / 300});
}

TEST_CASE("Tenon's own losses in 16 bits, and with a class ruled out") {
  const auto check = [](Var (*loss)(Var, Var), const Array& a, const Array& b, double expected) {
    Graph both;
    const Var first = both.input("a", a.dtype(), a.shape());
    both.output("y", loss(first, both.input("b", b.dtype(), b.shape())));
    check_last_output(both, {a, b}, {expected});
  };
  check(mean_squared_error, halves({4}, {300, 0, 0, 0}), halves({4}, {0}), 22500);
  check(cross_entropy, tensor({1, 3}, {20, 0, -inf}), tensor({1, 3}, {1, 0, 0}), std::exp(-20));
}

TEST_CASE("gradients at singular points") {
  Single("Det", {tensor({2, 2}, {0, 1, 0, 3})}).has_slopes("x0", {3, 0, -1, 0});
  Single("Det", {tensor({3, 3}, {1, 2, 4})}).has_slopes("x0", Values(9, 0));
  Single("Det", {tensor({0, 0}, {})}).gives({1});
  Single("GridSample", {tensor({1, 1, 3}, {100, 101, 102}), tensor({1, 1, 1}, {0})},
         {integer("align_corners", 1)})
      .has_slopes("x1", {1});

  // The second key is not in use, and the second sample has no key at all.
  const Single padded("Attention", {tensor({2, 1, 1, 1}, {1}),
                                    tensor({2, 1, 2, 1}, {1, hole}),
                                    tensor({2, 1, 2, 1}, {7, inf}),
                                    {},
                                    {},
                                    {},
                                    list({1, 0})});
  padded.gives({7, 0});
  padded.has_slopes("x0", {0, 0});
  padded.has_slopes("x2", {1, 0, 0, 0});
}

TEST_CASE("without a threshold, every box is a candidate") {
  const Array boxes = tensor({1, 3, 4}, {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5});
  Single("NonMaxSuppression", {boxes, tensor({1, 1, 3}, {hole, -inf, 1}), list({5})})
      .gives({0, 0, 2, 0, 0, 1, 0, 0, 0});
}

TEST_CASE("each trip of a loop drops other elements") {
  const proto::Graph body = graph({typed("i", {}, DType::i64), typed("on", {}, DType::boolean)},
                                  {node("Dropout", {"x", "", "on"}, {"thin"})}, {"on", "thin"});
  constexpr Index size = 64;
  const Values both =
      run(imported(model(graph({typed("n", {}, DType::i64), typed("x", {"size"})},
                               {node("Loop", {"n", ""}, {"y"}, {subgraph("body", body)})}))),
          {Array::of<Index>({}, {2}), tensor({size}, {1})});
  CHECK(Values(both.begin(), both.begin() + size) != Values(both.begin() + size, both.end()));
}

TEST_CASE("the attributes of the earliest opsets") {
  const Array x = tensor({1, 2, 2}, {1, -2, 3, -4});
  const Array pair = floats({2, -4});
  const std::vector by_rows{integer("broadcast", 1), integer("axis", 1)};
  Single("Mul", {x, pair}, by_rows, 6).gives({2, -4, -12, 16});
  Single("Greater", {x, pair}, by_rows, 1).gives({0, 0, 1, 0});
  Single("Sub", {x, pair}, {integer("broadcast", 1), integers("consumed_inputs", {0, 0})}, 5)
      .gives({-1, 2, 1, 0});
  Single("PRelu", {x, pair}, {}, 6).gives({1, -4, 3, 16});
  Single("Dropout", {pair}, {integer("is_test", 1)}, 6).gives({2, -4});
  CHECK_FAILS(Single("Mul", {x, pair}, by_rows, 7), "does not apply here, in opset 7");
  CHECK_FAILS(Single("Mul", {pair, x}, by_rows, 6), "do not line up at axis 1");
}

TEST_CASE("a call may have an attribute that its function does not declare") {
  proto::Model source =
      model(graph({typed("x", {"1"})}, {node("Flip", {"x"}, {"y"}, {integer("spare", 1)})}));
  proto::Function& function = source.functions.emplace_back();
  function.name = "Flip";
  function.inputs = {"p"};
  function.outputs = {"q"};
  function.nodes = {node("Neg", {"p"}, {"q"})};
  CHECK(run(imported(source), {floats({3})}) == Values{-3});
}

TEST_CASE("saved transforms and doubles use only what other runtimes have") {
  Graph doubles;
  doubles.output("y", hard_swish(doubles.input("x", DType::f64, {2})));
  for (const Graph& saved : {doubles, Single("DFT", {tensor({1, 4, 1}, {1})}).loaded,
                             Single("HannWindow", {Array::of<Index>({}, {4})}).loaded})
    for (const proto::Node& written : detail::export_model(saved).graph.nodes)
      CHECK((written.op_type != "Cos" && written.op_type != "HardSwish"));
}
