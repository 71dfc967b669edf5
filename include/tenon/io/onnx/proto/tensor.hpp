// Between ONNX tensors and arrays.
#pragma once

#include <optional>
#include <string>

#include <tenon/io/onnx/proto/messages.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// Empty for strings, complex numbers, and floats or integers narrower than Tenon's.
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

/// The dense form, which may take at most `max_bytes`.
TENON_DECL Array to_array(const SparseTensor& tensor, Index max_bytes = Index{1} << 32);

/// Shares the elements.
TENON_DECL Tensor to_tensor(std::string name, const Array& array);

} // namespace tenon::inline TENON_ABI::detail::proto

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/proto/tensor.ipp>
#endif
