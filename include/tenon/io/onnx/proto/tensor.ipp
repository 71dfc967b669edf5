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
  if (has_four_bits(data_type)) return data_type == int4_data_type ? DType::i8 : DType::u8;
  for (int i = 0; i < dtype_count; ++i)
    if (data_types[i] == data_type) return static_cast<DType>(i);
  return std::nullopt;
}

TENON_DECL std::string data_type_name(Index data_type) {
  constexpr std::pair<int, const char*> others[] = {{0, "undefined"},     {8, "string"},
                                                    {14, "complex64"},    {15, "complex128"},
                                                    {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
                                                    {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
                                                    {21, "uint4"},        {22, "int4"},
                                                    {23, "float4e2m1"},   {24, "float8e8m0"},
                                                    {25, "uint2"},        {26, "int2"}};
  for (const auto& [number, name] : others)
    if (number == data_type) return name;
  if (const auto dtype = find_dtype(data_type)) return std::string(name_of(*dtype));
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

inline Array decode_elements(DType dtype, IntSpan shape, const Tensor& tensor) {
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
  Array elements = array_from_bytes(dtype, shape, raw.empty() ? typed : raw);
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

inline Array read_external(DType dtype, IntSpan shape, const Tensor& tensor) {
  const auto needed = static_cast<std::size_t>(stored_bytes(dtype, shape));
  const std::size_t offset = external_number(tensor, "offset", 0);
  const std::size_t length = external_number(tensor, "length", needed);
  return parse_file(external_path(tensor), [&](std::string_view bytes) {
    if (is_lfs_pointer(bytes) || is_html(bytes)) fail_as_foreign(bytes, "external data");
    if (offset > bytes.size() || length > bytes.size() - offset)
      fail("the external data is truncated: ", length, " bytes at offset ", offset,
           " are wanted from a file of ", bytes.size());
    return array_from_bytes(dtype, shape, bytes.substr(offset, length == 0 ? needed : length));
  });
}

inline Ints packed_shape(IntSpan shape) {
  const Index count = stored_bytes(DType::u8, shape);
  if (shape.empty() || shape.back() % 2 != 0) return {(count + 1) / 2};
  return concatenated(shape.first(shape.size() - 1), {shape.back() / 2});
}

TENON_DECL Array to_stored_array(const Tensor& tensor) {
  if (tensor.elements.has_value()) return tensor.elements;
  const auto name = [&] {
    return tensor.name.empty() ? "a tensor" : join("tensor '", tensor.name, "'");
  };
  return with_context(name, [&] {
    const bool is_packed = has_four_bits(tensor.data_type);
    const DType dtype = is_packed ? DType::u8 : to_dtype(tensor.data_type);
    const Ints shape = is_packed ? packed_shape(tensor.dims) : tensor.dims;
    try {
      return (tensor.is_external ? read_external : decode_elements)(dtype, shape, tensor);
    } catch (const protozero::exception&) {
      fail("its data is damaged");
    }
  });
}

TENON_DECL Array to_array(const Tensor& tensor) {
  Array stored = to_stored_array(tensor);
  if (!has_four_bits(tensor.data_type)) return stored;
  Array elements = Array::uninitialized(to_dtype(tensor.data_type), tensor.dims);
  for (Index i = 0, count = elements.size(); i < count; ++i) {
    const unsigned bits = (stored.get<unsigned>(i / 2) >> (i % 2 == 0 ? 0U : 4U)) % 16;
    const bool is_below_zero = tensor.data_type == int4_data_type && bits >= 8;
    elements.set(i, static_cast<int>(bits) - (is_below_zero ? 16 : 0));
  }
  return elements;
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
