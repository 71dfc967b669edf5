// Treats subnormal numbers as zero, which real-time code wants.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ISA {

/// While it lives, this thread reads and writes subnormal numbers as zero. A signal that fades away
/// ends up among them, and many processors then take a hundred times as long over each operation.
class FlushSubnormals {
public:
  FlushSubnormals() : previous_(read_control()) { write_control(previous_ | flush_bits); }
  ~FlushSubnormals() { write_control(previous_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

private:
#ifdef __aarch64__
  using Control = std::uint64_t;
  static constexpr Control flush_bits = 1U << 24U; // FZ

  static Control read_control() {
    Control control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write_control(Control control) {
    asm volatile("msr fpcr, %0" : : "r"(control) : "memory");
  }
#else
  using Control = std::uint32_t;
  static constexpr Control flush_bits = 0x8040; // FTZ and DAZ

  static Control read_control() {
    Control control = 0;
    asm volatile("stmxcsr %0" : "=m"(control));
    return control;
  }
  static void write_control(Control control) {
    asm volatile("ldmxcsr %0" : : "m"(control) : "memory");
  }
#endif

  Control previous_;
};

} // namespace tenon::inline TENON_ISA
