// 3x3 convolution by Winograd's method.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/conv_pack.hpp>
#include <tenon/kernels/conv_stage.hpp>
#include <tenon/kernels/winograd_spec.hpp>
#include <tenon/kernels/winograd_square.hpp>
#include <tenon/kernels/winograd_taps.hpp>

namespace tenon::inline TENON_ISA::detail {

/// Replaces the packed taps from `first` to `last`, which are `matrix` apart, with their points.
template <class T, int Tile>
TENON_KERNEL void transform_filters(T* first, const T* last, Index matrix) {
  for (T* at = first; at != last; at += simd::lanes<T>) {
    Index from = 0;
    Index to = 0;
    transform_square<T, 3, Tile + 2>(
        [](const auto& taps, auto& points)
            TENON_INLINE_LAMBDA { WinogradLine<T, Tile>::filter(taps, points); },
        [&](int, int) TENON_INLINE_LAMBDA {
          const simd::Batch<T> value = simd::load(at + from);
          from = simd::opaque(from + matrix);
          return value;
        },
        [&](int, int, simd::Batch<T> value) TENON_INLINE_LAMBDA {
          simd::store(at + to, value);
          to = simd::opaque(to + matrix);
        });
  }
}

/// Each panel holds one matrix of channels by columns for each point, in the order they are used.
template <class T, int Tile>
void pack_winograd_weights(const ConvSpec& spec, const T* weights, T* packed) {
  for_each_weight_panel(spec, weights, [&](const T* from, Index columns) {
    const Index stride = round_up(columns, simd::lanes<T>);
    const Index matrix = spec.point_rows() * stride;
    for_each_channel_part(spec, [&](IndexRange channels) {
      pack_taps(spec, from, columns, channels, packed, matrix);
      transform_filters<T, Tile>(packed + channels.first * stride, packed + channels.last * stride,
                                 matrix);
    });
    packed += Index{Tile + 2} * (Tile + 2) * matrix;
  });
}

/// One thread's work on one group.
template <class T, int Tile, bool KeepsTaps> class WinogradShare {
public:
  WinogradShare(const ConvSpec& spec, const TileRoutines<T>& routines,
                const ProductOperands<T>& operands, T* scratch)
      : spec_(spec), routines_(routines), operands_(operands), layout_(spec, Tile), zeros_(scratch),
        input_stride_(layout_.input_stride(spec.strip)),
        product_stride_(layout_.product_stride(spec.strip)), inputs_(scratch + layout_.channels),
        products_(inputs_ + side * side * input_stride_) {
    zero_run(scratch, layout_.channels);
  }

  void run(IndexRange tiles, IndexRange panels) const {
    for_each_tile(tiles, [&](Index row, const Place& place) { transform_input(row, place); });
    // Nothing reads the products of these rows, but stale subnormals would slow them.
    for (Index row = tiles.size(); KeepsTaps && row < few_winograd_tiles; ++row)
      transform_input(row, {});
    const RowTable table(RowGrid::line(tiles.size(), {layout_.channels, layout_.width, 0}),
                         {0, tiles.size()});
    for (Index panel = panels.first; panel < panels.last; ++panel) {
      const Index first = panel * layout_.width;
      const IndexRange columns{first, lesser(first + layout_.width, spec_.out_channels)};
      if constexpr (KeepsTaps) multiply_by_taps(columns);
      else multiply(table, columns);
      for_each_tile(tiles,
                    [&](Index row, const Place& place) { transform_output(row, place, columns); });
    }
  }

private:
  using Batch = simd::Batch<T>;
  using Place = WinogradPlace;
  static constexpr int side = Tile + 2;
  static constexpr Index lanes = simd::lanes<T>;

  template <class Body> void for_each_tile(IndexRange tiles, const Body& body) const {
    for_each_item(tiles, layout_.across, [&](Index line, IndexRange range) {
      const Index image = line / layout_.down;
      for (Index i = range.first; i < range.last; ++i)
        body(line * layout_.across + i - tiles.first,
             Place{image, line % layout_.down * Tile, i * Tile});
    });
  }

  TENON_KERNEL void transform_input(Index row, const Place& place) const {
    const auto& [depth, height, width] = spec_.window;
    const PixelSquare<T, side> square(operands_.a + place.image * spec_.in_batch_step,
                                      {height.start(place.y), height.input, height.in_step},
                                      {width.start(place.x), width.input, width.in_step}, zeros_);
    const auto line = [](const auto& from, auto& to) TENON_INLINE_LAMBDA {
      WinogradLine<T, Tile>::input(from, to);
      if constexpr (KeepsTaps) WinogradLine<T, Tile>::scale(to);
    };
    if constexpr (KeepsTaps) {
      square.transform(line, {0, spec_.in_channels}, inputs_ + row * lanes,
                       TapsProduct<T>::point_step, TapsProduct<T>::block_step);
    } else {
      square.transform(line, {0, spec_.in_channels}, inputs_ + row * layout_.channels,
                       input_stride_);
    }
  }

  void multiply_by_taps(IndexRange columns) const {
    const T* const taps = operands_.b + columns.first * spec_.packed_rows();
    TapsProduct<T>{inputs_, taps, products_, product_stride_}.run(spec_.in_channels);
  }

  void multiply(const RowTable& table, IndexRange columns) const {
    const Index vectors = ceil_div(columns.size(), lanes);
    const Index matrix = spec_.point_rows() * vectors * lanes;
    const TileFunction<T>* const family =
        vectors == spec_.panels.vectors ? routines_.full : routines_.last;
    const RowTable::Tiling tiling = table.tiling(tile_rows_for(vectors));
    PanelJob<T> job{.operands = {},
                    .runs = {.depth = spec_.in_channels},
                    .b_step = vectors * lanes,
                    .last_lanes = lanes,
                    .bounds = {}};
    job.prefetch_step = prefetch_step_for<T>(vectors, tiling.tiles);
    const T* weights = operands_.b + columns.first * side * side * spec_.point_rows();
    for (Index point = 0; point < side * side; ++point, weights += matrix) {
      job.operands = {inputs_ + point * input_stride_, weights,
                      products_ + point * product_stride_};
      job.prefetch = simd::address_of(weights + matrix);
      table.multiply(job, family, tiling);
    }
  }

  TENON_KERNEL void transform_output(Index row, const Place& place, IndexRange columns) const {
    const SlidingAxis height = spec_.window.height;
    const SlidingAxis width = spec_.window.width;
    const ProductOperands<T> at = at_pixel(spec_, operands_, place.image, 0, place.y, place.x);
    const Index lines = lesser<Index>(Tile, height.output - place.y);
    const Index pixels = lesser<Index>(Tile, width.output - place.x);
    const ClampBounds<T> bounds = ClampBounds<T>::of(spec_.epilogue);
    const Index stride = product_stride_;
    for (Index column = columns.first; column < columns.last; column += lanes) {
      const Index count = lesser(lanes, columns.last - column);
      const Batch bias =
          at.bias == nullptr ? simd::broadcast(T{0}) : simd::load_up_to(at.bias + column, count);
      const T* const products = products_;
      Index offset = row * layout_.width + column - columns.first;
      // The points lie column after column, so this transforms the transpose.
      transform_square<T, side, Tile>(
          [](const auto& from, auto& to)
              TENON_INLINE_LAMBDA { WinogradLine<T, Tile>::output(from, to); },
          [&](int, int) TENON_INLINE_LAMBDA {
            const Batch value = simd::load(products + offset);
            offset = simd::opaque(offset + stride);
            return value;
          },
          [&](int x, int y, Batch value) TENON_INLINE_LAMBDA {
            if (y >= lines || x >= pixels) return;
            value += bias;
            if (at.residual != nullptr)
              value += simd::load_up_to(
                  at.residual + y * height.residual_step + x * width.residual_step + column, count);
            simd::store_up_to(at.out + y * height.out_step + x * width.out_step + column,
                              bounds.active ? bounds(value) : value, count);
          });
    }
    if (routines_.activate == nullptr) return;
    for (Index y = 0; y < lines; ++y)
      routines_.activate(at.out + y * height.out_step + columns.first, pixels, width.out_step,
                         columns.size());
  }

  const ConvSpec& spec_;
  const TileRoutines<T>& routines_;
  ProductOperands<T> operands_;
  WinogradLayout layout_;
  const T* zeros_;
  Index input_stride_;
  Index product_stride_;
  T* inputs_;
  T* products_;
};

template <class T, int Tile, bool KeepsTaps = false>
void convolve_winograd(const ConvSpec& spec, const ConvRoutines<T>& routines,
                       const ProductOperands<T>& operands, const Workers& workers) {
  const WinogradLayout layout(spec, Tile);
  const ProductWork work{1, layout.tiles, spec.groups * spec.panels.count(), 1, layout.width};
  const ProductShares shares =
      share_product(work, threads_worth(spec.steps() / Tile, workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    const IndexRange tiles = shares.rows_of(task);
    const Index strips = ceil_div(tiles.size(), spec.strip);
    for_each_item(shares.panels_of(task), spec.panels.count(), [&](Index group, IndexRange panels) {
      const WinogradShare<T, Tile, KeepsTaps> share(spec, routines.tiles,
                                                    at_channel(spec, operands, 1, group, 0),
                                                    reinterpret_cast<T*>(scratch));
      for (Index strip = 0; strip < strips; ++strip) {
        const IndexRange part = even_part(tiles.size(), strips, strip);
        share.run({tiles.first + part.first, tiles.first + part.last}, panels);
      }
    });
  });
}

} // namespace tenon::inline TENON_ISA::detail
