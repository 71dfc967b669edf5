// What products and convolutions do to their sums before storing them, and their operands.
#pragma once

#include <tenon/core/function.hpp>
#include <tenon/kernels/common/product_types.hpp>
#include <tenon/kernels/common/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A pass over finished results that is not one of the kernels' own, with its type erased.
using EpilogueHook = void (*)();

/// `activation(sum + bias[column] + residual)`. The residual may be the output itself.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  /// `none`, or a function for which `is_epilogue_activation` holds.
  Function activation = Function::none;
  double low = 0; ///< the bounds of `Function::clip`
  double high = 0;
  /// If set, an `ActivationPass` of the result's type, which is called in place of the usual one.
  EpilogueHook hook = nullptr;

  constexpr bool clamps() const {
    return activation == Function::relu || activation == Function::clip;
  }
};

/// The activations that an epilogue applies in a pass of their own. Clamps need none.
#define TENON_PASS_ACTIVATIONS(ROW)                                                                \
  ROW(sigmoid) ROW(tanh) ROW(silu) ROW(gelu) ROW(gelu_tanh) ROW(hard_swish)

constexpr bool is_epilogue_activation(Function function) {
#define TENON_ROW(NAME) || function == Function::NAME
  return Epilogue{.activation = function}.clamps() TENON_PASS_ACTIVATIONS(TENON_ROW);
#undef TENON_ROW
}

/// The operands of `out = epilogue(a * b)`. In a convolution `a` is the input and `b` the weights.
template <class Types> struct ProductOperands {
  const LeftOf<Types>* a = nullptr;
  const RightOf<Types>* b = nullptr;
  OutOf<Types>* out = nullptr;
  /// Contiguous. It is read only if the epilogue has one, as is the residual.
  const SumOf<Types>* bias = nullptr;
  const OutOf<Types>* residual = nullptr;
};

/// Null where the epilogue has no use for an operand, so that loops need test only the pointer.
template <class Types>
TENON_INLINE ProductOperands<Types> used_by(const Epilogue& epilogue,
                                            ProductOperands<Types> operands) {
  if (!epilogue.bias) operands.bias = nullptr;
  if (!epilogue.residual) operands.residual = nullptr;
  return operands;
}

/// `pointer + offset`, or null for an absent operand.
template <class T> TENON_INLINE const T* offset_if_present(const T* pointer, Index offset) {
  return pointer == nullptr ? nullptr : pointer + offset;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
