// Halves the range of a block of the input, so that the fast instructions cannot overflow.
//
// Full-range weights overflow 16 bits only with inputs near the top of their range, and activations
// crowd around their zero point. So the block is clipped to a window of 129 values about that, and
// moved down to 0 .. 128, on which tiles can add two products in 16 bits always, and four nearly
// always. What was cut off is listed, and its products are added afterwards:
//
//     a = floor + clipped + excess above - excess below
//
// A block with too many such outliers is left as it is. Either way the sums are exact.
#pragma once

#include <bit>

#include <tenon/kernels/integer/pack.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Byte = std::uint8_t> class InputClipper {
public:
  InputClipper(int zero_point, Outlier* list)
      : floor_(clamped(zero_point - clipped_limit / 2, 0, 255 - clipped_limit)), list_(list) {}

  /// The input that a clipped 0 stands for.
  int floor() const { return floor_; }

  /// Writes the clipped form of `rows` dense rows, and up to a vector more, unless that would not
  /// pay. `to` may be `from`.
  bool clip(const Byte* from, Index rows, Index depth, Byte* to) {
    keep_stores();
    const Index size = rows * depth;
    if (!list_outliers(from, size, static_cast<std::uint32_t>(depth / quad_bytes))) return false;
    const auto low = simd::repeated<simd::Bytes>(floor_);
    const auto limit = simd::repeated<simd::Bytes>(clipped_limit);
    const auto write = [&](Index at, Index count) TENON_INLINE_LAMBDA {
      const simd::Bytes moved = simd::excess_over(simd::load_bytes(from + at, count), low);
      simd::store_raw(to + at, moved < limit ? moved : limit);
    };
    for_each_vector<simd::register_bytes>(size, write);
    return true;
  }

  /// Adds the outliers' products with the `panels` at `b` to their rows of sums.
  void add_outliers(const std::byte* b, Index panel_bytes, Index panels,
                    std::uint32_t* sums) const {
    keep_stores();
    add<true>({0, above_}, b, panel_bytes, panels, sums);
    add<false>({below_, capacity_}, b, panel_bytes, panels, sums);
  }

private:
  /// Those above the window fill the list from its start, and those below from its end.
  TENON_INLINE bool list_outliers(const Byte* from, Index size, std::uint32_t row_quads) {
    constexpr Index span = 64 * quad_bytes; // a bit for each quad, so that most spans branch once
    const auto low = simd::repeated<simd::Bytes>(floor_);
    const auto high = simd::repeated<simd::Bytes>(floor_ + clipped_limit);
    Outlier* const list = list_;
    Index above = 0;
    Index below = capacity_ = most_outliers(size);
    for (Index start = 0; start < size; start += span) {
      std::uint64_t found = 0;
      const auto look = [&](Index at, Index count) TENON_INLINE_LAMBDA {
        const simd::Bytes x = simd::load_bytes(from + start + at, count);
        const simd::Bytes outside = simd::excess_over(x, high) | simd::excess_over(low, x);
        found |= std::uint64_t{simd::nonzero_lanes(simd::Words(outside))} << at / quad_bytes;
      };
      if (size - start >= span) {
        TENON_UNROLLED
        for (Index at = 0; at < span; at += simd::register_bytes) look(at, simd::register_bytes);
      } else {
        for_each_vector<simd::register_bytes>(size - start, look);
        found &= (std::uint64_t{1} << (size - start) / quad_bytes) - 1;
      }
      for (; found != 0; found &= found - 1) {
        if (below - above < 2) return false;
        const auto quad = static_cast<std::uint32_t>(start / quad_bytes + std::countr_zero(found));
        const auto x = simd::Bytes(
            simd::repeated<simd::Words>(load_element<std::uint32_t>(from + quad * quad_bytes)));
        const std::uint32_t over = simd::Words(simd::excess_over(x, high))[0];
        const std::uint32_t under = simd::Words(simd::excess_over(low, x))[0];
        list[above] = {over, quad / row_quads, quad % row_quads};
        list[below - 1] = {under, quad / row_quads, quad % row_quads};
        above += over != 0 ? 1 : 0;
        below -= under != 0 ? 1 : 0;
      }
    }
    above_ = above;
    below_ = below;
    return true;
  }

  /// An excess is at most 127, so its pairs fit 16 bits too.
  template <bool IsAbove>
  TENON_INLINE void add(IndexRange range, const std::byte* b, Index panel_bytes, Index panels,
                        std::uint32_t* sums) const {
    using simd::Words;
    const Outlier* const list = list_;
    for (Index i = range.first; i < range.last; ++i) {
      const auto excess = simd::repeated<Words>(list[i].excess);
      const std::byte* const weights = b + list[i].quad * quad_bytes * byte_panel_columns;
      std::uint32_t* const row = sums + list[i].row * chunk_columns;
      TENON_UNROLLED
      for (Index panel = 0; panel < chunk_columns / byte_panel_columns; ++panel) {
        if (panel == panels) break;
        TENON_UNROLLED
        for (int vector = 0; vector < byte_panel_vectors; ++vector) {
          std::uint32_t* const place =
              row + panel * byte_panel_columns + vector * simd::lanes<float>;
          const Words products = simd::dot_bytes<simd::ByteDot::paired>(
              Words{}, excess,
              simd::load_raw<Words>(weights + panel * panel_bytes + vector * simd::register_bytes));
          const auto before = simd::load_raw<Words>(place);
          simd::store_raw(place, IsAbove ? before + products : before - products);
        }
      }
    }
  }

  int floor_;
  Outlier* list_;
  Index above_ = 0;
  Index below_ = 0;
  Index capacity_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
