// Finds the taps of each output pixel in a channels-last image of bytes.
//
//     for each pixel of a range, counted through the batch
//       for each line of its window
//         the taps before the image, those in it, and those after it
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/kernels/common/window.hpp>
#include <tenon/simd/bytes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Walks over `pixels`. For a stretch of a line whose windows are wholly in the image, it calls
/// `whole(offset, count)` with the offset of the first tap. For any other pixel it calls
/// `inside(offset, count)` on each run of taps along the width that is in the image,
/// `outside(count)` on each that is padding, and then `end_pixel()`.
template <class Whole, class Inside, class Outside, class End>
TENON_INLINE void for_each_tap_run(const SlidingWindow& window, Index batch_step, IndexRange pixels,
                                   const Whole& whole, const Inside& inside, const Outside& outside,
                                   const End& end_pixel) {
  const SlidingAxis depth = window.depth;
  const SlidingAxis height = window.height;
  const SlidingAxis width = window.width;
  for_each_item(pixels, width.output, [&](Index line, IndexRange columns) TENON_INLINE_LAMBDA {
    const Index y = line % height.output;
    const Index z = line / height.output % depth.output;
    const IndexRange slices = depth.taps_inside(z);
    const IndexRange lines = height.taps_inside(y);
    const Index corner = line / height.output / depth.output * batch_step +
                         depth.start(z) * depth.in_step + height.start(y) * height.in_step;
    const bool has_all_lines = depth.size == 1 && slices.size() == 1 && lines.size() == height.size;
    for (Index x = columns.first; x < columns.last;) {
      const Index start = width.start(x);
      if (const Index room = width.input - width.reach(1) - start;
          has_all_lines && start >= 0 && room >= 0) {
        const Index count = lesser(room / width.stride + 1, columns.last - x);
        whole(corner + start * width.in_step, count);
        x += count;
        continue;
      }
      const IndexRange taps = width.taps_inside(x++);
      const Index first = corner + (start + taps.first * width.dilation) * width.in_step;
      for (Index slice = 0; slice < depth.size; ++slice) {
        for (Index row = 0; row < height.size; ++row) {
          const bool is_in = slice >= slices.first && slice < slices.last && row >= lines.first &&
                             row < lines.last && taps.size() > 0;
          outside(is_in ? taps.first : width.size);
          if (!is_in) continue;
          inside(first + slice * depth.dilation * depth.in_step +
                     row * height.dilation * height.in_step,
                 taps.size());
          outside(width.size - taps.last);
        }
      }
      end_pixel();
    }
  });
}

/// The pixels under each window of a block, as pointers. Padding points at a pixel of its own.
template <class Byte = std::uint8_t> class TapTable {
public:
  /// `padding` has room for `channels`, rounded up to a vector.
  TapTable(const Byte* image, Index extent, std::byte* table, std::byte* padding, Index channels,
           Byte filler)
      : image_(image), end_(simd::address_of(image + extent)),
        padding_(reinterpret_cast<Byte*>(padding)), taps_(reinterpret_cast<const Byte**>(table)) {
    std::memset(padding, filler,
                static_cast<std::size_t>(round_up(channels, simd::register_bytes)));
  }

  /// The taps of each of `pixels`, one window after another.
  const Byte* const* list(const SlidingWindow& window, Index batch_step, IndexRange pixels) const {
    keep_stores();
    const Byte** next = taps_;
    const Byte* const image = image_;
    const Byte* const padding = padding_;
    const Index step = window.width.dilation * window.width.in_step;
    const Index pixel_step = window.width.stride * window.width.in_step;
    const Index line_step = window.height.dilation * window.height.in_step;
    const Index taps = window.taps();
    for_each_tap_run(
        window, batch_step, pixels,
        [&](Index offset, Index count) TENON_INLINE_LAMBDA {
          // Tap by tap, which makes the inner loop the long one.
          const Byte** const end = next + count * taps;
          for (Index row = 0; row < window.height.size; ++row) {
            for (Index tap = 0; tap < window.width.size; ++tap, ++next) {
              const Byte* const first = image + offset + row * line_step + tap * step;
#pragma GCC unroll 4
              for (Index i = 0; i < count; ++i) next[i * taps] = first + i * pixel_step;
            }
          }
          next = end;
        },
        [&](Index offset, Index count) TENON_INLINE_LAMBDA {
          for (; count > 0; --count, offset = simd::opaque(offset + step)) *next++ = image + offset;
        },
        [&](Index count) TENON_INLINE_LAMBDA {
          for (; count > 0; count = simd::opaque(count - 1)) *next++ = padding;
        },
        []() TENON_INLINE_LAMBDA {});
    return taps_;
  }

  /// A vector from `channel` on. Unless `IsWhole`, the pixel ends within it, and the other lanes
  /// hold anything.
  template <bool IsWhole> TENON_INLINE simd::Bytes load(const Byte* tap, Index channel) const {
    const std::uintptr_t left = end_ - simd::address_of(tap + channel);
    if (IsWhole || left >= simd::register_bytes || tap == padding_) [[likely]]
      return simd::load_raw<simd::Bytes>(tap + channel);
    return simd::load_bytes(tap + channel, static_cast<Index>(left));
  }

private:
  const Byte* image_;
  std::uintptr_t end_;
  const Byte* padding_;
  const Byte** taps_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
