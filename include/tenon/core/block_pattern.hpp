// Where the stored blocks of a sparse tensor lie.
//
// The tensor is [outputs, inputs, window...]. A block spans some outputs by some inputs at one tap
// of the window, and the blocks are listed row by row, as in CSR.
#pragma once

#include <tenon/core/extents.hpp>

namespace tenon::inline TENON_ABI {

/// Output channels by input channels. Blocks of 1x1 are CSR. `BlockShape{4, 1}` is the weights of
/// four outputs for one input.
struct BlockShape {
  Index rows = 1;
  Index columns = 1;

  constexpr Index size() const { return rows * columns; }
  friend constexpr bool operator==(BlockShape, BlockShape) = default;
};

/// How a sparse value is stored: `SparseFormat{.block = {4, 1}, .capacity = 100}`.
struct SparseFormat {
  BlockShape block = {};
  /// The most blocks that it can hold; by default, any number. Time goes by those that it does
  /// hold.
  Index capacity = -1;

  friend constexpr bool operator==(SparseFormat, SparseFormat) = default;
};

namespace detail {

/// The type of block columns and row starts.
using BlockIndex = std::int32_t;
inline constexpr Index most_blocks = (Index{1} << 31) - 1;

struct BlockGrid {
  Index outputs = 0;
  Index inputs = 0;
  Index taps = 1;
  BlockShape block;

  static constexpr BlockGrid of(IntSpan shape, BlockShape block) {
    return {shape[0], shape[1], product(shape.from(2)), block};
  }

  constexpr Index rows() const { return ceil_div(outputs, block.rows); }
  /// Counted with the taps fastest.
  constexpr Index columns() const { return ceil_div(inputs, block.columns) * taps; }
};

/// The corner of a stored block, and how much of it lies inside the tensor.
struct BlockPlace {
  Index number;
  Index output;
  Index input;
  Index tap;
  BlockShape inside;
};

/// Blocks may come in any order within a row, and those at one place add up. Any after the last row
/// start are spare room.
struct BlockPattern {
  BlockGrid grid;
  Index capacity = 0;
  const BlockIndex* columns = nullptr;
  const BlockIndex* row_starts = nullptr;

  constexpr Index count() const { return row_starts[grid.rows()]; }

  /// Raises an `Error` unless every block has a place.
  constexpr void check() const {
    const Index rows = grid.rows();
    if (row_starts[0] != 0)
      fail(ErrorKind::bad_input, "the row starts begin at ", row_starts[0], ", not at 0");
    for (Index row = 0; row < rows; ++row)
      if (row_starts[row + 1] < row_starts[row])
        fail(ErrorKind::bad_input, "the row starts fall from ", row_starts[row], " to ",
             row_starts[row + 1]);
    if (count() > capacity)
      fail(ErrorKind::bad_input, "the row starts end at ", count(), ", but there are ", capacity,
           " blocks");
    if (capacity == 0 || largest_column() < grid.columns()) return;
    for (Index i = 0; i < capacity; ++i)
      if (columns[i] < 0 || columns[i] >= grid.columns())
        fail(ErrorKind::bad_input, "the block column ", columns[i], " is out of range: there are ",
             grid.columns());
  }

  template <class Visit> constexpr void for_each_block(const Visit& visit) const {
    const auto [height, width] = grid.block;
    const Index rows = grid.rows();
    const Index taps = grid.taps;
    for (Index row = 0; row < rows; ++row) {
      const Index output = row * height;
      for (Index i = row_starts[row]; i < row_starts[row + 1]; ++i) {
        const Index group = taps == 1 ? columns[i] : columns[i] / taps;
        const Index input = group * width;
        const BlockShape inside{lesser(height, grid.outputs - output),
                                lesser(width, grid.inputs - input)};
        visit(BlockPlace{i, output, input, columns[i] - group * taps, inside});
      }
    }
  }

  /// Calls `visit(position among the values, position in the dense tensor)`.
  template <class Visit> constexpr void for_each_element(const Visit& visit) const {
    for_each_block([&](const BlockPlace& at) {
      for (Index r = 0; r < at.inside.rows; ++r)
        for (Index c = 0; c < at.inside.columns; ++c)
          visit((at.number * grid.block.rows + r) * grid.block.columns + c,
                ((at.output + r) * grid.inputs + at.input + c) * grid.taps + at.tap);
    });
  }

private:
  /// A negative column counts as huge. An input is checked on every call, and compilers vectorise
  /// an inner loop of fixed length even at -O2.
  constexpr Index largest_column() const {
    constexpr Index run = 64;
    std::uint32_t largest = 0;
    const auto note = [&](Index i) {
      largest = greater_of(largest, static_cast<std::uint32_t>(columns[i]));
    };
    const Index whole = capacity / run * run;
    for (Index done = 0; done < whole; done += run)
      for (Index i = 0; i < run; ++i) note(done + i);
    for (Index i = whole; i < capacity; ++i) note(i);
    return largest;
  }
};

/// Why no sparse tensor has this shape and these blocks, as a shape rule's fault; or empty.
constexpr const char* fault_in_grid(IntSpan shape, BlockShape block) {
  constexpr Index largest_side = 1 << 12;
  if (shape.size() < 2 || shape.size() > max_rank) return "needs outputs and inputs";
  for (const Index extent : shape)
    if (extent < 1) return "needs a fixed, non-empty shape";
  if (lesser(block.rows, block.columns) < 1 || greater_of(block.rows, block.columns) > largest_side)
    return "a block's sides are 1 to 4096";
  if (!is_countable(shape) || greater_of(shape[0], product(shape.from(1))) > most_blocks)
    return "too large for 32-bit indices";
  return "";
}

constexpr bool is_valid_grid(IntSpan shape, BlockShape block) {
  return *fault_in_grid(shape, block) == 0;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
