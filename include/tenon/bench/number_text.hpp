// Measured numbers as text, with a decimal point in every locale.
#pragma once

#include <charconv>
#include <string>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// With at most that many significant digits.
inline std::string number_text(double value, int digits) {
  char text[40];
  return {text,
          std::to_chars(text, text + sizeof text, value, std::chars_format::general, digits).ptr};
}

} // namespace tenon::inline TENON_ABI::detail
