#pragma once

#include <cstring>
#include <utility>

#include <tenon/io/file.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// NumPy's type codes, indexed by `DType`. The bfloat16 of ml_dtypes and JAX is saved as two bytes.
inline constexpr std::string_view npy_codes[] = {"f4", "f8", "f2", "V2", "i1", "i2", "i4",
                                                 "i8", "u1", "u2", "u4", "u8", "b1"};

struct NpyHeader {
  DType dtype = DType::f32;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  Ints shape;
};

inline void read_npy_type(Scanner& in, NpyHeader& header) {
  if (in.sees('[')) fail(ErrorKind::unsupported, "arrays of records are not supported");
  const std::string description = in.string();
  header.is_big_endian = description.starts_with('>');
  const std::size_t start = description.find_first_not_of("<>|=");
  const std::string code = start == std::string::npos ? "?" : description.substr(start);
  for (int i = 0; i < dtype_count; ++i) {
    header.dtype = static_cast<DType>(i);
    if (npy_codes[i] == code) return;
  }
  const char* kind = "";
  if (code[0] == 'O') kind = " (pickled Python objects)";
  if (code[0] == 'U' || code[0] == 'S') kind = " (strings)";
  if (code[0] == 'c') kind = " (complex numbers)";
  fail(ErrorKind::unsupported, "the element type '", description, "'", kind, " is not supported");
}

inline NpyHeader parse_npy_header(std::string_view text) {
  NpyHeader header;
  Scanner in(text);
  bool has_type = false;
  bool has_order = false;
  bool has_shape = false;
  in.object([&](const std::string& key) {
    if (key == "descr") {
      read_npy_type(in, header);
      has_type = true;
    } else if (key == "fortran_order") {
      header.is_fortran_order = in.accept("True");
      has_order = header.is_fortran_order || in.accept("False");
    } else if (key == "shape") {
      header.shape = in.sizes("(", ")");
      has_shape = true;
    } else {
      fail("the header has the unknown key '", key, "'");
    }
  });
  if (!has_type || !has_order || !has_shape)
    fail("the header lacks one of 'descr', 'fortran_order' and 'shape'");
  return header;
}

inline void swap_byte_order(const Array& array) {
  const Index width = size_of(array.dtype());
  char* const first = static_cast<char*>(array.data());
  char* const last = first + array.bytes();
  for (char* element = first; element != last; element += width)
    for (Index i = 0; i < width / 2; ++i) std::swap(element[i], element[width - 1 - i]);
}

/// `stored` has the right shape, but its first axis varies fastest.
inline Array from_fortran_order(const Array& stored) {
  Array result = Array::uninitialized(stored.dtype(), stored.shape());
  const Ints strides = dense_strides(stored.shape());
  const Index width = size_of(stored.dtype());
  const Index count = stored.size();
  for (Index from = 0; from < count; ++from) {
    Index to = 0;
    Index rest = from;
    for (Index axis = 0; axis < stored.rank(); ++axis) {
      to += rest % stored.shape()[axis] * strides[axis];
      rest /= stored.shape()[axis];
    }
    std::memcpy(static_cast<char*>(result.data()) + to * width,
                static_cast<const char*>(stored.data()) + from * width,
                static_cast<std::size_t>(width));
  }
  return result;
}

inline Array decode_npy(std::string_view bytes) {
  if (!bytes.starts_with(npy_magic)) fail_as_foreign(bytes, "a NumPy .npy file");
  bytes.remove_prefix(npy_magic.size());
  const auto take = [&](std::size_t count) {
    if (count > bytes.size()) fail("the file is truncated within its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const std::uint64_t major = decode_unsigned(take(2).substr(0, 1));
  if (major < 1 || major > 3)
    fail(ErrorKind::unsupported, "version ", major, " of the .npy format is not supported");
  const NpyHeader header = parse_npy_header(take(decode_unsigned(take(major == 1 ? 2 : 4))));

  const Array array = array_from_bytes(header.dtype, header.shape, bytes);
  if (header.is_big_endian) swap_byte_order(array);
  return header.is_fortran_order ? from_fortran_order(array) : array;
}

TENON_DECL Array parse_npy(std::string_view bytes) {
  return blaming_input([&] { return decode_npy(bytes); });
}

/// All that comes before the elements, padded to 64 bytes as NumPy does.
inline std::string npy_preamble(DType dtype, IntSpan shape) {
  std::string header =
      join("{'descr': '", size_of(dtype) == 1 ? '|' : '<', npy_codes[static_cast<int>(dtype)],
           "', 'fortran_order': False, 'shape': (");
  for (Index axis = 0; axis < shape.size(); ++axis)
    header += join(axis == 0 ? "" : ", ", shape[axis]);
  header += shape.size() == 1 ? ",), }" : "), }";
  const std::string start = join(npy_magic, '\1', '\0');
  while ((start.size() + 2 + header.size() + 1) % 64 != 0) header += ' ';
  header += '\n';
  return start + encode_unsigned(header.size(), 2) + header;
}

} // namespace detail

TENON_DECL Array load_npy(const std::string& path) {
  return detail::parse_file(path, detail::parse_npy);
}

TENON_DECL void detail::write_npy(OutputFile& file, ArrayView array) {
  Array widened;
  if (array.dtype == DType::bf16) {
    widened = Array::uninitialized(DType::f32, array.shape);
    const BFloat16* narrow = array.values<BFloat16>().data();
    for (float& value : widened.values<float>()) value = static_cast<float>(*narrow++);
    array = widened.view();
  }
  file.write(npy_preamble(array.dtype, array.shape));
  file.write(bytes_of(array));
}

TENON_DECL void save_npy(const std::string& path, ArrayView array) {
  detail::OutputFile file(path);
  detail::write_npy(file, array);
  file.commit();
}

} // namespace tenon::inline TENON_ABI
