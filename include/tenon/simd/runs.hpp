// Filling and copying runs of elements that are too short to repay a call of `memset` or `memcpy`.
#pragma once

#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> TENON_INLINE void zero_run(T* to, Index count) {
  for (; count > 0; count -= simd::lanes<T>, to += simd::lanes<T>) {
    if (count <= simd::lanes<T>) return simd::store_up_to(to, simd::broadcast(T{0}), count);
    simd::store(to, simd::broadcast(T{0}));
  }
}

template <class T> TENON_INLINE void copy_run(const T* from, T* to, Index count) {
  Index done = 0;
  for (; done + simd::lanes<T> <= count; done += simd::lanes<T>)
    simd::store(to + done, simd::load(from + done));
  if (done < count)
    simd::store_first(to + done, simd::load_first(from + done, count - done), count - done);
}

/// As `zero_run`, but it may write up to a vector more.
template <class T> TENON_INLINE void fill_with_zeros(T* to, Index count) {
  for (Index i = 0; i < count; i = simd::opaque(i + simd::lanes<T>))
    simd::store(to + i, simd::broadcast(T{0}));
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
