// Arrays between Python and Tenon, through the buffer protocol and DLPack.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <tenon/core/weights.hpp>

namespace binding {

namespace nb = nanobind;

/// Keeps alive the Python arrays that Tenon's borrow from.
class Loans {
public:
  /// `value`'s own elements if they are dense and row-major, and otherwise a copy. Lists and
  /// numbers become arrays of the type `wanted`. Errors call it `name`.
  tenon::Array borrow(nb::handle value, std::string_view name,
                      std::optional<tenon::DType> wanted = {});

private:
  std::vector<nb::ndarray<nb::ro>> lenders_;
};

/// A NumPy array that shares the elements. NumPy has no bfloat16, so those come as a DLPack tensor.
nb::object to_python(tenon::Array array);

/// Both of these copy the elements, which a graph or a session may share.
nb::dict to_python(const tenon::Weights& weights);
tenon::Weights to_weights(nb::handle mapping);

} // namespace binding
