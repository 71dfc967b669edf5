// A declared model's inputs, outputs, weights and state, as tables that outlast its compilation.
#pragma once

#include <string_view>

#include <tenon/core/dtype.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

/// When an input may share memory with an output.
enum class Sharing : std::uint8_t {
  never,
  if_identical, ///< one step reads each element and then writes the same element of output 0
  always,       ///< it is last read before any output is written
};

/// An input, an output, a parameter or a part of the state.
struct StaticPort {
  DType dtype = DType::f32;
  Index first_extent = 0;
  Index rank = 0;
  Index first_letter = 0;
  Index letters = 0;
  Index lowest = 0; ///< the bytes that it spans, from its first element
  Index highest = 0;
  Sharing sharing = Sharing::never;
  Index dense_rank = 0; ///< for a sparse weight's values; its dense extents follow their own
  Index axis = 0;       ///< this and the next are as in `StateSlot`
  Index new_steps = 0;
};

struct PortTable {
  Span<StaticPort> ports;
  const Index* extents;
  const char* letters;
  std::string_view weight_notes;

  constexpr std::string_view name(Index i) const {
    return {letters + ports[i].first_letter, static_cast<std::size_t>(ports[i].letters)};
  }
  constexpr IntSpan shape(Index i) const {
    return {extents + ports[i].first_extent, ports[i].rank};
  }
  /// For a sparse weight's values, the shape of the tensor that they stand for.
  constexpr IntSpan dense_shape(Index i) const {
    return ports[i].dense_rank == 0 ? shape(i) : IntSpan(shape(i).end(), ports[i].dense_rank);
  }
};

} // namespace tenon::inline TENON_ABI::detail
