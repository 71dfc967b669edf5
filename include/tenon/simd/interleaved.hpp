// Several vectors that go through a function of math.hpp in step.
//
// Such a function is one long chain of dependent instructions, and a processor looks too little
// ahead to overlap many of them. Written side by side, they keep its units busy.
#pragma once

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/simd/math.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd {

/// Few enough for their intermediate values to stay in sixteen registers.
inline constexpr int interleaved_count = 4;

template <class Part> struct Interleaved {
  using value_type = float;

  Part parts[interleaved_count];

  Interleaved() = default;
  TENON_INLINE explicit Interleaved(float value) {
    TENON_UNROLLED
    for (Part& part : parts) part = Part(value);
  }
};

using FloatRun = Interleaved<Batch<float>>;
using WordRun = Interleaved<Raw<std::uint32_t>>;
using MaskRun = Interleaved<Mask<float>>;

#define TENON_EACH(RESULT, SIGNATURE, PART)                                                        \
  TENON_INLINE RESULT SIGNATURE {                                                                  \
    RESULT result;                                                                                 \
    TENON_UNROLLED                                                                                 \
    for (int i = 0; i < interleaved_count; ++i) result.parts[i] = PART;                            \
    return result;                                                                                 \
  }

// clang-format off
TENON_EACH(FloatRun, operator+(FloatRun a, FloatRun b), a.parts[i] + b.parts[i])
TENON_EACH(FloatRun, operator-(FloatRun a, FloatRun b), a.parts[i] - b.parts[i])
TENON_EACH(FloatRun, operator*(FloatRun a, FloatRun b), a.parts[i] * b.parts[i])
TENON_EACH(FloatRun, operator/(FloatRun a, FloatRun b), a.parts[i] / b.parts[i])
TENON_EACH(MaskRun, operator<(FloatRun a, FloatRun b), a.parts[i] < b.parts[i])
TENON_EACH(FloatRun, select(MaskRun mask, FloatRun a, FloatRun b), select(mask.parts[i], a.parts[i], b.parts[i]))
TENON_EACH(FloatRun, multiply_add(FloatRun a, FloatRun b, FloatRun c), multiply_add(a.parts[i], b.parts[i], c.parts[i]))
TENON_EACH(FloatRun, at_least(FloatRun a, FloatRun b), at_least(a.parts[i], b.parts[i]))
TENON_EACH(FloatRun, at_most(FloatRun a, FloatRun b), at_most(a.parts[i], b.parts[i]))
TENON_EACH(FloatRun, absolute(FloatRun a), absolute(a.parts[i]))
TENON_EACH(FloatRun, negated(FloatRun a), negated(a.parts[i]))
TENON_EACH(FloatRun, pinned(FloatRun a), pinned(a.parts[i]))
TENON_EACH(WordRun, bits_of(FloatRun a), bits_of(a.parts[i]))
TENON_EACH(FloatRun, from_bits(WordRun a), from_bits(a.parts[i]))
TENON_EACH(WordRun, operator|(WordRun a, WordRun b), a.parts[i] | b.parts[i])
TENON_EACH(WordRun, operator&(WordRun a, std::uint32_t b), a.parts[i] & b)
TENON_EACH(WordRun, operator+(WordRun a, std::uint32_t b), a.parts[i] + b)
TENON_EACH(WordRun, operator<<(WordRun a, std::uint32_t b), a.parts[i] << b)
TENON_EACH(FloatRun, load_interleaved(const float* from), load(from + Index{i} * lanes<float>))
// clang-format on

#undef TENON_EACH

TENON_INLINE void store_interleaved(float* to, FloatRun value) {
  TENON_UNROLLED
  for (int i = 0; i < interleaved_count; ++i) store(to + Index{i} * lanes<float>, value.parts[i]);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::simd
