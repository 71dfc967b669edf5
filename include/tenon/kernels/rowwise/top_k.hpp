// The positions of the best elements of each row, best first.
//
// Layout: dense. Loops: row, and block of a few vectors. A block is passed over unless something in
// it beats the worst of the best so far, which soon becomes rare.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/rowwise/sequence_spec.hpp>
#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The best `count` elements of a row so far: in order if they are few, and otherwise as a heap.
template <class T, bool Largest> class BestOfRow {
public:
  TENON_INLINE static Ranked ranked(const T* row, Index i) {
    return {Largest ? ~sort_key(row[i]) : sort_key(row[i]), i};
  }

  TENON_INLINE BestOfRow(const T* row, Index count, Ranked* room)
      : row_(row), count_(count), best_(room) {
    for (Index i = 0; i < count; ++i) {
      if (is_kept_sorted()) insert_ranked(best_, i, ranked(row, i));
      else best_[i] = ranked(row, i);
    }
    for (Index i = count / 2 - 1; i >= 0 && !is_kept_sorted(); --i)
      sift_down(best_, count, i, best_[i]);
    bar_ = row_[worst().position];
  }

  /// Goes through the rest of a row of that length, and sorts the best.
  TENON_INLINE void finish(Index length) {
    constexpr int width = simd_width<T>;
    constexpr Index block = 4 * width;
    for (Index first = count_; first < length; first += block) {
      if (first + block <= length) {
        const auto loses = [&](Index i) TENON_INLINE_LAMBDA {
          return is_beaten(load_simd<T, width>(row_ + first + i * width, Constant<width>{}).lanes);
        };
        const auto all = loses(0) & loses(1) & loses(2) & loses(3);
        if (simd::fold_lanes(all, [](auto a, auto b) TENON_INLINE_LAMBDA { return a & b; }) != 0)
          continue;
      }
      for (Index i = first; i < lesser(first + block, length); ++i)
        if (!is_beaten(row_[i])) add(ranked(row_, i));
    }
    for (Index left = count_ - 1; left > 0 && !is_kept_sorted(); --left)
      sift_down(best_, left, 0, std::exchange(best_[left], best_[0]));
  }

private:
  TENON_INLINE bool is_kept_sorted() const { return count_ <= TopKSpec::few; }

  /// False for NaN on either side, which leaves it to the keys.
  template <class X> TENON_INLINE auto is_beaten(X value) const {
    if constexpr (Largest) return value <= bar_;
    else return value >= bar_;
  }

  TENON_INLINE const Ranked& worst() const { return best_[is_kept_sorted() ? count_ - 1 : 0]; }

  TENON_INLINE void add(Ranked item) {
    if (item.key >= worst().key) return;
    if (is_kept_sorted()) insert_ranked(best_, count_ - 1, item);
    else sift_down(best_, count_, 0, item);
    bar_ = row_[worst().position];
  }

  const T* row_;
  Index count_;
  Ranked* best_;
  T bar_ = {};
};

template <class T, bool Largest>
TENON_KERNEL void pick_from_row(const TopKSpec& spec, const T* row, Index* y, Ranked* room) {
  using Best = BestOfRow<T, Largest>;
  if (spec.sorts_all()) {
    for (Index i = 0; i < spec.length; ++i) room[i] = Best::ranked(row, i);
    room = sort_ranked(room, room + spec.length, spec.length);
  } else {
    Best(row, spec.count, room).finish(spec.length);
  }
  for (Index i = 0; i < spec.count; ++i) y[i] = room[i].position;
}

/// Each worker needs `scratch_bytes()`.
template <class T>
void pick_top_k(const TopKSpec& spec, const T* x, Index* y, const Workers& workers) {
  keep_stores();
  const auto pick = spec.largest ? pick_from_row<T, true> : pick_from_row<T, false>;
  run_ranges(workers, spec.rows, spec.length, [&](Index row, Index end, std::byte* scratch) {
    keep_stores();
    for (; row < end; ++row)
      pick(spec, x + row * spec.length, y + row * spec.count, reinterpret_cast<Ranked*>(scratch));
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void pick_top_k(const TopKSpec&, const float*, Index*, const Workers&);
extern template void pick_top_k(const TopKSpec&, const double*, Index*, const Workers&);
extern template void pick_top_k(const TopKSpec&, const std::int64_t*, Index*, const Workers&);
extern template void pick_top_k(const TopKSpec&, const std::uint64_t*, Index*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
