// Integer matrix products, and convolutions as products whose rows are the windows of pixels.
//
//     for each block of rows, and each group
//       gather the rows, unless they are dense in the input already
//       clip them, if that lets the tiles go faster                     clip.hpp
//       for each chunk of columns
//         for each panel, and each tile of rows                         tile.hpp
//         add the outliers, and the terms of the weights' zero points
//         the epilogue                                                  epilogue.hpp
//
// A gathered row is the window's taps in order, each with its channels, padded to whole steps.
// Bytes are so small that the depth is never cut: a block of 48 rows 4,608 deep is 216 kB.
//
// The zero points are multiplied out. With `za` for the input's and `zb` for a column's,
//
//     sum (a - za)(b - zb) = sum a b - za sum b - zb sum (a - za)
#pragma once

#include <tenon/kernels/integer/clip.hpp>
#include <tenon/kernels/integer/epilogue.hpp>
#include <tenon/kernels/integer/tile.hpp>
#include <tenon/kernels/integer/windows.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Whether the rows of the product lie in the input as tiles read them.
constexpr bool has_dense_rows(const IntegerSpec& spec) {
  keep_stores();
  Index step = spec.in_channels;
  for (const SlidingAxis& axis : {spec.window.width, spec.window.height, spec.window.depth}) {
    const bool is_plain = axis.size == 1 && axis.pad == 0 && axis.input == axis.output;
    if (!is_plain || (axis.input > 1 && axis.stride * axis.in_step != step)) return false;
    step *= axis.input;
  }
  return spec.in_channels % step_depth == 0 && !spec.window.is_padded() &&
         (spec.batch == 1 || spec.in_batch_step == step);
}

/// Writes the windows of `pixels` as rows of `depth` bytes, and up to a vector more. `extent` bytes
/// of `image` may be read.
template <class Byte>
TENON_KERNEL void gather_windows(const IntegerSpec& spec, const Byte* image, Index extent,
                                 Byte padding, IndexRange pixels, Index depth, Byte* to) {
  const Index channels = spec.in_channels;
  const SlidingAxis height = spec.window.height;
  const SlidingAxis width = spec.window.width;
  const Index tap_step = width.dilation * width.in_step;
  const Index rest = depth - spec.depth();
  const auto filler = simd::repeated<simd::Bytes>(padding);
  const auto fill = [&](Index bytes) TENON_INLINE_LAMBDA {
    for (Index i = 0; i < bytes; i = simd::opaque(i + simd::register_bytes))
      simd::store_raw(to + i, filler);
    to += bytes;
  };
  const auto copy = [&](Index offset, Index bytes) TENON_INLINE_LAMBDA {
    if (offset + bytes + simd::register_bytes > extent) [[unlikely]] {
      std::memcpy(to, image + offset, static_cast<std::size_t>(bytes));
    } else {
      for (Index i = 0; i < bytes; i = simd::opaque(i + simd::register_bytes))
        simd::store_raw(to + i, simd::load_raw<simd::Bytes>(image + offset + i));
    }
    to += bytes;
  };
  const auto copy_taps = [&](Index offset, Index taps) TENON_INLINE_LAMBDA {
    if (tap_step == channels) return copy(offset, taps * channels);
    for (Index tap = 0; tap < taps; ++tap) copy(offset + tap * tap_step, channels);
  };
  const auto copy_windows = [&](Index offset, Index count) TENON_INLINE_LAMBDA {
    for (; count > 0; --count, offset += width.stride * width.in_step) {
      for (Index row = 0; row < height.size; ++row)
        copy_taps(offset + row * height.dilation * height.in_step, width.size);
      fill(rest);
    }
  };
  for_each_tap_run(
      spec.window, spec.in_batch_step, pixels, copy_windows, copy_taps,
      [&](Index taps) TENON_INLINE_LAMBDA { fill(taps * channels); },
      [&]() TENON_INLINE_LAMBDA { fill(rest); });
}

/// One thread's work. `Best` is the fastest way to multiply that the processor has.
template <simd::ByteDot Best> class ByteProductShare {
public:
  explicit ByteProductShare(const IntegerShare& share)
      : share_(share), spec_(share.spec), layout_(spec_), places_(spec_),
        flip_(flip_to(simd::is_left_signed, spec_.types.left)),
        zero_(value_of_byte(*share.operands.a_zero ^ flip_, simd::is_left_signed)),
        epilogue_(spec_, share.operands, share.activate),
        clipper_(zero_, scratch<Outlier>(places_.outliers)) {}

  void run() {
    keep_stores();
    const Index group_chunks = ceil_div(spec_.out_channels, chunk_columns);
    share_.for_each_block(byte_tile_rows<Best>, [&](IndexRange rows) TENON_INLINE_LAMBDA {
      for_each_item(share_.chunks, group_chunks,
                    [&](Index group, IndexRange chunks) TENON_INLINE_LAMBDA {
                      matrix_ = share_.operands.packed + group * layout_.size();
                      header_ = load_element<ByteMatrixHeader>(matrix_);
                      prepare_rows(group, rows);
                      for (Index chunk = chunks.first; chunk < chunks.last; ++chunk)
                        run_chunk(group, rows, chunk * chunk_columns);
                    });
    });
  }

private:
  using Byte = std::uint8_t;
  using Words = simd::Words;
  static constexpr bool can_clip = Best == simd::ByteDot::joined && simd::has_paired_dot;

  template <class T> T* scratch(Index offset) const {
    return reinterpret_cast<T*>(share_.scratch + offset);
  }

  void prepare_rows(Index group, IndexRange rows) {
    keep_stores();
    const Index depth = layout_.depth;
    const Index offset = group * spec_.in_group_step;
    const Byte* const input = static_cast<const Byte*>(share_.operands.a) + offset;
    Byte* const staged = scratch<Byte>(places_.staged);
    const Byte* a = is_dense_ ? input + rows.first * depth : staged;
    if (!is_dense_)
      gather_windows(spec_, input, extent_ - offset, *share_.operands.a_zero, rows, depth, staged);
    if (flip_ != 0) {
      for_each_vector<simd::register_bytes>(
          rows.size() * depth, [&](Index at, Index count) TENON_INLINE_LAMBDA {
            simd::store_raw(staged + at, simd::load_bytes(a + at, count) ^ top_bit);
          });
      a = staged;
    }
    if (header_.has_zero_points) sum_rows(a, rows.size());
    if constexpr (can_clip)
      is_clipped_ = header_.gains_by_clipping && clipper_.clip(a, rows.size(), depth, staged);
    a_ = is_clipped_ ? staged : a;
  }

  /// The sum of `a - za` over each row, whose padding adds nothing.
  void sum_rows(const Byte* a, Index rows) const {
    keep_stores();
    const Index depth = layout_.depth;
    const auto ones = Words(simd::repeated<simd::Bytes>(1));
    for (Index row = 0; row < rows; ++row) {
      Words sums{};
      for_each_vector<simd::register_bytes>(depth, [&](Index at, Index count) TENON_INLINE_LAMBDA {
        sums = simd::dot_bytes<simd::ByteDot::widened>(
            sums, Words(simd::load_bytes(a + row * depth + at, count)), ones);
      });
      scratch<std::uint32_t>(places_.row_sums)[row] =
          simd::reduce_sum(simd::from_raw<std::uint32_t>(sums)) -
          static_cast<std::uint32_t>(depth * zero_);
    }
  }

  void run_chunk(Index group, IndexRange rows, Index column) {
    keep_stores();
    const Index columns = lesser(chunk_columns, spec_.out_channels - column);
    const Index panels = ceil_div(columns, byte_panel_columns);
    const std::byte* const weights = matrix_ + layout_.panels() + column * layout_.depth;
    const auto* const dots =
        reinterpret_cast<const simd::ByteDot*>(matrix_ + layout_.dots(is_clipped_));
    auto* const sums = scratch<std::uint32_t>(0);
    epilogue_.aim(group, column, columns);
    epilogue_.add_to_seeds(0, matrix_ + layout_.column_sums() + column * quad_bytes,
                           panels * byte_panel_columns,
                           (is_clipped_ ? clipper_.floor() : 0) - zero_);
    multiply_byte_chunk<Best>({a_, layout_.depth, weights,
                               dots + column / byte_panel_columns * layout_.steps(),
                               epilogue_.seeds(), sums},
                              rows.size(), panels);
    if constexpr (can_clip)
      if (is_clipped_) clipper_.add_outliers(weights, layout_.panel_bytes(), panels, sums);
    if (header_.has_zero_points) subtract_zero_points(sums, rows.size(), column, columns);
    epilogue_.finish(sums, rows);
  }

  TENON_INLINE void subtract_zero_points(std::uint32_t* sums, Index rows, Index column,
                                         Index columns) const {
    const auto* const row_sums = scratch<std::uint32_t>(places_.row_sums);
    for (Index at = 0; at < columns; at += simd::lanes<float>) {
      const auto zeros =
          simd::load_raw<Words>(matrix_ + layout_.zero_points() + (column + at) * quad_bytes);
      for (Index row = 0; row < rows; ++row) {
        std::uint32_t* const place = sums + row * chunk_columns + at;
        simd::store_raw(place, simd::load_raw<Words>(place) - zeros * row_sums[row]);
      }
    }
  }

  const IntegerShare& share_;
  const IntegerSpec& spec_;
  const ByteMatrixLayout layout_;
  const ByteScratchLayout places_;
  const bool is_dense_ = has_dense_rows(spec_);
  const Index extent_ = spec_.input_extent();
  const Byte flip_;
  const int zero_; ///< of the input, as the tiles read it
  ChunkEpilogue<> epilogue_;
  InputClipper<> clipper_;
  // Of the current group and block.
  const std::byte* matrix_ = nullptr;
  ByteMatrixHeader header_{};
  const Byte* a_ = nullptr;
  bool is_clipped_ = false;
};

template <simd::ByteDot Best = simd::best_byte_dot>
void multiply_byte_rows(const IntegerShare& share) {
  if constexpr (Best != simd::ByteDot::direct && simd::may_find_direct_dot)
    if (simd::finds_direct_dot()) return multiply_byte_rows<simd::ByteDot::direct>(share);
  ByteProductShare<Best>(share).run();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
