// A window sliding along one axis, as convolution and pooling have.
#pragma once

#include <tenon/kernels/common/share.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Output position `i` reads the inputs `i * stride - pad + tap * dilation`, for each tap below
/// `size`. Whatever falls outside the input is padding, so the padding after it need not be stated.
struct SlidingAxis {
  Index input = 1;
  Index output = 1;
  Index size = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad = 0; ///< may be negative

  // Elements between neighbours along this axis.
  Index in_step = 0;
  Index out_step = 0;
  Index residual_step = 0;
  Index weight_step = 0; ///< before packing

  constexpr Index start(Index position) const { return position * stride - pad; }

  /// How many inputs, padding included, `count` neighbouring outputs span.
  constexpr Index reach(Index count) const {
    return (count - 1) * stride + (size - 1) * dilation + 1;
  }

  constexpr bool is_padded() const { return pad > 0 || reach(output) - pad > input; }

  /// The taps of output `position` that fall on inputs `first` up to but without `last`.
  constexpr IndexRange taps_within(Index position, Index first, Index last) const {
    const auto taps_before = [&](Index bound) {
      const Index distance = greater_of<Index>(bound - start(position), 0);
      return lesser(dilation == 1 ? distance : ceil_div(distance, dilation), size);
    };
    return {taps_before(first), taps_before(last)};
  }

  /// The inputs that the outputs `range` read.
  constexpr IndexRange inputs_of(IndexRange range) const {
    const Index first = start(range.first);
    return {clamped<Index>(first, 0, input), clamped<Index>(first + reach(range.size()), 0, input)};
  }

  /// The axis of only the outputs `range`, over only the inputs that they read.
  constexpr SlidingAxis cropped(IndexRange range) const {
    SlidingAxis part = *this;
    part.input = inputs_of(range).size();
    part.output = range.size();
    part.pad = inputs_of(range).first - start(range.first);
    return part;
  }

  constexpr IndexRange taps_inside(Index position) const { return taps_within(position, 0, input); }
};

/// Fewer than three dimensions leave the first axes as they are.
struct SlidingWindow {
  SlidingAxis depth{};
  SlidingAxis height{};
  SlidingAxis width{};

  constexpr Index taps() const { return depth.size * height.size * width.size; }
  constexpr Index outputs() const { return depth.output * height.output * width.output; }
  constexpr bool is_padded() const {
    return depth.is_padded() || height.is_padded() || width.is_padded();
  }

  /// Where tap number `tap` lies among the weights, counting with the width fastest.
  constexpr Index weight_offset(Index tap) const {
    return tap % width.size * width.weight_step +
           tap / width.size % height.size * height.weight_step +
           tap / width.size / height.size * depth.weight_step;
  }
};

} // namespace tenon::inline TENON_ABI::detail
