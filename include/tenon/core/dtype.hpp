// Element types as values, and conversion between them.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include <tenon/core/config.hpp>
#include <tenon/core/half.hpp>

namespace tenon::inline TENON_ABI {

/// An element type as a value, for what is known only at run time: `Array(DType::f32, {2, 3})`.
enum class DType : std::uint8_t {
  f32,
  f64,
  f16,
  bf16,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean
};

/// A C++ type that a tensor can hold, such as `float`, `std::int8_t`, `bool` or `Float16`.
template <class T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || std::is_same_v<T, Float16> ||
                  std::is_same_v<T, BFloat16>;

/// `dtype_of<float>` is `DType::f32`.
template <Element T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  else if constexpr (std::is_same_v<T, Float16>) return DType::f16;
  else if constexpr (std::is_same_v<T, BFloat16>) return DType::bf16;
  else if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  else {
    const DType narrowest = std::is_signed_v<T> ? DType::i8 : DType::u8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}();

/// As NumPy spells it: `name_of(DType::f32)` is "float32".
constexpr std::string_view name_of(DType type) {
  constexpr std::string_view names[] = {"float32", "float64", "float16", "bfloat16", "int8",
                                        "int16",   "int32",   "int64",   "uint8",    "uint16",
                                        "uint32",  "uint64",  "bool"};
  return names[static_cast<int>(type)];
}

/// The size of one element in bytes: `size_of(DType::f16)` is 2.
constexpr Index size_of(DType type) {
  constexpr Index sizes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return sizes[static_cast<int>(type)];
}

/// 16-bit floats count as floating. `DType::boolean` is none of the three.
constexpr bool is_floating(DType type) { return type <= DType::bf16; }
constexpr bool is_integer(DType type) { return type >= DType::i8 && type <= DType::u64; }
constexpr bool is_unsigned(DType type) { return type >= DType::u8 && type <= DType::u64; }

namespace detail {

inline constexpr int dtype_count = static_cast<int>(DType::boolean) + 1;

/// Calls `visitor(T{})` with the C++ type that `type` stands for.
template <class Visitor> constexpr decltype(auto) visit_dtype(DType type, const Visitor& visitor) {
  switch (type) {
  case DType::f32: return visitor(float{});
  case DType::f64: return visitor(double{});
  case DType::f16: return visitor(Float16{});
  case DType::bf16: return visitor(BFloat16{});
  case DType::i8: return visitor(std::int8_t{});
  case DType::i16: return visitor(std::int16_t{});
  case DType::i32: return visitor(std::int32_t{});
  case DType::i64: return visitor(std::int64_t{});
  case DType::u8: return visitor(std::uint8_t{});
  case DType::u16: return visitor(std::uint16_t{});
  case DType::u32: return visitor(std::uint32_t{});
  case DType::u64: return visitor(std::uint64_t{});
  case DType::boolean: break;
  }
  return visitor(bool{});
}

template <DType Type, class First, class... Rest> constexpr auto find_element() {
  if constexpr (dtype_of<First> == Type) return First{};
  else return find_element<Type, Rest...>();
}

/// The C++ type that `Type` stands for.
template <DType Type>
using ElementOf = decltype(find_element<Type, float, double, Float16, BFloat16, std::int8_t,
                                        std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                                        std::uint16_t, std::uint32_t, std::uint64_t, bool>());

template <class T>
inline constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

constexpr bool is_half_type(DType type) { return type == DType::f16 || type == DType::bf16; }

/// The type that arithmetic on `type` happens in.
constexpr DType working_type(DType type) { return is_half_type(type) ? DType::f32 : type; }

/// What `cast` means everywhere. Integers wrap; a float that no `To` can hold saturates, and NaN
/// becomes zero, where a plain C++ conversion would be undefined.
template <class To, class From> constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value <= static_cast<From>(Limits::min()) ? Limits::min() : To{};
  } else {
    return static_cast<To>(value);
  }
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
