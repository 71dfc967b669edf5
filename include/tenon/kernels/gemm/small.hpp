// Small products with a fixed spec: the same tiles, inlined, with every extent a constant.
//
//     for each matrix of the batch, each panel, and each tile of rows: one `RegisterTile`
//
// `b` is packed weights, or a matrix with contiguous columns; any other is packed on the stack.
#pragma once

#include <tenon/kernels/gemm/pack_panels.hpp>
#include <tenon/kernels/gemm/spec.hpp>
#include <tenon/kernels/gemm/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Whether the set-up of the blocked product would show, and `b` is small enough for the stack.
constexpr bool is_small(const GemmSpec& spec) {
  constexpr Index most_steps = 16384; // 8,192 cycles, beside which a set-up of hundreds is lost
  constexpr Index most_packed = 2048; // elements: at most 16 kB of stack
  const bool b_is_usable = spec.b_packed || spec.b_column == 1 || spec.packed_size() <= most_packed;
  return spec.method != GemmMethod::dots && spec.steps() <= most_steps && b_is_usable;
}

/// `operands` start at the tile's first row and column. A holder with `runs` sums over those.
template <class Holder, bool Packed, int Rows, int Columns, class T>
TENON_INLINE void small_tile(const ProductOperands<T>& operands) {
  constexpr const GemmSpec& spec = Holder::value;
  constexpr Epilogue epilogue = spec.epilogue;
  constexpr int vectors = static_cast<int>(ceil_div(Columns, simd::lanes<T>));
  constexpr Index last_lanes = Columns - (vectors - 1) * simd::lanes<T>;
  Index rows[Rows];
  TENON_UNROLLED
  for (int row = 0; row < Rows; ++row) rows[row] = row * spec.a_row;

  RegisterTile<T, Rows, vectors> tile;
  tile.start(epilogue.bias ? operands.bias : nullptr, last_lanes);
  [[maybe_unused]] constexpr bool is_ragged = !Packed && last_lanes < simd::lanes<T>;
  constexpr Index b_step = spec.panel_row_step(Packed, vectors);
  if constexpr (requires { Holder::runs; }) {
    constexpr Index depth = spec.k / Holder::runs.count;
    for (Index run = 0; run < Holder::runs.count; ++run)
      tile.steps(operands.a + Holder::runs.offsets[run], rows, spec.a_depth,
                 operands.b + run * depth * b_step, b_step, depth);
  } else {
    tile.template steps<is_ragged>(operands.a, rows, spec.a_depth, operands.b, b_step, spec.k,
                                   last_lanes);
  }
  if constexpr (epilogue.residual)
    tile.add_rows([&](int row) { return operands.residual + row * spec.residual_row; }, last_lanes);
  if constexpr (epilogue.clamps()) tile.clamp(ClampBounds<T>::of(epilogue));
  constexpr bool has_function = epilogue.activation != Function::none && !epilogue.clamps();
  if constexpr (has_function && Rows == 1)
    tile.each([](auto& sum, int, int)
                  TENON_INLINE_LAMBDA { sum = apply<Holder::value.epilogue.activation>(sum); });
  tile.store_rows([&](int row) { return operands.out + row * spec.out_row; }, last_lanes);
  if constexpr (has_function && Rows > 1)
    activation_pass<T, epilogue.activation>(operands.out, Rows, spec.out_row, Columns);
}

template <class Holder, bool Packed, int Rows, int Columns, class T>
TENON_KERNEL void small_tile_apart(const ProductOperands<T>& operands) {
  small_tile<Holder, Packed, Rows, Columns>(operands);
}

/// A tile that needs every register would spill its sums for what the code around it holds, so it
/// is called, if it is deep enough to repay that.
template <class Holder, bool Packed, int Rows, int Columns, class T>
TENON_INLINE void run_small_tile(const ProductOperands<T>& operands) {
  constexpr Index least_depth = 16;
  constexpr Index vectors = ceil_div(Columns, simd::lanes<T>);
  constexpr Index registers =
      Rows * (vectors + tile_row_registers) + vectors + tile_spare_registers;
  if constexpr (registers == simd::register_count && Holder::value.k >= least_depth)
    small_tile_apart<Holder, Packed, Rows, Columns>(operands);
  else small_tile<Holder, Packed, Rows, Columns>(operands);
}

template <class Holder, bool Packed, int Columns, class T>
TENON_INLINE void small_panel(const ProductOperands<T>& operands, Index column) {
  constexpr const GemmSpec& spec = Holder::value;
  constexpr Index most_rows = 14; // rows at constant offsets need no registers for their addresses
  constexpr Index tiles =
      ceil_div(spec.m, tile_rows_for(ceil_div(Columns, simd::lanes<T>), most_rows));
  constexpr int height = static_cast<int>(spec.m / tiles);
  constexpr Index taller_rows = spec.m % tiles * (height + 1);
  constexpr Index panel_step = spec.panel_step(Packed);
  const auto at = [&](Index row) TENON_INLINE_LAMBDA {
    return ProductOperands<T>{
        operands.a + row * spec.a_row, operands.b + column * panel_step,
        operands.out + row * spec.out_row + column, offset_if_present(operands.bias, column),
        offset_if_present(operands.residual, row * spec.residual_row + column)};
  };
  if constexpr (taller_rows > 0)
    for (Index row = 0; row < taller_rows; row += height + 1)
      run_small_tile<Holder, Packed, height + 1, Columns>(at(row));
  for (Index row = taller_rows; row < spec.m; row += height)
    run_small_tile<Holder, Packed, height, Columns>(at(row));
}

template <class Holder, bool Packed, class T>
TENON_INLINE void small_matrix(const ProductOperands<T>& operands) {
  constexpr int width = static_cast<int>(Holder::value.panels.width());
  constexpr int rest = static_cast<int>(Holder::value.n % width);
  constexpr Index whole = Holder::value.n - rest;
  if constexpr (whole > 0)
    for (Index column = 0; column < whole; column += width)
      small_panel<Holder, Packed, width>(operands, column);
  if constexpr (rest > 0) small_panel<Holder, Packed, rest>(operands, whole);
}

template <class T, class Holder> TENON_INLINE void gemm_small(const ProductOperands<T>& operands) {
  constexpr const GemmSpec& spec = Holder::value;
  constexpr Index items = spec.batch_count();
  for (Index item = 0; item < items; ++item) {
    ProductOperands<T> matrix = batch_item(spec, operands, item);
    if constexpr (spec.b_packed || spec.b_column == 1 || spec.n == 1 || spec.k == 0) {
      small_matrix<Holder, spec.b_packed>(matrix);
    } else {
      alignas(cache_line_bytes) T packed[spec.packed_size()];
      pack_panels<T>({matrix.b, spec.k, spec.n, spec.b_depth, spec.b_column}, spec.panels.width(),
                     packed, spec.k);
      matrix.b = packed;
      small_matrix<Holder, true>(matrix);
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
