// The register that says how a thread rounds, and whether it keeps subnormal numbers.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

#ifdef __aarch64__
using FloatControl = std::uint64_t;
inline constexpr FloatControl flush_bits = 1U << 24U; // FZ

inline FloatControl read_float_control() {
  FloatControl control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}
inline void write_float_control(FloatControl control) {
  asm volatile("msr fpcr, %0" : : "r"(control) : "memory");
}
#else
using FloatControl = std::uint32_t;
inline constexpr FloatControl flush_bits = 0x8040; // FTZ and DAZ

inline FloatControl read_float_control() {
  FloatControl control = 0;
  asm volatile("stmxcsr %0" : "=m"(control));
  return control;
}
inline void write_float_control(FloatControl control) {
  asm volatile("ldmxcsr %0" : : "m"(control) : "memory");
}
#endif

/// Sets the register for as long as it lives.
class FloatControlScope {
public:
  explicit FloatControlScope(FloatControl control) : previous_(read_float_control()) {
    write_float_control(control);
  }
  ~FloatControlScope() { write_float_control(previous_); }
  FloatControlScope(const FloatControlScope&) = delete;
  FloatControlScope& operator=(const FloatControlScope&) = delete;

private:
  FloatControl previous_;
};

/// For computing what later runs will use, which must not depend on the caller of the moment.
inline FloatControlScope keeping_subnormals() {
  return FloatControlScope(read_float_control() & ~flush_bits);
}

} // namespace tenon::inline TENON_ABI::detail
