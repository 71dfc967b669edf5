// Each `Function`, and conversion, in IR. They mean what they do in simd/lane_functions.hpp.
#pragma once

#include <tenon/jit/codegen/real.hpp>
#include <tenon/kernels/common/epilogue.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

inline Value widen_half(Value x) {
  if (x.type == DType::bf16)
    return from_bits(plainly_converted(x.with(x.ref, DType::u16), DType::u32) << 16).value;
  const Cursor& at = *x.at;
  LLVMTypeRef halves = Cursor::vector_of(LLVMHalfTypeInContext(at.context), x.lanes);
  return x.with(LLVMBuildFPExt(at.builder, LLVMBuildBitCast(at.builder, x.ref, halves, ""),
                               at.type_of(DType::f32, x.lanes), ""),
                DType::f32);
}

inline Value narrow_to_half(Value x, DType type) {
  if (type == DType::bf16) {
    const Value wide = reinterpreted(x, DType::u32);
    const Value rounded =
        select(unequal(x, x), wide | 0x400000, wide + 0x7FFF + ((wide >> 16) & 1));
    return reinterpreted(plainly_converted(rounded >> 16, DType::u16), type);
  }
  LLVMTypeRef halves = Cursor::vector_of(LLVMHalfTypeInContext(x.at->context), x.lanes);
  return reinterpreted(x.with(LLVMBuildFPTrunc(x.at->builder, x.ref, halves, "")), type);
}

inline Value saturated(Value x, DType type) {
  return visit_dtype(type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      const Value too_high = like(x, Limits::max()) <= x;
      const Value safe =
          select(too_high | unequal(x, x), like(x, 0), larger(x, like(x, Limits::min())));
      return select(too_high, constant(*x.at, type, Limits::max(), x.lanes),
                    plainly_converted(safe, type));
    } else {
      return plainly_converted(x, type);
    }
  });
}

inline Value converted(Value x, DType type) {
  if (x.type == type) return x;
  if (is_half_type(x.type)) return converted(widen_half(x), type);
  if (is_half_type(type)) return narrow_to_half(converted(x, DType::f32), type);
  if (type == DType::boolean) return unequal(x, like(x, 0));
  return x.is_real() ? saturated(x, type) : plainly_converted(x, type);
}

constexpr bool maps_reals(Function function) {
  using enum Function;
  return is_between(function, neg, round) || is_real_function(function) ||
         is_between(function, add, max) || function == clip;
}

template <class T, int Number = 0>
Value compute_reals(Function function, Value a, Value b, Value c) {
  constexpr auto f = static_cast<Function>(Number);
  if constexpr (maps_reals(f)) {
    if (function == f) {
      // A literal has no bits to take a sign from.
      if constexpr (f == Function::atan && simd::Single<T>)
        return apply<Function::atan2>(Real<T>(a), Real<T>(like(a, 1))).value;
      else if constexpr (arity_of(f) == 1) return apply<f>(Real<T>(a)).value;
      else if constexpr (arity_of(f) == 2) return apply<f>(Real<T>(a), Real<T>(b)).value;
      else return apply<f>(Real<T>(a), Real<T>(b), Real<T>(c)).value;
    }
  }
  if constexpr (f == Function::clip)
    fail(ErrorKind::unsupported, "there is no code for this function of floats");
  else return compute_reals<T, Number + 1>(function, a, b, c);
}

/// A divisor of 0 gives some number; `divides_by_zero` says whether that matters.
inline Value divide_integers(Function function, Value x, Value y) {
  const Value zero = like(x, 0);
  const Value by_minus_one = x.is_signed() ? equal(y, like(y, -1)) : y < zero;
  const Value divisor = select(by_minus_one | equal(y, zero), like(y, 1), y);
  if (function == Function::div) return select(by_minus_one, -x, x / divisor);
  const Value rest = x % divisor;
  if (function == Function::fmod) return rest;
  return select(unequal(rest, zero) & ((rest < zero) ^ (y < zero)), rest + y, rest);
}

inline Value shift_integers(Function function, Value x, Value y) {
  const Value top_bit = like(y, 8 * size_of(x.type) - 1);
  const Value zero = like(x, 0);
  const Value shifts_all_out = (y < zero) | (top_bit < y);
  if (function == Function::shift_left) return select(shifts_all_out, zero, x << (y & top_bit));
  return select(shifts_all_out, x.is_signed() ? x >> top_bit : zero, x >> (y & top_bit));
}

inline Value compute_integers(Function function, Value x, Value y, Value z) {
  using enum Function;
  switch (function) {
  case neg: return -x;
  case abs: return select(x < like(x, 0), -x, x);
  case sign:
    return plainly_converted(like(x, 0) < x, x.type) - plainly_converted(x < like(x, 0), x.type);
  case relu: return larger(x, like(x, 0));
  case bit_not: return ~x;
  case add: return x + y;
  case sub: return x - y;
  case mul: return x * y;
  case div:
  case mod:
  case fmod: return divide_integers(function, x, y);
  case min: return smaller(x, y);
  case max: return larger(x, y);
  case bit_and: return x & y;
  case bit_or: return x | y;
  case bit_xor: return x ^ y;
  case shift_left:
  case shift_right: return shift_integers(function, x, y);
  case clip: return smaller(larger(x, y), z);
  default: fail(ErrorKind::unsupported, "there is no code for this function of integers");
  }
}

/// The operands are of one width. Those that the function does not take may be empty.
inline Value compute(Function function, Value a, Value b = {}, Value c = {}) {
  if (function == Function::where) return select(a, b, c);
  if (is_half_type(a.type)) {
    const auto widen = [](Value x) { return x.ref == nullptr ? x : widen_half(x); };
    const Value wide = compute(function, widen(a), widen(b), widen(c));
    return gives_bool(function) ? wide : narrow_to_half(wide, a.type);
  }
  switch (function) {
  case Function::is_nan: return unequal(a, a);
  case Function::is_inf:
    return equal(compute(Function::abs, a), like(a, std::numeric_limits<double>::infinity()));
  case Function::equal: return equal(a, b);
  case Function::less: return a < b;
  case Function::less_equal: return a <= b;
  default: break;
  }
  if (a.type == DType::f32) return compute_reals<float>(function, a, b, c);
  if (a.type == DType::f64) return compute_reals<double>(function, a, b, c);
  return compute_integers(function, a, b, c);
}

inline Value activated(const Epilogue& epilogue, Value sum) {
  if (epilogue.activation == Function::clip)
    return compute(Function::clip, sum, like(sum, epilogue.low), like(sum, epilogue.high));
  return epilogue.activation == Function::none ? sum : compute(epilogue.activation, sum);
}

/// Combines the lanes, whose number is a power of two.
inline Value fold_lanes(Function function, Value x) {
  while (x.lanes > 1) {
    const Value low = lanes_of(x, 0, x.lanes / 2);
    x = compute(function, low, lanes_of(x, low.lanes, low.lanes));
  }
  return x;
}

/// Whether any lane of `part` is zero.
inline Value divides_by_zero(Value divisor, Part part) {
  return fold_lanes(Function::bit_or, equal(divisor, like(divisor, 0)) & part.mask());
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
