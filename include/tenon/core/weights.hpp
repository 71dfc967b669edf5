// Arrays by name: what a weight file holds, and what a model is given.
#pragma once

#include <functional>
#include <map>
#include <string>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ISA {

using Weights = std::map<std::string, Array, std::less<>>;

namespace detail {

/// 16-bit floats widen to single precision exactly, so they are accepted for it.
inline bool is_accepted_as(const Array& given, DType dtype, IntSpan shape) {
  const bool widens = dtype == DType::f32 && is_half_type(given.dtype());
  return given.has_value() && given.shape() == shape && (given.dtype() == dtype || widens);
}

/// An accepted weight in the model's type.
inline Array weight_as(DType dtype, const Array& given) {
  if (given.dtype() == dtype) return given;
  Array widened = Array::uninitialized(dtype, given.shape());
  for (Index i = 0; i < given.size(); ++i) widened.set(i, given.get<float>(i));
  return widened;
}

} // namespace detail

} // namespace tenon::inline TENON_ISA
