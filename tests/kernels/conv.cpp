#include <tenon/kernels/conv/conv.hpp>
#include <tenon/kernels/conv/gradient.hpp>

#include "window_support.hpp"

using namespace product_support;
using namespace tenon::detail;
using tenon::dtype_of;

namespace {

constexpr ConvSpec laid_out(ConvSpec spec, bool nchw = false, Index gap = 0, Index line_gap = 0) {
  using Axis = SlidingAxis;
  const Index in = spec.groups * spec.in_channels;
  const Index out = spec.groups * spec.out_channels;
  const Index image =
      lay_out(spec.window, &Axis::in_step, &Axis::input, (nchw ? 1 : in) + gap, line_gap);
  spec.in_channel_step = nchw ? image : 1;
  spec.in_batch_step = nchw ? image * in : image;
  spec.out_batch_step = lay_out(spec.window, &Axis::out_step, &Axis::output, out + gap, line_gap);
  spec.residual_batch_step = lay_out(spec.window, &Axis::residual_step, &Axis::output, out);
  spec.weight_in_step = lay_out(spec.window, &Axis::weight_step, &Axis::size, 1);
  spec.weight_out_step = spec.weight_in_step * spec.in_channels;
  spec.weight_group_step = spec.weight_out_step * spec.out_channels;
  return spec;
}

template <class T> void convolve_plainly(const ConvSpec& spec, const ProductOperands<T>& at) {
  const SlidingWindow& window = spec.window;
  for (Index pixel = 0; pixel < spec.batch * window.outputs(); ++pixel) {
    const Index image = pixel / window.outputs();
    const Position position(window, &SlidingAxis::output, pixel % window.outputs());
    std::vector<double> sums(static_cast<std::size_t>(spec.groups * spec.out_channels));
    for_each_tap(window, position, [&](Index offset, Index tap) {
      for (Index o = 0; o < std::ssize(sums); ++o)
        for (Index c = 0, first = o / spec.out_channels * spec.in_channels; c < spec.in_channels;
             ++c)
          sums.data()[o] +=
              double{
                  at.a[image * spec.in_batch_step + offset + (first + c) * spec.in_channel_step]} *
              at.b[o * spec.weight_out_step + c * spec.weight_in_step + tap];
    });
    const Index residual =
        image * spec.residual_batch_step + position.offset(window, &SlidingAxis::residual_step);
    const Index out = image * spec.out_batch_step + position.offset(window, &SlidingAxis::out_step);
    for (Index o = 0; o < std::ssize(sums); ++o)
      at.out[out + o] = static_cast<T>(
          activated(spec.epilogue, sums.data()[o] + (spec.epilogue.bias ? at.bias[o] : 0) +
                                       (spec.epilogue.residual ? at.residual[residual + o] : 0)));
  }
}

template <class T, class Holder> void check_conv(const ConvSpec& spec, Holder holder, Dice& dice) {
  const ConvSpec& chosen = holder.value;
  const auto input = dice.values<T>(spec.batch * spec.in_batch_step);
  const auto weights = dice.values<T>(spec.groups * spec.weight_group_step + 1);
  const auto bias = dice.values<T>(spec.groups * spec.out_channels);
  const auto residual = dice.values<T>(spec.batch * spec.residual_batch_step);
  auto out = dice.values<T>(spec.batch * spec.out_batch_step);
  auto expected = out;
  convolve_plainly<T>(
      spec, {input.data(), weights.data(), expected.data(), bias.data(), residual.data()});

  std::vector<T> packed(static_cast<std::size_t>(chosen.packed_size), std::nanf(""));
  pack_conv_weights(chosen, weights.data(), packed.data());
  PretendWorkers pretend(dice.between(1, 4), chosen.scratch_bytes);
  convolve<T>(holder, {input.data(), packed.data(), out.data(), bias.data(), residual.data()},
              pretend.workers());
  const auto depth = static_cast<double>(spec.depth());
  const double roundings = chosen.winograd_tile == 4 ? 150 * std::sqrt(depth) + depth : 16 + depth;
  INFO("method ", static_cast<int>(chosen.method), ", ", spec.groups, " groups of ",
       spec.in_channels, " to ", spec.out_channels);
  CHECK(count_wrong(out, expected, roundings) == 0);
  CHECK(pretend.stayed_in_scratch());
}

template <class T> ConvSpec check_random_layout(ConvSpec spec, Dice& dice, bool nchw = false) {
  spec.epilogue = dice.epilogue();
  const auto gap = dice.pick<Index>({0, 0, 3});
  spec = laid_out(spec, nchw, gap, dice.pick<Index>({0, 0, 5}));
  const ConvSpec chosen = tuned(spec, dtype_of<T>);
  check_conv<T>(spec, Given{chosen}, dice);
  return chosen;
}

template <ConvSpec Described> struct Fixed {
  static constexpr ConvSpec value = tuned(Described, dtype_of<float>);
};

template <class T> ConvMethod check_filter_gradient(const ConvSpec& spec, Dice& dice) {
  const SlidingWindow& window = spec.window;
  const Index outputs = spec.groups * spec.out_channels;
  const auto input = dice.values<T>(spec.batch * spec.in_batch_step);
  const auto gradient = dice.values<T>(spec.batch * spec.out_batch_step);
  std::vector<T> expected(static_cast<std::size_t>(spec.depth() * outputs));
  for (Index pixel = 0; pixel < spec.batch * window.outputs(); ++pixel) {
    const Position at(window, &SlidingAxis::output, pixel % window.outputs());
    const T* const x = input.data() + pixel / window.outputs() * spec.in_batch_step;
    const T* const dy = gradient.data() + pixel / window.outputs() * spec.out_batch_step +
                        at.offset(window, &SlidingAxis::out_step);
    for_each_tap(window, at, [&](Index offset, Index tap) {
      for (Index c = 0; c < spec.in_channels; ++c)
        for (Index o = 0; o < outputs; ++o)
          expected.data()[(o * spec.in_channels + c) * window.taps() + tap] +=
              dy[o] *
              x[offset + (o / spec.out_channels * spec.in_channels + c) * spec.in_channel_step];
    });
  }
  const FilterGradientSpec chosen = tuned(FilterGradientSpec{spec}, dtype_of<T>);
  auto result = dice.values<T>(std::ssize(expected));
  PretendWorkers pretend(dice.between(1, 3), chosen.scratch_bytes);
  filter_gradient(Given{chosen}, input.data(), gradient.data(), result.data(), pretend.workers());
  const auto depth = static_cast<double>(spec.batch * window.outputs());
  const double slack = chosen.method == ConvMethod::winograd ? 150 * std::sqrt(depth) : 16;
  CHECK(count_wrong(result, expected, slack + 2 * depth) == 0);
  CHECK(pretend.stayed_in_scratch());
  return chosen.method;
}

} // namespace

TEST_CASE_TEMPLATE("convolution matches plain loops for any window and layout", T, float, double) {
  Dice dice(1);
  for (int trial = 0; trial < 500; ++trial) {
    const ConvSpec spec{dice.between(1, 2), dice.pick<Index>({1, 1, 2, 3}),
                        dice.pick<Index>({0, 1, 1, 2, 3, 4, 17}),
                        dice.between(1, dice.pick<Index>({4, 20, 70})), random_window(dice)};
    check_random_layout<T>(spec, dice, dice.one_in(3));
  }
}

TEST_CASE_TEMPLATE("depthwise convolution matches plain loops", T, float, double) {
  Dice dice(2);
  for (int trial = 0; trial < 500; ++trial) {
    const ConvSpec spec{dice.between(1, 2), dice.between(2, 50), 1, 1, random_window(dice)};
    CHECK(check_random_layout<T>(spec, dice).method == ConvMethod::depthwise);
  }
}

TEST_CASE_TEMPLATE("groups of up to a vector match plain loops", T, float, double) {
  Dice dice(8);
  for (int trial = 0; trial < 100; ++trial) {
    const auto group = dice.pick<Index>({2, 4, 8, 16});
    ConvSpec spec{dice.between(1, 2), dice.between(2, 9), group, group, random_window(dice)};
    spec.window.width = axis_of(dice.between(1, 40), 3, dice.between(1, 2), 1, 1, 1);
    check_random_layout<T>(spec, dice);
  }
}

TEST_CASE_TEMPLATE("Winograd convolution matches plain loops, with either tile", T, float, double) {
  Dice dice(3);
  int uses[5] = {};
  for (int trial = 0; trial < 60; ++trial) {
    const auto axis = [&](Index longest) {
      const Index input = dice.between(2, longest);
      const Index pad = dice.between(0, 2);
      return axis_of(input, 3, 1, 1, pad, dice.between(1, 2));
    };
    const ConvSpec spec{dice.between(1, 3),
                        dice.pick<Index>({1, 1, 2}),
                        dice.between(24, 50),
                        dice.between(20, 90),
                        {{}, axis(dice.pick<Index>({2, 12})), axis(26)}};
    ++uses[check_random_layout<T>(spec, dice).winograd_tile];
  }
  CHECK(uses[2] > 0);
  CHECK(uses[4] > 0);
}

TEST_CASE_TEMPLATE("Winograd convolution is right on small images with many channels", T, float,
                   double) {
  Dice dice(11);
  for (int trial = 0; trial < 6; ++trial) {
    const auto axis = [&](Index input) { return axis_of(input, 3, 1, 1, 1, 1); };
    const Index batch = dice.pick<Index>({1, 1, 2, 3});
    const auto side = [&] { return batch == 1 ? dice.between(6, 8) : 4; };
    const ConvSpec spec{batch,
                        dice.pick<Index>({1, 2}),
                        dice.between(130, 165),
                        dice.between(130, 150),
                        {{}, axis(side()), axis(side())}};
    CHECK(check_random_layout<T>(spec, dice).keeps_taps == can_keep_taps);
  }
}

TEST_CASE("convolution is right across strips and parts of the depth") {
  Dice dice(4);
  const SlidingAxis small = axis_of(5, 3, 1, 1, 1, 1);
  const SlidingAxis large = axis_of(150, 3, 2, 1, 1, 1);
  const SlidingAxis point = axis_of(6, 1, 1, 1, 0, 0);
  const ConvSpec specs[] = {{1, 1, 100, 70, {{}, small, small}},
                            {1, 1, 300, 70, {{}, small, small}},
                            {2, 1, 1700, 70, {{}, point, point}},
                            {1, 1, 8, 5, {{}, large, large}},
                            {1, 1, 16, 5, {{}, {}, axis_of(9000, 3, 1, 4, 8, 0)}}};
  for (ConvSpec spec : specs) {
    spec.allows_winograd = false;
    for (const bool nchw : {false, false, true})
      CHECK(check_random_layout<float>(spec, dice, nchw).method == ConvMethod::direct);
  }
}

TEST_CASE("convolution with a fixed spec") {
  Dice dice(5);
  constexpr SlidingAxis axis{12, 12, 3, 1, 1, 1};
  constexpr ConvSpec stem = laid_out({1, 1, 3, 8, {{}, axis, axis}}, true);
  constexpr ConvSpec wide = laid_out({1, 1, 32, 32, {{}, axis, axis}});
  constexpr ConvSpec depthwise = laid_out({1, 20, 1, 1, {{}, axis, axis}});
  check_conv<float>(stem, Fixed<stem>{}, dice);
  check_conv<float>(wide, Fixed<wide>{}, dice);
  check_conv<float>(depthwise, Fixed<depthwise>{}, dice);
}

TEST_CASE_TEMPLATE("the gradient of the weights matches plain loops", T, float, double) {
  Dice dice(7);
  for (int trial = 0; trial < 200; ++trial) {
    const ConvSpec dense{dice.between(1, 2), dice.between(1, 2), dice.pick<Index>({1, 3, 17}),
                         dice.between(1, 70), random_window(dice)};
    check_filter_gradient<T>(laid_out(dense, dice.one_in(3), dice.between(0, 1)), dice);
    const ConvSpec depthwise{dice.between(1, 2), dice.between(2, 50), 1, 1, random_window(dice)};
    check_filter_gradient<T>(laid_out(depthwise, false, dice.between(0, 1)), dice);
  }
  const SlidingAxis side = axis_of(41, 3, 1, 1, 1, 1);
  check_filter_gradient<T>(laid_out({2, 1, 3, 5, {{}, side, side}}), dice);
  check_filter_gradient<T>(laid_out({1, 1, 3, 5, {{}, {}, axis_of(2000, 3, 1, 2, 4, 0)}}), dice);
}

TEST_CASE_TEMPLATE("the gradient of 3x3 weights, by Winograd's method", T, float, double) {
  Dice dice(8);
  int by_winograd = 0;
  for (int trial = 0; trial < 12; ++trial) {
    const auto axis = [&] {
      return axis_of(dice.between(14, 30), 3, 1, 1, dice.between(-1, 2), dice.between(0, 2));
    };
    const ConvSpec spec{dice.between(1, 2),
                        dice.between(1, 2),
                        dice.between(30, 60),
                        dice.between(30, 70),
                        {{}, axis(), axis()}};
    const ConvMethod method = check_filter_gradient<T>(laid_out(spec, false, trial % 2), dice);
    by_winograd += method == ConvMethod::winograd ? 1 : 0;
  }
  CHECK(by_winograd > 0);
}
