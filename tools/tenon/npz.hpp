// NumPy's .npz: a zip archive of .npy files, stored or deflated.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/array.hpp>

namespace tool {

struct NamedArray {
  std::string name;
  tenon::Array array;
};

/// The arrays in the order of the archive; if one is named `wanted`, only that.
std::vector<NamedArray> parse_npz(std::string_view bytes, std::string_view wanted = {});

} // namespace tool
