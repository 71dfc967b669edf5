#pragma once

#include <charconv>
#include <cstring>
#include <utility>

#include <tenon/io/companion.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/proto/wire.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// Indexed by `DType`.
inline constexpr int data_types[] = {1, 11, 10, 16, 3, 5, 6, 7, 2, 4, 12, 13, 9};

TENON_DECL int to_data_type(DType dtype) { return data_types[static_cast<int>(dtype)]; }

TENON_DECL std::optional<DType> find_dtype(Index data_type) {
  for (int i = 0; i < dtype_count; ++i)
    if (data_types[i] == data_type) return static_cast<DType>(i);
  return std::nullopt;
}

TENON_DECL std::string data_type_name(Index data_type) {
  if (const auto dtype = find_dtype(data_type)) return std::string(name_of(*dtype));
  constexpr std::pair<int, const char*> others[] = {{0, "undefined"},     {8, "string"},
                                                    {14, "complex64"},    {15, "complex128"},
                                                    {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
                                                    {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
                                                    {21, "uint4"},        {22, "int4"},
                                                    {23, "float4e2m1"},   {24, "float8e8m0"},
                                                    {25, "uint2"},        {26, "int2"}};
  for (const auto& [number, name] : others)
    if (number == data_type) return name;
  return join("number ", data_type);
}

TENON_DECL DType to_dtype(Index data_type) {
  if (const auto dtype = find_dtype(data_type)) return *dtype;
  fail(ErrorKind::unsupported, "the element type ", data_type_name(data_type), " is not supported");
}

/// The field that holds elements of `dtype` when they are not raw bytes.
constexpr field::Number typed_field(DType dtype) {
  switch (dtype) {
  case DType::f32: return field::tensor::float_data;
  case DType::f64: return field::tensor::double_data;
  case DType::i64: return field::tensor::int64_data;
  case DType::u32:
  case DType::u64: return field::tensor::uint64_data;
  default: return field::tensor::int32_data;
  }
}

inline Array decode_elements(DType dtype, const Tensor& tensor) {
  std::string typed;
  // Narrow integers and the bits of 16-bit floats are the low bytes of wider integers.
  const auto append = [&](auto value) {
    typed.append(reinterpret_cast<const char*>(&value), static_cast<std::size_t>(size_of(dtype)));
  };
  std::string_view raw;
  for (FieldReader in(tensor.encoded); in.next();) {
    if (in.number() == field::tensor::segment)
      fail(ErrorKind::unsupported, "segmented tensors are not supported");
    if (in.number() == field::tensor::raw_data) raw = in.bytes();
    else if (in.number() != typed_field(dtype)) in.skip();
    else if (dtype == DType::f32) in.floats(append);
    else if (dtype == DType::f64) in.doubles(append);
    else in.integers(append);
  }
  if (!raw.empty() && !typed.empty()) fail("it holds both raw and typed data");
  Array elements = array_from_bytes(dtype, tensor.dims, raw.empty() ? typed : raw);
  if (tensor.source) tensor.source->file.release(tensor.encoded);
  return elements;
}

inline std::string_view external_entry(const Tensor& tensor, std::string_view key) {
  for (const KeyValue& entry : tensor.external_data)
    if (entry.key == key) return entry.value;
  return {};
}

inline std::size_t external_number(const Tensor& tensor, std::string_view key, std::size_t absent) {
  const std::string_view text = external_entry(tensor, key);
  if (text.empty()) return absent;
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    fail("the ", key, " of its external data, '", text, "', is not a size");
  return number;
}

inline std::string external_path(const Tensor& tensor) {
  const std::string location(external_entry(tensor, "location"));
  if (location.empty()) fail("its external data has no valid location");
  if (!tensor.source) fail("its external data '", location, "' needs a model loaded from a file");
  return companion_path(tensor.source->path, location, "its external data");
}

inline Array read_external(DType dtype, const Tensor& tensor) {
  const auto needed = static_cast<std::size_t>(stored_bytes(dtype, tensor.dims));
  const std::size_t offset = external_number(tensor, "offset", 0);
  const std::size_t length = external_number(tensor, "length", needed);
  return parse_file(external_path(tensor), [&](std::string_view bytes) {
    if (is_lfs_pointer(bytes) || is_html(bytes)) fail_as_foreign(bytes, "external data");
    if (offset > bytes.size() || length > bytes.size() - offset)
      fail("the external data is truncated: ", length, " bytes at offset ", offset,
           " are wanted from a file of ", bytes.size());
    return array_from_bytes(dtype, tensor.dims,
                            bytes.substr(offset, length == 0 ? needed : length));
  });
}

TENON_DECL Array to_array(const Tensor& tensor) {
  if (tensor.elements.has_value()) return tensor.elements;
  const auto name = [&] {
    return tensor.name.empty() ? "a tensor" : join("tensor '", tensor.name, "'");
  };
  return with_context(name, [&] {
    const DType dtype = to_dtype(tensor.data_type);
    try {
      return tensor.is_external ? read_external(dtype, tensor) : decode_elements(dtype, tensor);
    } catch (const protozero::exception&) {
      fail("its data is damaged");
    }
  });
}

/// Where the `n`th value belongs. `indices` holds flat positions, or one row of coordinates each.
inline Index sparse_position(const Array& indices, Index n, IntSpan shape) {
  const Ints extents = indices.rank() == 1 ? Ints{product(shape)} : Ints(shape);
  Index position = 0;
  for (Index axis = 0; axis < extents.size(); ++axis) {
    const auto index = indices.get<Index>(n * extents.size() + axis);
    if (index < 0 || index >= extents[axis])
      fail("the index ", index, " is outside the shape ", describe(shape));
    position = position * extents[axis] + index;
  }
  return position;
}

TENON_DECL Array to_array(const SparseTensor& tensor, Index max_bytes) {
  const Array values = to_array(tensor.values);
  const Index count = values.size();
  const auto name = [&] { return join("sparse tensor '", tensor.values.name, "'"); };
  return with_context(name, [&] {
    if (stored_bytes(values.dtype(), tensor.dims) > max_bytes)
      fail(ErrorKind::out_of_memory, describe(values.dtype(), tensor.dims),
           " exceeds the limit of ", max_bytes, " bytes");
    Array dense(values.dtype(), tensor.dims);
    if (count == 0) return dense;

    const Array indices = to_array(tensor.indices);
    const Ints expected = indices.rank() == 1 ? Ints{count} : Ints{count, dense.rank()};
    if (indices.shape() != expected.span() || !is_integer(indices.dtype()))
      fail("indices of ", describe(indices.dtype(), indices.shape()), " do not fit ", count,
           " values");
    const Index width = size_of(values.dtype());
    for (Index n = 0; n < count; ++n)
      std::memcpy(
          static_cast<char*>(dense.data()) + sparse_position(indices, n, tensor.dims) * width,
          static_cast<const char*>(values.data()) + n * width, static_cast<std::size_t>(width));
    return dense;
  });
}

TENON_DECL Tensor to_tensor(std::string name, const Array& array) {
  Tensor tensor;
  tensor.name = std::move(name);
  tensor.data_type = to_data_type(array.dtype());
  tensor.dims = array.shape();
  tensor.elements = array;
  return tensor;
}

} // namespace tenon::inline TENON_ABI::detail::proto
