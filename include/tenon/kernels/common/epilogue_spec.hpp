// What products and convolutions do to their sums before storing them, and their operands.
#pragma once

#include <cstdint>

#include <tenon/core/function.hpp>
#include <tenon/kernels/common/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `activation(sum + bias[column] + residual)`. The residual may be the output itself.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  /// `none`, or a function for which `is_epilogue_activation` holds.
  Function activation = Function::none;
  double low = 0; ///< the bounds of `Function::clip`
  double high = 0;
  /// The address of an `ActivationPass` that a JIT made, to be called in place of the usual one.
  std::uintptr_t generated = 0;

  constexpr bool clamps() const {
    return activation == Function::relu || activation == Function::clip;
  }
};

constexpr bool is_epilogue_activation(Function function) {
  using enum Function;
  return function == relu || function == clip || function == sigmoid || function == tanh ||
         function == silu || function == gelu || function == gelu_tanh || function == hard_swish;
}

/// The operands of `out = epilogue(a * b)`. In a convolution `a` is the input and `b` the weights.
template <class T> struct ProductOperands {
  const T* a = nullptr;
  const T* b = nullptr;
  T* out = nullptr;
  const T* bias = nullptr; ///< contiguous; read only if the epilogue has one, as is the residual
  const T* residual = nullptr;
};

/// Null where the epilogue has no use for an operand, so that loops need test only the pointer.
template <class T>
TENON_INLINE ProductOperands<T> used_by(const Epilogue& epilogue, ProductOperands<T> operands) {
  if (!epilogue.bias) operands.bias = nullptr;
  if (!epilogue.residual) operands.residual = nullptr;
  return operands;
}

/// `pointer + offset`, or null for an absent operand.
template <class T> TENON_INLINE const T* offset_if_present(const T* pointer, Index offset) {
  return pointer == nullptr ? nullptr : pointer + offset;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
