#include "npz.hpp"

#include <memory>

#include <zip.h>

#include <tenon/io/file.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>

namespace tool {
namespace {

using tenon::ErrorKind;
using tenon::detail::fail;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

[[noreturn]] void refuse(zip_error_t* error) {
  switch (zip_error_code_zip(error)) {
  case ZIP_ER_MEMORY: fail(ErrorKind::out_of_memory, "out of memory");
  // The directory is at the end, so that is what a truncated archive lacks.
  case ZIP_ER_NOZIP: fail(ErrorKind::bad_input, "the archive is truncated");
  case ZIP_ER_CRC: fail(ErrorKind::bad_input, "the data is damaged: its checksum is wrong");
  default: fail(ErrorKind::bad_input, "the archive is damaged: ", zip_error_strerror(error));
  }
}

/// The archive points into `bytes`.
Archive open_archive(std::string_view bytes) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> message(&error, zip_error_fini);
  zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  if (source == nullptr) refuse(&error);
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  refuse(&error);
}

/// NumPy writes no other kind of member, and a size that no data could give is not allocated.
void check_member(const zip_stat_t& member, std::size_t archive_bytes) {
  constexpr zip_uint64_t best_ratio = 1032; // of the deflate format
  if (member.encryption_method != ZIP_EM_NONE)
    fail(ErrorKind::unsupported, "the archive is encrypted");
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE)
    fail(ErrorKind::unsupported, "compression method ", member.comp_method, " is not supported");
  const zip_uint64_t ratio = member.comp_method == ZIP_CM_STORE ? 1 : best_ratio;
  if (member.comp_size > archive_bytes || member.size / ratio > member.comp_size)
    fail(ErrorKind::bad_input, "the archive is damaged: a size in it is false");
}

tenon::Array read_member(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (file == nullptr) refuse(zip_get_error(archive));
  const auto read = [&](void* to, zip_uint64_t count) {
    const zip_int64_t taken = zip_fread(file.get(), to, count);
    if (taken < 0) refuse(zip_file_get_error(file.get()));
    return static_cast<zip_uint64_t>(taken);
  };
  // The bytes are an array, so that they count toward the memory limit.
  const tenon::Array bytes =
      tenon::Array::uninitialized(tenon::DType::u8, {static_cast<tenon::Index>(member.size)});
  // Only a read that meets the end compares the checksum.
  char surplus = 0;
  if (read(bytes.data(), member.size) != member.size || read(&surplus, 1) != 0)
    fail(ErrorKind::bad_input, "the archive is damaged: a size in it is false");
  return tenon::detail::parse_npy(tenon::detail::bytes_of(bytes.view()));
}

} // namespace

std::vector<NamedArray> parse_npz(std::string_view bytes, std::string_view wanted) {
  constexpr std::string_view suffix = ".npy";
  const Archive archive = open_archive(bytes);
  const zip_int64_t found =
      zip_name_locate(archive.get(), tenon::detail::join(wanted, suffix).c_str(), ZIP_FL_ENC_RAW);
  const zip_int64_t end = found < 0 ? zip_get_num_entries(archive.get(), 0) : found + 1;
  std::vector<NamedArray> arrays;
  for (zip_int64_t i = found < 0 ? 0 : found; i < end; ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), static_cast<zip_uint64_t>(i), ZIP_FL_ENC_RAW, &member) != 0)
      refuse(zip_get_error(archive.get()));
    const std::string_view name = member.name;
    if (!name.ends_with(suffix))
      tenon::detail::blaming_input(
          [&] { tenon::detail::fail_as_foreign(bytes, "a NumPy .npz archive"); });
    const auto read = [&] {
      check_member(member, bytes.size());
      return read_member(archive.get(), member);
    };
    arrays.push_back({std::string(name.substr(0, name.size() - suffix.size())),
                      tenon::detail::with_context([&] { return name; }, read)});
  }
  return arrays;
}

} // namespace tool
