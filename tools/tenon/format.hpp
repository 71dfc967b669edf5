// Numbers and tables as people read them.
#pragma once

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/bench/table.hpp>
#include <tenon/core/array.hpp>

namespace tool {

inline std::string significant(double value, int digits = 6) {
  char text[32];
  (void)std::snprintf(text, sizeof text, "%.*g", digits, value);
  return text;
}

inline std::string decimals(double value, int places) {
  char text[400];
  (void)std::snprintf(text, sizeof text, "%.*f", places, value);
  return text;
}

/// Such as `3.63 GFLOP`.
inline std::string scaled(double value, std::string_view unit) {
  const char* const prefixes[] = {"", "k", "M", "G", "T", "P"};
  int step = 0;
  for (; value >= 999.5 && step < 5; ++step) value /= 1000;
  return tenon::detail::join(significant(value, 3), ' ', prefixes[step], unit);
}

inline std::string element_text(const tenon::Array& array, tenon::Index i, int digits = 6) {
  if (is_floating(array.dtype())) return significant(array.get<double>(i), digits);
  if (is_unsigned(array.dtype())) return std::to_string(array.get<std::uint64_t>(i));
  return std::to_string(array.get<tenon::Index>(i));
}

using tenon::detail::printable;
using Row = tenon::detail::TableRow;

inline void print_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::cout << tenon::detail::table_text(rows, alignment);
}

} // namespace tool
