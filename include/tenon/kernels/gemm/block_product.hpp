// Covers a cache-sized block of a product with register tiles.
//
//     for each block of rows, which stays in L1 or L2      multiply_block
//       for each panel, while the next is prefetched       multiply_rows
//         for each tile of the block's rows                tile.hpp
//         the activation, over those rows and columns
//
// A row's place in each operand comes from a table, so rows may be a matrix's or an image's pixels.
#pragma once

#include <tenon/kernels/common/share.hpp>
#include <tenon/kernels/gemm/cache_blocks.hpp>
#include <tenon/kernels/gemm/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The rows of a product: `count` in all, in lines of `length`, as the pixels of an image lie.
struct RowGrid {
  Index count = 0;
  Index length = 0;
  RowOffsets row_step;
  RowOffsets line_step;

  static constexpr RowGrid line(Index count, RowOffsets step) { return {count, count, step, {}}; }
};

/// Says where rows `first_row` onward of each panel are, given where the first panel starts.
struct PanelAccess {
  Index depth = 0; ///< of a whole panel, if packed
  Index first_row = 0;
  Index row_stride = 0; ///< if not zero, the operand is a plain matrix of whole vectors
};

template <class Types> struct BlockProduct {
  ProductOperands<Types> operands;
  RowGrid rows;
  DepthRuns runs;
  PanelLayout panels;
  PanelAccess access;
  Index block_rows = 0; ///< how many rows pass over each panel before the next
  bool starts = true;   ///< whether this is the first part of the sum
  bool ends = true;     ///< and whether the last
  ClampBounds<SumOf<Types>> bounds;
  TileRoutines<Types> routines;
};

/// The offsets of a block's rows, and their division into tiles of nearly equal height.
class RowTable {
public:
  RowTable(const RowGrid& grid, IndexRange range) : count_(range.size()) { // NOLINT(*-member-init)
    Index line = range.first < grid.length ? 0 : range.first / grid.length;
    Index position = range.first - line * grid.length;
    first_run_ = lesser(count_, grid.length - position);
    for (Index done = 0; done < count_; ++line, position = 0) {
      keep_stores();
      RowOffsets next = {line * grid.line_step.a + position * grid.row_step.a,
                         line * grid.line_step.out + position * grid.row_step.out,
                         line * grid.line_step.residual + position * grid.row_step.residual};
      const RowOffsets step = grid.row_step;
      for (const Index end = lesser(count_, done + grid.length - position); done < end; ++done) {
        storage_.rows[done] = next;
        next = {next.a + step.a, next.out + step.out, next.residual + step.residual};
      }
    }
  }

  /// For rows that lie on no grid, which then take no activation pass.
  template <class OffsetsOf>
  RowTable(Index count, const OffsetsOf& offsets_of) : count_(count), first_run_(0) {
    keep_stores();
    for (Index row = 0; row < count; ++row) storage_.rows[row] = offsets_of(row);
  }

  struct Tiling {
    Index tiles = 0;
    Index height = 0; ///< of the shorter tiles
    Index taller = 0; ///< how many have one more row
  };

  Tiling tiling(Index tile_rows) const {
    const Index tiles = ceil_div(count_, tile_rows);
    return {tiles, count_ / tiles, count_ % tiles};
  }

  template <class Types>
  void multiply(PanelJob<Types>& job, const TileFunction<Types>* family,
                const Tiling& tiling) const {
    const RowOffsets* const rows = storage_.rows;
    if (tiling.taller > 0) family[tiling.height](job, rows, tiling.taller);
    family[tiling.height - 1](job, rows + tiling.taller * (tiling.height + 1),
                              tiling.tiles - tiling.taller);
  }

  template <class Out>
  void activate(ActivationPass<Out> pass, const RowGrid& grid, Out* out, Index columns) const {
    keep_stores();
    for (Index done = 0, run = first_run_; done < count_; done += run, run = grid.length)
      pass(out + storage_.rows[done].out, lesser(run, count_ - done), grid.row_step.out, columns);
  }

private:
  union Storage { // left uninitialised, which `RowOffsets` alone would not be
    Storage() {}  // NOLINT(*-use-equals-default)
    RowOffsets rows[max_block_rows];
  } storage_;
  Index count_;
  Index first_run_;
};

/// Sets `job` to the panel that starts at `column`, and has it prefetch the panel after.
template <class Types>
TENON_INLINE void aim_at_panel(PanelJob<Types>& job, const BlockProduct<Types>& product,
                               Index column, Index columns) {
  const ProductOperands<Types>& operands = product.operands;
  const PanelAccess& access = product.access;
  const Index padded = round_up(columns, simd::lanes<SumOf<Types>>);
  const Index column_stride = access.row_stride == 0 ? access.depth : 1;
  job.b_step = access.row_stride == 0 ? padded : access.row_stride;
  job.last_lanes = columns - padded + simd::lanes<SumOf<Types>>;
  job.operands.b = operands.b + column * column_stride + access.first_row * job.b_step;
  job.operands.out = operands.out + column;
  job.operands.bias = product.starts ? offset_if_present(operands.bias, column) : nullptr;
  job.operands.residual = offset_if_present(operands.residual, column);
  job.prefetch = simd::address_of(job.operands.b) +
                 static_cast<std::uintptr_t>(padded * column_stride) * sizeof(RightOf<Types>);
}

/// Memory to prefetch in place of the weights, once those are in the cache.
struct Lookahead {
  std::uintptr_t start = 0;
  Index bytes = 0;
};

template <class Types>
void multiply_rows(const BlockProduct<Types>& product, const RowTable& table,
                   Lookahead ahead = {}) {
  keep_stores();
  const PanelLayout& panels = product.panels;
  const Index width = panels.width();
  const RowTable::Tiling tiling = table.tiling(panels.tile_rows());
  PanelJob<Types> job{.operands = product.operands,
                      .runs = product.runs,
                      .resumes = !product.starts,
                      .bounds = product.ends ? product.bounds : ClampBounds<SumOf<Types>>{}};
  job.prefetch_step = prefetch_step_for<Types>(panels.vectors, tiling.tiles);
  if (ahead.bytes > 0) {
    const Index steps = panels.count() * tiling.tiles * product.runs.depth;
    job.prefetch_step = lesser(ceil_div(ahead.bytes, steps * prefetches_for<Types>(panels.vectors)),
                               cache_line_bytes);
  }
  for (Index column = 0; column < panels.columns; column += width) {
    const Index columns = lesser(width, panels.columns - column);
    const Index vectors = ceil_div(columns, simd::lanes<SumOf<Types>>);
    aim_at_panel(job, product, column, columns);
    if (ahead.bytes > 0) job.prefetch = ahead.start;
    if (vectors == panels.vectors) table.multiply(job, product.routines.full, tiling);
    else table.multiply(job, product.routines.last, table.tiling(tile_rows_for(vectors)));
    ahead.start = job.prefetch;
    if (product.ends && product.routines.activate != nullptr)
      table.activate(product.routines.activate, product.rows, job.operands.out, columns);
  }
}

/// The larger of the input and the output of the `count` rows after the first `count`, of those
/// that are one piece. Nothing unless the weights stay in the cache.
template <class Types> Lookahead next_rows(const BlockProduct<Types>& product, Index count) {
  const DepthRuns& runs = product.runs;
  const RowOffsets& step = product.rows.row_step;
  const Index depth = runs.depth;
  if (runs.count != 1 || depth == 0 ||
      !stay_in_cache(product.panels, depth, sizeof(RightOf<Types>)))
    return {};
  const Index input =
      runs.step == 1 && step.a == depth ? count * depth * Index{sizeof(LeftOf<Types>)} : 0;
  const Index output =
      step.out == product.panels.columns ? count * step.out * Index{sizeof(OutOf<Types>)} : 0;
  const std::uintptr_t start = input >= output
                                   ? simd::address_of(product.operands.a + runs.offsets[0])
                                   : simd::address_of(product.operands.out);
  const Index bytes = greater_of(input, output);
  return {start + static_cast<std::uintptr_t>(bytes), bytes};
}

template <class Types> void multiply_block(BlockProduct<Types> product) {
  keep_stores();
  const RowGrid& grid = product.rows;
  const Index block =
      round_up(even_block(grid.count, product.block_rows), product.panels.tile_rows());
  // A short remainder joins the block before it, which saves a pass over the weights.
  const Index longest = lesser(block + block / 2, max_block_rows);
  Index first = 0;
  if (grid.length == grid.count && grid.count > longest) {
    // Along one line, all whole blocks have the same offsets.
    const RowTable table(grid, {0, block});
    const ProductOperands<Types> start = product.operands;
    for (; grid.count - first > longest; first += block) {
      product.operands.a = start.a + first * grid.row_step.a;
      product.operands.out = start.out + first * grid.row_step.out;
      product.operands.residual = offset_if_present(start.residual, first * grid.row_step.residual);
      multiply_rows(product, table, first == 0 ? Lookahead{} : next_rows(product, block));
    }
    product.operands = start;
  }
  while (first < grid.count) {
    const Index last = grid.count - first <= longest ? grid.count : first + block;
    multiply_rows(product, RowTable(grid, {first, last}));
    first = last;
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
