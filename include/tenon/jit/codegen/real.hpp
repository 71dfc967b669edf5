// The vector type on which simd/functions.hpp and simd/math.hpp write IR: these are the
// primitives that they ask for.
#pragma once

#include <functional>

#include <tenon/jit/codegen/writer.hpp>
#include <tenon/simd/functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Floats or doubles; or a literal, which takes its width from what it is combined with.
template <class T> struct Real {
  using value_type = T;

  Value value;
  T literal = 0;

  explicit Real(Value given) : value(given) {}
  explicit Real(T given) : literal(given) {}

  /// `model` is any value of the wanted width.
  Value beside(Value model) const {
    return value.ref != nullptr ? value : constant(*model.at, dtype_of<T>, literal, model.lanes);
  }

  /// Calls `function` with the values of the operands, one of which is not a literal.
  template <class Function, class... Operands>
  static Value lift(Function function, const Operands&... operands) {
    Value model;
    ((model = operands.value.ref != nullptr ? operands.value : model), ...);
    return function(operands.beside(model)...);
  }

  friend Real operator+(Real a, Real b) { return Real(lift(std::plus(), a, b)); }
  friend Real operator-(Real a, Real b) { return Real(lift(std::minus(), a, b)); }
  friend Real operator*(Real a, Real b) { return Real(lift(std::multiplies(), a, b)); }
  friend Real operator/(Real a, Real b) { return Real(lift(std::divides(), a, b)); }
  friend Real operator-(Real x) { return Real(-x.value); }
  friend Value operator<(Real a, Real b) { return lift(std::less(), a, b); }
  friend Value operator>(Real a, Real b) { return b < a; }
  friend Value operator<=(Real a, Real b) { return lift(std::less_equal(), a, b); }
  friend Value operator==(Real a, Real b) { return lift(equal, a, b); }

  friend Real select(Value condition, Real then, Real otherwise) {
    return Real(jit::select(condition, then.beside(condition), otherwise.beside(condition)));
  }
  friend Real multiply_add(Real a, Real b, Real c) {
    return Real(lift([](auto... values) { return multiply_add(values...); }, a, b, c));
  }
  friend Real at_least(Real x, Real bound) { return Real(lift(larger, x, bound)); }
  friend Real at_most(Real x, Real bound) { return Real(lift(smaller, x, bound)); }
  friend Real absolute(Real x) { return Real(apply_intrinsic("llvm.fabs", x.value)); }
  friend Real square_root(Real x) { return Real(apply_intrinsic("llvm.sqrt", x.value)); }
  friend Real negated(Real x) { return -x; }
  friend Real pinned(Real x) { return x; }
};

template <simd::Toward Mode, class T> Real<T> rounded(Real<T> x) {
  constexpr const char* names[] = {"llvm.nearbyint", "llvm.floor", "llvm.ceil"};
  return Real<T>(apply_intrinsic(names[static_cast<int>(Mode)], x.value));
}

inline Value bits_of(Real<float> x) { return reinterpreted(x.value, DType::u32); }
inline Real<float> from_bits(Value bits) { return Real<float>(reinterpreted(bits, DType::f32)); }

inline Real<float> with_sign_of(Real<float> magnitude, Real<float> x) {
  return simd::with_sign_of(Real<float>(magnitude.beside(x.value)), x);
}

/// NaN gives some number, where LLVM's conversion would poison all that follows.
inline Value to_whole(Real<float> x) {
  const Value whole = plainly_converted(x.value, DType::i32);
  return whole.with(LLVMBuildFreeze(whole.at->builder, whole.ref, ""), DType::u32);
}
inline Real<float> from_whole(Value n) {
  return Real<float>(plainly_converted(reinterpreted(n, DType::i32), DType::f32));
}
inline Value shifted_down(Value n, int places) {
  return reinterpreted(reinterpreted(n, DType::i32) >> places, DType::u32);
}

/// `numbers` holds `lanes` of each operand, and the results replace the first.
template <Function F, class T> Index call_library(T* numbers, Index lanes) noexcept {
  for (Index i = 0; i < lanes; ++i) {
    if constexpr (arity_of(F) == 1) numbers[i] = library_function<F, T>(numbers[i]);
    else numbers[i] = library_function<F, T>(numbers[i], numbers[lanes + i]);
  }
  return 0;
}

template <Function F, class T, class... Others> Real<T> lane_by_lane(Real<T> x, Others... others) {
  Writer& writer = writer_of(x.value);
  const int lanes = x.value.lanes;
  const Pointer numbers = writer.stack_array(dtype_of<T>, arity_of(F) * lanes);
  store(numbers, x.value);
  (store(numbers + lanes, others.value), ...);
  writer.call_address(writer.word(reinterpret_cast<Index>(&call_library<F, T>)),
                      {address_of(numbers), writer.index(lanes)});
  return Real<T>(load(numbers, lanes));
}

template <Function F, class T> Real<T> unless_rare(Value rare, Real<T> result, Real<T> x) {
  Writer& writer = writer_of(x.value);
  Value any = rare;
  while (any.lanes > 1)
    any = lanes_of(any, 0, any.lanes / 2) | lanes_of(any, any.lanes / 2, any.lanes / 2);
  const Variable mended = writer.variable(result.value);
  writer.when(
      any, [&] { mended.set(select(rare, lane_by_lane<F>(x), result).value); }, Writer::Odds::rare);
  return Real<T>(mended.get());
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
