// The position of the largest or smallest element of contiguous lines. NaN beats every number.
//
// Layout: as in lines.hpp. Loops: line, and in it one pass for the extreme and one for its place.
#pragma once

#include <tenon/kernels/rowwise/lines.hpp>
#include <tenon/simd/fold.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <Reduction R, class T> TENON_INLINE T line_extreme(const T* x, Index length) {
  const auto item = [x](Index i, auto count)
                        TENON_INLINE_LAMBDA { return load_simd<T, simd_width<T>>(x + i, count); };
  return simd::fold_lanes(fold_row<simd_width<T>>(length, identity_of<T>(R), Reducer<R>{}, item),
                          Reducer<R>{});
}

/// The first or last place of `wanted`, or of a NaN. Each lane keeps its own best place.
template <bool Last, class T> TENON_INLINE Index find_in_line(const T* x, Index length, T wanted) {
  using Place = std::make_signed_t<Word<sizeof(T)>>;
  constexpr int width = simd_width<T>;
  constexpr Reduction choice = Last ? Reduction::max : Reduction::min;
  constexpr Place nowhere = identity_of<Place>(choice);
  const auto item = [&](Index i, auto count) TENON_INLINE_LAMBDA {
    const auto lanes = load_simd<T, width>(x + i, count).lanes;
    const auto places = lane_numbers<Place, width>() + static_cast<Place>(i);
    return Simd<Place, width>{((lanes == wanted) | (lanes != lanes)) ? places
                                                                     : splat<width>(nowhere).lanes};
  };
  return simd::fold_lanes(fold_row<width>(length, nowhere, Reducer<choice>{}, item),
                          Reducer<choice>{});
}

/// For a line that fills no vector. Places are bits, as no branch could be predicted.
template <class T> TENON_INLINE Index find_in_short_line(const ArgmaxSpec& spec, const T* x) {
  T most = x[0];
  T least = x[0];
  for (Index i = 1; i < spec.length; ++i) {
    most = greater_of(most, x[i]);
    least = lesser(least, x[i]);
  }
  const T best = spec.largest ? most : least;
  unsigned bests = 0;
  unsigned nans = 0;
  for (Index i = 0; i < spec.length; ++i) {
    bests |= unsigned{x[i] == best} << i;
    nans |= unsigned{x[i] != x[i]} << i;
  }
  const unsigned places = nans != 0 ? nans : bests;
  return spec.prefers_last ? static_cast<Index>(std::bit_width(places)) - 1
                           : std::countr_zero(places);
}

template <class Holder, class T>
void argmax_lines_of(Holder holder, const T* x, Index* y, const Workers& workers) {
  keep_stores();
  for_each_line(holder, workers, [=](const Index* at) TENON_INLINE_LAMBDA {
    const ArgmaxSpec& spec = holder.value;
    const T* line = x + at[1];
    if (spec.length < simd_width<T>) {
      y[at[0]] = find_in_short_line(spec, line);
      return;
    }
    const T best = spec.largest ? line_extreme<Reduction::max>(line, spec.length)
                                : line_extreme<Reduction::min>(line, spec.length);
    y[at[0]] = spec.prefers_last ? find_in_line<true>(line, spec.length, best)
                                 : find_in_line<false>(line, spec.length, best);
  });
}

/// A line's length is below 2^31.
template <class Holder>
void argmax_lines(Holder holder, const void* x, Index* y, const Workers& workers) {
  using enum DType;
  with_choice<&ArgmaxSpec::type, f32, f64, i64, u64>(holder, [&]<DType Type>() {
    argmax_lines_of(holder, static_cast<const ElementOf<Type>*>(x), y, workers);
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void argmax_lines(Given<ArgmaxSpec>, const void*, Index*, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
