// 3x3 convolutions and their gradients on uneven operands. Each element is judged against the
// magnitudes of its own terms, which the reference loops add up in double.
#include <limits>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/ops/window_gradients.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::Dice;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Place {
  Index outer, channel, y, x;
};

/// Sets each element to `rule(place, a number in [-1, 1] with all its bits)`.
template <class Rule> Array filled(DType type, IntSpan shape, Dice& dice, const Rule& rule) {
  Array array(type, shape);
  for (Index i = 0; i < array.size(); ++i) {
    const Index plane = i / shape[3] / shape[2];
    const Place place{plane / shape[1], plane % shape[1], i / shape[3] % shape[2], i % shape[3]};
    array.set<double>(i, rule(place, static_cast<double>(dice.between(-999983, 999983)) / 999983));
  }
  return array;
}

enum class Image : std::uint8_t {
  plain,
  patch,
  hole,
  dots,
  fading,
  spike,
  channel_spike,
  uneven_channels,
  channel_hole,
  near_overflow,
  tiny,
  whole,
};

Array image_of(Image kind, DType type, IntSpan shape, Dice& dice) {
  const Place spot{0, dice.between(0, shape[1] - 1), dice.between(0, shape[2] - 1),
                   dice.between(0, shape[3] - 1)};
  const double spike = dice.pick({30.0, 1e3, -1e5, 1e12, 1e30, infinity, -infinity, not_a_number});
  const double floor = dice.pick({0.0, 0.0, 1e-2, 1e-4, 1e-9});
  const bool is_single = type == DType::f32;
  return filled(type, shape, dice, [&](Place at, double value) {
    const bool is_spot = at.outer == 0 && at.y == spot.y && at.x == spot.x;
    const bool is_near = std::abs(at.y - spot.y) <= 1 && std::abs(at.x - spot.x) <= 2;
    switch (kind) {
    case Image::patch: return value * value * (is_near ? 1 : floor);
    case Image::hole: return value * value * (is_near ? floor : 1);
    case Image::dots: return dice.one_in(4 * shape[1]) ? value : value * floor;
    case Image::fading: return value * std::pow(0.1, at.x);
    case Image::spike: return is_spot ? spike * value : value;
    case Image::channel_spike: return is_spot && at.channel == spot.channel ? spike : value;
    case Image::uneven_channels: return value * std::pow(1e3, at.channel % 5);
    case Image::channel_hole: return at.channel % 2 == 0 && is_near ? value * floor : value;
    case Image::near_overflow: return value * (is_single ? 3e38 : 1.7e308);
    case Image::tiny: return value * (is_near ? floor : 1) * (is_single ? 1e-22 : 1e-170);
    case Image::whole: return std::round(value * 20) / 4;
    default: return value;
    }
  });
}

enum class Filter : std::uint8_t {
  plain,
  positive,
  shift,
  identity,
  uneven_taps,
  uneven_channels,
  half_the_channels,
  pruned,
  special,
  whole,
};

Array filters_of(Filter kind, DType type, IntSpan shape, double scale, Dice& dice) {
  const Index tap = dice.between(0, 8);
  const double floor = dice.pick({0.0, 1e-2, 1e-6});
  const double special = dice.pick({1e20, infinity, not_a_number});
  return filled(type, shape, dice, [&](Place at, double value) {
    const bool is_tap = at.y * 3 + at.x == tap;
    if (kind == Filter::whole) return std::round(value * 100) / 32;
    value *= scale;
    switch (kind) {
    case Filter::positive: return std::abs(value);
    case Filter::shift: return is_tap ? value : value * floor;
    case Filter::identity: return is_tap && at.outer == at.channel ? value : 0;
    case Filter::uneven_taps: return is_tap ? value * floor : value;
    case Filter::uneven_channels: return value / std::pow(1e3, at.channel % 5);
    case Filter::half_the_channels: return at.outer % 2 == at.channel % 2 ? value : value * floor;
    case Filter::pruned: return dice.one_in(3) ? std::abs(value) : 0;
    case Filter::special: return is_tap && at.outer == 1 && at.channel == 2 ? special : value;
    default: return value;
    }
  });
}

template <class Change> Array in_double(const Array& from, const Change& change) {
  Array to(DType::f64, from.shape());
  for (Index i = 0; i < to.size(); ++i) to.set<double>(i, change(from.get<double>(i)));
  return to;
}

void check_elements(const Array& actual, const Array& expected, const Array& terms,
                    double tolerance) {
  const double underflow = actual.dtype() == DType::f32 ? 1e-42 : 1e-320;
  for (Index i = 0; i < actual.size(); ++i) {
    const auto got = actual.get<double>(i);
    const auto wanted = expected.get<double>(i);
    const auto size = terms.get<double>(i);
    const bool is_same = got == wanted || (std::isnan(got) && std::isnan(wanted));
    const bool may_overflow = actual.dtype() == DType::f32 ? size > 3e38 : size > 1e308;
    if (is_same || (may_overflow && std::isfinite(wanted))) continue;
    if (std::isfinite(size) && size > 0 && std::abs(got - wanted) <= tolerance * size + underflow)
      continue;
    FAIL("element ", i, " is ", got, " but should be ", wanted, ", from terms of ", size);
  }
}

/// `build(a, b)` is a sum of products. With `tolerance` 0 the result must be exact.
template <class Build>
void check_terms(const Build& build, const Array& a, const Array& b, int threads,
                 double tolerance) {
  const auto graph_for = [&](const Array& second) {
    Graph g;
    const Var first = g.input("a", second.dtype(), a.shape());
    g.output("y", build(first, g.param("b", second)));
    return g;
  };
  const auto plainly = [&](const auto& change) {
    return evaluate(graph_for(in_double(b, change)), {in_double(a, change)})[0];
  };
  const Array expected = plainly([](double value) { return value; });
  const Array terms = plainly([](double value) { return std::abs(value); });
  for (const int tile : {2, 4}) {
    const Session session(graph_for(b), {.threads = threads, .kernels = {.winograd_tile = tile}});
    check_elements(session.run({a})[0], expected, terms, tolerance);
  }
}

double tolerance_of(DType type) { return type == DType::f32 ? 5e-5 : 1e-13; }

constexpr int image_kinds = static_cast<int>(Image::whole) + 1;
constexpr int filter_kinds = static_cast<int>(Filter::whole) + 1;

} // namespace

TEST_CASE("a 3x3 convolution and its transpose are right in each element, whatever the operands") {
  Dice dice(1);
  for (int trial = 0; trial < image_kinds * filter_kinds; ++trial) {
    CAPTURE(trial);
    const auto image = static_cast<Image>(trial % image_kinds);
    const auto filter = static_cast<Filter>(trial / image_kinds);
    const DType type = dice.one_in(4) ? DType::f64 : DType::f32;
    // The reference loops leave out the padding, where the kernels multiply a zero by the weight.
    const bool is_transposed = filter != Filter::special && dice.one_in(4);
    const ConvOptions window{.pad = filter == Filter::special ? 0 : dice.pick({0, 1, 1, 2}),
                             .groups = dice.one_in(5) ? 2 : 1};
    const Index inputs = dice.between(5, 12);
    const Index outputs = dice.pick<Index>({3, 9, 9, 26});
    const Array x = image_of(
        image, type, {1, window.groups * inputs, dice.between(5, 8), dice.between(7, 10)}, dice);
    const Ints shape = is_transposed ? Ints{window.groups * inputs, outputs, 3, 3}
                                     : Ints{window.groups * outputs, inputs, 3, 3};
    const Array w = filters_of(filter, type, shape, image == Image::near_overflow ? 1e-3 : 1, dice);
    const auto build = [&](Var a, Var b) {
      return is_transposed ? conv_transpose(a, b, window) : conv(a, b, window);
    };
    const bool is_exact = image == Image::whole && filter == Filter::whole;
    check_terms(build, x, w, 1 + trial % 2, is_exact ? 0 : tolerance_of(type));
  }
}

TEST_CASE("long whole filters give exact sums over a mask") {
  Dice dice(4);
  const Array mask = filled(DType::f32, {1, 8, 9, 9}, dice,
                            [](Place, double value) { return value > 0 ? 1.0 : 0.0; });
  const Array w = filled(DType::f32, {9, 8, 3, 3}, dice,
                         [](Place, double value) { return std::round(value * 1e5); });
  check_terms([](Var a, Var b) { return conv(a, b); }, mask, w, 1, 0);
}

TEST_CASE("the gradient of 3x3 filters is right in each element, whatever the operands") {
  Dice dice(2);
  for (int trial = 0; trial < 3 * image_kinds; ++trial) {
    CAPTURE(trial);
    const auto kind = static_cast<Image>(trial % image_kinds);
    const Image other = trial < image_kinds ? kind : dice.pick({Image::plain, Image::dots});
    const bool is_exchanged = trial >= 2 * image_kinds;
    const DType type = dice.one_in(4) ? DType::f64 : DType::f32;
    const Array x = image_of(is_exchanged ? other : kind, type, {1, 16, 14, 13}, dice);
    const Array gradient = image_of(is_exchanged ? kind : other, type, {1, 17, 12, 11}, dice);
    const auto build = [](Var a, Var b) {
      return a.graph().add(ops::conv_weight_gradient, {a, b},
                           {Ints{1, 1}, Ints{0, 0, 0, 0}, Ints{1, 1}, 1, Ints{3, 3}});
    };
    if (other != Image::near_overflow)
      check_terms(build, x, gradient, 1 + trial % 2,
                  other == Image::whole ? 0 : tolerance_of(type));
  }
}

TEST_CASE("tiles that are computed directly take the bias, the residual and the activation") {
  Dice dice(3);
  for (const Image kind : {Image::hole, Image::patch, Image::channel_hole, Image::dots}) {
    const Array x = image_of(kind, DType::f32, {2, 26, 9, 10}, dice);
    Graph g;
    const Var input = g.input("x", DType::f32, x.shape());
    const Var w = g.param("w", filters_of(Filter::plain, DType::f32, {26, 26, 3, 3}, 0.2, dice));
    const Var bias = g.param("bias", support::random_array(DType::f32, {26}, 4));
    const Var first = relu(conv(input, w, {.pad = 1}));
    g.output("y", tanh(conv(input, w * 3, bias, {.pad = 1}) + first));
    const Array expected = evaluate(g, {x})[0];
    for (const int tile : {2, 4})
      support::check_close(Session(g, {.kernels = {.winograd_tile = tile}}).run({x})[0].view(),
                           expected.view(), 3e-5);
  }
}
