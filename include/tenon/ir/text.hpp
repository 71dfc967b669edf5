// A string that works during compilation, which libstdc++ 12's does not under Clang.
#pragma once

#include <iosfwd>
#include <string_view>
#include <type_traits>

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI {

/// Joins strings and integers, for names made in loops: `Text("layer", 3, ".weight")`.
class Text {
public:
  constexpr Text() = default;
  template <class... Parts>
    requires((std::is_integral_v<Parts> || std::is_convertible_v<const Parts&, std::string_view>) &&
             ...)
  constexpr Text(const Parts&... parts) {
    (append(parts), ...);
  }

  constexpr std::string_view view() const {
    if (letters_.empty()) return {};
    return {letters_.data(), static_cast<std::size_t>(letters_.size())};
  }
  constexpr operator std::string_view() const { return view(); }

  template <class Part> constexpr Text& operator+=(const Part& part) {
    append(part);
    return *this;
  }
  template <class Part> friend constexpr Text operator+(const Text& head, const Part& tail) {
    return {head, tail};
  }

  template <class Letter, class Traits>
  friend std::basic_ostream<Letter, Traits>& operator<<(std::basic_ostream<Letter, Traits>& stream,
                                                        const Text& text) {
    return stream << text.view();
  }

private:
  constexpr void append(std::string_view part) { letters_.append(part); }
  [[gnu::noinline]] constexpr void append(char letter) { letters_.push_back(letter); }

  template <class Integer>
    requires std::is_integral_v<Integer>
  [[gnu::noinline]] constexpr void append(Integer part) {
    auto value = static_cast<std::uint64_t>(static_cast<Index>(part));
    if (std::is_signed_v<Integer> && static_cast<Index>(part) < 0) {
      append('-');
      value = 0 - value;
    }
    const Index start = letters_.size();
    do {
      letters_.insert(start, static_cast<char>('0' + value % 10));
      value /= 10;
    } while (value != 0);
  }

  Vec<char> letters_;
};

} // namespace tenon::inline TENON_ABI
