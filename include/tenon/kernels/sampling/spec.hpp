// The kernels that read a tensor between its elements, or add windows up into one.
#pragma once

#include <tenon/kernels/common/spec.hpp>
#include <tenon/kernels/common/window.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Elements between neighbours in a tensor that is seen as [outer, axis, middle, inner].
struct AxisSteps {
  Index outer = 0;
  Index axis = 0;
  Index middle = 0;
};

/// The indices and the weights are dense, [taps, results], and the inner elements are contiguous.
struct WeightedGatherSpec {
  Index outer = 1;
  Index extent = 0; ///< of the input's axis
  Index results = 0;
  Index middle = 1;
  Index inner = 1;
  Index taps = 0;
  AxisSteps x{};
  AxisSteps y{};
  DType type = DType::f32;

  /// Along the innermost axis, so many rows are transposed for vectors to run across them; or 0 if
  /// they are too few, or too little of them is read, to repay that.
  constexpr Index transposed_rows() const {
    constexpr Index least_rows = 4;
    constexpr Index most_skipped = 4; // elements for each that is read
    if (middle * inner != 1 || x.axis != 1 || y.axis != 1 || outer < least_rows ||
        extent > most_skipped * taps * results)
      return 0;
    return lesser(outer, 4 * lanes_of(type));
  }
  constexpr Index scratch_bytes() const {
    return transposed_rows() * (extent + results) * size_of(type);
  }
};

/// A batch of images whose channels are contiguous.
struct SampledImages {
  Index batch = 0;
  Index channels = 0;
  Index height = 0;
  Index width = 0;
  Index batch_step = 0;
  Index line_step = 0;
  Index pixel_step = 0;
};

/// A line or a column of pixels, and how much it counts.
template <class T> struct PixelTap {
  Index offset;
  T weight;
  T least_weight; ///< for a maximum, of which `weight` is then the greatest
};

/// The regions are dense, and so is the result, channels-last. See `ops::RoiAlign` for the rest.
struct RoiAlignSpec {
  SampledImages images{};
  Index regions = 0;
  Index height = 1;
  Index width = 1;
  Index points = 0;
  double scale = 1;
  bool is_centred = true;
  bool averages = true;
  DType type = DType::f32;

  constexpr Index scratch_bytes() const {
    return (images.height + images.width) * Index{sizeof(PixelTap<double>)};
  }
};

/// The grid is dense, and so is the result, channels-last.
struct GridSampleSpec {
  SampledImages images{};
  Index points = 0; ///< of each image
  bool aligns_corners = false;
  bool repeats_border = false;
  DType type = DType::f32;
};

/// Window `i` adds its `tap` to the output `i * stride - pad + tap * dilation`. The `in_step`s are
/// between windows, and the `weight_step`s between their taps. The output is dense, channels-first.
struct OverlapAddSpec {
  Index batch = 0;
  Index channels = 0;
  SlidingWindow window{};
  Index batch_step = 0;
  Index channel_step = 0;
  DType type = DType::f32;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
