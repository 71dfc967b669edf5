// Rows of text in aligned columns.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Names come from model files, and must not steer the terminal or break a line.
inline std::string printable(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

using TableRow = std::vector<std::string>;

/// `alignment` has an `l` or an `r` for each column.
inline std::string table_text(const std::vector<TableRow>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const TableRow& row : rows)
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line.append("  ").append(alignment[i] == 'l' ? row[i] + padding : padding + row[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text.append(printable(line)).append("\n");
  }
  return text;
}

} // namespace tenon::inline TENON_ABI::detail
