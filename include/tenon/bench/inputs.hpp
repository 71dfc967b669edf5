// The inputs that `tenon` and emitted programs give a model: from a user's file, or made up.
#pragma once

#include <cmath>
#include <cstdio>
#include <string>

#include <tenon/core/array.hpp>
#include <tenon/ir/dimension.hpp>

namespace tenon::inline TENON_ABI::detail {

/// NumPy's default types, and float32 for 16-bit floats, which NumPy users seldom store.
constexpr bool is_converted(DType from, DType to) {
  return from == DType::f64 || from == DType::i64 || (from == DType::f32 && is_half_type(to));
}

/// A real number may round, but an integer must stay exact, and nothing may overflow.
inline bool survives(const ArrayView& from, const ArrayView& to, Index i) {
  const auto before = from.get<double>(i);
  const auto after = to.get<double>(i);
  if (is_floating(from.dtype) && is_floating(to.dtype))
    return std::isinf(before) == std::isinf(after);
  return before == after && (is_floating(from.dtype) || from.get<Index>(i) == to.get<Index>(i));
}

inline Array converted_input(const ArrayView& from, DType dtype, const std::string& subject) {
  Array result = Array::uninitialized(dtype, from.shape);
  const ArrayView to = result.view();
  for (Index i = 0, count = from.size(); i < count; ++i) {
    if (is_floating(from.dtype)) to.set(i, from.get<double>(i));
    else to.set(i, from.get<Index>(i));
    if (survives(from, to, i)) continue;
    char value[32];
    (void)std::snprintf(value, sizeof value, "%.17g", from.get<double>(i));
    fail(ErrorKind::bad_input, subject, ": the value ", value, " at position ", i,
         " does not fit in ", name_of(dtype));
  }
  return result;
}

inline std::string_view layout_hint(IntSpan given, IntSpan wanted) {
  if (given.size() == 4 && may_equal(permuted(given, {0, 3, 1, 2}), wanted))
    return " (the file looks like NHWC, and the model like NCHW)";
  if (given.size() == 4 && may_equal(permuted(given, {0, 2, 3, 1}), wanted))
    return " (the file looks like NCHW, and the model like NHWC)";
  return may_equal(concatenated({1}, given), wanted) ? " (the batch axis is missing)" : "";
}

/// `given` as an input of that type and shape, which messages call `wanted` and `subject`. A
/// conversion is noted on standard error.
inline Array fit_input(const Array& given, DType dtype, IntSpan shape, std::string_view wanted,
                       const std::string& subject) {
  const bool fits = may_equal(given.shape(), shape);
  if (!fits || (given.dtype() != dtype && !is_converted(given.dtype(), dtype)))
    fail(ErrorKind::bad_input, subject, " is ", describe(given.dtype(), given.shape()),
         ", but the model needs ", wanted, fits ? "" : layout_hint(given.shape(), shape));
  if (given.dtype() == dtype) return given;
  Array converted = converted_input(given.view(), dtype, subject);
  const std::string note = join("note: ", subject, " was converted from ", name_of(given.dtype()),
                                " to ", name_of(dtype), '\n');
  (void)std::fputs(note.c_str(), stderr);
  return converted;
}

/// The same for a signal of any length on that axis, unless the axis is negative.
inline Array fit_signal(const Array& given, DType dtype, IntSpan block, Index axis,
                        const std::string& subject) {
  Ints shape = block;
  if (axis >= 0) shape[axis] = unknown;
  const std::string any_length = axis < 0 ? "" : join(", with any length on axis ", axis);
  return fit_input(given, dtype, shape, describe(dtype, block) + any_length, subject);
}

/// Real numbers lie between -1 and 1. Wide integers are mostly indices, masks and counts, so they
/// are 0 or 1.
inline Array random_input(DType dtype, IntSpan shape, Index seed) {
  Array array = Array::uninitialized(dtype, shape);
  const ArrayView elements = array.view();
  const bool is_byte = is_integer(dtype) && size_of(dtype) == 1;
  auto state = static_cast<std::uint64_t>(seed);
  for (Index i = 0, count = elements.size(); i < count; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U; // Knuth's MMIX generator
    const double uniform = static_cast<double>(state >> 11U) * 0x1p-53;
    elements.set(i,
                 is_floating(dtype) ? 2 * uniform - 1 : std::floor(uniform * (is_byte ? 128 : 2)));
  }
  return array;
}

} // namespace tenon::inline TENON_ABI::detail
