// When `run_into` may write over the arrays that it is given.
#pragma once

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ISA::detail {

inline bool has_type(const Array& array, DType dtype, IntSpan shape) {
  return array.has_value() && array.dtype() == dtype && array.shape() == shape;
}

/// An input that owns its elements shares them with no sole owner, unless it is that very array.
inline bool is_read_through(const Array& output, const Array& input) {
  if (!input.is_borrowed()) return &input == &output;
  const auto distance = reinterpret_cast<std::uintptr_t>(input.data()) -
                        reinterpret_cast<std::uintptr_t>(output.data());
  return distance < static_cast<std::uintptr_t>(output.bytes());
}

inline bool may_write_over(const Array& output, DType dtype, IntSpan shape, Span<Array> inputs) {
  if (!output.is_sole_owner() || !has_type(output, dtype, shape)) return false;
  for (const Array& input : inputs)
    if (is_read_through(output, input)) return false;
  return true;
}

} // namespace tenon::inline TENON_ISA::detail
