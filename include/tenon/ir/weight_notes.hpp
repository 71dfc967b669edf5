// What a graph knows of the names in its weight files, beyond its parameters' types and shapes.
//
// The notes are one text in the graph's metadata, so they follow it through every transformation
// and into a saved file. Each is a line of a kind, a name and a detail, with their lengths.
#pragma once

#include <tenon/core/error.hpp>
#include <tenon/ir/text.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr std::string_view weight_notes_key = "tenon.weights";

/// Saved models and emitted headers hold these words. A kind that is not known is passed over.
namespace note {
/// The file calls it a parameter. Said only of single numbers, which might pass for constants.
inline constexpr std::string_view parameter = "parameter";
/// A statistic, a rate or the like: it can be replaced, but is not trained.
inline constexpr std::string_view buffer = "buffer";
/// Part of the computation: it is not trained, and no state_dict has it.
inline constexpr std::string_view constant = "constant";
/// The results do not depend on it, so any value will do.
inline constexpr std::string_view unused = "unused";
/// The exporter left it out: as unused or, if it is a number, perhaps as a 0 or 1 that did nothing.
inline constexpr std::string_view omitted = "omitted";
/// Its value was built in, and no other will do. The detail is its `digest`.
inline constexpr std::string_view fixed = "fixed";
/// It was computed from fixed weights. The detail is the `digest` that it had then.
inline constexpr std::string_view derived = "derived";
/// The exporter folded it into others, and its value is not known.
inline constexpr std::string_view lost = "lost";
/// The exporter stored its transpose, under the name in the detail.
inline constexpr std::string_view transposed = "transposed";
/// The exporter merged it with the equal weight in the detail, and the import parted them.
inline constexpr std::string_view twin = "twin";
/// The exporter removed it as a bias of zeros, and the import put it back.
inline constexpr std::string_view restored = "restored";
} // namespace note

constexpr Text counted(std::string_view field) { return {field.size(), ':', field}; }

/// How the note of that kind on that name begins.
constexpr Text note_head(std::string_view kind, std::string_view name) {
  return {counted(kind), counted(name)};
}

constexpr std::string_view take_note_field(std::string_view& text) {
  std::size_t digits = 0;
  std::size_t length = 0;
  while (digits < text.size() && text[digits] >= '0' && text[digits] <= '9' &&
         length <= text.size())
    length = 10 * length + static_cast<std::size_t>(text[digits++] - '0');
  if (!text.substr(digits).starts_with(':') || length >= text.size() - digits)
    fail("the model's metadata '", weight_notes_key, "' is damaged");
  const std::string_view field = text.substr(digits + 1, length);
  text.remove_prefix(digits + 1 + length);
  return field;
}

/// Calls `visit(kind, name, detail)` for each note in the text.
template <class Visit> constexpr void for_each_note(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::string_view kind = take_note_field(text);
    const std::string_view name = take_note_field(text);
    visit(kind, name, take_note_field(text));
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
}

} // namespace tenon::inline TENON_ABI::detail
