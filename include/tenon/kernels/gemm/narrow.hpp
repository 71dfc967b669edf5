// Products with narrow weights, whose layout narrow_spec.hpp gives.
//
// A few rows are bound by reading the weights, so those are widened in registers:
//
//     for each panel, or for a lone row each four panels, as several streams come faster than one
//       for each block of the depth
//         for each depth: sums += a[rows][depth] * (weights - zero points)
//         totals += sums * scales
//
// More rows take the blocked product of floats, which widens each block of weights where it would
// otherwise pack it.
#pragma once

#include <tenon/kernels/gemm/blocked.hpp>
#include <tenon/kernels/gemm/narrow_spec.hpp>
#include <tenon/simd/widen.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

using NarrowProduct = ProductTypes<float, std::byte, float>;
using NarrowOperands = ProductOperands<NarrowProduct>;

/// The unpacked weights. Only integers have the other two.
struct NarrowWeights {
  const void* values;
  const float* scales;
  const std::uint8_t* zero_points;
};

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
      const Index at = first + column * step;
      return column < columns ? (values[at >> 1] >> (at & 1) * 4 & 0xFU) ^ sign : 0;
    };
    for (Index column = 0; column < lanes; ++column)
      row[column] = static_cast<std::byte>(nibble(column) | nibble(column + lanes) << 4U);
  }
}

/// Writes `packed_bytes()`.
template <class Byte = std::uint8_t>
void pack_narrow_weights(const NarrowGemmSpec& spec, const NarrowWeights& weights,
                         std::byte* packed) {
  keep_stores();
  const int middle = spec.is_signed ? 0 : 1 << (bits_of(spec.format) - 1);
  for (Index first = 0; first < spec.product.n; first += narrow_panel_columns) {
    const Index columns = lesser(narrow_panel_columns, spec.product.n - first);
    std::byte* const panel = packed + first / narrow_panel_columns * spec.panel_bytes();
    std::memset(panel, 0, static_cast<std::size_t>(spec.panel_bytes()));
    for (Index depth = 0; depth < spec.product.k; ++depth)
      pack_narrow_row(spec, static_cast<const Byte*>(weights.values),
                      depth * spec.weight_depth + first * spec.weight_column, columns,
                      panel + depth * narrow_row_bytes(spec.format));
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
            static_cast<float>(spec.is_signed ? static_cast<std::int8_t>(zero) : zero - middle));
      }
    }
  }
}

/// Reads one packed panel.
template <NarrowFormat Format> struct NarrowPanel {
  using Floats = simd::Batch<float>;
  using Row = Floats[narrow_panel_vectors];

  const std::byte* start;

  /// One vector of the scales or the zero points, given where their block's row is in the panel.
  TENON_INLINE Floats parameter(Index offset, int vector) const {
    return simd::from_raw<float>(
        simd::load_raw<simd::Raw<float>>(start + offset + vector * simd::register_bytes));
  }

  /// A row without its scales.
  TENON_INLINE void widen(Index depth, Index zero_points, Row& row) const {
    constexpr Index bytes = narrow_row_bytes(Format);
    const std::byte* const from = start + depth * bytes;
    if constexpr (Format == NarrowFormat::bfloat16) {
      const auto both = simd::load_raw<simd::Words>(from);
      row[0] = simd::from_raw<float>(simd::Raw<float>(both << 16U));
      row[1] = simd::from_raw<float>(simd::Raw<float>(both & 0xFFFF0000U));
    } else if constexpr (bits_of(Format) == 4) {
      const auto both = simd::widen_bytes(from);
      row[0] = simd::to_floats(simd::Raw<std::int32_t>(simd::Words(both) << 28U) >> 28);
      row[1] = simd::to_floats(both >> 4);
    } else {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector) {
        const std::byte* const part = from + vector * bytes / narrow_panel_vectors;
        if constexpr (is_quantized(Format)) row[vector] = simd::to_floats(simd::widen_bytes(part));
        else row[vector] = simd::widen_float16(part);
      }
    }
    if constexpr (has_offset(Format)) {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector)
        row[vector] -= parameter(zero_points, vector);
    }
  }
};

/// The sums of `Rows` rows and `Panels` panels, as `totals[panel][row][column]`. Beyond the last
/// row or panel it repeats that one.
template <NarrowFormat Format, int Rows, int Panels>
TENON_KERNEL void sum_narrow_tile(const NarrowGemmSpec& spec, const NarrowOperands& operands,
                                  Index first_row, IndexRange panels, float* totals) {
  using Floats = simd::Batch<float>;
  Index rows[Rows];
  TENON_UNROLLED
  for (int row = 0; row < Rows; ++row)
    rows[row] = lesser(first_row + row, spec.product.m - 1) * spec.product.a_row;
  NarrowPanel<Format> weights[Panels];
  TENON_UNROLLED
  for (int i = 0; i < Panels; ++i)
    weights[i] = {operands.b + lesser(panels.first + i, panels.last - 1) * spec.panel_bytes()};
  const float* const a = operands.a;
  Index scales = spec.scales();
  Index zero_points = spec.zero_points();
  for (Index first = 0; first < spec.product.k; first += spec.block) {
    RegisterTile<float, Rows, narrow_panel_vectors> tiles[Panels];
    TENON_UNROLLED
    for (auto& tile : tiles) tile.start(nullptr, 0);
    const Index last = lesser(first + spec.block, spec.product.k);
    for (Index depth = first; depth < last; ++depth) {
      TENON_UNROLLED
      for (int i = 0; i < Panels; ++i) {
        Floats row[narrow_panel_vectors];
        weights[i].widen(depth, zero_points, row);
        tiles[i].add_products(a + depth, rows, row);
      }
    }
    TENON_UNROLLED
    for (int i = 0; i < Panels; ++i)
      tiles[i].each([&](Floats sum, int row, int vector) TENON_INLINE_LAMBDA {
        float* const total =
            totals + (i * Rows + row) * narrow_panel_columns + vector * simd::lanes<float>;
        if constexpr (is_quantized(Format)) sum *= weights[i].parameter(scales, vector);
        simd::store(total, first == 0 ? sum : sum + simd::load(total));
      });
    scales += spec.block_bytes();
    zero_points += spec.block_bytes();
  }
}

/// A `PanelSource`: writes a block of the weights as packed panels of floats.
template <NarrowFormat Format>
void widen_panels(const void* context, const std::byte* packed, IndexRange depths,
                  IndexRange columns, float* to) {
  keep_stores();
  constexpr Index lanes = simd::lanes<float>;
  const auto& spec = *static_cast<const NarrowGemmSpec*>(context);
  const auto panel_bytes = static_cast<std::uintptr_t>(spec.panel_bytes());
  for (Index column = columns.first; column < columns.last; column += narrow_panel_columns) {
    const NarrowPanel<Format> panel{packed + column / narrow_panel_columns * spec.panel_bytes()};
    const bool is_whole = columns.last - column > lanes;
    for_each_item(depths, spec.block, [&](Index block, IndexRange part) TENON_INLINE_LAMBDA {
      const Index scales = spec.scales() + block * spec.block_bytes();
      const Index zero_points = spec.zero_points() + block * spec.block_bytes();
      const IndexRange own{block * spec.block + part.first, block * spec.block + part.last};
      for (Index depth = own.first; depth < own.last; ++depth, to += is_whole ? 2 * lanes : lanes) {
        simd::prefetch_to_l2(simd::address_of(panel.start + depth * narrow_row_bytes(Format)) +
                             panel_bytes);
        simd::Batch<float> row[narrow_panel_vectors];
        panel.widen(depth, zero_points, row);
        if constexpr (is_quantized(Format)) {
          row[0] *= panel.parameter(scales, 0);
          row[1] *= panel.parameter(scales, 1);
        }
        simd::store(to, row[0]);
        if (is_whole) simd::store(to + lanes, row[1]);
      }
    });
  }
}

/// The code for one format; see `TileRoutines`.
struct NarrowRoutines {
  using Tile = void (*)(const NarrowGemmSpec&, const NarrowOperands&, Index, IndexRange, float*);
  Tile wide;
  Tile tall;
  PanelSource<float>::Fill widen;
};

/// Applies all of the epilogue but an activation pass to one row of one panel.
template <class T>
TENON_INLINE void finish_narrow_row(const GemmSpec& spec, const NarrowOperands& operands,
                                    const T* totals, Index row, Index column) {
  const auto bounds = ClampBounds<T>::of(spec.epilogue);
  const Index columns = lesser(narrow_panel_columns, spec.n - column);
  for_each_vector<simd::lanes<T>>(columns, [&](Index at, Index count) TENON_INLINE_LAMBDA {
    simd::Batch<T> sum = simd::load(totals + at);
    if (operands.bias != nullptr) sum += simd::load_up_to(operands.bias + column + at, count);
    if (operands.residual != nullptr)
      sum += simd::load_up_to(operands.residual + row * spec.residual_row + column + at, count);
    simd::store_up_to(operands.out + row * spec.out_row + column + at,
                      bounds.active ? bounds(sum) : sum, count);
  });
}

template <class T>
void multiply_few_narrow_rows(const NarrowGemmSpec& spec, const NarrowRoutines& routines,
                              ActivationPass<T> activate, const NarrowOperands& operands,
                              const Workers& workers) {
  keep_stores();
  const GemmSpec& product = spec.product;
  const bool is_wide = product.m == 1;
  const Index together = is_wide ? narrow_tile_rows : 1;
  const Index pieces = ceil_div(spec.panels(), together);
  const Index tasks = lesser(threads_worth(product.steps(), workers.threads()), pieces);
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    keep_stores();
    const IndexRange share = even_part(pieces, tasks, task);
    for (Index piece = share.first; piece < share.last; ++piece) {
      const IndexRange panels{piece * together, lesser((piece + 1) * together, spec.panels())};
      const Index column = panels.first * narrow_panel_columns;
      for (Index row = 0; row < product.m; row += narrow_tile_rows) {
        T totals[narrow_tile_rows][narrow_panel_columns];
        (is_wide ? routines.wide : routines.tall)(spec, operands, row, panels, &totals[0][0]);
        const Index count =
            is_wide ? panels.size() : lesser<Index>(narrow_tile_rows, product.m - row);
        for (Index i = 0; i < count; ++i)
          finish_narrow_row(product, operands, totals[i], is_wide ? row : row + i,
                            is_wide ? column + i * narrow_panel_columns : column);
      }
      if (activate != nullptr)
        activate(operands.out + column, product.m, product.out_row,
                 lesser(panels.size() * narrow_panel_columns, product.n - column));
    }
  });
}

/// `operands.b` is what `pack_narrow_weights` wrote. A fixed spec instantiates only its own format.
template <class Holder>
void multiply_narrow(Holder holder, const NarrowOperands& given, const Workers& workers) {
  using enum NarrowFormat;
  const NarrowGemmSpec& spec = holder.value;
  const NarrowOperands operands = used_by(spec.product.epilogue, given);
  const NarrowRoutines routines =
      with_choice<&NarrowGemmSpec::format, float16, bfloat16, int8, int4, int8_offset, int4_offset>(
          holder, []<NarrowFormat Format>() {
            return NarrowRoutines{sum_narrow_tile<Format, 1, narrow_tile_rows>,
                                  sum_narrow_tile<Format, narrow_tile_rows, 1>,
                                  widen_panels<Format>};
          });
  const TileRoutines<float> tiles =
      tile_routines_of<float>(part_of<&NarrowGemmSpec::product>(holder));
  if (spec.product.m <= most_narrow_rows)
    return multiply_few_narrow_rows(spec, routines, tiles.activate, operands, workers);
  gemm_blocked<float>(spec.product, tiles,
                      {operands.a, nullptr, operands.out, operands.bias, operands.residual},
                      workers, {routines.widen, &spec, operands.b});
}

#ifdef TENON_EXTERN_KERNELS
extern template void pack_narrow_weights(const NarrowGemmSpec&, const NarrowWeights&, std::byte*);
extern template void multiply_narrow(Given<NarrowGemmSpec>, const NarrowOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
