#include <tenon/kernels/pool/pool.hpp>

#include "window_support.hpp"

using namespace product_support;
using namespace tenon::detail;

namespace {

Index padded_taps(const SlidingAxis& axis, Index position, Index pad_after) {
  Index count = 0;
  for (Index tap = 0; tap < axis.size; ++tap)
    if (position * axis.stride - axis.pad + tap * axis.dilation < axis.input + pad_after) ++count;
  return count;
}

template <class T> T pool_plainly(const PoolSpec& spec, const T* channel, Position at) {
  const SlidingWindow& window = spec.window;
  double sum = 0;
  Index count = 0;
  T largest = -std::numeric_limits<T>::infinity();
  for_each_tap(window, at, [&](Index offset, Index /*tap*/) {
    if (channel[offset] > largest || std::isnan(channel[offset])) largest = channel[offset];
    sum += channel[offset];
    ++count;
  });
  if (spec.reduction == Reduction::max) return largest;
  if (spec.counts_padding)
    count = padded_taps(window.depth, at.z, spec.pad_after[0]) *
            padded_taps(window.height, at.y, spec.pad_after[1]) *
            padded_taps(window.width, at.x, spec.pad_after[2]);
  return static_cast<T>(sum / static_cast<double>(count));
}

} // namespace

TEST_CASE_TEMPLATE("pooling matches plain loops, and passes NaN on", T, float, double) {
  Dice dice(6);
  for (int trial = 0; trial < 300; ++trial) {
    PoolSpec spec{dice.pick({Reduction::max, Reduction::mean}), dice.between(1, 2),
                  dice.between(1, 90), random_window(dice)};
    SlidingWindow& window = spec.window;
    spec.in_batch_step =
        lay_out(window, &SlidingAxis::in_step, &SlidingAxis::input, spec.channels + 1);
    spec.out_batch_step =
        lay_out(window, &SlidingAxis::out_step, &SlidingAxis::output, spec.channels + 2);
    spec.counts_padding = dice.one_in(2);
    for (Index& after : spec.pad_after) after = dice.between(0, 2);
    auto input = dice.values<T>(spec.batch * spec.in_batch_step);
    input[static_cast<std::size_t>(dice.between(0, std::ssize(input) - 1))] = std::nanf("");
    auto out = dice.values<T>(spec.batch * spec.out_batch_step);
    auto expected = out;
    for (Index pixel = 0; pixel < spec.batch * window.outputs(); ++pixel) {
      const Position at(window, &SlidingAxis::output, pixel % window.outputs());
      const T* const image = input.data() + pixel / window.outputs() * spec.in_batch_step;
      for (Index channel = 0; channel < spec.channels; ++channel)
        expected.data()[pixel * window.width.out_step + channel] =
            pool_plainly(spec, image + channel, at);
    }
    PretendWorkers pretend(dice.between(1, 3), 0);
    pool(Given{spec}, input.data(), out.data(), pretend.workers());
    CHECK(count_wrong(out, expected, 16) == 0);
  }
}
