// Large matrix products: cache blocks, packing and threads.
//
//     for each thread's rows and panels, and each matrix of the batch      gemm_blocked
//       for each block of the depth                                        GemmShare::run
//         for each block of columns: pack it to scratch, unless it is packed or read in place
//           for each block of rows: pack it too, if `a` is column-major    block_product.hpp
//
// The sums of all but the last block of the depth wait in `out`.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/gemm/block_product.hpp>
#include <tenon/kernels/gemm/pack_panels.hpp>
#include <tenon/kernels/gemm/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Stands for a right operand that is stored in some other form, as narrow weights are.
template <class T> struct PanelSource {
  /// Writes a block of it as packed panels.
  using Fill = void (*)(const void* context, const std::byte* data, IndexRange depths,
                        IndexRange columns, T* panels);

  Fill fill = nullptr;
  const void* context = nullptr;
  const std::byte* data = nullptr;
};

/// One thread's work on one matrix.
template <class T> struct GemmShare {
  const GemmSpec& spec;
  const TileRoutines<T>& routines;
  ProductOperands<T> operands;
  IndexRange rows;
  T* scratch;
  const Workers& workers;
  const PanelSource<T>& source;

  void run(IndexRange columns) const {
    keep_stores();
    // Only whole vectors can be read in place, so a ragged last panel is packed.
    const Index width = spec.panels.width();
    const bool is_ragged = spec.reads_b_in_place && columns.last % simd::lanes<T> != 0;
    const Index regular_end = is_ragged ? columns.last / width * width : columns.last;
    for (Index depth = 0; depth == 0 || depth < spec.k; depth += spec.block_depth) {
      const IndexRange depths{depth, lesser(depth + spec.block_depth, spec.k)};
      for (Index first = columns.first; first < regular_end; first += spec.block_columns)
        run_block(depths, {first, lesser(first + spec.block_columns, regular_end)},
                  spec.reads_b_in_place);
      if (is_ragged) run_block(depths, {regular_end, columns.last}, false);
    }
  }

private:
  void run_block(IndexRange depths, IndexRange columns, bool in_place) const {
    keep_stores();
    if (workers.is_cancelled()) return;
    BlockProduct<T> product{.operands = {operands.a + depths.first * spec.a_depth, nullptr,
                                         operands.out + columns.first,
                                         offset_if_present(operands.bias, columns.first),
                                         offset_if_present(operands.residual, columns.first)},
                            .rows = {},
                            .runs = {.depth = depths.size(), .step = spec.a_depth},
                            .panels = {columns.size(), spec.panels.lanes, spec.panels.vectors},
                            .access = {},
                            .block_rows = spec.block_rows,
                            .starts = depths.first == 0,
                            .ends = depths.last == spec.k,
                            .bounds = ClampBounds<T>::of(spec.epilogue),
                            .routines = routines};
    provide_b(product, depths, columns, in_place);
    if (!spec.packs_a) return multiply_block(on_rows(product, rows));
    for (Index first = rows.first; first < rows.last; first += spec.block_rows)
      multiply_block(
          with_packed_a(on_rows(product, {first, lesser(first + spec.block_rows, rows.last)})));
  }

  void provide_b(BlockProduct<T>& product, IndexRange depths, IndexRange columns,
                 bool in_place) const {
    if (spec.b_packed) {
      product.operands.b = operands.b + columns.first * spec.k;
      product.access = {.depth = spec.k, .first_row = depths.first};
    } else if (in_place) {
      product.operands.b = operands.b + columns.first;
      product.access = {.first_row = depths.first, .row_stride = spec.b_depth};
    } else {
      const StridedMatrix<T> b{operands.b, spec.k, spec.n, spec.b_depth, spec.b_column};
      if (source.fill != nullptr)
        source.fill(source.context, source.data, depths, columns, scratch);
      else
        pack_panels(b.part(depths.first, columns.first, depths.size(), columns.size()),
                    spec.panels.width(), scratch, depths.size());
      product.operands.b = scratch;
      product.access = {.depth = depths.size()};
    }
  }

  BlockProduct<T> on_rows(BlockProduct<T> product, IndexRange range) const {
    ProductOperands<T>& moved = product.operands;
    moved.a += range.first * spec.a_row;
    moved.out += range.first * spec.out_row;
    moved.residual = offset_if_present(moved.residual, range.first * spec.residual_row);
    product.rows = RowGrid::line(range.size(), {spec.a_row, spec.out_row, spec.residual_row});
    return product;
  }

  /// A column-major `a` would cost a cache miss at every step of every tile.
  BlockProduct<T> with_packed_a(BlockProduct<T> product) const {
    T* const packed = scratch + packed_b_scratch(spec);
    const Index stride = packed_a_stride(spec);
    pack_rows<T>({product.operands.a, product.runs.depth, product.rows.count, spec.a_depth, 1},
                 packed, stride);
    product.operands.a = packed;
    product.runs.step = stride;
    return product;
  }
};

template <class T>
void gemm_blocked(const GemmSpec& spec, const TileRoutines<T>& routines,
                  const ProductOperands<T>& operands, const Workers& workers,
                  const PanelSource<T>& source = {}) {
  keep_stores();
  const Index width = spec.panels.width();
  const ProductShares shares =
      share_product({spec.batch_count(), spec.m, spec.panels.count(), 1, width},
                    threads_worth(spec.steps(), workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    keep_stores();
    const IndexRange panels = shares.panels_of(task);
    for_each_item(shares.rows_of(task), spec.m, [&](Index item, IndexRange rows) {
      keep_stores();
      const GemmShare<T> share{
          spec,    routines, batch_item(spec, operands, item), rows, reinterpret_cast<T*>(scratch),
          workers, source};
      share.run({panels.first * width, lesser(panels.last * width, spec.n)});
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
