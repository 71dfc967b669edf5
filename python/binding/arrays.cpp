#include "arrays.hpp"

#include <cstring>
#include <memory>

#include <nanobind/stl/string.h>

#include <tenon/core/strides.hpp>

namespace binding {

using namespace tenon;
using namespace tenon::detail;

namespace {

using Foreign = nb::ndarray<nb::ro>;

nb::dlpack::dtype dlpack_type(DType type) {
  using enum nb::dlpack::dtype_code;
  const auto code = type == DType::boolean ? Bool
                    : type == DType::bf16  ? Bfloat
                    : is_floating(type)    ? Float
                    : is_unsigned(type)    ? UInt
                                           : Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

DType element_type(const Foreign& array, std::string_view name) {
  for (int number = 0; number < dtype_count; ++number)
    if (const auto type = static_cast<DType>(number); dlpack_type(type) == array.dtype())
      return type;
  fail(ErrorKind::bad_input, "'", name, "' has an element type that Tenon lacks");
}

/// Copies the elements from `axis` on, and returns where the next go.
char* gather_elements(const Foreign& array, std::size_t axis, const char* from, char* to) {
  const std::size_t bytes = array.itemsize();
  if (axis == array.ndim()) return static_cast<char*>(std::memcpy(to, from, bytes)) + bytes;
  const std::size_t extent = array.shape(axis);
  if (axis + 1 == array.ndim() && array.stride(axis) == 1)
    return static_cast<char*>(std::memcpy(to, from, extent * bytes)) + extent * bytes;
  const Index step = array.stride(axis) * static_cast<Index>(bytes);
  for (std::size_t i = 0; i < extent; ++i)
    to = gather_elements(array, axis + 1, from + static_cast<Index>(i) * step, to);
  return to;
}

/// For what offers no memory that can be read as it is, such as a list or a big-endian array.
Foreign through_numpy(nb::handle value, std::string_view name, std::optional<DType> wanted) {
  const nb::object numpy = nb::module_::import_("numpy");
  const bool takes_type = wanted && wanted != DType::bf16 && !nb::hasattr(value, "dtype");
  nb::object array = takes_type ? numpy.attr("asarray")(value, join(name_of(*wanted)))
                                : numpy.attr("asarray")(value);
  array = array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="));
  Foreign converted;
  if (!nb::try_cast(array, converted))
    fail(ErrorKind::bad_input, "'", name, "' is no array of numbers");
  return converted;
}

} // namespace

Array Loans::borrow(nb::handle value, std::string_view name, std::optional<DType> wanted) {
  if (value.is_none()) fail(ErrorKind::bad_input, "'", name, "' is None");
  // PyTorch can hold a negation as a flag, which DLPack leaves out. NumPy's arrays skip the search.
  const bool may_be_negated =
      PyObject_CheckBuffer(value.ptr()) == 0 && nb::hasattr(value, "resolve_neg");
  const nb::object plain = may_be_negated ? value.attr("resolve_neg")() : nb::borrow(value);
  Foreign array;
  if (!nb::try_cast(plain, array)) array = through_numpy(plain, name, wanted);
  if (array.device_type() != nb::device::cpu::value)
    fail(ErrorKind::bad_input, "'", name, "' is not in the CPU's memory");
  const DType type = element_type(array, name);
  const auto rank = static_cast<Index>(array.ndim());
  const IntSpan shape(array.shape_ptr(), rank);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(array.data()) % array.itemsize() == 0;
  if (array.size() != 0 && is_aligned && is_dense(shape, {array.stride_ptr(), rank}))
    return Array::borrow(type, shape, lenders_.emplace_back(array).data());
  const Array copy = Array::uninitialized(type, shape);
  if (copy.size() != 0)
    gather_elements(array, 0, static_cast<const char*>(array.data()),
                    static_cast<char*>(copy.data()));
  return copy;
}

nb::object to_python(Array array) {
  if (!array.has_value()) return nb::none();
  std::size_t shape[max_rank];
  const auto rank = static_cast<std::size_t>(array.rank());
  for (Index axis = 0; axis < array.rank(); ++axis)
    shape[axis] = static_cast<std::size_t>(array.shape()[axis]);
  auto owned = std::make_unique<Array>(std::move(array));
  const nb::capsule owner(owned.get(),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  const Array& held = *owned.release();
  const nb::dlpack::dtype type = dlpack_type(held.dtype());
  if (held.dtype() == DType::bf16)
    return nb::cast(nb::ndarray<nb::array_api>(held.data(), rank, shape, owner, nullptr, type));
  return nb::cast(nb::ndarray<nb::numpy>(held.data(), rank, shape, owner, nullptr, type));
}

nb::dict to_python(const Weights& weights) {
  nb::dict arrays;
  for (const auto& [name, value] : weights)
    arrays[nb::cast(name)] = to_python(value.has_value() ? value.clone() : value);
  return arrays;
}

Weights to_weights(nb::handle mapping) {
  Weights weights;
  for (const nb::handle key : mapping) {
    const auto name = nb::cast<std::string>(key);
    Loans loans;
    weights[name] = loans.borrow(mapping[key], name).clone();
  }
  return weights;
}

} // namespace binding
