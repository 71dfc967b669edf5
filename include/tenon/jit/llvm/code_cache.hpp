// Machine code that was made before: in memory, and in a folder that processes may share.
//
// The key is the whole of what the code was made from, the IR included, so no entry can be stale.
#pragma once

#include <algorithm>
#include <filesystem>
#include <list>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tenon/io/output_file.hpp>
#include <tenon/ir/hash.hpp>
#include <tenon/jit/llvm/machine.hpp>
#include <tenon/jit/llvm/recoverable.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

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

/// A file holds the key, the object file, and a checksum of that. It appears whole or not at all,
/// and one that is being read outlasts its removal, so processes need no lock.
///
/// What is found here is run, so a folder or an entry that anyone else can write is not used.
class DiskCache {
public:
  DiskCache(std::string folder, Index most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {
    make_folder(folder_, S_IRWXU);
  }

  /// Empty if the entry is missing, damaged, another key's, or not private.
  std::string find(const std::string& key) const {
    try {
      const std::string path = path_for(key);
      const InputFile file(path, open_private(path));
      std::string_view bytes = file.bytes();
      if (!bytes.starts_with(key) || bytes.size() < key.size() + checksum_size) return {};
      const std::string_view object =
          bytes.substr(key.size(), bytes.size() - key.size() - checksum_size);
      if (!bytes.ends_with(checksum(object))) return {};
      mark_used(path);
      return std::string(object);
    } catch (const Error& error) {
      rethrow_unless_recoverable(error);
      return {};
    }
  }

  void add(const std::string& key, std::string_view object) const {
    const std::string path = path_for(key);
    require_private();
    // Replacing an entry would keep its permissions, or follow a link.
    unlink(path.c_str());
    OutputFile file(path, S_IRUSR | S_IWUSR);
    file.write(join(key, object, checksum(object)));
    file.commit();
    mark_used(path);
    trim();
  }

  void require_private() const {
    struct stat status = {};
    if (stat(folder_.c_str(), &status) == 0 && !is_private(status))
      fail(ErrorKind::bad_input, folder_,
           status.st_uid == geteuid() ? ": others can write the folder (see chmod go-w)"
                                      : ": the folder belongs to another user");
  }

private:
  static constexpr std::size_t checksum_size = 16;

  static bool is_private(const struct stat& status) {
    return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  }

  /// Negative unless the folder and the entry are private. Each is judged once it is open, so
  /// neither can be swapped in between.
  int open_private(const std::string& path) const {
    const auto checked = [](int descriptor, int type) {
      struct stat status = {};
      if (descriptor < 0) return descriptor;
      if (fstat(descriptor, &status) == 0 && is_private(status) &&
          static_cast<int>(status.st_mode & S_IFMT) == type)
        return descriptor;
      close(descriptor);
      return -1;
    };
    const int folder = checked(open(folder_.c_str(), O_DIRECTORY | O_CLOEXEC), S_IFDIR);
    if (folder < 0) return folder;
    const std::string name = path.substr(path.rfind('/') + 1);
    const int entry = openat(folder, name.c_str(), O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    return checked(entry, S_IFREG);
  }

  static std::string checksum(std::string_view bytes) {
    std::string digits;
    for (Hash rest = hash_text(bytes); digits.size() < checksum_size; rest /= 16)
      digits += "0123456789abcdef"[rest % 16];
    return digits;
  }

  /// The file system's own stamps are too coarse to order entries, and it may keep none for
  /// reading.
  static void mark_used(const std::string& path) {
    std::error_code ignored;
    std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
  }

  static bool is_entry(const std::string& name) {
    return name.find_first_not_of("0123456789abcdef") == checksum_size &&
           name.substr(checksum_size) == ".code";
  }

  /// Removes the entries that were used longest ago, and nothing that is not an entry. Another
  /// process may be doing the same, so a file that has gone is no error.
  void trim() const {
    namespace fs = std::filesystem;
    struct File {
      fs::file_time_type used;
      std::uintmax_t bytes;
      fs::path path;
    };
    std::vector<File> files;
    std::error_code error;
    for (fs::directory_iterator at(folder_, error); !error && at != fs::directory_iterator();
         at.increment(error)) {
      if (!is_entry(at->path().filename())) continue;
      std::error_code no_time;
      std::error_code no_size;
      File file{at->last_write_time(no_time), at->file_size(no_size), at->path()};
      if (!no_time && !no_size) files.push_back(std::move(file));
    }
    std::ranges::sort(files, std::greater{}, &File::used);
    std::uintmax_t total = 0;
    for (const File& file : files) {
      total += file.bytes;
      if (total > static_cast<std::uintmax_t>(most_bytes_)) fs::remove(file.path, error);
    }
  }

  std::string path_for(const std::string& key) const {
    return join(folder_, '/', checksum(key), ".code");
  }

  std::string folder_;
  Index most_bytes_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
