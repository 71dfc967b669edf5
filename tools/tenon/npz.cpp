#include "npz.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>

#define ZLIB_CONST
#include <zlib.h>

#include <tenon/io/file.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/scanner.hpp>

namespace tool {
namespace {

using tenon::detail::fail;

/// Part of the archive. The offsets below are those of PKWARE's APPNOTE.TXT.
struct Record {
  std::string_view bytes;

  Record part(std::uint64_t offset, std::uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset)
      fail("the archive is truncated or damaged");
    return {bytes.substr(offset, size)};
  }
  std::uint64_t number(std::uint64_t offset, std::uint64_t size) const {
    return tenon::detail::decode_unsigned(part(offset, size).bytes);
  }
  /// What starts at `offset`, which must have that signature.
  Record at(std::uint64_t offset, std::string_view signature) const {
    if (part(offset, signature.size()).bytes != signature) fail("the archive is damaged");
    return {bytes.substr(offset)};
  }
};

struct Member {
  std::string_view name;
  bool is_deflated = false;
  std::uint64_t checksum = 0;
  std::uint64_t size = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t offset = 0;
};

/// Numbers too large for their 32-bit fields are in an extra field, in this order.
void read_zip64_sizes(Record extra, Member& member) {
  for (std::uint64_t at = 0; at < extra.bytes.size(); at += 4 + extra.number(at + 2, 2)) {
    if (extra.number(at, 2) != 1) continue;
    std::uint64_t position = at + 4;
    for (std::uint64_t* number : {&member.size, &member.stored_size, &member.offset}) {
      if (*number != UINT32_MAX) continue;
      *number = extra.number(position, 8);
      position += 8;
    }
  }
}

std::vector<Member> read_directory(Record archive) {
  const std::size_t end = archive.bytes.rfind("PK\5\6");
  if (end == std::string_view::npos) fail("the archive is truncated");
  std::uint64_t count = archive.number(end + 10, 2);
  std::uint64_t offset = archive.number(end + 16, 4);
  if (end >= 20 && archive.part(end - 20, 4).bytes == "PK\6\7") {
    const Record wide_end = archive.at(archive.number(end - 12, 8), "PK\6\6");
    count = wide_end.number(32, 8);
    offset = wide_end.number(48, 8);
  }

  std::vector<Member> members;
  while (members.size() < count) {
    const Record entry = archive.at(offset, "PK\1\2");
    const std::uint64_t method = entry.number(10, 2);
    if (entry.number(8, 2) % 2 != 0) fail("the archive is encrypted");
    if (method != 0 && method != Z_DEFLATED)
      fail("compression method ", method, " is not supported");
    Member member{.name = entry.part(46, entry.number(28, 2)).bytes,
                  .is_deflated = method != 0,
                  .checksum = entry.number(16, 4),
                  .size = entry.number(24, 4),
                  .stored_size = entry.number(20, 4),
                  .offset = entry.number(42, 4)};
    read_zip64_sizes(entry.part(46 + member.name.size(), entry.number(30, 2)), member);
    members.push_back(member);
    offset += 46 + member.name.size() + entry.number(30, 2) + entry.number(32, 2);
  }
  return members;
}

/// The bytes are an array, so that they count toward the memory limit.
tenon::Array inflated(std::string_view input, std::uint64_t size) {
  constexpr std::uint64_t best_ratio = 1032; // of the deflate format
  if (size / best_ratio > input.size()) fail("the archive is damaged: a size in it is false");
  tenon::Array output =
      tenon::Array::uninitialized(tenon::DType::u8, {static_cast<tenon::Index>(size)});
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("out of memory");
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.next_out = output.values<Bytef>().data();
  const auto piece = [](std::uint64_t left) { return std::min<std::uint64_t>(left, UINT_MAX); };
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = static_cast<uInt>(piece(input.size() - stream.total_in));
    stream.avail_out = static_cast<uInt>(piece(size - stream.total_out));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != size) fail("the compressed data is damaged");
  return output;
}

tenon::Array read_member(Record archive, const Member& member) {
  const Record local = archive.at(member.offset, "PK\3\4");
  std::string_view data =
      local.part(30 + local.number(26, 2) + local.number(28, 2), member.stored_size).bytes;
  const tenon::Array unpacked = member.is_deflated ? inflated(data, member.size) : tenon::Array();
  if (member.is_deflated) data = tenon::detail::bytes_of(unpacked.view());
  if (crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size()) != member.checksum)
    fail("the data is damaged: its checksum is wrong");
  return tenon::detail::parse_npy(data);
}

} // namespace

std::vector<NamedArray> parse_npz(std::string_view bytes, std::string_view wanted) {
  constexpr std::string_view suffix = ".npy";
  std::vector<Member> members = read_directory({bytes});
  const auto found = std::find_if(members.begin(), members.end(), [&](const Member& member) {
    return member.name == tenon::detail::join(wanted, suffix);
  });
  if (found != members.end()) members = {*found};
  std::vector<NamedArray> arrays;
  for (const Member& member : members) {
    if (!member.name.ends_with(suffix))
      tenon::detail::fail_as_foreign(bytes, "a NumPy .npz archive");
    arrays.push_back({std::string(member.name.substr(0, member.name.size() - suffix.size())),
                      tenon::detail::with_context([&] { return member.name; },
                                                  [&] { return read_member({bytes}, member); })});
  }
  return arrays;
}

} // namespace tool
