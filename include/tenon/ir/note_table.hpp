// Looks up the notes of weight_notes.hpp, at run time.
#pragma once

#include <cstring>
#include <map>
#include <string>

#include <tenon/core/array.hpp>
#include <tenon/ir/hash.hpp>
#include <tenon/ir/weight_notes.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Tells one value of a weight from another. Files hold it, so it may never change.
inline std::string digest(const Array& value) {
  constexpr Index word_bytes = sizeof(Hash);
  const auto* const bytes = static_cast<const char*>(value.data());
  Hash hash = mix(hash_text(name_of(value.dtype())), value.shape());
  for (Index at = 0, end = value.bytes(); at < end; at += word_bytes) {
    Hash word = 0;
    if (end - at >= word_bytes) std::memcpy(&word, bytes + at, sizeof word);
    else std::memcpy(&word, bytes + at, static_cast<std::size_t>(end - at));
    hash = mix(hash, word);
  }
  return join(hash);
}

/// The notes of a text, to be looked up.
class WeightNotes {
public:
  struct Note {
    std::string name;
    std::string kind;
    std::string detail;
  };

  explicit WeightNotes(std::string_view text = {}) {
    for_each_note(text, [this](auto kind, auto name, auto detail) { add(kind, name, detail); });
  }

  void add(std::string_view kind, std::string_view name, std::string_view detail = {}) {
    details_[key(name, kind)] = detail;
  }

  /// In the order of their names, and then of their kinds.
  Vec<Note> all() const {
    Vec<Note> notes;
    for (const auto& [both, detail] : details_) {
      const std::size_t end = both.rfind(separator);
      notes.push_back({both.substr(0, end), both.substr(end + 1), detail});
    }
    return notes;
  }

  /// The detail, or null if there is no such note.
  const std::string* find(std::string_view kind, std::string_view name) const {
    const auto found = details_.find(key(name, kind));
    return found == details_.end() ? nullptr : &found->second;
  }
  bool has(std::string_view kind, std::string_view name) const {
    return find(kind, name) != nullptr;
  }

  bool mentions(std::string_view name) const {
    const std::string start = key(name, {});
    const auto first = details_.lower_bound(start);
    return first != details_.end() && first->first.starts_with(start);
  }

private:
  /// It sorts before any letter. Each further type of map would add to every model's compile time.
  static constexpr char separator = '\0';

  static std::string key(std::string_view name, std::string_view kind) {
    return join(name, separator, kind);
  }

  std::map<std::string, std::string> details_;
};

} // namespace tenon::inline TENON_ABI::detail
