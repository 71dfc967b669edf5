// Between ONNX tensors and arrays.
#pragma once

#include <optional>
#include <string>

#include <tenon/io/onnx/proto/messages.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

inline constexpr int uint4_data_type = 21;
inline constexpr int int4_data_type = 22;

constexpr bool has_four_bits(Index data_type) {
  return data_type == uint4_data_type || data_type == int4_data_type;
}
/// The 4-bit type whose values an int8 or a uint8 holds.
constexpr int four_bit_data_type(DType dtype) {
  return dtype == DType::i8 ? int4_data_type : uint4_data_type;
}

/// int4 and uint4 give int8 and uint8. Empty for strings, complex numbers, and the other types that
/// are narrower than Tenon's.
TENON_DECL std::optional<DType> find_dtype(Index data_type);

/// Whether it is of such a type, and so can be in a model only if nothing reads it.
inline bool lacks_dtype(const Tensor& tensor) {
  return tensor.data_type != 0 && !find_dtype(tensor.data_type);
}

/// Refuses those by name.
TENON_DECL DType to_dtype(Index data_type);

TENON_DECL int to_data_type(DType dtype);

/// Such as "float32" or "string", for any number.
TENON_DECL std::string data_type_name(Index data_type);

/// Copies the elements out of the file, or out of its external data. Errors name the tensor.
TENON_DECL Array to_array(const Tensor& tensor);

/// The same, but 4-bit elements stay two to a uint8, the first in its low half. The last axis is
/// halved; if it is odd, bytes span rows, so the array is flat.
TENON_DECL Array to_stored_array(const Tensor& tensor);

/// The dense form, which may take at most `max_bytes`.
TENON_DECL Array to_array(const SparseTensor& tensor, Index max_bytes = Index{1} << 32);

/// Shares the elements.
TENON_DECL Tensor to_tensor(std::string name, const Array& array);

} // namespace tenon::inline TENON_ABI::detail::proto

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/proto/tensor.ipp>
#endif
