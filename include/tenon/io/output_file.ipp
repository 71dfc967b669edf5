#pragma once

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <tenon/core/system/stop_signals.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI::detail {

struct SignalHolders {
  int count = 0;
  sigset_t mask_before = {};
};
inline thread_local SignalHolders signal_holders;

TENON_DECL HeldSignals::HeldSignals() {
  if (signal_holders.count++ == 0) signal_holders.mask_before = block_stop_signals();
}

TENON_DECL HeldSignals::~HeldSignals() {
  if (--signal_holders.count == 0)
    pthread_sigmask(SIG_SETMASK, &signal_holders.mask_before, nullptr);
}

/// Calls `create(name)` with unused names beside `path`. Empty if that fails, as `errno` then says.
template <class Create> std::string with_temporary_name(const std::string& path, Create create) {
  static std::atomic<unsigned> serial = 0;
  while (true) {
    std::string name = join(folder_of(path), ".tenon-", getpid(), '-', serial++, ".tmp");
    if (access(name.c_str(), F_OK) == 0) continue;
    if (create(name)) return name;
    if (errno != EEXIST) return {};
  }
}

/// Renaming asks only the folder, and root may write anything, so the file's own word is asked.
inline void require_writable(const std::string& path, const struct stat& status) {
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
      (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES))
    fail(ErrorKind::bad_input, path, ": cannot write the file: it is read-only");
}

/// As far as this user may. No group gains rights that were meant for another.
inline void copy_access(const std::string& path, const struct stat& old, int descriptor) {
  mode_t mode = old.st_mode & all_permissions;
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0 &&
      fchown(descriptor, geteuid(), old.st_gid) != 0)
    mode &= ~static_cast<mode_t>(S_IRWXG) | ((mode & S_IRWXO) << 3U);
#ifdef __linux__
  constexpr const char* access_list = "system.posix_acl_access";
  if (const ssize_t size = getxattr(path.c_str(), access_list, nullptr, 0); size > 0) {
    std::string list(static_cast<std::size_t>(size), '\0');
    if (getxattr(path.c_str(), access_list, list.data(), list.size()) == size)
      fsetxattr(descriptor, access_list, list.data(), list.size(), 0);
  }
#else
  static_cast<void>(path);
#endif
  fchmod(descriptor, mode);
}

inline std::string path_of_descriptor(int descriptor) { return join("/proc/self/fd/", descriptor); }

TENON_DECL OutputFile::OutputFile(const std::string& path, unsigned permissions)
    : path_(path), target_(link_chain(path).back()), permissions_(permissions) {
  struct stat old = {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    replaces_ = false;
    stream_ = std::fopen(path_.c_str(), "wbe");
    if (stream_ == nullptr) fail_to_write();
    return;
  }
  if (exists) {
    require_writable(path_, old);
    permissions_ = old.st_mode & read_and_write;
  }
  const int descriptor = open_temporary();
  if (descriptor < 0) fail_to_write();
  if (exists) copy_access(path_, old, descriptor);
  stream_ = fdopen(descriptor, "wb");
  if (stream_ == nullptr) fail_to_write();
}

TENON_DECL int OutputFile::open_temporary() {
  int descriptor = -1;
#ifdef O_TMPFILE
  descriptor = open(folder_of(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions_);
  if (descriptor >= 0 && access(path_of_descriptor(descriptor).c_str(), F_OK) == 0)
    return descriptor;
  if (descriptor >= 0) ::close(descriptor);
#endif
  // Some file systems, such as NFS, have no files without names.
  held_ = std::make_unique<HeldSignals>();
  temporary_ = with_temporary_name(target_, [&](const std::string& name) {
    descriptor = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, permissions_);
    return descriptor >= 0;
  });
  return descriptor;
}

TENON_DECL OutputFile::~OutputFile() {
  if (stream_ != nullptr) (void)std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

TENON_DECL void OutputFile::write(std::string_view bytes) {
  is_flushed_ = false;
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size())
    fail_to_write();
}

TENON_DECL void OutputFile::flush() {
  if (is_flushed_) return;
  if (std::fflush(stream_) != 0) fail_to_write();
  if (replaces_ && fsync(fileno(stream_)) != 0 && errno != EINVAL) fail_to_write();
  is_flushed_ = true;
}

TENON_DECL bool OutputFile::link_as(const std::string& name) const {
  return linkat(AT_FDCWD, path_of_descriptor(fileno(stream_)).c_str(), AT_FDCWD, name.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

TENON_DECL void OutputFile::close() {
  if (stream_ == nullptr) return;
  flush();
  if (replaces_ && temporary_.empty()) {
    held_ = std::make_unique<HeldSignals>();
    temporary_ =
        with_temporary_name(target_, [&](const std::string& name) { return link_as(name); });
    if (temporary_.empty()) fail_to_write();
  }
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail_to_write();
}

TENON_DECL void OutputFile::commit() {
  flush();
  // A link cannot replace a file, so only then does this one need a temporary name.
  if (!replaces_ || (temporary_.empty() && link_as(target_))) return;
  close();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write();
  temporary_.clear();
  held_.reset();
}

TENON_DECL void OutputFile::fail_to_write() const {
  fail(ErrorKind::bad_input, path_, ": cannot write the file: ", std::strerror(errno));
}

/// Old files that are out of the way. Unless `finish` is called, everything is put back.
class Replacement {
public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    for (const std::string& path : placed_) unlink(path.c_str());
    for (const auto& [path, aside] : moved_) (void)std::rename(aside.c_str(), path.c_str());
  }

  void move_aside(const std::string& path) {
    const std::string aside = with_temporary_name(path, [&](const std::string& name) {
      return std::rename(path.c_str(), name.c_str()) == 0;
    });
    if (!aside.empty()) moved_.push_back({path, aside});
    else if (errno != ENOENT)
      fail(ErrorKind::bad_input, path, ": cannot replace the file: ", std::strerror(errno));
  }

  void place(OutputFile& file) {
    file.commit();
    if (file.replaces()) placed_.push_back(file.target());
  }

  void finish() {
    for (const auto& [path, aside] : moved_) unlink(aside.c_str());
    moved_.clear();
    placed_.clear();
  }

private:
  struct Moved {
    std::string path;
    std::string aside;
  };

  HeldSignals uninterrupted_;
  Vec<Moved> moved_;
  Vec<std::string> placed_;
};

TENON_DECL OutputFile& OutputFiles::add(const std::string& path) {
  // A gradient has an output for each weight, which can be more than a process may have open.
  constexpr Index most_open = 128;
  if (files_.size() > most_open) files_.back()->close();
  files_.push_back(std::make_shared<OutputFile>(path));
  return *files_.back();
}

TENON_DECL void OutputFiles::remove(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0 || !is_regular_file(path)) return;
  if (S_ISREG(status.st_mode)) require_writable(path, status);
  stale_.push_back(path);
}

TENON_DECL void OutputFiles::commit() {
  for (const auto& file : files_) file->flush();
  if (files_.size() == 1 && stale_.empty()) return files_[0]->commit();
  // All the old files go before a new one comes, so not even a crash leaves some of each.
  Replacement replacement;
  for (const std::string& path : stale_) replacement.move_aside(path);
  for (const auto& file : files_)
    if (file->replaces()) replacement.move_aside(file->target());
  for (const auto& file : files_) replacement.place(*file);
  replacement.finish();
}

TENON_DECL void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

TENON_DECL Vec<std::string> outputs_from(const std::string& folder, std::string_view extension,
                                         Index first) {
  Vec<std::string> paths;
  for (Index number = first;; ++number) {
    const std::string path = join(folder, '/', output_name(number, extension));
    if (access(path.c_str(), F_OK) != 0) return paths;
    paths.push_back(path);
  }
}

} // namespace tenon::inline TENON_ABI::detail
