// A few elements of any type in one register, so that a loop can mix element types.
#pragma once

#include <cstddef>
#include <cstring>

#include <tenon/simd/lane_types.hpp>
#include <tenon/simd/shuffle.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `W` elements, W a power of two from 2 up. Bools are 0 or 1, and 16-bit floats are their bits.
template <class T, int W> struct Simd {
  using Lane = std::conditional_t<is_half<T> || std::is_same_v<T, bool>, Word<sizeof(T)>, T>;
  using Lanes = simd::Raw<Lane, W>;

  Lanes lanes;

  TENON_INLINE T get(int i) const { return std::bit_cast<T>(Lane{lanes[i]}); }
  TENON_INLINE void set(int i, T value) { lanes[i] = std::bit_cast<Lane>(value); }
};

/// How many lanes of `T` a register computes at once.
template <class T>
inline constexpr int simd_width = simd::register_bytes / working_size(dtype_of<T>);

template <class Vector, int... I>
TENON_INLINE Vector repeat_lane(simd::LaneOf<Vector> lane,
                                std::integer_sequence<int, I...> /*all*/) {
  return Vector{(static_cast<void>(I), lane)...};
}

template <int W, class T> TENON_INLINE Simd<T, W> splat(T value) {
  using P = Simd<T, W>;
  const auto lane = __builtin_bit_cast(typename P::Lane, value);
  return {repeat_lane<typename P::Lanes>(lane, simd::LaneList<W>{})};
}

/// Reads a `T` from memory that may have been written as another type of its size.
template <class T> TENON_INLINE T load_element(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T, int W> TENON_INLINE Simd<T, W> load_simd(const void* from, Constant<W> /*all*/) {
  return {load_element<typename Simd<T, W>::Lanes>(from)};
}

template <class T, int W>
TENON_INLINE void store_simd(void* to, Simd<T, W> vector, Constant<W> /*all*/) {
  std::memcpy(to, &vector.lanes, sizeof(vector.lanes));
}

/// Reads only the first `count` elements, fewer than `W`. The other lanes are zero.
template <class T, int W> TENON_INLINE Simd<T, W> load_simd(const void* from, Index count) {
  using P = Simd<T, W>;
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  using Lanes = typename P::Lanes;
  [[maybe_unused]] const std::uint64_t mask = (std::uint64_t{1} << count * sizeof(T)) - 1;
  if constexpr (sizeof(P) == 64)
    return {__builtin_bit_cast(Lanes, _mm512_maskz_loadu_epi8(mask, from))};
  if constexpr (sizeof(P) == 32)
    return {__builtin_bit_cast(Lanes, _mm256_maskz_loadu_epi8(static_cast<__mmask32>(mask), from))};
  if constexpr (sizeof(P) == 16)
    return {__builtin_bit_cast(Lanes, _mm_maskz_loadu_epi8(static_cast<__mmask16>(mask), from))};
#elif defined(__AVX__) && !defined(__AVX512F__)
  if constexpr (sizeof(P) == 32 && sizeof(T) >= 4) {
    const auto words =
        simd::load_first(static_cast<const float*>(from), count * Index{sizeof(T) / 4});
    return {__builtin_bit_cast(typename P::Lanes, words.data)};
  }
#endif
  // Filled in a loop, a vector goes through memory, and is then slow to read.
  using Lane = typename P::Lane;
  [[maybe_unused]] const auto lane = [&](Index i) TENON_INLINE_LAMBDA {
    return i < count ? load_element<Lane>(static_cast<const T*>(from) + i) : Lane{};
  };
  if constexpr (W == 2) return {typename P::Lanes{lane(0), Lane{}}};
  if constexpr (W == 4) return {typename P::Lanes{lane(0), lane(1), lane(2), Lane{}}};
  P vector{};
  for (int i = 0; i < W - 1 && i < count; ++i)
    vector.lanes[i] = load_element<typename P::Lane>(static_cast<const T*>(from) + i);
  return vector;
}

/// Writes only the first `count` elements, fewer than `W`.
template <class T, int W> TENON_INLINE void store_simd(void* to, Simd<T, W> vector, Index count) {
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  [[maybe_unused]] const std::uint64_t mask = (std::uint64_t{1} << count * sizeof(T)) - 1;
  if constexpr (sizeof(vector) == 64)
    return _mm512_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m512i, vector.lanes));
  if constexpr (sizeof(vector) == 32)
    return _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask),
                                   __builtin_bit_cast(__m256i, vector.lanes));
  if constexpr (sizeof(vector) == 16)
    return _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask),
                                __builtin_bit_cast(__m128i, vector.lanes));
#elif defined(__AVX__) && !defined(__AVX512F__)
  if constexpr (sizeof(vector) == 32 && sizeof(T) >= 4)
    return simd::store_words(to, __builtin_bit_cast(__m256, vector.lanes),
                             count * Index{sizeof(T) / 4});
#endif
  for (int i = 0; i < W - 1 && i < count; ++i) {
    const typename Simd<T, W>::Lane lane = vector.lanes[i];
    std::memcpy(static_cast<std::byte*>(to) + i * sizeof(T), &lane, sizeof(T));
  }
}

/// Calls `body(start, Constant<W>{})` for each whole vector of `size` elements, and then, unless
/// there is known to be none, `body(start, count)` for the rest.
template <int W, bool MayHaveRest = true, class Body>
TENON_INLINE void for_each_vector(Index size, const Body& body) {
  const Index whole = size & -Index{W};
  for (Index start = 0; start < whole; start += W) body(start, Constant<W>{});
  if constexpr (MayHaveRest)
    if (whole < size) body(whole, size - whole);
}

template <class Vector, int... I>
TENON_INLINE auto repeat_vector(Vector lanes, std::integer_sequence<int, I...> /*all*/) {
  return __builtin_shufflevector(lanes, lanes, (I % simd::width_of<Vector>)...);
}

/// A narrow vector is repeated to fill the batch.
template <class T, int W> TENON_INLINE simd::Batch<T> to_batch(Simd<T, W> vector) {
  if constexpr (W == simd::lanes<T>) return simd::from_raw<T>(vector.lanes);
  else return to_batch(Simd<T, 2 * W>{repeat_vector(vector.lanes, simd::LaneList<2 * W>{})});
}

template <int W, class T> TENON_INLINE Simd<T, W> to_simd(simd::Batch<T> batch) {
  return {simd::lanes_from<0>(simd::to_raw(batch), simd::LaneList<W>{})};
}

/// 0, 1, 2, ...
template <class T, int W> TENON_INLINE simd::Raw<T, W> lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>)
             TENON_INLINE_LAMBDA { return simd::Raw<T, W>{I...}; }(simd::LaneList<W>{});
}

/// The first `count` lanes of `vector`, and `filler` in the others.
template <class T, int W, class Count>
TENON_INLINE Simd<T, W> padded(Simd<T, W> vector, Count count, T filler) {
  if constexpr (std::is_same_v<Count, Constant<W>>) {
    return vector;
  } else {
    using Position = std::make_signed_t<Word<sizeof(T)>>;
    return {lane_numbers<Position, W>() < static_cast<Position>(count) ? vector.lanes
                                                                       : splat<W>(filler).lanes};
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
