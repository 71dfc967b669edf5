// Reading a whole file, and finding files.
#pragma once

#include <string>
#include <string_view>

#include <tenon/core/array.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The bytes of a file: mapped where that is possible, and read otherwise (from a pipe, say).
class InputFile {
public:
  TENON_DECL explicit InputFile(const std::string& path);
  /// Reads and closes an open file. A negative `descriptor` is refused with what `errno` says.
  TENON_DECL InputFile(const std::string& path, int descriptor);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  TENON_DECL ~InputFile();

  std::string_view bytes() const { return bytes_; }

  /// Frees the memory that reading `part` took. It stays readable.
  TENON_DECL void release(std::string_view part) const;

private:
  std::string_view bytes_;
  void* mapping_ = nullptr;
  std::string copy_;
};

inline constexpr unsigned all_permissions = 0777;

/// Makes the folder and those above it, as far as they are missing.
TENON_DECL void make_folder(const std::string& path, unsigned permissions = all_permissions);

/// The names in a folder, in no order; none if it cannot be read.
TENON_DECL Vec<std::string> names_in(const std::string& folder);

/// These follow links.
TENON_DECL bool is_regular_file(const std::string& path);
TENON_DECL bool is_folder(const std::string& path);

/// `path`, then what it links to, and so on. The last need not exist.
TENON_DECL Vec<std::string> link_chain(const std::string& path);

/// `path` without links, `.` or `..`; empty if there is no such file.
TENON_DECL std::string resolved_path(const std::string& path);

/// The folder that holds `path`, with a final slash.
TENON_DECL std::string folder_of(const std::string& path);

/// Calls `parse(bytes)` on the file's contents, and names the file in any error.
template <class Parse> auto parse_file(const std::string& path, const Parse& parse) {
  const InputFile file(path);
  return with_context([&] { return path; }, [&] { return parse(file.bytes()); });
}

inline std::string_view bytes_of(ArrayView array) {
  return {static_cast<const char*>(array.data), static_cast<std::size_t>(array.bytes())};
}

/// The size of an array that a file describes; an error if there can be no such array.
inline Index stored_bytes(DType dtype, IntSpan shape) {
  return blaming_model([&] { return Array::borrow(dtype, shape, nullptr).bytes(); });
}

/// Copies little-endian elements, after checking that there are as many as `shape` holds.
TENON_DECL Array array_from_bytes(DType dtype, IntSpan shape, std::string_view bytes);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/file.ipp>
#endif
