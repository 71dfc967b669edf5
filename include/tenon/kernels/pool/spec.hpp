// A max or average pooling in up to three dimensions.
#pragma once

#include <tenon/core/dtype.hpp>
#include <tenon/core/function.hpp>
#include <tenon/kernels/common/window.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The channels of the input and the output are contiguous; all other strides are free.
struct PoolSpec {
  Reduction reduction = Reduction::max; ///< `max` or `mean`
  Index batch = 1;
  Index channels = 0;
  SlidingWindow window{};
  Index in_batch_step = 0;
  Index out_batch_step = 0;
  /// Whether a mean counts the padding: that before each axis, and `pad_after` behind it.
  bool counts_padding = false;
  Index pad_after[3] = {}; ///< for depth, height and width
  DType type = DType::f32;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
