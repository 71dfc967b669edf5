// The way back through `relu` or `clip`, together with the gradient of the bias before it.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The activation's result, its gradient and the masked gradient are dense, `rows` by `columns`.
struct ClampGradientSpec {
  /// Rows are summed in parts of this many, whatever the number of threads.
  static constexpr Index part_rows = 128;

  DType type = DType::f32;
  Index rows = 0;
  Index columns = 0;
  Epilogue clamp{}; ///< of the forward pass

  constexpr Index parts() const { return ceil_div(rows, part_rows); }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
