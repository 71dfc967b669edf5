// An operator is the object that defines it, and one function in its typed and its `Var` form.
#include <cmath>

#include <support/arrays.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

template <int Factor> constexpr Op scaling(std::string_view name) {
  return {.name = name,
          .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
          .reference =
              [](const Call& call) {
                for (Index i = 0; i < call.results[0].size(); ++i)
                  call.results[0].set(i, Factor * call.operands[0].get<double>(i));
              }};
}

template <int Factor> constexpr Op scale = scaling<Factor>("scale");

constexpr Op impostors[] = {scaling<3>("matmul"), scaling<3>("softmax"),  scaling<3>("relu"),
                            scaling<3>("neg"),    scaling<3>("input"),    scaling<3>("literal"),
                            scaling<3>("loop"),   scaling<3>("shape_of"), scaling<3>("end_repeat")};

constexpr Op changed_copy = [] {
  Op op = ops::relu;
  op.reference = scale<3>.reference;
  return op;
}();

static_assert(scale<2> != scale<3> && impostors[2] != ops::relu && changed_copy != ops::relu);

constexpr auto both_scales = graph([](Graph& g) {
  const Var w = param<float, 1, 1>(g, "w");
  return Value<float, 1, 1>(g.add(scale<2>, {w}) * 10 + g.add(scale<3>, {w})) *
         input<float, 1, 1>(g, "x");
});

float run_once(const Graph& graph, Span<Array> inputs) {
  return Session(graph).run(inputs)[0].get<float>(0);
}

Array one(float value) { return Array::of<float>({1, 1}, {value}); }

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

} // namespace

TEST_CASE("a custom operator is not the built-in one of its name") {
  Vec<const Op*> customs{&changed_copy};
  for (const Op& op : impostors) customs.push_back(&op);
  for (const Op* op : customs) {
    Graph g;
    g.output("y", g.add(*op, {g.add(*op, {g.input("x", DType::f32, {1, 1})})}));
    CHECK(run_once(g, {one(-2)}) == -18);
    CHECK_THROWS_WITH_AS(detail::export_model(g), doctest::Contains("no form in ONNX"), Error);
  }
}

TEST_CASE("instances of a template are different operators, on inputs and on weights") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 1});
  const Var w = g.param("w", Array::of<float>({1, 2}, {1, 1}));
  const auto both = [&](Var v) { return g.add(scale<2>, {v}) * 10 + g.add(scale<3>, {v}); };
  g.output("y", both(x) * 100 + both(w) * x);
  CHECK(run_once(g, {one(1)}) == 2323);
  CHECK(Model<both_scales>({{"w", one(1)}})(Tensor<float, 1, 1>{1})(0, 0) == 23);
}

TEST_CASE("gru and lstm on Vars take PyTorch's gates") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 1});
  const auto gates = [&](Span<float> values, IntSpan shape) {
    return g.param(Text("p", g.size()), Array::of(shape, values));
  };
  const Var none3 = gates({0, 0, 0}, {3});
  const Var none4 = gates({0, 0, 0, 0}, {4});
  const auto [gru_y, gru_h] =
      gru(x, gates({1, 2, 0.5}, {3, 1}), gates({0, 0, 1}, {3, 1}), none3, none3, x);
  const auto [lstm_y, lstm_h, lstm_c] =
      lstm(x, gates({1, 2, 0.5, -1}, {4, 1}), gates({0, 0, 0, 0}, {4, 1}), none4, none4, x, x);
  for (const Var value : {gru_y, gru_h, lstm_y, lstm_h, lstm_c})
    g.output(Text(value.id(), '_', g.outputs().size()), value);

  // Reset, update, new; and input, forget, cell, output.
  const double hidden = (1 - logistic(2)) * std::tanh(0.5 + logistic(1)) + logistic(2);
  const double cell = logistic(2) + logistic(1) * std::tanh(0.5);
  const double expected[] = {hidden, hidden, logistic(-1) * std::tanh(cell),
                             logistic(-1) * std::tanh(cell), cell};
  const Vec<Array> results = Session(g).run({one(1)});
  for (Index i = 0; i < results.size(); ++i)
    CHECK(results[i].get<double>(0) == doctest::Approx(expected[i]));
}

TEST_CASE("attention on Vars takes a scale of 0 for the usual one, at any width") {
  for (const bool is_fixed : {true, false}) {
    Graph g;
    const Var x = g.input("x", DType::f32, {2, is_fixed ? 4 : g.symbol("width")});
    g.output("y", attention(x, x, x, 0));
    CHECK(run_once(g, {Array::of<float>({2, 4}, {2, 0, 0, 0, 0, 0, 0, 0})}) ==
          doctest::Approx(2 * logistic(4.0 / 2)));
  }
}

TEST_CASE("Vars take the options of the typed operators") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 1});
  CHECK(pad(x, {.axis = 0, .after = 2}).shape() == IntSpan{3, 1});
  CHECK(pad(x, {0, 1, 0, 2}).shape() == IntSpan{1, 4});
  CHECK(broadcast(x, {2, 3}).shape() == IntSpan{2, 3});
  CHECK_THROWS_AS(broadcast(x, {3}), Error);
  CHECK(sum(x, keep_axes).rank() == 2);
  CHECK(sum(x, {0}, keep_axes).rank() == 2);
}

TEST_CASE("Vars take the lambdas of the typed loops and branches") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 1});
  const auto cubed = [&] {
    return while_loop(2, std::tuple(x), [&](Var power) { return std::tuple(x == x, power * x); });
  };
  g.output("y", if_else(x > 0, cubed, [&] { return -x; }));
  CHECK(run_once(g, {one(2)}) == 8);
  CHECK(run_once(g, {one(-2)}) == 2);
}

TEST_CASE("a number that does not fit is refused beside a Var, as it is beside a tensor") {
  Graph g;
  const Var bytes = g.input("x", DType::u8, {1});
  CHECK_THROWS_WITH((void)(bytes < 300), "the number 300 does not fit in uint8");
  CHECK_THROWS_WITH((void)full_like(bytes, -1), "the number -1 does not fit in uint8");
  CHECK_THROWS_WITH((void)full_like(bytes, 0.5), doctest::Contains("element types differ"));
  CHECK_THROWS_WITH((void)(cast(bytes, DType::i8) + 128), "the number 128 does not fit in int8");
  g.output("y", (cast(bytes, DType::i8) > -128) & (bytes < 255));
  CHECK(run_once(g, {Array::of<std::uint8_t>({1}, {100})}) == 1);
}
