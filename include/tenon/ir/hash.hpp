// A 64-bit hash that works during compilation.
#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

using Hash = std::uint64_t;

constexpr Hash mix(Hash seed, Hash word) {
  Hash bits = (seed * 0x9E3779B97F4A7C15U + 0x632BE59BD9B4E019U) ^ word;
  bits = (bits ^ (bits >> 32U)) * 0xD6E8FEB86659FD93U;
  bits = (bits ^ (bits >> 32U)) * 0xD6E8FEB86659FD93U;
  return bits ^ (bits >> 32U);
}

constexpr Hash mix(Hash seed, IntSpan words) {
  for (const Index word : words) seed = mix(seed, static_cast<Hash>(word));
  return mix(seed, static_cast<Hash>(words.size()));
}

constexpr Hash hash_text(std::string_view text) {
  Hash seed = 0xCBF29CE484222325U;
  for (const char letter : text)
    seed = (seed ^ static_cast<unsigned char>(letter)) * 0x100000001B3U;
  return mix(seed, text.size());
}

} // namespace tenon::inline TENON_ABI::detail
