// A node's attributes. An operator names them in a struct, and a node stores them as plain words.
#pragma once

#include <bit>
#include <string_view>
#include <type_traits>

#include <tenon/core/dtype.hpp>
#include <tenon/core/vec.hpp>

/// Lists the members of a struct of attributes, those of its base first. Each is an integer, a
/// `bool`, an enumeration, a `double` or an `IntSpan`.
///
///     struct Shift { Index axis = 0; double amount = 0; TENON_ATTRIBUTES(axis, amount) };
#define TENON_ATTRIBUTES(...)                                                                      \
  static constexpr std::string_view field_names = #__VA_ARGS__;                                    \
  constexpr auto with_fields(const auto& visit) { return visit(__VA_ARGS__); }

namespace tenon::inline TENON_ABI {
namespace detail {

template <class T>
concept AttributeStruct = requires { T::field_names; };

template <class T> constexpr void read_field(const Index*& next, T& field) {
  if constexpr (std::is_same_v<T, IntSpan>) field = {next + 1, *next};
  else if constexpr (std::is_same_v<T, double>) field = std::bit_cast<double>(next[1]);
  else field = static_cast<T>(next[1]);
  next += 1 + *next;
}

} // namespace detail

/// One field, as given to `Graph::add` for a custom operator that has no struct of attributes:
/// `g.add(shift, {x}, {1, 0.5})`.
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

/// The stored fields of one node: each is its length followed by its words.
struct Attributes {
  IntSpan words;

  /// The operator's struct, or a base of it: `node.attributes.as<ops::Conv>().groups`.
  template <detail::AttributeStruct Fields> constexpr Fields as() const {
    Fields fields;
    const Index* next = words.data();
    fields.with_fields([&](auto&... each) { (detail::read_field(next, each), ...); });
    return fields;
  }

  // By position: for code that serves every operator, and for a custom one that has no struct.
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

template <AttributeStruct Fields> constexpr Ints encode(Fields fields) {
  return fields.with_fields([](const auto&... each) { return encode({Attribute(each)...}); });
}

/// A struct's fields in the notation of `Op::attributes`.
struct FieldList {
  static constexpr std::size_t longest = 96;
  char text[longest] = {};
  std::size_t size = 0;

  constexpr FieldList(std::string_view names, Span<const char*> markers) {
    const char* const* marker = markers.data();
    for (std::size_t i = 0; i <= names.size(); ++i) {
      if (i < names.size() && names[i] != ',') {
        text[size++] = names[i];
        continue;
      }
      for (const char* letter = *marker++; *letter != '\0'; ++letter) text[size++] = *letter;
    }
  }
};

template <class T> constexpr const char* marker_of(const T& /*field*/) {
  if constexpr (std::is_same_v<T, IntSpan>) return "[]";
  else if constexpr (std::is_same_v<T, double>) return ".";
  else if constexpr (std::is_same_v<T, DType>) return ":";
  else return "";
}

template <class Fields>
inline constexpr FieldList field_list = Fields().with_fields(
    [](const auto&... each) { return FieldList(Fields::field_names, {marker_of(each)...}); });

} // namespace detail

/// For `Op::attributes`: `.attributes = fields_of<Shift>`.
template <detail::AttributeStruct Fields>
inline constexpr std::string_view fields_of{detail::field_list<Fields>.text,
                                            detail::field_list<Fields>.size};

} // namespace tenon::inline TENON_ABI
