// What a layer is expected to cost with a dense weight and with a sparse one, in cycles.
#pragma once

#include <cmath>

#include <tenon/kernels/sparse/spec.hpp>
#include <tenon/rewrite/sparsity/layers.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// What stands for a symbolic size.
inline constexpr Index usual_extent = 64;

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
    if (graph[id].rank() > 1 && !is_static(graph[id].shape.from(1))) return 16;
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
    if (is_conv) describe_window(node.attributes.as<Window>(), weight.span().from(2));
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
    const double per_vector = (rows == 4 ? 2.6 : rows == 2 ? 1.9 : 1.6) + (splits_loads ? 1.3 : 0);
    const double per_entry = is_single_ ? 1.8 : per_vector;
    const double per_tile = is_single_ ? 16 : real(rows) * store + 16 / lesser(vectors_, 8.0);
    const double arithmetic = vectors_ * (entries * per_entry + real(spec.tile_count()) * per_tile);
    return set_up + greater_of(arithmetic, streaming(entries * real(rows + 1))) +
           real(spec.in_channels()) * staged_planes_ * vectors_ * staging;
  }

  /// Of transposing the input, and the result, to or from planes.
  double input_copy() const { return copy(real(spec_.in_channels()) * pixels_ * stride_); }
  double output_copy() const { return copy(outputs()); }

  /// What planes add to a depthwise layer: its loads are unaligned, and each row fills whole
  /// vectors.
  double planar_window() const {
    const double vectors = pixels_ / row_ * std::ceil(row_ / lanes_);
    const double per_tap = vectors / 2 + (vectors - pixels_ / lanes_);
    return real(spec_.channels) * (real(spec_.grid.taps) * per_tap + plane_set_up);
  }

private:
  static constexpr double plane_set_up = 40;
  static constexpr double multiply_adds_a_cycle = 2;
  static constexpr double store = 1.5;
  static constexpr double staging = 6;
  static constexpr double set_up = 300; ///< beyond that of a small dense product

  static double real(Index count) { return static_cast<double>(count); }

  void describe_window(const Window& window, IntSpan sizes) {
    if (spec_.grid.taps > 1 || stride_ > 1)
      staged_planes_ =
          real(sizes.back() * (sizes.size() == 2 ? lesser(sizes[0], window.strides[0]) : 1));
    const bool has_winograd = sizes == IntSpan{3, 3} && stride_ == 1 && spec_.grid.inputs >= 16;
    if (has_winograd) winograd_gain_ = pixels_ >= 160 ? 2.6 : 1.7;
  }

  double outputs() const { return real(spec_.channels) * pixels_; }
  double copy(double elements) const {
    const bool is_cached = elements * real(size_of(spec_.type)) <= real(l2_bytes);
    return is_single_ ? 0 : elements * (is_cached ? 0.8 : 2);
  }

  /// A few weights stay in the second cache between calls.
  double streaming(double elements) const {
    const double bytes = elements * real(size_of(spec_.type));
    return bytes / (bytes <= real(l2_bytes) / 2 ? 32 : 16);
  }

  SparseSpec spec_;
  double lanes_ = 1;
  double pixels_ = 1;
  double row_ = 1; ///< the pixels of one row
  double vectors_ = 1;
  double stride_ = 1;
  double staged_planes_ = 0;
  double winograd_gain_ = 1;
  bool is_single_ = false;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
