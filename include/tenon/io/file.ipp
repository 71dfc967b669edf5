#pragma once

#include <bit>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tenon/io/file.hpp>

namespace tenon::inline TENON_ABI::detail {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

TENON_DECL InputFile::InputFile(const std::string& path)
    : InputFile(path, open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

TENON_DECL InputFile::InputFile(const std::string& path, int descriptor) {
  const auto close = [](std::FILE* opened) { (void)std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(
      descriptor < 0 ? nullptr : fdopen(descriptor, "rb"), close);
  if (stream == nullptr)
    fail(ErrorKind::bad_input, path, ": cannot open the file: ", std::strerror(errno));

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
        fail(ErrorKind::out_of_memory, path, ": the file is larger than the memory limit of ",
             memory_limit(), " bytes");
      copy_.append(block, count);
    }
    if (std::ferror(stream.get()) != 0)
      fail(ErrorKind::bad_input, path, ": cannot read the file: ", std::strerror(errno));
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

TENON_DECL void make_folder(const std::string& path, unsigned permissions) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) != 0 && mkdir(folder.c_str(), permissions) != 0 &&
        errno != EEXIST)
      fail(ErrorKind::bad_input, path, ": cannot make the folder: ", std::strerror(errno));
  }
}

TENON_DECL Vec<std::string> names_in(const std::string& folder) {
  const auto close = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()), close);
  Vec<std::string> names;
  while (const dirent* entry = listing == nullptr ? nullptr : readdir(listing.get()))
    if (const std::string name = entry->d_name; name != "." && name != "..") names.push_back(name);
  return names;
}

TENON_DECL bool is_regular_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

TENON_DECL bool is_folder(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

TENON_DECL Vec<std::string> link_chain(const std::string& path) {
  constexpr Index most_links = 40; // as Linux follows
  Vec<std::string> chain{path};
  while (chain.size() <= most_links) {
    char text[PATH_MAX];
    const ssize_t length = readlink(chain.back().c_str(), text, sizeof text);
    if (length <= 0) return chain;
    const std::string next(text, static_cast<std::size_t>(length));
    chain.push_back(next.front() == '/' ? next : folder_of(chain.back()) + next);
  }
  fail(ErrorKind::bad_input, path, ": ", std::strerror(ELOOP));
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
  const Index needed = stored_bytes(dtype, shape);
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

} // namespace tenon::inline TENON_ABI::detail
