// Numbers and tables as people read them.
#pragma once

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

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

/// Names come from model files, and must not steer the terminal or break a line.
inline std::string printable(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

using Row = std::vector<std::string>;

/// `alignment` has an `l` or an `r` for each column.
inline void print_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows)
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line.append("  ").append(alignment[i] == 'l' ? row[i] + padding : padding + row[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::cout << printable(line) << '\n';
  }
}

} // namespace tool
