// The activations of an epilogue: clamps in registers, and passes over a stored tile for the rest.
#pragma once

#include <limits>

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/simd/functions.hpp>
#include <tenon/simd/interleaved.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The part of an activation that is done in registers.
template <class T> struct ClampBounds {
  bool active = false;
  T low = 0;
  T high = 0;

  static constexpr ClampBounds of(const Epilogue& epilogue) {
    if (epilogue.activation == Function::relu) return {true, 0, std::numeric_limits<T>::infinity()};
    return {epilogue.clamps(), static_cast<T>(epilogue.low), static_cast<T>(epilogue.high)};
  }

  TENON_INLINE simd::Batch<T> operator()(simd::Batch<T> value) const {
    return simd::at_most(simd::at_least(value, simd::broadcast(low)), simd::broadcast(high));
  }
};

/// Other activations need more registers than a tile leaves, so they revisit it in the cache.
template <class T> using ActivationPass = void (*)(T* out, Index rows, Index stride, Index columns);

template <class T, Function Activation>
void activation_pass(T* out, Index rows, Index stride, Index columns) {
  keep_stores();
  constexpr Index lanes = simd::lanes<T>;
  constexpr bool interleaves =
      simd::Single<T> && (Activation == Function::tanh || Activation == Function::sigmoid);
  if (stride == columns) {
    columns *= rows;
    rows = 1;
  }
  const Index whole = columns / lanes * lanes;
  for (Index row = 0; row < rows; ++row) {
    T* const line = out + row * stride;
    T* place = line;
    if constexpr (constexpr Index span = simd::interleaved_count * lanes; interleaves)
      for (; line + whole - place >= span; place += span)
        simd::store_interleaved(place, apply<Activation>(simd::load_interleaved(place)));
    for (; place != line + whole; place += lanes)
      simd::store(place, apply<Activation>(simd::load(place)));
    if (whole < columns)
      simd::store_first(line + whole,
                        apply<Activation>(simd::load_first(line + whole, columns - whole)),
                        columns - whole);
  }
}

/// Null if the activation is none or a clamp.
template <class T> ActivationPass<T> find_activation_pass(Function activation) {
  switch (activation) {
#define TENON_ROW(NAME)                                                                            \
  case Function::NAME: return activation_pass<T, Function::NAME>;
    TENON_PASS_ACTIVATIONS(TENON_ROW)
#undef TENON_ROW
  default: return nullptr;
  }
}

/// The pass for `holder.value.epilogue`. A fixed spec instantiates only its own.
template <class T, class Holder> ActivationPass<T> activation_pass_of(Holder holder) {
  if constexpr (!is_fixed<Holder>) {
    const Epilogue& epilogue = holder.value.epilogue;
    if (epilogue.hook != nullptr) return reinterpret_cast<ActivationPass<T>>(epilogue.hook);
    return find_activation_pass<T>(epilogue.activation);
  } else {
    constexpr Epilogue epilogue = Holder::value.epilogue;
    if constexpr (epilogue.activation == Function::none || epilogue.clamps()) return nullptr;
    else return activation_pass<T, epilogue.activation>;
  }
}

#ifdef TENON_EXTERN_KERNELS
extern template ActivationPass<float> find_activation_pass<float>(Function);
extern template ActivationPass<double> find_activation_pass<double>(Function);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
