// Turns stored blocks of any shape into the entries that the sparse kernels read.
//
// Layout: as CSR whose rows are tiles of outputs. `starts` has each tile's first entry, `lines`
// each entry's input, and `weights` is [entry][output of the tile]. Loops: the stored blocks twice,
// to count and to place.
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/kernels/sparse/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Calls `visit(tile, line, first weight, step between weights, how many)` for each entry.
template <class Visit>
void for_each_entry(const SparseSpec& spec, const BlockPattern& pattern, const Visit& visit) {
  const auto [height, width] = spec.grid.block;
  const Index rows = spec.tile_rows();
  const int shift = rows == 4 ? 2 : rows == 2 ? 1 : 0;
  const Index group_outputs = spec.channels / spec.groups;
  pattern.for_each_block([&](const BlockPlace& at) {
    keep_stores();
    const Index corner = at.number * height * width;
    if (spec.is_transposed) {
      for (Index c = 0; c < at.inside.columns; c += rows)
        for (Index r = 0; r < at.inside.rows; ++r)
          visit((at.input + c) >> shift, spec.line_of(at.output + r, 0), corner + r * width + c, 1,
                lesser(rows, at.inside.columns - c));
      return;
    }
    for (Index r = 0; r < at.inside.rows; r += rows) {
      const Index group = spec.groups == 1 ? 0 : (at.output + r) / group_outputs;
      for (Index c = 0; c < at.inside.columns; ++c)
        visit((at.output + r) >> shift,
              spec.line_of(group * spec.grid.inputs + at.input + c, at.tap), corner + r * width + c,
              width, lesser(rows, at.inside.rows - r));
    }
  });
}

/// A counting sort by tile. `packed.starts` has room for two more than the tiles.
template <class T>
void pack_sparse(const SparseSpec& spec, const SparseEntries<T>& stored,
                 const SparseEntries<T>& packed) {
  keep_stores();
  const BlockPattern pattern{spec.grid, spec.capacity, stored.lines, stored.starts};
  pattern.check();
  const Index tiles = spec.tile_count();
  const Index rows = spec.tile_rows();
  for (Index tile = 0; tile < tiles + 2; ++tile) packed.starts[tile] = 0;
  for_each_entry(spec, pattern, [&](Index tile, auto... /*rest*/) { ++packed.starts[tile + 2]; });
  for (Index tile = 2; tile < tiles + 2; ++tile) packed.starts[tile] += packed.starts[tile - 1];
  for_each_entry(spec, pattern, [&](Index tile, Index line, Index first, Index step, Index count) {
    keep_stores();
    const Index entry = packed.starts[tile + 1]++;
    packed.lines[entry] = static_cast<BlockIndex>(line);
    for (Index r = 0; r < rows; ++r)
      packed.weights[entry * rows + r] = r < count ? stored.weights[first + r * step] : 0;
  });
}

/// Packs every element of a dense, row-major weight of one group.
template <class T>
void pack_all(const SparseSpec& spec, const T* dense, const SparseEntries<T>& packed) {
  keep_stores();
  const Index depth = spec.grid.columns();
  const Index rows = spec.tile_rows();
  for (Index tile = 0; tile <= spec.tile_count(); ++tile)
    packed.starts[tile] = static_cast<BlockIndex>(tile * depth);
  for (Index entry = 0; entry < spec.tile_count() * depth; ++entry) {
    const Index k = entry % depth;
    packed.lines[entry] =
        static_cast<BlockIndex>(spec.line_of(k / spec.grid.taps, k % spec.grid.taps));
    for (Index r = 0; r < rows; ++r) {
      const Index output = entry / depth * rows + r;
      packed.weights[entry * rows + r] = output < spec.channels ? dense[output * depth + k] : 0;
    }
  }
}

/// Notes which input channels a weight of one group has any block for.
inline void mark_read_channels(const BlockPattern& pattern, bool* is_read) {
  keep_stores();
  pattern.check();
  for (Index channel = 0; channel < pattern.grid.inputs; ++channel) is_read[channel] = false;
  pattern.for_each_block([&](const BlockPlace& at) {
    keep_stores();
    for (Index c = 0; c < at.inside.columns; ++c) is_read[at.input + c] = true;
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
