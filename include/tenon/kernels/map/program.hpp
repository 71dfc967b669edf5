// The program that the map kernel runs on every element.
#pragma once

#include <bit>

#include <tenon/simd/lane_types.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int max_map_inputs = 8;
inline constexpr int max_map_values = 48;

/// The bits of `value` as an element of `type`.
constexpr std::uint64_t bits_as(DType type, double value) {
  return visit_dtype(type, [value]<class T>(T) -> std::uint64_t {
    return std::bit_cast<Word<sizeof(T)>>(convert<T>(value));
  });
}

struct MapValue {
  enum class Kind : std::uint8_t { input, constant, computed };

  Kind kind = Kind::input;
  DType type = DType::f32;
  Function function = Function::none;
  std::uint8_t operands[3] = {}; ///< earlier values; for an input, its number
  std::uint64_t bits = 0;        ///< of a constant

  constexpr int arity() const { return kind == Kind::computed ? arity_of(function) : 0; }
};

/// Values in the order they are computed. The methods that add one return its number; `finish`
/// names the result. A program that has grown too large no longer `fits()`, and must not be run.
struct MapProgram {
  MapValue values[max_map_values] = {};
  int size = 0;
  int inputs = 0;
  int result = 0;
  DType output_type = DType::f32;
  bool reduces = false;
  Reduction reduction = Reduction::sum;
  bool overflowed = false;

  constexpr bool fits() const { return !overflowed; }
  constexpr DType type_of(int value) const { return values[value].type; }

  /// The type that a computed value's function works on.
  constexpr DType operand_type(int value) const {
    return type_of(values[value].operands[values[value].arity() - 1]);
  }

  /// The next input, counting from 0.
  constexpr int input(DType type) {
    if (inputs == max_map_inputs) overflowed = true;
    return add({.type = type, .operands = {static_cast<std::uint8_t>(inputs++)}});
  }

  /// `bits` holds an element of `type` in its low bytes.
  constexpr int constant_bits(DType type, std::uint64_t bits) {
    return add({.kind = MapValue::Kind::constant, .type = type, .bits = bits});
  }

  /// `value` converted to `type`.
  constexpr int constant(DType type, double value) {
    return constant_bits(type, bits_as(type, value));
  }

  constexpr int cast(int value, DType type) {
    return type_of(value) == type ? value : computed(Function::cast, type, value);
  }

  /// Operands are of one type, but for the condition of `where` and the exponent of `pow`.
  constexpr int apply(Function function, int a, int b = 0, int c = 0) {
    if (function == Function::none) return a;
    if (function == Function::pow) return power(a, b);
    const DType type = type_of(function == Function::where ? b : a);
    if (is_computable(function, type))
      return computed(function, gives_bool(function) ? DType::boolean : type, a, b, c);
    if (function >= Function::floor && function <= Function::round) return a;

    // Arithmetic on bools goes through bytes, and real functions of integers through doubles.
    const DType work = is_computable(function, DType::u8) ? DType::u8 : DType::f64;
    a = cast(a, work);
    if (arity_of(function) > 1) b = cast(b, work);
    if (arity_of(function) > 2) c = cast(c, work);
    const int value = computed(function, gives_bool(function) ? DType::boolean : work, a, b, c);
    return gives_bool(function) ? value : cast(value, type);
  }

  constexpr void finish(int value) {
    result = value;
    output_type = type_of(value);
  }

  /// The output, of `value`'s type, is reduced over the axes where its stride is 0.
  constexpr void finish(int value, Reduction how) {
    const DType type = type_of(value);
    // Factors are taken out of order, which in float32 could overflow where the product does not.
    const DType real = type == DType::f64 || how == Reduction::prod ? DType::f64 : DType::f32;
    result = cast(value, is_floating(type) ? real : is_unsigned(type) ? DType::u64 : DType::i64);
    output_type = type;
    reduces = true;
    reduction = how;
  }

private:
  constexpr int add(const MapValue& value) {
    if (size == max_map_values) overflowed = true;
    if (overflowed) return 0;
    values[size] = value;
    return size++;
  }

  constexpr int computed(Function function, DType type, int a, int b = 0, int c = 0) {
    return add({.kind = MapValue::Kind::computed,
                .type = type,
                .function = function,
                .operands = {static_cast<std::uint8_t>(a), static_cast<std::uint8_t>(b),
                             static_cast<std::uint8_t>(c)}});
  }

  constexpr bool is_constant(int value, double number) const {
    return values[value].kind == MapValue::Kind::constant && type_of(value) != DType::boolean &&
           values[value].bits == bits_as(type_of(value), number);
  }

  /// The power of a half, which unlike the square root is positive for -0 and for minus infinity.
  constexpr int half_power(int base) {
    const DType type = type_of(base);
    const int lowest = type == DType::f64
                           ? constant(type, std::numeric_limits<double>::lowest())
                           : constant(type, double{std::numeric_limits<float>::lowest()});
    const int is_infinite = apply(Function::less, base, lowest);
    const int root = apply(Function::sqrt, base);
    return apply(Function::abs, apply(Function::where, is_infinite, base, root));
  }

  constexpr int power(int base, int exponent) {
    const DType type = type_of(base);
    const DType other = type_of(exponent);
    if (is_constant(exponent, 2)) return apply(Function::mul, base, base);
    if (is_constant(exponent, 3) && size_of(type) >= 4)
      return apply(Function::mul, apply(Function::mul, base, base), base);
    if (type == other && (type == DType::f32 || type == DType::f64)) {
      if (is_constant(exponent, 0.5)) return half_power(base);
      if (is_constant(exponent, -0.5)) {
        const int one = constant(type, 1);
        return apply(Function::div, one, half_power(base));
      }
    }

    DType work = DType::f64;
    if (type == other && type != DType::boolean) work = type;
    else if (!is_floating(type) && !is_floating(other))
      work = is_unsigned(other) ? DType::u64 : DType::i64;
    const int wide = cast(base, work);
    return cast(computed(Function::pow, work, wide, cast(exponent, work)), type);
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
