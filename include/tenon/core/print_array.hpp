// Arrays as text for people, in the manner of NumPy.
#pragma once

#include <iosfwd>
#include <string>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ABI {
/// The elements, nested and aligned; the middle of a large array is left out.
///
///     std::cout << to_string(session.run({x})[0]) << '\n';
TENON_DECL std::string to_string(ArrayView array);
inline std::string to_string(const Array& array) { return to_string(array.view()); }

template <class Letter, class Traits>
std::basic_ostream<Letter, Traits>& operator<<(std::basic_ostream<Letter, Traits>& stream,
                                               const Array& array) {
  return stream << to_string(array.view());
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/core/print_array.ipp>
#endif
