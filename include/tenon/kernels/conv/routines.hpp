// What the loops of every method of convolution share: the code that a layer runs, and where its
// operands lie.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/conv/spec.hpp>
#include <tenon/kernels/gemm/block_product.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct DepthwiseBand;
template <class T> using DepthwiseFunction = void (*)(const ConvSpec&, const DepthwiseBand<T>&);

/// The code that a convolution runs; see `TileRoutines`.
template <class T> struct ConvRoutines {
  void (*method)(const ConvSpec&, const ConvRoutines&, const ProductOperands<T>&,
                 const Workers&) = nullptr;
  TileRoutines<T> tiles;
  DepthwiseFunction<T> depthwise = nullptr;

  void run(const ConvSpec& spec, const ProductOperands<T>& operands, const Workers& workers) const {
    if (!spec.is_empty()) method(spec, *this, used_by(spec.epilogue, operands), workers);
  }
};

/// `operands` moved to one output pixel. The input moves only to its image.
template <class T>
TENON_INLINE ProductOperands<T> at_pixel(const ConvSpec& spec, ProductOperands<T> operands,
                                         Index image, Index z, Index y, Index x) {
  const auto& [depth, height, width] = spec.window;
  operands.a += image * spec.in_batch_step;
  operands.out +=
      image * spec.out_batch_step + z * depth.out_step + y * height.out_step + x * width.out_step;
  operands.residual = offset_if_present(operands.residual,
                                        image * spec.residual_batch_step + z * depth.residual_step +
                                            y * height.residual_step + x * width.residual_step);
  return operands;
}

/// `operands` moved to one output channel of one group, which must start a panel.
template <class T>
TENON_INLINE ProductOperands<T> at_channel(const ConvSpec& spec, const ProductOperands<T>& operands,
                                           Index in_channel_step, Index group, Index column) {
  const Index channel = group * spec.out_channels + column;
  return {operands.a + group * spec.in_channels * in_channel_step,
          operands.b + (group * spec.panels.padded_columns() + column) * spec.packed_rows(),
          operands.out + channel, offset_if_present(operands.bias, channel),
          offset_if_present(operands.residual, channel)};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
