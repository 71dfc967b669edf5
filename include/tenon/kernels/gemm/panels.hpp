// Register tile shapes, and the packed form of a product's right operand.
//
// The columns are cut into panels a few vectors wide. Each panel is stored whole, row after row,
// so a tile reads it as one stream. The last panel may be narrower, and is padded with zeros to
// whole vectors.
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

// Beside its sums and a row of the panel, a tile needs spare registers: once, and for each row.
#ifdef __aarch64__
inline constexpr int max_tile_vectors = 4;
inline constexpr int tile_spare_registers = 0;
inline constexpr int tile_row_registers = 1; ///< for the element that is multiplied by lane
#elif defined(__FMA__) || defined(__AVX512F__)
inline constexpr int max_tile_vectors = simd::register_count == 32 ? 4 : 3;
inline constexpr int tile_spare_registers = 1; ///< for the broadcast element
inline constexpr int tile_row_registers = 0;
#else
inline constexpr int max_tile_vectors = 2;
inline constexpr int tile_spare_registers = 2; ///< and one for the unfused product
inline constexpr int tile_row_registers = 0;
#endif

/// Each row of a tile takes an integer register for its address.
inline constexpr int max_tile_rows = 8;

/// Independent sums that keep the multipliers busy: two ports, with a latency of four cycles.
inline constexpr int sums_in_flight = 8;

/// The most rows whose sums fit in registers beside one row of the panel.
constexpr int tile_rows_for(Index vectors, Index most = max_tile_rows) {
  const Index for_sums = simd::register_count - tile_spare_registers - vectors;
  return static_cast<int>(lesser<Index>(for_sums / (vectors + tile_row_registers), most));
}

struct PanelLayout {
  Index columns = 0;
  Index lanes = 1;
  Index vectors = 1; ///< in every panel but the last

  constexpr Index width() const { return vectors * lanes; }
  constexpr Index count() const { return ceil_div(columns, width()); }
  constexpr Index padded_columns() const { return round_up(columns, lanes); }
  constexpr Index tile_rows() const { return tile_rows_for(vectors); }
  constexpr Index last_vectors() const {
    const Index rest = ceil_div(columns, lanes) % vectors;
    return rest == 0 ? vectors : rest;
  }
};

/// The time of one row of a panel, for one row of `a`. Narrow tiles load more for each
/// multiply-add. The weights are estimates that only rank the widths. `bench_variants` shows how to
/// time one against another.
constexpr Index panel_row_cost(Index vectors) {
  constexpr Index multiply_add = 100; // the unit
  constexpr Index panel_load = 10;    // on ports of its own, and shared by the tile's rows
  constexpr Index hidden_broadcast = 5;
  // With one vector there is a load for every multiply-add, so the load ports are as busy.
  constexpr Index exposed_broadcast = 30;
  if (vectors == 0) return 0;
  return vectors * multiply_add + vectors * panel_load / tile_rows_for(vectors) +
         (vectors == 1 ? exposed_broadcast : hidden_broadcast);
}

/// Depends on the columns alone, so weights packed once serve any number of rows. A
/// positive `pinned` gives the vectors instead.
constexpr PanelLayout choose_panels(Index columns, DType type, Index pinned = 0) {
  keep_stores();
  const Index lanes = lanes_of(type);
  const Index total = ceil_div(columns, lanes);
  const Index widest = clamped<Index>(total, 1, max_tile_vectors);
  if (pinned > 0) return {columns, lanes, lesser(pinned, widest)};
  const auto cost = [total](Index vectors) {
    return total / vectors * panel_row_cost(vectors) + panel_row_cost(total % vectors);
  };
  Index best = 1;
  for (Index vectors = 2; vectors <= widest; ++vectors)
    if (cost(vectors) <= cost(best)) best = vectors;
  return {columns, lanes, best};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
