// Describes a product with a sparse weight, and how it is cut up.
//
// Activations are NCHW: each channel's pixels (or tokens) are contiguous, and vectors run along
// them. A stored weight then scales a whole line of the input, wherever it lies in its row.
#pragma once

#include <tenon/core/block_pattern.hpp>
#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/common/window.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The strides of an NCHW value.
struct NchwSteps {
  Index channel = 0;
  Index image = 0;
};

/// A channel of that many pixels fills an odd number of cache lines, which spreads the same pixels
/// of all the channels over the cache's sets.
constexpr Index channel_pitch(Index pixels, DType type) {
  return odd_multiple(pixels, cache_line_bytes / size_of(type));
}

/// Up to this many pixels are computed one by one, with vectors along the blocks' rows, as they
/// would not fill the narrowest vector of floats.
inline constexpr Index most_single_pixels = 3;

/// The outputs that one register tile holds: the most that blocks of that height can fill.
constexpr Index tile_height(Index block_height) {
  return block_height % 4 == 0 ? 4 : block_height % 2 == 0 ? 2 : 1;
}

/// And its vectors of pixels: at least eight sums, to hide the latency of two multiply-adds a
/// cycle, and no more than leave registers for the inputs and a weight.
constexpr int tile_vectors(Index height) {
  if (height == 4) return simd::register_count == 32 ? 4 : 3;
  return height == 1 ? 8 : 4;
}

/// A depthwise convolution in NCHW, which reads the product's result while it is in the cache.
struct NchwDepthwise {
  SlidingAxis height{};
  SlidingAxis width{};
  Epilogue epilogue = {};
  Index weight_channel_step = 0;
};

/// Their sums fit 16 registers beside five weights, an input and a mask. It also divides the
/// heights that halving an image of 224 gives.
inline constexpr Index depthwise_tile_rows = 7;

/// Bounds a list on the stack.
inline constexpr Index most_passed_channels = 32;

struct SparseSpec {
  DType type = DType::f32;
  BlockGrid grid = {};
  Index capacity = 0;
  bool is_transposed = false;   ///< the grid's inputs are the product's outputs
  bool is_packed = true;        ///< if not, the kernel reads the stored arrays, and checks them
  bool has_all_weights = false; ///< a dense weight, packed so that every tile has the same lines
  Index groups = 1;
  Index batch = 1;
  Index channels = 0; ///< of the result
  SlidingAxis height{};
  SlidingAxis width{};
  NchwSteps in = {};
  NchwSteps residual = {};
  NchwSteps out = {};
  Epilogue epilogue = {};
  bool has_product = true; ///< false for a depthwise convolution alone
  bool has_depthwise = false;
  NchwDepthwise depthwise = {};
  Index pinned_pixels = 0; ///< of a strip, or zero

  // What `tuned` chooses.
  Index strip = 0;           ///< the rows of the final result that are computed together
  Index staged_rows = 0;     ///< in each channel of a staged input
  Index passed_channels = 0; ///< how many the product hands to the depthwise window at once
  Index passed_pitch = 0;    ///< between those
  Index passed_margin = 0;   ///< what may be read on either side of them
  Index passed_start = 0;    ///< in the scratch, after the staged input
  Index scratch_bytes = 0;
  bool prefetches = false; ///< whether a strip's input crowds L2

  constexpr Index pixels() const { return height.output * width.output; }
  constexpr Index in_channels() const {
    return is_transposed ? grid.outputs : groups * grid.inputs;
  }

  /// Whether the input's channels serve as they are.
  constexpr bool is_pointwise() const {
    return grid.taps == 1 && height.stride * width.stride == 1 && height.input == height.output &&
           width.input == width.output;
  }

  /// A tile's outputs must be of one group.
  constexpr Index tile_rows() const {
    const Index rows = tile_height(is_transposed ? grid.block.columns : grid.block.rows);
    return groups == 1 ? rows : lesser(rows, tile_height(channels / groups));
  }
  constexpr Index tile_count() const { return ceil_div(channels, tile_rows()); }

  /// An entry is one input's weights for the outputs of a tile.
  constexpr Index most_entries() const { return capacity * grid.block.size() / tile_rows(); }

  /// Whether the stored blocks are such entries already.
  constexpr bool stores_entries() const {
    return !is_transposed && groups == 1 && is_pointwise() &&
           grid.block == BlockShape{tile_rows(), 1};
  }

  // A staged input has, for each channel, a copy for each column of the window and each phase of
  // the vertical stride. Every tap is then a fixed number of rows from the output.
  constexpr Index phases() const { return lesser(height.stride, height.reach(1)); }
  constexpr Index staged_channels() const { return in_channels() * width.size * phases(); }

  /// Where the input that a weight multiplies starts, in channels, or in rows if it is staged.
  constexpr Index line_of(Index channel, Index tap) const {
    if (is_pointwise()) return channel;
    const Index down = tap / width.size * height.dilation;
    const Index copy = (channel * width.size + tap % width.size) * phases() + down % height.stride;
    return copy * staged_rows + down / height.stride;
  }

  constexpr Index final_rows() const {
    return has_depthwise ? depthwise.height.output : height.output;
  }
};

/// The channels that go to the window stay in L1, and the product's input in L2.
constexpr void tune_passed_channels(SparseSpec& spec) {
  const auto& [height, width, epilogue, weight_step] = spec.depthwise;
  const Index lanes = lanes_of(spec.type);
  constexpr Index tallest_tile = 4;
  const Index room = l1_bytes / 2 / size_of(spec.type); // the window's results get the other half
  const Index fitting_rows = room / (spec.tile_rows() * width.input * height.stride);
  // Narrow rows are stored past their end, so one thread must write them all, in order.
  spec.strip = width.output < lanes
                   ? height.output
                   : lesser(height.output, round_up(fitting_rows + 1, depthwise_tile_rows));
  spec.passed_pitch = channel_pitch(height.reach(spec.strip) * width.input, spec.type);
  spec.passed_channels = tallest_tile * clamped<Index>(room / (tallest_tile * spec.passed_pitch), 1,
                                                       most_passed_channels / tallest_tile);
  spec.passed_margin = round_up(width.pad + width.reach(width.output + 2 * lanes), 2 * lanes);
}

/// Each strip passes over all the weights, so it is as long as L2 allows.
constexpr void tune_strip(SparseSpec& spec) {
  // Longer strips would save little more, and leave threads too few. An estimate; see
  // bench/compare.py on the sparse models. A staged input shares L2 with its source.
  constexpr Index most_pixels = 1024;
  const Index lines = spec.is_pointwise() ? spec.in_channels() : spec.staged_channels();
  const Index tile = tile_vectors(spec.tile_rows()) * lanes_of(spec.type);
  const Index room = (spec.is_pointwise() ? l2_bytes : l2_bytes / 2) / size_of(spec.type);
  const Index pixels = spec.pinned_pixels > 0 ? clamped(spec.pinned_pixels, tile, most_pixels)
                                              : clamped<Index>(room / lines, 2 * tile, most_pixels);
  if (spec.is_pointwise()) {
    spec.height = {.input = spec.pixels(), .output = spec.pixels()};
    spec.width = {};
    const Index line = cache_line_bytes / size_of(spec.type);
    spec.strip = lesser(spec.pixels(), round_up(even_block(spec.pixels(), pixels), line));
  } else {
    spec.strip = even_block(spec.height.output, ceil_div(pixels, spec.width.output));
  }
  spec.prefetches = lines * spec.strip * spec.width.output * size_of(spec.type) > l2_bytes / 2;
}

constexpr SparseSpec tuned(SparseSpec spec) {
  if (spec.has_depthwise) tune_passed_channels(spec);
  else tune_strip(spec);
  if (spec.has_product && !spec.is_pointwise()) {
    const Index rows = spec.has_depthwise ? spec.depthwise.height.reach(spec.strip) : spec.strip;
    spec.staged_rows =
        lesser(rows, spec.height.output) + (spec.height.reach(1) - 1) / spec.height.stride;
    const Index staged = spec.staged_channels() * spec.staged_rows * spec.width.output;
    spec.passed_start = channel_pitch(staged + lanes_of(spec.type), spec.type);
  }
  const Index passed = spec.passed_channels * spec.passed_pitch + 2 * spec.passed_margin;
  spec.scratch_bytes = (spec.passed_start + passed) * size_of(spec.type);
  return spec;
}

/// A sparse weight as the kernels read it: each tile of outputs has a run of entries.
template <class T> struct SparseEntries {
  T* weights = nullptr;
  BlockIndex* lines = nullptr;
  BlockIndex* starts = nullptr;
};

template <class T> struct SparseOperands {
  const T* x = nullptr;
  SparseEntries<T> entries = {};
  const T* bias = nullptr; ///< null if there is none, as are those below
  const T* residual = nullptr;
  const T* depthwise_weights = nullptr;
  const T* depthwise_bias = nullptr;
  const bool* is_read = nullptr; ///< for each channel of the result; the others are left unwritten
  T* out = nullptr;
};

constexpr bool has_nchw_kernel(const SlidingAxis& height, const SlidingAxis& width) {
  return width.stride <= 2 && (height.stride == width.stride || height.output == 1);
}

/// Whether scatter.hpp should compute it. With many pixels for each element, sorting does pay.
constexpr bool can_scatter(const SparseSpec& spec) {
  constexpr Index most_vectors = 32; // an estimate; see bench/sparse.cpp
  const Index lanes = lanes_of(spec.type);
  const Index pixels = spec.pixels();
  return spec.is_transposed && spec.grid.block.size() == 1 && spec.batch == 1 &&
         pixels <= most_vectors * lanes && spec.epilogue.activation == Function::none;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
