// Products whose partial results would overflow or vanish, in one order of the factors or another.
#include <cmath>
#include <limits>

#include <doctest/doctest.h>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

constexpr Index lines = 5;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// All but a line's first factor are powers of two, so the products are exact.
double factor(Index line, Index i, Index length) {
  constexpr double large = 0x1p100;
  switch (line) {
  case 0: return i == 0 ? 3 : i == 1 ? 1 : i % 2 == 0 ? large : 1 / large;
  case 1: return i < length / 2 ? large : 1 / large;
  case 2: return i == length - 1 ? 0 : large;
  case 3: return i == 0 ? -large : large;
  default: return i == 0 ? 5 : 1;
  }
}
constexpr double expected[lines] = {3, 1, 0, -infinity, 5};

void check_products(const Graph& graph, const Array& x, Span<double> products) {
  for (const SessionOptions& options :
       {SessionOptions{.backend = Backend::reference}, SessionOptions{.backend = Backend::kernels},
        SessionOptions{.threads = 2}}) {
    const Array result = Session(graph, options).run({x})[0];
    for (Index i = 0; i < products.size(); ++i) CHECK(result.get<double>(i) == products[i]);
  }
}

} // namespace

TEST_CASE("a product is finite if the whole of it is, along either axis") {
  for (const DType dtype : {DType::f32, DType::f64})
    for (const Index length : {30, 402, 20002})
      for (const Index axis : {0, 1}) {
        const Ints shape = axis == 0 ? Ints{length, lines} : Ints{lines, length};
        Array x = Array::uninitialized(dtype, shape);
        for (Index line = 0; line < lines; ++line)
          for (Index i = 0; i < length; ++i)
            x.view().set(axis == 0 ? i * lines + line : line * length + i, factor(line, i, length));
        Graph graph;
        graph.output("y", prod(graph.input("x", dtype, shape), {axis}));
        INFO("length ", length, ", axis ", axis);
        check_products(graph, x, {expected, lines});
      }
}

TEST_CASE("so is one that threads share") {
  constexpr Index length = 400000;
  for (Index line = 0; line < lines; ++line) {
    Array x = Array::uninitialized(DType::f32, {length});
    for (Index i = 0; i < length; ++i) x.view().set(i, factor(line, i, length));
    Graph graph;
    graph.output("y", prod(graph.input("x", DType::f32, {length})));
    check_products(graph, x, {expected + line, 1});
  }
}

TEST_CASE("a product loses no digits on a way through subnormal numbers") {
  constexpr Index length = 256;
  constexpr double precise = 1 + 0x1p-50;
  Array x = Array::uninitialized(DType::f64, {length});
  for (Index i = 0; i < length; ++i) x.view().set(i, 1.0);
  // The small factors share a lane at any width, and the large ones come after them.
  x.view().set(0, precise * 0x1p-530);
  x.view().set(64, 0x1p-530);
  x.view().set(128, 0x1p530);
  x.view().set(192, 0x1p530);
  Graph graph;
  graph.output("y", prod(graph.input("x", DType::f64, {length})));
  check_products(graph, x, {&precise, 1});
}
