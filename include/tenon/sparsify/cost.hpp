// What a layer is expected to cost with a dense weight and with a sparse one, in cycles.
//
// A constant that is not derived is an estimate. The name in brackets is the case of
// `bench_sparse_costs` whose time it dominates; that prints the estimate beside the measurement.
#pragma once

#include <cmath>

#include <tenon/kernels/conv/winograd/spec.hpp>
#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/rewrite/sparsity/layers.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// What stands for a symbolic size: a sentence of tokens, or the side of a feature map.
inline constexpr Index usual_extent = 64;
/// The least that is expected of such a size, unless it is a batch.
inline constexpr Index short_extent = 16;

/// A batch of images or sequences is taken to hold one.
inline Ints with_symbols_as(IntSpan shape, Index extent) {
  Ints known = shape;
  if (known.size() > 2 && is_symbolic(known[0])) known[0] = 1;
  for (Index& size : known) size = is_symbolic(size) ? extent : size;
  return known;
}

/// The least that a symbolic size is likely to be: a batch may be one, but a sequence or an image
/// seldom is.
inline Index least_extent(const Graph& graph) {
  for (const NodeId id : graph.inputs())
    if (graph[id].rank() > 1 && !is_static(graph[id].shape.from(1))) return short_extent;
  return 1;
}

class LayerCost {
public:
  /// Symbolic sizes are taken as `extent`.
  LayerCost(const Graph& graph, const WeightedLayer& layer, Index extent) {
    const Node& node = graph[layer.product];
    const bool is_conv = node.is(ops::conv);
    Ints weight = graph[layer.operand()].shape;
    if (layer.is_transposed) weight = permuted(weight, {1, 0});
    const Ints result = with_symbols_as(node.shape, extent);
    const double images = is_conv ? real(result[0]) : 1;
    const Index pixels = is_conv ? product(result.span().from(2)) : product(result) / weight[0];
    const Index groups = is_conv ? node.attributes.as<ops::Conv>().groups : 1;

    spec_ = {.type = node.dtype,
             .grid = BlockGrid::of(weight, {}),
             .groups = groups,
             .channels = weight[0]};
    lanes_ = real(lanes_of(node.dtype));
    pixels_ = images * real(pixels);
    row_ = real(result.back());
    is_single_ = pixels <= most_single_pixels;
    vectors_ = is_single_ ? pixels_ : images * real(ceil_div(pixels, lanes_of(node.dtype)));
    stride_ = is_conv ? real(product(node.attributes.as<Window>().strides)) : 1;
    if (is_conv) describe_window(node.attributes.as<Window>(), weight.span().from(2), result);
  }

  double dense() const {
    const double weights = real(spec_.grid.outputs * spec_.grid.columns());
    const double arithmetic = weights * pixels_ / lanes_ / multiply_adds_a_cycle / winograd_gain_;
    return greater_of(arithmetic, streaming(weights)) + outputs() / lanes_ * store;
  }

  double sparse(BlockShape block, Index blocks) const {
    SparseSpec spec = spec_;
    spec.grid.block = block;
    spec.capacity = blocks;
    const Index rows = spec.tile_rows();
    const double entries = real(spec.most_entries());
    // A tap's line starts anywhere, so a vector as wide as a cache line always crosses one.
    const bool splits_loads = spec_.grid.taps > 1 && simd::register_bytes == cache_line_bytes;
    const double per_vector = entry_cycles(rows) + (splits_loads ? split_load : 0);
    const double per_entry = is_single_ ? single_entry : per_vector;
    const double per_tile =
        is_single_ ? tile_start : real(rows) * store + tile_start / lesser(vectors_, widest_tile);
    const double arithmetic = vectors_ * (entries * per_entry + real(spec.tile_count()) * per_tile);
    // An entry is a weight for each row, and an index.
    return set_up + greater_of(arithmetic, streaming(entries * real(rows + 1))) +
           real(spec.in_channels()) * staged_copies_ * vectors_ * staging;
  }

  /// Of transposing the input, and the result, between NHWC and NCHW.
  double input_copy() const { return copy(real(spec_.in_channels()) * pixels_ * stride_); }
  double output_copy() const { return copy(outputs()); }

  /// What NCHW adds to a depthwise layer: its loads are unaligned, and each row fills whole
  /// vectors.
  double nchw_window() const {
    const double vectors = pixels_ / row_ * std::ceil(row_ / lanes_);
    const double per_tap = vectors * unaligned_load + (vectors - pixels_ / lanes_);
    return real(spec_.channels) * (real(spec_.grid.taps) * per_tap + depthwise_set_up);
  }

private:
  /// The two vector FMA units of x86 cores since Haswell and Zen 2.
  static constexpr double multiply_adds_a_cycle = 2;
  /// For a vector of results: one store a cycle, and half a cycle to add the bias.
  static constexpr double store = 1.5;
  /// A cycle for a second access to L1, on the half of such loads that cross a cache line.
  static constexpr double unaligned_load = 0.5;
  /// The number of a row's entries varies, so each tile ends on a mispredicted branch, which costs
  /// about the depth of the pipeline. The vectors of one tile share that.
  static constexpr double tile_start = 16;
  static constexpr double widest_tile = tile_vectors(1);

  /// For one entry and one vector of pixels. Four rows need two cycles of multiply-adds; fewer are
  /// bound by loading the input. [entries_4x1, entries_2x1, entries_1x1]
  static constexpr double entry_of_four_rows = 2.6;
  static constexpr double entry_of_two_rows = 1.9;
  static constexpr double entry_of_one_row = 1.6;
  /// For one entry and one pixel, with the vector along the block's rows. [single_pixel]
  static constexpr double single_entry = 1.8;
  /// More for an entry whose input crosses a cache line. [window, with AVX-512]
  static constexpr double split_load = 1.3;
  /// For a vector of input copied with its padding, once for each column of the window. [staging]
  static constexpr double staging = 6;
  /// The kernel's estimate for Winograd's method leaves out its guard, which scans every tile and
  /// computes more of them directly when filters are pruned. That bounds what the method gains.
  /// [winograd_64 to winograd_512, against direct]
  static constexpr double most_winograd_gain = 2.6;
  /// For a call, beyond that of a small dense product. [set_up]
  static constexpr double set_up = 300;
  /// For each channel of a depthwise layer, whose taps are broadcast anew. Only a
  /// whole network reaches that kernel: see MobileNetV2 in `bench/pruning.py`.
  static constexpr double depthwise_set_up = 40;
  /// For transposing one element. [copy_in_l2, copy_beyond_l2]
  static constexpr double copy_in_l2 = 0.8;
  static constexpr double copy_beyond_l2 = 2;
  /// The bytes of weights that arrive in a cycle. [stream_from_l2, stream_beyond_l2]
  static constexpr double l2_bandwidth = 32;
  static constexpr double outer_bandwidth = 16;

  static double real(Index count) { return static_cast<double>(count); }

  static double entry_cycles(Index rows) {
    return rows == 4 ? entry_of_four_rows : rows == 2 ? entry_of_two_rows : entry_of_one_row;
  }

  void describe_window(const Window& window, IntSpan sizes, IntSpan result) {
    if (spec_.grid.taps > 1 || stride_ > 1)
      staged_copies_ =
          real(sizes.back() * (sizes.size() == 2 ? lesser(sizes[0], window.strides[0]) : 1));
    if (sizes.size() == 2) winograd_gain_ = gain_by_winograd(window, sizes, result);
  }

  /// How many times as fast as the direct method the dense kernel expects to be.
  double gain_by_winograd(const Window& window, IntSpan sizes, IntSpan result) const {
    const auto axis = [&](Index i) {
      return SlidingAxis{.output = result[2 + i],
                         .size = sizes[i],
                         .stride = window.strides[i],
                         .dilation = window.dilations[i]};
    };
    ConvSpec conv{.batch = result[0],
                  .groups = spec_.groups,
                  .in_channels = spec_.grid.inputs,
                  .out_channels = spec_.channels / spec_.groups,
                  .window = {.height = axis(0), .width = axis(1)}};
    // The planner computes 16-bit layers in single precision.
    const DType type = spec_.type == DType::f64 ? DType::f64 : DType::f32;
    conv.panels = choose_panels(conv.out_channels, type);
    const Index tile = conv.is_depthwise() ? 0 : choose_winograd_tile(conv, type);
    if (tile == 0) return 1;
    const double gain =
        real(direct_time(conv, size_of(type))) / real(winograd_time(conv, tile, size_of(type)));
    return lesser(gain, most_winograd_gain);
  }

  double outputs() const { return real(spec_.channels) * pixels_; }
  double copy(double elements) const {
    const bool is_cached = elements * real(size_of(spec_.type)) <= real(l2_bytes);
    return is_single_ ? 0 : elements * (is_cached ? copy_in_l2 : copy_beyond_l2);
  }

  /// Weights stay in L2 between calls if they leave half of it to the activations.
  double streaming(double elements) const {
    const double bytes = elements * real(size_of(spec_.type));
    return bytes / (bytes <= real(l2_bytes) / 2 ? l2_bandwidth : outer_bandwidth);
  }

  SparseSpec spec_;
  double lanes_ = 1;
  double pixels_ = 1;
  double row_ = 1; ///< the pixels of one row
  double vectors_ = 1;
  double stride_ = 1;
  double staged_copies_ = 0; ///< of each channel of the input
  double winograd_gain_ = 1;
  bool is_single_ = false;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
