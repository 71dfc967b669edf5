// The passes over bytes that are not products: quantising, dequantising, sums and max pooling.
#pragma once

#include <tenon/kernels/integer/spec.hpp>
#include <tenon/kernels/pool/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `out = a`, or `a + b`, as real numbers, over dense runs of `count` elements. A type is float32,
/// or bytes that stand for `(byte - zero) * scale`. Only bytes are added, and only bytes clamped.
struct ByteMapSpec {
  Index count = 0;
  DType a = DType::f32;
  DType b = DType::u8;
  DType out = DType::u8;
  bool adds = false;
  Epilogue clamp{};
};

/// Chooses the scale and the uint8 zero point with which 0 to 255 span `count` dense floats and
/// zero.
struct ByteRangeSpec {
  Index count = 0;
};

/// The output's pixels, through the whole batch, are one run of rows.
struct BytePoolSpec {
  PoolSpec pool;
  Index out_row = 0;

  constexpr Index scratch_bytes() const {
    return tap_table_bytes(pool.window.taps()) + round_up(pool.channels, cache_line_bytes);
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
