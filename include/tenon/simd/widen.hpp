// Loads of narrow numbers into 32-bit lanes.
#pragma once

#include <tenon/simd/bytes.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

/// As many signed bytes as a vector has floats, each xor-ed with `flip` first.
template <int Lanes = lanes<float>>
TENON_INLINE Raw<std::int32_t> widen_bytes(const void* from, std::uint8_t flip = 0) {
  using Narrow = Raw<std::int8_t, Lanes>;
#if defined(__AVX512F__)
  return Raw<std::int32_t>(
      _mm512_maskz_cvtepi8_epi32(0xFFFF, __m128i(load_raw<Narrow>(from) ^ repeated<Narrow>(flip))));
#elif defined(__AVX2__)
  return Raw<std::int32_t>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from)) ^
                                                _mm_set1_epi8(LaneOf<Narrow>(flip))));
#elif defined(__AVX__)
  return resize_lanes<std::int32_t>(load_raw<Narrow>(from) ^ repeated<Narrow>(flip));
#else
  // Each byte is repeated until it fills its lane, and then shifted down.
  const Bytes once = Bytes(Words{load_element<std::uint32_t>(from)}) ^ flip;
  const auto twice = Shorts(zip<16, 1, 0>(once, once, LaneList<16>{}));
  return Raw<std::int32_t>(zip<8, 1, 0>(twice, twice, LaneList<sizeof(Narrow) * 2>{})) >> 24;
#endif
}

/// A vector of floats from float16. It is fast only if `widens_float16`.
template <int Lanes = lanes<float>> TENON_INLINE Batch<float> widen_float16(const void* from) {
#ifdef __aarch64__
  return vcvt_f32_f16(load_raw<float16x4_t>(from));
#else
  return to_batch(convert_simd<float>(load_simd<Float16, Lanes>(from, Constant<Lanes>{})));
#endif
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
