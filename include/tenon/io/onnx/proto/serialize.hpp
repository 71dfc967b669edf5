// From ONNX messages to bytes. Equal messages give equal bytes.
#pragma once

#include <string>

#include <tenon/io/onnx/proto/messages.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// The largest message that protocol buffer libraries read.
inline constexpr Index max_message_bytes = (Index{1} << 31) - 1;

TENON_DECL std::string serialize(const Model& model);
TENON_DECL std::string serialize(const Tensor& tensor);

/// The file appears whole or not at all. A model of more than `max_bytes` has its large tensors
/// put in a file beside it. Such a file of the model that is replaced goes, unless another uses it.
TENON_DECL void write_model(const std::string& path, const Model& model,
                            Index max_bytes = max_message_bytes);

} // namespace tenon::inline TENON_ABI::detail::proto

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/proto/serialize.ipp>
#endif
