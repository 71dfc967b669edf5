#include "npz.hpp"

#include <cstdint>

#define ZLIB_CONST
#include <zlib.h>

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

/// The result grows as data comes, so a false size in the directory costs no memory.
std::string inflated(std::string_view input, std::uint64_t size) {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("out of memory");
  std::string output;
  std::string block(std::size_t{1} << 16U, '\0');
  int status = Z_OK;
  while (status == Z_OK && output.size() <= size) {
    const std::string_view next = input.substr(stream.total_in, block.size());
    stream.next_in = reinterpret_cast<const Bytef*>(next.data());
    stream.avail_in = static_cast<uInt>(next.size());
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = static_cast<uInt>(block.size());
    status = inflate(&stream, Z_NO_FLUSH);
    output.append(block, 0, block.size() - stream.avail_out);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END) fail("the compressed data is damaged");
  return output;
}

tenon::Array read_member(Record archive, const Member& member) {
  const Record local = archive.at(member.offset, "PK\3\4");
  std::string_view data =
      local.part(30 + local.number(26, 2) + local.number(28, 2), member.stored_size).bytes;
  const std::string unpacked = member.is_deflated ? inflated(data, member.size) : "";
  if (member.is_deflated) data = unpacked;
  if (crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size()) != member.checksum)
    fail("the data is damaged: its checksum is wrong");
  return tenon::detail::parse_npy(data);
}

} // namespace

std::vector<NamedArray> parse_npz(std::string_view bytes) {
  constexpr std::string_view suffix = ".npy";
  std::vector<NamedArray> arrays;
  for (const Member& member : read_directory({bytes})) {
    if (!member.name.ends_with(suffix))
      tenon::detail::fail_as_foreign(bytes, "a NumPy .npz archive");
    arrays.push_back({std::string(member.name.substr(0, member.name.size() - suffix.size())),
                      tenon::detail::with_context([&] { return member.name; },
                                                  [&] { return read_member({bytes}, member); })});
  }
  return arrays;
}

} // namespace tool
