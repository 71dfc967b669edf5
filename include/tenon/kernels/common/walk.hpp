// A walk over several strided operands of one shape, in two-dimensional tiles.
#pragma once

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/core/vec.hpp>
#include <tenon/kernels/common/spec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// An axis that is shorter fills no vector, so tiles are better laid along another.
inline constexpr Index least_vector_run = 4;

template <int Operands> struct WalkAxis {
  Index extent = 1;
  Index step = 1; ///< a tile's extent
  Index stride[Operands] = {};

  constexpr Index tiles() const { return ceil_div(extent, step); }
  /// Operand 0 is the output, and only a reduction writes one of its elements twice.
  constexpr bool is_reduced() const { return stride[0] == 0; }
};

/// The last two axes are the rows and the columns of the tiles.
template <int Operands, int Capacity> struct Walk {
  using Axis = WalkAxis<Operands>;

  int rank = 2;
  int operands = 0;
  Axis axes[Capacity] = {};

  constexpr Axis& row() { return axes[rank - 2]; }
  constexpr Axis& col() { return axes[rank - 1]; }
  constexpr const Axis& row() const { return axes[rank - 2]; }
  constexpr const Axis& col() const { return axes[rank - 1]; }

  constexpr Index count_tiles(bool reduced) const {
    Index count = 1;
    for (int i = 0; i < rank; ++i)
      if (axes[i].is_reduced() == reduced) count *= axes[i].tiles();
    return count;
  }

  /// Whether the operand runs down the columns of a tile.
  constexpr bool is_transposed(int operand) const {
    return row().stride[operand] == 1 && col().stride[operand] != 0 && col().stride[operand] != 1;
  }

  /// Exchanges the rows and the columns if the columns are very few and the rows are many.
  constexpr void prefer_long_rows() {
    if (col().extent >= least_vector_run || row().extent < 4 * least_vector_run) return;
    const Axis shorter = col();
    col() = row();
    row() = shorter;
  }

  /// Makes tiles of about `elements`, at most `widest` columns wide.
  constexpr void cut(Index elements, Index widest) {
    col().step = clamped<Index>(col().extent, 1, lesser(elements, widest));
    row().step = clamped<Index>(row().extent, 1, elements / col().step);
  }
};

constexpr Index magnitude(Index value) { return value < 0 ? -value : value; }

/// The axes longer than 1, in the memory order of operand `leader`, merged where every operand
/// allows.
template <int Operands>
constexpr Vec<WalkAxis<Operands>> merged_axes(IntSpan shape, Span<IntSpan> strides, int leader) {
  const auto rank_of = [leader](const WalkAxis<Operands>& axis) {
    return static_cast<std::uint64_t>(magnitude(axis.stride[leader]) - 1);
  };
  Vec<WalkAxis<Operands>> axes;
  for (Index i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    WalkAxis<Operands> axis{.extent = shape[i]};
    for (Index k = 0; k < strides.size(); ++k) axis.stride[k] = strides[k][i];
    Index position = axes.size();
    while (position > 0 && rank_of(axes[position - 1]) < rank_of(axis)) --position;
    axes.insert(position, axis);
  }
  for (Index i = axes.size() - 1; i > 0; --i) {
    bool continues = true;
    for (Index k = 0; k < strides.size(); ++k)
      continues = continues && axes[i - 1].stride[k] == axes[i].stride[k] * axes[i].extent;
    if (!continues) continue;
    axes[i].extent *= axes[i - 1].extent;
    axes.erase(i - 1);
  }
  return axes;
}

/// Which axis should be the rows: a reduced one if the columns are kept, so that a tile reduces to
/// a line; else one along which a transposed operand is contiguous; else the next innermost.
template <int Operands> constexpr Index best_row_axis(const Vec<WalkAxis<Operands>>& axes) {
  const WalkAxis<Operands>& col = axes.back();
  for (Index i = axes.size() - 2; i >= 0 && !col.is_reduced(); --i)
    if (axes[i].is_reduced()) return i;
  for (int k = 1; k < Operands; ++k)
    for (Index i = axes.size() - 2; i >= 0 && magnitude(col.stride[k]) > 1; --i)
      if (axes[i].stride[k] == 1 && axes[i].extent >= least_vector_run) return i;
  return axes.size() - 2;
}

/// Sets the axes of `walk`, but not yet their steps. False if there are too many.
template <int Operands, int Capacity>
constexpr bool arrange(Walk<Operands, Capacity>& walk, IntSpan shape, Span<IntSpan> strides,
                       int leader) {
  Vec<WalkAxis<Operands>> axes = merged_axes<Operands>(shape, strides, leader);
  if (axes.size() > Capacity) return false;
  WalkAxis<Operands> unit;
  for (Index& stride : unit.stride) stride = 1;
  while (axes.size() < 2) axes.insert(0, unit);

  const Index row = best_row_axis(axes);
  axes.insert(axes.size() - 1, axes[row]);
  axes.erase(row);
  walk.rank = static_cast<int>(axes.size());
  walk.operands = static_cast<int>(strides.size());
  for (int i = 0; i < walk.rank; ++i) walk.axes[i] = axes[i];
  return true;
}

// The holders below hold a spec with a member `walk`.

template <class Holder, class Body>
TENON_INLINE void for_each_operand([[maybe_unused]] Holder holder, const Body& body) {
  if constexpr (is_fixed<Holder>) unroll<Holder::value.walk.operands>(body);
  else
    for (int k = 0; k < holder.value.walk.operands; ++k) body(k);
}

template <int Operands> struct Tile {
  Index rows = 1;
  Index cols = 1;
  Index offset[Operands] = {}; ///< of its first element in each operand
};

/// The tile with the given numbers among the kept axes and among the reduced ones.
template <class Holder>
TENON_INLINE auto locate_tile(Holder holder, Index kept, Index reduced = 0) {
  const auto& walk = holder.value.walk;
  Tile<sizeof(walk.axes[0].stride) / sizeof(Index)> tile;
  const auto place = [&](int from_last) TENON_INLINE_LAMBDA {
    const auto& axis = walk.axes[walk.rank - 1 - from_last];
    Index size = axis.step;
    if (axis.step < axis.extent) {
      const auto tiles = static_cast<std::uint64_t>(axis.tiles());
      const auto number = static_cast<std::uint64_t>(axis.is_reduced() ? reduced : kept);
      const auto start = static_cast<Index>(number % tiles) * axis.step;
      if (axis.is_reduced()) reduced = static_cast<Index>(number / tiles);
      else kept = static_cast<Index>(number / tiles);
      if (tiles * axis.step != static_cast<std::uint64_t>(axis.extent))
        size = lesser(axis.step, axis.extent - start);
      for_each_operand(
          holder, [&](int k) TENON_INLINE_LAMBDA { tile.offset[k] += start * axis.stride[k]; });
    }
    if (from_last == 0) tile.cols = size;
    if (from_last == 1) tile.rows = size;
  };
  if constexpr (is_fixed<Holder>) unroll<Holder::value.walk.rank>(place);
  else
    for (int i = 0; i < walk.rank; ++i) place(i);
  return tile;
}

} // namespace tenon::inline TENON_ABI::detail
