// Every function and conversion of every element type, at the edges of its domain.
#include <algorithm>
#include <limits>

#include "support.hpp"

using namespace support;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<DType> all_types() {
  std::vector<DType> types;
  types.reserve(detail::dtype_count);
  for (int i = 0; i < detail::dtype_count; ++i) types.push_back(static_cast<DType>(i));
  return types;
}

/// Those too large for the type saturate, which gives its limits.
Array edge_values(DType type) {
  const std::vector<double> edges = {
      0,   -0.0, 1,    -1,     2,      0.5,      -0.5,      1.5,          2.5, -3,
      7,   8,    31,   64,     -100,   127,      255.5,     300,          7e4, 1e-40,
      3e9, -3e9, 1e19, 0x1p63, 0x1p31, infinity, -infinity, std::nan(""), 1e-3};
  Array values(type, {std::ssize(edges)});
  for (Index i = 0; i < values.size(); ++i) values.set(i, edges[static_cast<std::size_t>(i)]);
  return values;
}

/// Element by element: integers exactly, and floats to a few units in their last place.
void check_elements(const Array& actual, const Array& expected) {
  REQUIRE(actual.dtype() == expected.dtype());
  if (!is_floating(expected.dtype())) {
    CHECK(have_same_bits(actual, expected));
    return;
  }
  const DType type = expected.dtype();
  const double tolerance = type == DType::f64 ? 1e-12 : type == DType::f32 ? 1e-5 : 1e-2;
  const double least = type == DType::f16 ? 1e-7 : 1e-12;
  for (Index i = 0; i < expected.size(); ++i) {
    const auto got = actual.get<double>(i);
    const auto wanted = expected.get<double>(i);
    const bool is_close =
        std::isfinite(wanted) && std::fabs(got - wanted) <= tolerance * std::fabs(wanted) + least;
    if (got != wanted && !is_close && !(std::isnan(got) && std::isnan(wanted)))
      FAIL_CHECK("element ", i, " is ", got, " but should be ", wanted);
  }
}

void check_outputs(const Graph& graph, Span<Array> inputs, Backend oracle = Backend::reference) {
  Profile profile;
  const Vec<Array> actual = jit_session(graph).run(inputs, {}, &profile);
  const Vec<Array> expected = Session(graph, {.backend = oracle}).run(inputs);
  for (Index i = 0; i < expected.size(); ++i) {
    INFO(detail::join(graph.outputs()[i].name));
    check_elements(actual[i], expected[i]);
  }
  CHECK(count_steps(profile, "jit") > 0);
}

/// Does nothing if the operator refuses that type.
void add_output(Graph& graph, const Op& op, Span<Var> operands) {
  try {
    graph.output(op.name, graph.add(op, operands));
  } catch (const Error& error) {
    CHECK(std::string_view(error.what()).starts_with(op.name));
  }
}

} // namespace

TEST_CASE("functions of one operand, and casts") {
  for (const DType type : all_types()) {
    INFO(std::string(name_of(type)));
    const Array values = edge_values(type);
    Graph g;
    const Var x = g.input("x", type, values.shape());
    for (const Op* op : {&ops::neg, &ops::abs, &ops::sign, &ops::floor, &ops::ceil, &ops::round,
                         &ops::relu, &ops::is_nan, &ops::is_inf, &ops::bit_not})
      add_output(g, *op, {x});
    for (const DType other : all_types()) g.output(name_of(other), cast(x, other));
    check_outputs(g, {values});
  }
}

TEST_CASE("transcendental functions") {
  for (const DType type : {DType::f32, DType::f64, DType::bf16}) {
    INFO(std::string(name_of(type)));
    const Array values = edge_values(type);
    Graph g;
    const Var x = g.input("x", type, values.shape());
    for (const Op* op : {&ops::sqrt, &ops::exp, &ops::log, &ops::tanh, &ops::erf, &ops::sigmoid,
                         &ops::softplus, &ops::hard_swish, &ops::sin, &ops::acosh})
      add_output(g, *op, {x});
    // At minus infinity the kernels give these their limit, and the reference loops NaN.
    for (const Op* op : {&ops::silu, &ops::gelu_tanh}) add_output(g, *op, {max(x, -1e20)});
    check_outputs(g, {values});
  }
}

TEST_CASE("generated code gives the kernels' transcendental functions over their whole range") {
  Array values(DType::f32, {4001});
  for (Index i = 0; i < values.size(); ++i)
    values.set(i, std::sinh(static_cast<double>(i - 2000) / 400));
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n")});
  for (const Op* op : {&ops::exp, &ops::log, &ops::tanh, &ops::erf, &ops::sigmoid, &ops::gelu})
    add_output(g, *op, {x});
  check_outputs(g, {values}, Backend::kernels);
}

TEST_CASE("functions of several operands, on every pair") {
  for (const DType type : all_types()) {
    INFO(std::string(name_of(type)));
    const Array values = edge_values(type);
    const Array divisors = values.clone();
    for (Index i = 0; i < values.size() && !is_floating(type); ++i)
      if (divisors.get<Index>(i) == 0) divisors.set(i, 5);
    Graph g;
    const Var x = reshape(g.input("x", type, values.shape()), IntSpan{-1, 1});
    const Var y = g.input("y", type, values.shape());
    const Var divisor = g.input("divisor", type, values.shape());
    for (const Op* op : {&ops::add, &ops::sub, &ops::mul, &ops::min, &ops::max, &ops::equal,
                         &ops::less, &ops::less_equal, &ops::bit_and, &ops::bit_or, &ops::bit_xor,
                         &ops::shift_left, &ops::shift_right})
      add_output(g, *op, {x, y});
    for (const Op* op : {&ops::div, &ops::mod, &ops::fmod}) add_output(g, *op, {x, divisor});
    if (is_floating(type)) add_output(g, ops::pow, {x, y});
    add_output(g, ops::clip, {x, g.scalar(type, 1), g.scalar(type, 100)});
    add_output(g, ops::where, {cast(y, DType::boolean), x, divisor});
    check_outputs(g, {values, values, divisors});
  }
}

TEST_CASE("an integer division by zero is an error, but not in the lanes past the end") {
  Graph g;
  const Var x = g.input("x", DType::i32, {g.symbol("n")});
  g.set_origin("share");
  g.output("y", 100 / x);
  const Session session = jit_session(g, 2);
  for (const Index size : {3, 40, 50001}) {
    Array divisors(DType::i32, {size});
    std::ranges::fill(divisors.values<int>(), 7);
    CHECK(session.run({divisors})[0].get<int>(size - 1) == 14);
    divisors.set(size - 1, 0);
    CHECK_THROWS_WITH(session.run({divisors}), "node 'share' (div): integer division by zero");
  }
}
