// The headers of weight files: JSON, the Python literals of .npy, and little-endian lengths.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI::detail {

class Scanner {
public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool at_end() { return !skip_space(); }
  bool sees(char token) { return skip_space() && text_[position_] == token; }

  [[gnu::noinline]] bool accept(std::string_view token) {
    skip_space();
    if (!text_.substr(position_).starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  [[gnu::noinline]] void expect(std::string_view token) {
    if (!accept(token)) refuse(join('`', token, '`'));
  }

  /// Calls `item` for each of the comma-separated things between the brackets.
  template <class Item> void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  /// Calls `member` with each key, to read that key's value.
  template <class Member> void object(const Member& member) {
    list("{", "}", [&] {
      const std::string key = string();
      expect(":");
      member(key);
    });
  }

  Ints sizes(std::string_view open, std::string_view close) {
    Ints values;
    list(open, close, [&] { values.push_back(size()); });
    return values;
  }

  Index integer() {
    skip_space();
    Index value = 0;
    const char* const first = text_.data() + position_;
    const auto [end, error] = std::from_chars(first, text_.data() + text_.size(), value);
    if (error != std::errc()) refuse("an integer of at most 64 bits");
    position_ += static_cast<std::size_t>(end - first);
    return value;
  }

  std::string string() {
    if (!sees('"') && !sees('\'')) refuse("a string");
    const char quote = take();
    std::string value;
    for (char c = take(); c != quote; c = take()) {
      if (c == '\\') append_escaped(value);
      else value += c;
    }
    return value;
  }

  void skip_value(int depth_left = 64) {
    if (depth_left == 0) refuse("less deep nesting");
    if (sees('{')) return object([&](const std::string& /*key*/) { skip_value(depth_left - 1); });
    if (sees('[')) return list("[", "]", [&] { skip_value(depth_left - 1); });
    if (sees('"')) return static_cast<void>(string());
    const std::size_t end = text_.find_first_of(",]}", position_);
    if (end == position_ || end == std::string_view::npos) refuse("a value");
    position_ = end;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail("the header is damaged: expected ", expected, " at character ", position_);
  }

private:
  /// Whether anything is left.
  [[gnu::noinline]] bool skip_space() {
    position_ = lesser(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return position_ < text_.size();
  }

  char take() {
    if (position_ == text_.size()) refuse("more text");
    return text_[position_++];
  }

  Index size() {
    if (sees('-')) refuse("a size");
    const Index value = integer();
    accept("L"); // as Python 2 wrote long integers
    return value;
  }

  void append_escaped(std::string& value) {
    const char code = take();
    if (code == 'u') return append_utf8(value, code_point());
    const std::size_t known = std::string_view("\"'\\/bfnrt").find(code);
    if (known == std::string_view::npos) refuse("an escape sequence");
    value += "\"'\\/\b\f\n\r\t"[known];
  }

  std::uint32_t code_unit() {
    std::uint32_t unit = 0;
    for (int i = 0; i < 4; ++i) {
      const std::size_t digit = std::string_view("0123456789abcdefABCDEF").find(take());
      if (digit == std::string_view::npos) refuse("a hexadecimal digit");
      unit = unit * 16 + static_cast<std::uint32_t>(digit < 16 ? digit : digit - 6);
    }
    return unit;
  }

  std::uint32_t code_point() {
    const std::uint32_t high = code_unit();
    if (high < 0xD800 || high > 0xDFFF) return high;
    const bool continues = high < 0xDC00 && take() == '\\' && take() == 'u';
    const std::uint32_t low = continues ? code_unit() : 0;
    if (low < 0xDC00 || low > 0xDFFF) refuse("a surrogate pair");
    return 0x10000 + ((high - 0xD800) << 10U) + (low - 0xDC00);
  }

  static void append_utf8(std::string& text, std::uint32_t point) {
    constexpr std::uint32_t first_of_length[] = {0x80, 0x800, 0x10000};
    constexpr std::uint32_t lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    unsigned tail = 0;
    for (const std::uint32_t first : first_of_length) tail += point >= first ? 1 : 0;
    text += static_cast<char>(lead[tail] | (point >> (6 * tail)));
    while (tail-- > 0) text += static_cast<char>(0x80U | ((point >> (6 * tail)) & 0x3FU));
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

inline std::string json_string(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code < ' ') quoted += join("\\u00", digits[code / 16], digits[code % 16]);
    else if (c == '"' || c == '\\') quoted += join('\\', c);
    else quoted += c;
  }
  return quoted + '"';
}

/// The little-endian integer in `bytes`.
inline std::uint64_t decode_unsigned(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;)
    value = (value << 8U) | static_cast<unsigned char>(bytes[i]);
  return value;
}

inline std::string encode_unsigned(std::uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i, value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
  return bytes;
}

} // namespace tenon::inline TENON_ABI::detail
