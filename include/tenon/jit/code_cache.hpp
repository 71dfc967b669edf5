// Machine code that was made before: in memory, and in a folder that processes may share.
//
// The key is the whole of what the code was made from, the IR included, so no entry can be stale.
#pragma once

#include <list>

#include <tenon/io/file.hpp>
#include <tenon/ir/hash.hpp>
#include <tenon/jit/machine.hpp>

namespace tenon::inline TENON_ISA::detail::jit {

class MemoryCache {
public:
  explicit MemoryCache(Index capacity) : capacity_(capacity) {}

  std::shared_ptr<const LoadedCode> find(const std::string& key) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->key != key) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->code;
    }
    return nullptr;
  }

  void add(std::string key, std::shared_ptr<const LoadedCode> code) {
    entries_.push_front({std::move(key), std::move(code)});
    if (std::ssize(entries_) > capacity_) entries_.pop_back();
  }

private:
  struct Cached {
    std::string key;
    std::shared_ptr<const LoadedCode> code;
  };

  Index capacity_;
  std::list<Cached> entries_; ///< most recently used first
};

/// A file holds the key, the object file, and a checksum of that. It appears whole or not at all.
class DiskCache {
public:
  explicit DiskCache(std::string folder) : folder_(std::move(folder)) { make_folder(folder_); }

  /// Empty if the entry is missing, damaged, or another key's.
  std::string find(const std::string& key) const {
    try {
      const InputFile file(path_for(key));
      std::string_view bytes = file.bytes();
      if (!bytes.starts_with(key) || bytes.size() < key.size() + checksum_size) return {};
      const std::string_view object =
          bytes.substr(key.size(), bytes.size() - key.size() - checksum_size);
      return std::string(bytes.ends_with(checksum(object)) ? object : "");
    } catch (const Error&) {
      return {};
    }
  }

  void add(const std::string& key, std::string_view object) const {
    write_file(path_for(key), join(key, object, checksum(object)));
  }

private:
  static constexpr std::size_t checksum_size = 16;

  static std::string checksum(std::string_view bytes) {
    std::string digits;
    for (Hash rest = hash_text(bytes); digits.size() < checksum_size; rest /= 16)
      digits += "0123456789abcdef"[rest % 16];
    return digits;
  }

  std::string path_for(const std::string& key) const {
    return join(folder_, '/', checksum(key), ".code");
  }

  std::string folder_;
};

} // namespace tenon::inline TENON_ISA::detail::jit
