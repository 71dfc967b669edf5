// Types, numbers, strings and names as C++ spells them.
#pragma once

#include <charconv>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include <utility>

#include <tenon/ir/node.hpp>
#include <tenon/ir/spelling.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

template <class Items, class Spell> std::string listed(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(spell(item));
  return text;
}

/// Exact: NaN, infinity and 16-bit floats are given by their bits.
template <Element T> std::string number(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    if (std::cmp_equal(+value, std::numeric_limits<Index>::min())) return "INT64_MIN";
    return join(+value, std::cmp_greater(+value, std::numeric_limits<Index>::max()) ? "U" : "");
  } else {
    if constexpr (!is_half<T>) {
      char digits[32];
      const std::string text(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
      const bool is_whole = text.find_first_of(".e") == std::string::npos;
      if (std::isfinite(value)) return join(text, is_whole ? ".0" : "", sizeof(T) == 4 ? "F" : "");
    }
    return join("std::bit_cast<", cpp_type(dtype_of<T>), ">(std::uint", 8 * sizeof(T), "_t{",
                static_cast<std::uint64_t>(to_word(value)), "U})");
  }
}

inline std::string numbers(IntSpan values) { return listed(values, number<Index>); }

inline std::string element(const ArrayView& array, Index i) {
  return visit_dtype(array.dtype,
                     [&]<class T>(T) { return number(static_cast<const T*>(array.data)[i]); });
}

/// Such as `<float, 1, 16>`.
inline std::string signature(const Node& node) {
  return join('<', cpp_type(node.dtype), node.rank() == 0 ? "" : ", ", numbers(node.shape), '>');
}

/// Only plain ASCII is left as it is, so no name can end the literal or the line.
inline std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= ' ' && code < 0x7F && c != '"' && c != '\\' && c != '?') literal += c;
    else literal += join('\\', code / 64, code / 8 % 8, code % 8);
  }
  literal += '"';
  if (text.find('\0') == std::string_view::npos) return literal;
  return join("std::string_view(", literal, ", ", text.size(), ')');
}

/// A name that recalls `hint`. In lower case and numbered, it is no keyword, macro or function.
inline std::string identifier(std::string_view hint, Index serial) {
  constexpr std::size_t longest = 40;
  std::string name;
  for (const char c : hint.substr(hint.size() - lesser(hint.size(), longest))) {
    if (c >= 'A' && c <= 'Z') name += static_cast<char>(c - 'A' + 'a');
    else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) name += c;
    else if (!name.empty() && name.back() != '_') name += '_';
  }
  if (name.empty() || name.front() <= '9') name.insert(0, "v");
  return join(name, name.back() == '_' ? "" : "_", serial);
}

} // namespace tenon::inline TENON_ABI::detail::emitting
