// A node's attributes: a list of fields, each an integer, a real number or a list of integers.
#pragma once

#include <bit>
#include <type_traits>

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI {

/// One field, as given to `Graph::add`.
class Attribute {
public:
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  constexpr Attribute(T value) : single_(static_cast<Index>(value)) {}
  constexpr Attribute(double value) : single_(std::bit_cast<Index>(value)) {}
  constexpr Attribute(IntSpan list) : list_(list), is_list_(true) {}
  constexpr Attribute(const Ints& list) : Attribute(list.span()) {}

  constexpr IntSpan words() const { return is_list_ ? list_ : IntSpan(&single_, 1); }

private:
  Index single_ = 0;
  IntSpan list_;
  bool is_list_ = false;
};

/// Reads fields by position. Each is stored as its length followed by its words.
struct Attributes {
  IntSpan words;

  constexpr IntSpan list(int field) const {
    Index start = 0;
    for (int i = 0; i < field; ++i) start += 1 + words[start];
    return {words.data() + start + 1, words[start]};
  }
  constexpr Index integer(int field) const { return list(field)[0]; }
  constexpr double real(int field) const { return std::bit_cast<double>(integer(field)); }
  template <class Enum> constexpr Enum as(int field) const {
    return static_cast<Enum>(integer(field));
  }

  constexpr int count() const {
    int fields = 0;
    for (Index start = 0; start < words.size(); start += 1 + words[start]) ++fields;
    return fields;
  }
};

namespace detail {

constexpr Ints encode(Span<Attribute> fields) {
  Ints words;
  for (const Attribute& field : fields) {
    words.push_back(field.words().size());
    words.append(field.words());
  }
  return words;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
