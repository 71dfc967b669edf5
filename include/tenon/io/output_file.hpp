// Writing files so that they appear whole or not at all, alone or together.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include <tenon/io/file.hpp>

namespace tenon::inline TENON_ABI::detail {

/// While any of these lives, the signals that ask a process to stop wait, for this thread.
class HeldSignals {
public:
  TENON_DECL HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  TENON_DECL ~HeldSignals();
};

/// Writes to a file without a name, which therefore goes with the process however that ends.
/// `commit` puts it in place of the old file, whose owner and permissions it takes. A link is
/// followed, and a read-only file refused.
class OutputFile {
public:
  static constexpr unsigned read_and_write = 0666;

  /// `permissions`, less the umask, are those of a file that replaces none.
  TENON_DECL explicit OutputFile(const std::string& path, unsigned permissions = read_and_write);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  TENON_DECL ~OutputFile();

  /// The path with links followed.
  const std::string& target() const { return target_; }
  unsigned permissions() const { return permissions_; }
  /// False for a device or a pipe, which is written directly.
  bool replaces() const { return replaces_; }

  TENON_DECL void write(std::string_view bytes);
  /// Gets it onto the disk, which is the last step that can run out of room.
  TENON_DECL void flush();
  /// Frees the descriptor. Until `commit` the file then has a temporary name, and signals are held.
  TENON_DECL void close();
  TENON_DECL void commit();

private:
  TENON_DECL int open_temporary();
  TENON_DECL bool link_as(const std::string& name) const;
  [[noreturn]] TENON_DECL void fail_to_write() const;

  std::string path_;
  std::string target_;
  std::string temporary_; ///< its name meanwhile, if it has one
  std::unique_ptr<HeldSignals> held_;
  std::FILE* stream_ = nullptr;
  unsigned permissions_;
  bool replaces_ = true;
  bool is_flushed_ = false;
};

/// Files that belong together: `commit` replaces all of the old ones, or none.
class OutputFiles {
public:
  /// It can be written until the next is added.
  TENON_DECL OutputFile& add(const std::string& path);
  /// An old file that the new ones make stale.
  TENON_DECL void remove(const std::string& path);
  TENON_DECL void commit();

private:
  Vec<std::shared_ptr<OutputFile>> files_;
  Vec<std::string> stale_;
};

TENON_DECL void write_file(const std::string& path, std::string_view bytes);

inline std::string output_name(Index number, std::string_view extension) {
  return join("output_", number, '.', extension);
}

/// The paths of the folder's files that have such a name, numbered on from `first` with no gap, as
/// an earlier run leaves them. A file such as `output_2024.npy` is someone else's.
TENON_DECL Vec<std::string> outputs_from(const std::string& folder, std::string_view extension,
                                         Index first);

/// Replaces all of the folder's `output_N.EXTENSION` by the `count` that `write(file, N)` fills.
template <class Write>
void write_outputs(const std::string& folder, std::string_view extension, Index count,
                   const Write& write) {
  make_folder(folder);
  OutputFiles files;
  for (const std::string& stale : outputs_from(folder, extension, count)) files.remove(stale);
  for (Index i = 0; i < count; ++i)
    write(files.add(join(folder, '/', output_name(i, extension))), i);
  files.commit();
}

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/output_file.ipp>
#endif
