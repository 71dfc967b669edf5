// Arrays by name: what a weight file holds, and what a model is given.
#pragma once

#include <functional>
#include <map>
#include <string>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ISA {

using Weights = std::map<std::string, Array, std::less<>>;

} // namespace tenon::inline TENON_ISA
