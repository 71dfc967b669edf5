// Describes the window of a convolution or a pooling to its kernel.
#pragma once

#include <tenon/kernels/common/window.hpp>
#include <tenon/ops/window.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr bool has_kernel_window(const Node& node) {
  return is_float_or_double(node.dtype) && node.rank() <= 5;
}

constexpr Index stride_if_present(const Placed& operand, Index axis) {
  return operand.has_value() ? operand.strides[axis] : 0;
}

/// `sizes` are the window's own. Any of `values` but `a` and `out` may be absent.
constexpr SlidingWindow sliding_window(const Window& window, IntSpan sizes,
                                       const ProductValues& values) {
  SlidingAxis axes[3];
  for (Index i = 0; i < window.axes(); ++i) {
    const Index axis = 2 + i;
    axes[3 - window.axes() + i] = {values.a.shape[axis],
                                   values.out.shape[axis],
                                   sizes[i],
                                   window.strides[i],
                                   window.dilations[i],
                                   window.pad_before(i),
                                   values.a.strides[axis],
                                   values.out.strides[axis],
                                   stride_if_present(values.residual, axis),
                                   stride_if_present(values.b, axis)};
  }
  return {axes[0], axes[1], axes[2]};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
