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
// otherwise pack it. A format that rounds the input has the tiles of nibble_dot.hpp, for any rows.
#pragma once

#include <tenon/kernels/gemm/blocked.hpp>
#include <tenon/kernels/gemm/narrow_pack.hpp>
#include <tenon/kernels/gemm/nibble_dot.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

using NarrowProduct = ProductTypes<float, std::byte, float>;
using NarrowOperands = ProductOperands<NarrowProduct>;

/// A `NarrowTile` for an input of floats.
template <NarrowFormat Format, int Rows, int Panels>
TENON_KERNEL void sum_narrow_tile(const NarrowGemmSpec& spec, const NarrowTileJob& job,
                                  float* totals) {
  using Floats = simd::Batch<float>;
  const NarrowTilePlaces<Format, Rows, Panels> places(spec, job, totals);
  NextPanels<Format, Rows, Panels, 1> next(spec, job);
  const auto* const a = static_cast<const float*>(job.a);
  for (Index block = 0; block * spec.block < spec.product.k; ++block) {
    RegisterTile<NarrowProduct, Rows, narrow_panel_vectors> tiles[Panels];
    TENON_UNROLLED
    for (auto& tile : tiles) tile.start(nullptr, 0);
    const Index last = lesser((block + 1) * spec.block, spec.product.k);
    for (Index depth = block * spec.block; depth < last; ++depth) {
      next.fetch();
      TENON_UNROLLED
      for (int i = 0; i < Panels; ++i) {
        Floats row[narrow_panel_vectors];
        places.panels[i].widen(depth, block, row);
        tiles[i].add_products(a + depth, places.rows, row);
      }
    }
    TENON_UNROLLED
    for (int i = 0; i < Panels; ++i)
      tiles[i].each([&](Floats sum, int row, int vector) TENON_INLINE_LAMBDA {
        places.add_block(totals, block, i, row, vector, sum);
      });
  }
}

/// A `PanelSource`: writes a block of the weights as packed panels of floats.
template <NarrowFormat Format>
Lookahead widen_panels(const void* context, const std::byte* packed, IndexRange depths,
                       IndexRange columns, float* to) {
  keep_stores();
  constexpr Index lanes = simd::lanes<float>;
  const auto& spec = *static_cast<const NarrowGemmSpec*>(context);
  for (Index column = columns.first; column < columns.last; column += narrow_panel_columns) {
    const NarrowPanel<Format> panel(spec, packed, column / narrow_panel_columns);
    const bool is_whole = columns.last - column > lanes;
    for_each_item(depths, spec.block, [&](Index block, IndexRange part) TENON_INLINE_LAMBDA {
      const IndexRange own{block * spec.block + part.first, block * spec.block + part.last};
      for (Index depth = own.first; depth < own.last; ++depth, to += is_whole ? 2 * lanes : lanes) {
        simd::Batch<float> row[narrow_panel_vectors];
        panel.widen(depth, block, row);
        if constexpr (is_quantized(Format)) {
          row[0] *= panel.scales(block, 0);
          row[1] *= panel.scales(block, 1);
        }
        simd::store(to, row[0]);
        if (is_whole) simd::store(to + lanes, row[1]);
      }
    });
  }
  const std::byte* const next =
      packed + ceil_div(columns.last, narrow_panel_columns) * spec.panel_bytes();
  constexpr Index row_bytes = narrow_row_bytes(Format);
  return {simd::address_of(next) + static_cast<std::uintptr_t>(depths.first * row_bytes),
          depths.size() * row_bytes};
}

/// The code for one format; see `TileRoutines`.
struct NarrowRoutines {
  NarrowTile wide = nullptr;
  NarrowTile tall = nullptr;
  PanelSource<float>::Fill widen = nullptr;
  void (*round)(const NarrowGemmSpec&, const float*, std::uint8_t*, RoundedPiece*) = nullptr;
};

template <NarrowFormat Format, simd::ByteDot Dot = simd::best_byte_dot>
NarrowRoutines narrow_routines() {
  constexpr int size = narrow_tile_rows;
  if constexpr (rounds_input(Format)) {
    if constexpr (Dot != simd::ByteDot::direct && simd::may_find_direct_dot)
      if (simd::finds_direct_dot()) return narrow_routines<Format, simd::ByteDot::direct>();
    return {sum_nibble_tile<Format, Dot, 1, size>, sum_nibble_tile<Format, Dot, size, 1>, nullptr,
            round_pieces<float>};
  } else {
    return {sum_narrow_tile<Format, 1, size>, sum_narrow_tile<Format, size, 1>,
            widen_panels<Format>};
  }
}

/// One thread's work in tiles that read the narrow weights themselves.
template <class T> struct NarrowShare {
  const NarrowGemmSpec& spec;
  const NarrowRoutines& routines;
  ActivationPass<T> activate;
  const NarrowOperands& operands;
  std::byte* scratch;

  void run(IndexRange rows, IndexRange panels) const {
    keep_stores();
    const GemmSpec& product = spec.product;
    auto* const pieces = reinterpret_cast<RoundedPiece*>(scratch);
    const bool rounds = routines.round != nullptr;
    auto* const bytes =
        reinterpret_cast<std::uint8_t*>(rounds ? pieces + rows.size() * spec.pieces() : nullptr);
    for (Index row = 0; rounds && row < rows.size(); ++row)
      routines.round(spec, operands.a + (rows.first + row) * product.a_row, bytes + row * product.k,
                     pieces + row * spec.pieces());

    const Index together = rows.size() == 1 ? narrow_tile_rows : 1;
    for (Index panel = panels.first; panel < panels.last; panel += together) {
      const IndexRange own{panel, lesser(panel + together, panels.last)};
      for (Index row = 0; row < rows.size(); row += narrow_tile_rows) {
        const Index count = lesser<Index>(narrow_tile_rows, rows.size() - row);
        NarrowTileJob job{operands.a + (rows.first + row) * product.a_row,
                          nullptr,
                          product.a_row,
                          count,
                          operands.b,
                          own};
        if (rounds)
          job = {bytes + row * product.k,
                 pieces + row * spec.pieces(),
                 product.k,
                 count,
                 operands.b,
                 own};
        run_tile(job, rows.first + row, together > 1);
      }
      const Index column = panel * narrow_panel_columns;
      if (activate != nullptr)
        activate(operands.out + rows.first * product.out_row + column, rows.size(), product.out_row,
                 lesser(own.size() * narrow_panel_columns, product.n - column));
    }
  }

private:
  TENON_INLINE void run_tile(const NarrowTileJob& job, Index row, bool is_wide) const {
    T totals[narrow_tile_rows * narrow_panel_columns];
    (is_wide ? routines.wide : routines.tall)(spec, job, totals);
    const GemmSpec& product = spec.product;
    const auto bounds = ClampBounds<T>::of(product.epilogue);
    const NarrowOperands all = operands;
    const Index out_row = product.out_row;
    const Index residual_row = product.residual_row;
    const Index first = job.panels.first * narrow_panel_columns;
    const Index columns = lesser(job.panels.size() * narrow_panel_columns, product.n - first);
    // The panels of a lone row follow each other in `totals`, as the rows of one panel do.
    for_each_vector<simd::lanes<T>>(columns, [&](Index at, Index count) TENON_INLINE_LAMBDA {
      const Index column = first + at;
      const auto bias =
          all.bias == nullptr ? simd::broadcast(T{0}) : simd::load_up_to(all.bias + column, count);
      for (Index i = 0; i < job.rows; ++i) {
        simd::Batch<T> sum = simd::load(totals + i * narrow_panel_columns + at) + bias;
        if (all.residual != nullptr)
          sum += simd::load_up_to(all.residual + (row + i) * residual_row + column, count);
        simd::store_up_to(all.out + (row + i) * out_row + column, bounds.active ? bounds(sum) : sum,
                          count);
      }
    });
  }
};

template <class T>
void multiply_narrow_tiles(const NarrowGemmSpec& spec, const NarrowRoutines& routines,
                           ActivationPass<T> activate, const NarrowOperands& operands,
                           const Workers& workers) {
  keep_stores();
  const ProductShares shares =
      share_product({1, spec.product.m, spec.panels(), 1, narrow_panel_columns},
                    threads_worth(spec.product.steps(), workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    keep_stores();
    const IndexRange rows = shares.rows_of(task);
    const Index height = round_up(even_block(rows.size(), rounded_block_rows), narrow_tile_rows);
    for (Index first = rows.first; first < rows.last && !workers.is_cancelled(); first += height)
      NarrowShare<T>{spec, routines, activate, operands, scratch}.run(
          {first, lesser(first + height, rows.last)}, shares.panels_of(task));
  });
}

/// `operands.b` is what `pack_narrow_weights` wrote. A fixed spec instantiates only its own format.
template <class Holder>
void multiply_narrow(Holder holder, const NarrowOperands& given, const Workers& workers) {
  using enum NarrowFormat;
  const NarrowGemmSpec& spec = holder.value;
  const NarrowOperands operands = used_by(spec.product.epilogue, given);
  const NarrowRoutines routines =
      with_choice<&NarrowGemmSpec::format, float16, bfloat16, int8, int8_offset, int4, int4_offset,
                  int4_dot, int4_dot_offset>(
          holder, []<NarrowFormat Format>() { return narrow_routines<Format>(); });
  const TileRoutines<float> tiles =
      tile_routines_of<float>(part_of<&NarrowGemmSpec::product>(holder));
  if (!spec.widens_to_scratch())
    return multiply_narrow_tiles(spec, routines, tiles.activate, operands, workers);
  gemm_blocked<float>(spec.product, tiles,
                      {operands.a, nullptr, operands.out, operands.bias, operands.residual},
                      workers, {routines.widen, &spec, operands.b});
}

#ifdef TENON_EXTERN_KERNELS
extern template void pack_narrow_weights(const NarrowGemmSpec&, const NarrowWeights&, std::byte*);
extern template void multiply_narrow(Given<NarrowGemmSpec>, const NarrowOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
