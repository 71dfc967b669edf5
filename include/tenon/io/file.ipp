#pragma once

#include <atomic>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tenon/io/file.hpp>

namespace tenon::inline TENON_ISA::detail {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

TENON_DECL InputFile::InputFile(const std::string& path) {
  const auto close = [](std::FILE* opened) { (void)std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(path.c_str(), "rbe"), close);
  if (stream == nullptr) fail(path, ": cannot open the file: ", std::strerror(errno));

  struct stat status = {};
  if (fstat(fileno(stream.get()), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<std::size_t>(status.st_size);
    void* const mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream.get()), 0);
    if (mapping != MAP_FAILED) {
      mapping_ = mapping;
      bytes_ = {static_cast<const char*>(mapping), size};
    }
  }
  if (mapping_ == nullptr) {
    char block[1 << 14];
    while (const std::size_t count = std::fread(block, 1, sizeof block, stream.get())) {
      if (std::cmp_greater(copy_.size() + count, memory_limit()))
        fail(path, ": the file is larger than the memory limit of ", memory_limit(), " bytes");
      copy_.append(block, count);
    }
    if (std::ferror(stream.get()) != 0)
      fail(path, ": cannot read the file: ", std::strerror(errno));
    bytes_ = copy_;
  }
}

TENON_DECL InputFile::~InputFile() {
  if (mapping_ != nullptr) munmap(mapping_, bytes_.size());
}

TENON_DECL void InputFile::release(std::string_view part) const {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(mapping_);
  if (mapping_ == nullptr || part.size() < page || offset >= bytes_.size()) return;
  madvise(static_cast<char*>(mapping_) + offset / page * page, offset % page + part.size(),
          MADV_DONTNEED);
}

TENON_DECL OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old = {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    stream_ = std::fopen(path_.c_str(), "wbe");
    if (stream_ == nullptr) fail_to_write();
    return;
  }
  static std::atomic<unsigned> serial = 0;
  target_ = exists ? resolved_path(path_) : path_;
  do {
    temporary_ = join(folder_of(target_), ".tenon-", getpid(), '-', serial++, ".tmp");
    stream_ = std::fopen(temporary_.c_str(), "wbxe");
  } while (stream_ == nullptr && errno == EEXIST);
  if (stream_ == nullptr) fail_to_write();
  if (exists) fchmod(fileno(stream_), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

TENON_DECL OutputFile::~OutputFile() {
  if (stream_ != nullptr) (void)std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

TENON_DECL void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size())
    fail_to_write();
}

TENON_DECL void OutputFile::commit() {
  if (std::fflush(stream_) != 0) fail_to_write();
  if (temporary_.empty()) return;
  if (fsync(fileno(stream_)) != 0 && errno != EINVAL) fail_to_write();
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail_to_write();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

TENON_DECL void OutputFile::fail_to_write() const {
  fail(path_, ": cannot write the file: ", std::strerror(errno));
}

TENON_DECL void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

TENON_DECL void make_folder(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) != 0 &&
        mkdir(folder.c_str(), S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST)
      fail(path, ": cannot make the folder: ", std::strerror(errno));
  }
}

TENON_DECL std::string resolved_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) == nullptr ? "" : resolved;
}

TENON_DECL std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

TENON_DECL Array array_from_bytes(DType dtype, IntSpan shape, std::string_view bytes) {
  const Index needed = Array::borrow(dtype, shape, nullptr).bytes();
  if (std::cmp_not_equal(needed, bytes.size()))
    fail(std::cmp_less(bytes.size(), needed) ? "the data is truncated: " : "there is extra data: ",
         describe(dtype, shape), " takes ", needed, " bytes, but there are ", bytes.size());
  Array array = Array::uninitialized(dtype, shape);
  if (dtype == DType::boolean) {
    // Any other byte than 0 or 1 in a bool is undefined behaviour.
    for (std::size_t i = 0; i < bytes.size(); ++i)
      static_cast<bool*>(array.data())[i] = bytes[i] != 0;
  } else if (needed != 0) {
    std::memcpy(array.data(), bytes.data(), bytes.size());
  }
  return array;
}

} // namespace tenon::inline TENON_ISA::detail
