// Results that are exact as they are written, and that a rounding, a choice or a root then reads.
#include <support/arrays.hpp>
#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

Array filled(IntSpan shape, double value, DType dtype = DType::f32) {
  const Array array(dtype, shape);
  for (Index i = 0; i < array.size(); ++i) array.set(i, value);
  return array;
}

/// That every element of `build(x)` is exactly `expected`.
void check_all(const Array& x, const auto& build, double expected) {
  Graph g;
  g.output("y", build(g.input("x", x.dtype(), x.shape())));
  for (const Backend backend : {Backend::automatic, Backend::kernels}) {
    const Array y = Session(g, {.backend = backend}).run({x})[0];
    Index wrong = 0;
    for (Index i = 0; i < y.size(); ++i) wrong += y.get<double>(i) == expected ? 0 : 1;
    CHECK(wrong == 0);
  }
}

Var times(Var x, const Array& weight) { return matmul(x, x.graph().param("w", weight)); }

} // namespace

TEST_CASE("a convolution of a flat image is flat where its outputs are compared") {
  const auto flat = [](Var x) {
    return conv(x, x.graph().param("w", support::random_array(DType::f32, {32, 32, 3, 3}, 1)));
  };
  const Array image = filled({1, 32, 18, 18}, 0.7);
  const auto halves = [&](Var x) { return split(flat(x), 3, {15, 1}); };
  check_all(image, [&](Var x) { return halves(x)[0] == slice(flat(x), 3, 1, 16); }, 1);
  check_all(image, [&](Var x) { return sqrt(halves(x)[0] - slice(flat(x), 3, 1, 16)); }, 0);
  check_all(image, [&](Var x) { return argmax(flat(x), 3); }, 0);
}

TEST_CASE("equal rows have equal sums") {
  for (const unsigned seed : {1U, 2U, 3U, 4U, 5U, 6U}) {
    const Array row = support::random_array(DType::f32, {40}, seed);
    const Array rows(DType::f32, {37, 40});
    for (Index i = 0; i < rows.size(); ++i) rows.set(i, row.get<float>(i % 40));
    check_all(rows, [](Var x) { return amax(sum(x, {1})) == amin(sum(x, {1})); }, 1);
  }
}

TEST_CASE("a divisor is not folded before a root, however that is spelled or reached") {
  // 3 + 4 - 7 is zero, but not in sevenths.
  const Array x = Array::of<float>({2, 3}, {1, 1, 1, -1, -1, -1});
  const auto zero = [](Var v) { return times(v, Array::of<float>({3, 1}, {3, 4, -7})) / 7; };
  check_all(x, [&](Var v) { return pow(zero(v), 0.5); }, 0);
  check_all(x, [&](Var v) { return sqrt(amin(zero(v))); }, 0);
  check_all(x, [&](Var v) { return sqrt(relu(zero(v))); }, 0);
  check_all(x, [&](Var v) { return sqrt(concat({zero(v), slice(v, 1, 0, 1) * 0}, 0)); }, 0);
}

TEST_CASE("a rounding after a branch keeps the ties inside it") {
  const auto branched = [](Var x) {
    const auto divided = [](Span<Var> in) {
      return Vec<Var>{matmul(in[0], detail::make_literal(in[0].graph(), filled({1, 1}, 1))) / 41};
    };
    const auto same = [](Span<Var> in) { return Vec<Var>{in[0]}; };
    return floor(if_else(sum(x) > 0, {x}, divided, same)[0]);
  };
  check_all(filled({1, 1}, 41), branched, 1);
}

TEST_CASE("a bias is added after a term that cancels the product") {
  const auto biased = [](Var x) {
    const Var product = times(x, Array::of<float>({2, 2}, {1, 0, 0, 1}));
    return product + x.graph().add(ops::min, {-x, x}) + x.graph().param("b", filled({2}, 0.015625));
  };
  check_all(filled({3, 2}, 1e6), biased, 0.015625);
}

TEST_CASE("a quantised mean of six and a half goes to the even side") {
  const Array bytes = filled({1, 1, 14}, 6, DType::u8);
  for (Index i = 0; i < 7; ++i) bytes.set(i, 7);
  const auto averaged = [](Var x) {
    const Var one = x.graph().scalar(DType::f32, 1);
    const Var zero = x.graph().scalar(DType::u8, 0);
    return quantize(mean(dequantize(x, one, zero), {2}), one, zero);
  };
  check_all(bytes, averaged, 6);
}

TEST_CASE("a norm has no slope at the origin, as PyTorch's exporters spell it") {
  const auto check_flat = [](const auto& norm_of) {
    Graph g;
    g.output("y", norm_of(g.input("x", DType::f32, {2, 4})));
    const Array slope = Session(grad(g, {"x"})).run({filled({2, 4}, 0)})[1];
    support::check_close(slope.view(), filled({2, 4}, 0).view(), 0);
  };
  const auto number = [](Var x, std::string_view name, double value) {
    return x.graph().param(name, filled({}, value));
  };
  check_flat([&](Var x) { return sqrt(mean(x * x, {1}) * number(x, "n", 4) / number(x, "m", 3)); });
  check_flat([&](Var x) { return pow(sum(pow(abs(x), 3), {1}), number(x, "third", 1.0 / 3)); });
  check_flat([](Var x) { return sqrt(sum(x * x, {1}) * sum((x + 1) * (x + 1), {1})); });
}
