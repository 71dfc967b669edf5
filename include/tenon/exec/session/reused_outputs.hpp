// How `run_into` fills the arrays that it is given: it writes over one that is the caller's alone
// or that borrows the caller's memory, and replaces any other.
#pragma once

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ABI::detail {

inline bool has_type(const Array& array, DType dtype, IntSpan shape) {
  return array.has_value() && array.dtype() == dtype && array.shape() == shape;
}

inline bool overlap(const Array& a, const Array& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.data());
  const auto second = reinterpret_cast<std::uintptr_t>(b.data());
  if (first > second)
    return first - second < static_cast<std::uintptr_t>(b.bytes()) && a.size() > 0;
  return second - first < static_cast<std::uintptr_t>(a.bytes()) && b.size() > 0;
}

/// Two arrays that own their elements share none if one is the sole owner, unless they are one.
inline bool share_elements(const Array& output, const Array& other) {
  return output.is_borrowed() || other.is_borrowed() ? overlap(output, other) : &output == &other;
}

/// Whether the kernels can write output `number` in place.
inline bool may_write_over(Span<Array> outputs, Index number, DType dtype, IntSpan shape,
                           Span<Array> inputs) {
  const Array& output = outputs[number];
  const bool is_borrowed = output.is_borrowed();
  if (!(is_borrowed || output.is_sole_owner()) || !has_type(output, dtype, shape)) return false;
  for (const Array& input : inputs)
    if (share_elements(output, input)) return false;
  for (Index i = 0; is_borrowed && i < outputs.size(); ++i)
    if (i != number && overlap(output, outputs[i])) return false;
  return true;
}

/// Where to compute an output that `deliver` will then put in `outputs`.
inline Array room_for_output(Span<Array> outputs, Index number, DType dtype, IntSpan shape,
                             Span<Array> inputs) {
  if (number < outputs.size() && may_write_over(outputs, number, dtype, shape, inputs))
    return outputs[number];
  return Array::uninitialized(dtype, shape);
}

[[noreturn]] inline void refuse_overlap(Index first, Index second) {
  fail(ErrorKind::bad_input, "the memory given for outputs ", first, " and ", second, " overlaps");
}

/// Refuses borrowed `outputs` that cannot take the results.
inline void require_room_for(Span<Array> results, Span<Array> outputs) {
  for (Index i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_borrowed()) continue;
    if (i >= results.size())
      fail(ErrorKind::bad_input, "the model has ", results.size(),
           " outputs, but memory was given for output ", i);
    if (!has_type(outputs[i], results[i].dtype(), results[i].shape()))
      fail(ErrorKind::bad_input, "output ", i, " is ",
           describe(results[i].dtype(), results[i].shape()), ", but the memory given for it is ",
           describe(outputs[i].dtype(), outputs[i].shape()));
    for (Index other = 0; other < i; ++other)
      if (outputs[other].is_borrowed() && overlap(outputs[other], outputs[i]))
        refuse_overlap(other, i);
  }
}

/// Puts `results` in `outputs`, copying into those that are borrowed; or refuses, and copies none.
inline void deliver(Vec<Array> results, Vec<Array>& outputs) {
  require_room_for(results, outputs);
  for (Index i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_borrowed()) continue;
    if (outputs[i].data() != results[i].data() && results[i].size() > 0)
      std::memmove(outputs[i].data(), results[i].data(),
                   static_cast<std::size_t>(results[i].bytes()));
    results[i] = outputs[i];
  }
  outputs = static_cast<Vec<Array>&&>(results);
}

} // namespace tenon::inline TENON_ABI::detail
