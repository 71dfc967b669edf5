// The gradient of a 3x3 convolution with respect to its weights, by Winograd's method.
//
// The forward pass is `output(filter(g) * input(d))`. That is linear in the weights `g`, so their
// gradient is `filter'(output'(dy) * input(d))`, where a prime marks the transposed transform.
//
// Layout: NHWC. Scratch memory holds the inputs as [block of channels][point][tile][channel], and
// one panel's gradients as [point][tile][column]. Loops: group, strip of tiles, panel, block of
// input channels, point, register tile, tile.
#pragma once

#include <tenon/kernels/conv/gradient_sums.hpp>
#include <tenon/kernels/conv/winograd/square.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The transposes of `WinogradLine<T, 4>`'s transforms.
template <class T> struct TransposedWinogradLine {
  using Batch = simd::Batch<T>;
  using Forward = WinogradLine<T, 4>;
  static constexpr double near = Forward::near;
  static constexpr double far = Forward::far;

  TENON_INLINE static void output(const Batch (&y)[4], Batch (&to)[6]) {
    const auto at = [&](double point) TENON_INLINE_LAMBDA {
      return Forward::scaled_sum(point, Forward::scaled_sum(point * point, y[3], y[1]),
                                 Forward::scaled_sum(point * point, y[2], y[0]));
    };
    to[0] = y[0];
    to[1] = at(near);
    to[2] = at(-near);
    to[3] = at(far);
    to[4] = at(-far);
    to[5] = y[3];
  }

  TENON_INLINE static void filter(const Batch (&m)[6], Batch (&to)[3]) {
    const Batch even_near = (m[1] + m[2]) * static_cast<T>(Forward::weight_at(near));
    const Batch even_far = (m[3] + m[4]) * static_cast<T>(Forward::weight_at(far));
    const Batch odd_near = (m[1] - m[2]) * static_cast<T>(Forward::weight_at(near) * near);
    to[0] = m[0] + even_near + even_far;
    to[1] = Forward::scaled_sum(Forward::weight_at(far) * far, m[3] - m[4], odd_near);
    to[2] =
        Forward::scaled_sum(far * far, even_far, Forward::scaled_sum(near * near, even_near, m[5]));
  }
};

/// One thread's work on one group. Its operands are the input, the output's gradient and the
/// result.
template <class T> class WinogradGradientShare {
public:
  WinogradGradientShare(const FilterGradientSpec& spec, const TileRoutines<T>& routines,
                        const ProductOperands<T>& operands, std::byte* scratch)
      : conv_(spec.conv), routines_(routines), operands_(operands), layout_(spec.conv),
        input_stride_(layout_.point_stride(spec.strip * layout_.block)),
        gradient_stride_(layout_.point_stride(spec.strip * layout_.width)),
        product_stride_(layout_.point_stride(layout_.block * layout_.width)),
        zeros_(reinterpret_cast<T*>(scratch)),
        inputs_(reinterpret_cast<T*>(scratch + spec.input_at)),
        gradients_(reinterpret_cast<T*>(scratch + spec.gradient_at)),
        products_(reinterpret_cast<T*>(scratch + spec.products_at)),
        sums_(reinterpret_cast<T*>(scratch + spec.sums_at)) {
    keep_stores();
    zero_run(zeros_, layout_.widest_pixel(conv_));
  }

  void add_strip(IndexRange tiles, IndexRange blocks, IndexRange panels) const {
    keep_stores();
    for (Index tile = tiles.first; tile < tiles.last; ++tile)
      transform_input(tile, tile - tiles.first, blocks);
    for (Index panel = panels.first; panel < panels.last; ++panel) {
      const IndexRange columns = part(panel, layout_.width, conv_.out_channels);
      for (Index tile = tiles.first; tile < tiles.last; ++tile)
        transform_gradient(tile, tile - tiles.first, columns);
      for (Index block = blocks.first; block < blocks.last; ++block) {
        const IndexRange channels = part(block, layout_.block, conv_.in_channels);
        multiply(inputs_of(block), {channels.size(), columns.size(), tiles.size()});
        transform_products(channels.size(), columns.size());
        add_transposed<T>({sums_, channels.size() * taps, columns.size(), layout_.width, 1},
                          operands_.out + columns.first * conv_.depth() + channels.first * taps,
                          conv_.depth(), tiles.first == 0);
      }
    }
  }

private:
  using Batch = simd::Batch<T>;
  static constexpr int tile_side = WinogradGradientLayout::tile_side;
  static constexpr int side = tile_side + 2;
  static constexpr Index taps = winograd_taps;
  static constexpr Index lanes = simd::lanes<T>;

  struct Extents {
    Index rows;
    Index columns;
    Index depth;
  };

  static IndexRange part(Index number, Index size, Index total) {
    return {number * size, lesser(number * size + size, total)};
  }

  T* inputs_of(Index block) const { return inputs_ + block * side * side * input_stride_; }

  TENON_KERNEL void transform_input(Index tile, Index position, IndexRange blocks) const {
    const auto square =
        input_square<side, T>(conv_, operands_.a, layout_.place_of(conv_, tile), zeros_);
    for (Index block = blocks.first; block < blocks.last; ++block)
      square.transform([](const auto& from, auto& to)
                           TENON_INLINE_LAMBDA { WinogradLine<T, tile_side>::input(from, to); },
                       part(block, layout_.block, conv_.in_channels),
                       inputs_of(block) + position * layout_.block, input_stride_);
  }

  TENON_KERNEL void transform_gradient(Index tile, Index position, IndexRange columns) const {
    const WinogradPlace place = layout_.place_of(conv_, tile);
    const auto& [depth, height, width] = conv_.window;
    const PixelSquare<T, tile_side, side> square(operands_.b + place.image * conv_.out_batch_step,
                                                 {place.y, height.output, height.out_step},
                                                 {place.x, width.output, width.out_step}, zeros_);
    square.transform([](const auto& from, auto& to)
                         TENON_INLINE_LAMBDA { TransposedWinogradLine<T>::output(from, to); },
                     columns, gradients_ + position * layout_.width, gradient_stride_);
  }

  void multiply(const T* inputs, Extents extents) const {
    keep_stores();
    const Index vectors = ceil_div(extents.columns, lanes);
    const RowTable table(RowGrid::line(extents.rows, {1, layout_.width, 0}), {0, extents.rows});
    const TileFunction<T>* const family =
        vectors == conv_.panels.vectors ? routines_.full : routines_.last;
    const RowTable::Tiling tiling = table.tiling(tile_rows_for(vectors));
    PanelJob<T> job{.operands = {},
                    .runs = {.depth = extents.depth, .step = layout_.block},
                    .b_step = layout_.width,
                    .last_lanes = lanes,
                    .bounds = {}};
    job.prefetch_step = prefetch_step_for<T>(layout_.block / lanes, tiling.tiles);
    for (Index point = 0; point < side * side; ++point, inputs += input_stride_) {
      job.operands = {inputs, gradients_ + point * gradient_stride_,
                      products_ + point * product_stride_};
      job.prefetch = simd::address_of(inputs + input_stride_);
      table.multiply(job, family, tiling);
    }
  }

  TENON_KERNEL void transform_products(Index channels, Index columns) const {
    const Index width = layout_.width;
    const Index stride = product_stride_;
    for (Index channel = 0; channel < channels; ++channel) {
      for (Index column = 0; column < columns; column += lanes) {
        const T* const products = products_;
        Index offset = channel * width + column;
        T* const sums = sums_ + channel * taps * width + column;
        // The points lie column after column, so this transforms the transpose.
        transform_square<T, side, 3>(
            [](const auto& from, auto& to)
                TENON_INLINE_LAMBDA { TransposedWinogradLine<T>::filter(from, to); },
            [&](int, int) TENON_INLINE_LAMBDA {
              const Batch value = simd::load(products + offset);
              offset = simd::opaque(offset + stride);
              return value;
            },
            [&](int x, int y, Batch value)
                TENON_INLINE_LAMBDA { simd::store(sums + (y * 3 + x) * width, value); });
      }
    }
  }

  const ConvSpec& conv_;
  const TileRoutines<T>& routines_;
  ProductOperands<T> operands_;
  WinogradGradientLayout layout_;
  Index input_stride_;
  Index gradient_stride_;
  Index product_stride_;
  T* zeros_;
  T* inputs_;
  T* gradients_;
  T* products_;
  T* sums_;
};

template <class T>
void winograd_filter_gradient(const FilterGradientSpec& spec, const TileRoutines<T>& routines,
                              const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const ConvSpec& conv = spec.conv;
  const WinogradGradientLayout layout(conv);
  const ProductShares shares = share_product(
      {1, layout.blocks, conv.groups * spec.panels.count(), layout.block, layout.width},
      threads_worth(conv.steps() / layout.tile, workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    keep_stores();
    for_each_item(shares.panels_of(task), spec.panels.count(), [&](Index group, IndexRange panels) {
      keep_stores();
      const Index output = group * conv.out_channels;
      const WinogradGradientShare<T> share(spec, routines,
                                           {operands.a + group * conv.in_channels,
                                            operands.b + output,
                                            operands.out + output * conv.depth()},
                                           scratch);
      for (Index first = 0; first < layout.tiles && !workers.is_cancelled(); first += spec.strip)
        share.add_strip({first, lesser(first + spec.strip, layout.tiles)}, shares.rows_of(task),
                        panels);
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
