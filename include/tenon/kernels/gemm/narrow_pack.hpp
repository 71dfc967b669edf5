// Packs narrow weights as narrow_spec.hpp lays them out: panel by panel, and row by row within
// each.
#pragma once

#include <tenon/kernels/gemm/narrow_panel.hpp>
#include <tenon/simd/bytes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The unpacked weights. Only integers have the other two.
struct NarrowWeights {
  const void* values;
  const float* scales;
  const std::uint8_t* zero_points;
};

TENON_INLINE unsigned nibble_at(const std::uint8_t* values, Index at) {
  return static_cast<unsigned>(values[at >> 1] >> (at & 1) * 4) & 0xFU;
}

/// The rows of one `nibble_step`, for the formats that round the input.
template <class Byte>
TENON_INLINE void pack_nibble_step(const NarrowGemmSpec& spec, const Byte* values, Index first,
                                   Index columns, std::byte* to) {
  const std::uint32_t to_unsigned = spec.is_signed ? 0x88888888U : 0;
  for (Index column = 0; column < columns; ++column) {
    std::uint32_t lane = 0;
    TENON_UNROLLED
    for (unsigned i = 0; i < nibble_step; ++i)
      lane |= nibble_at(values, first + column * spec.weight_column + i * spec.weight_depth)
              << (i % 4 * 8 + i / 4 * 4);
    simd::store_raw(to + column * Index{sizeof(lane)}, lane ^ to_unsigned);
  }
}

template <class Byte>
TENON_INLINE void pack_narrow_row(const NarrowGemmSpec& spec, const Byte* values, Index first,
                                  Index columns, std::byte* row) {
  constexpr Index lanes = simd::lanes<float>;
  const Index bits = bits_of(spec.format);
  const Index step = spec.weight_column;
  const unsigned sign = spec.is_signed ? 0 : 1U << (bits - 1);
  if (bits == 16) {
    const bool is_paired = spec.format == NarrowFormat::bfloat16;
    for (Index column = 0; column < columns; ++column)
      std::memcpy(row + 2 * (is_paired ? column % lanes * 2 + column / lanes : column),
                  values + 2 * (first + column * step), 2);
  } else if (bits == 8) {
    for (Index column = 0; column < columns; ++column)
      row[column] = static_cast<std::byte>(values[first + column * step] ^ sign);
  } else {
    const auto nibble = [&](Index column) TENON_INLINE_LAMBDA {
      return column < columns ? nibble_at(values, first + column * step) ^ sign : 0;
    };
    for (Index column = 0; column < lanes; ++column)
      row[column] = static_cast<std::byte>((nibble(column) ^ low_nibble_offset) |
                                           nibble(column + lanes) << 4U);
  }
}

/// Writes `packed_bytes()`.
template <class Byte = std::uint8_t>
void pack_narrow_weights(const NarrowGemmSpec& spec, const NarrowWeights& weights,
                         std::byte* packed) {
  keep_stores();
  const int middle = 1 << (bits_of(spec.format) - 1);
  const int shift = (rounds_input(spec.format) ? middle : 0) - (spec.is_signed ? 0 : middle);
  for (Index first = 0; first < spec.product.n; first += narrow_panel_columns) {
    const Index columns = lesser(narrow_panel_columns, spec.product.n - first);
    std::byte* const panel = packed + first / narrow_panel_columns * spec.panel_bytes();
    std::memset(panel, 0, static_cast<std::size_t>(spec.panel_bytes()));
    const bool has_steps = rounds_input(spec.format);
    for (Index depth = 0; depth < spec.product.k; depth += has_steps ? nibble_step : 1) {
      const auto* const values = static_cast<const Byte*>(weights.values);
      const Index from = depth * spec.weight_depth + first * spec.weight_column;
      std::byte* const to = panel + depth * narrow_row_bytes(spec.format);
      if (has_steps) pack_nibble_step(spec, values, from, columns, to);
      else pack_narrow_row(spec, values, from, columns, to);
    }
    for (Index block = 0; is_quantized(spec.format) && block < spec.blocks(); ++block) {
      for (Index column = 0; column < columns; ++column) {
        const auto at = [&](BlockSteps steps) {
          return block * steps.block + (first + column) * steps.column;
        };
        std::byte* const place = panel + block * spec.block_bytes() + column * size_of(DType::f32);
        simd::store_raw(place + spec.scales(), weights.scales[at(spec.scale_steps)]);
        if (!has_offset(spec.format)) continue;
        const Byte zero = weights.zero_points[at(spec.zero_steps)];
        simd::store_raw(
            place + spec.zero_points(),
            static_cast<float>((spec.is_signed ? static_cast<std::int8_t>(zero) : zero) + shift));
      }
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
