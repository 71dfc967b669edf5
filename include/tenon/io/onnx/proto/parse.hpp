// From the bytes of an ONNX file to its messages. The elements of tensors are not touched.
#pragma once

#include <string>
#include <string_view>

#include <tenon/io/onnx/proto/messages.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// Errors name the file.
TENON_DECL Model read_model(const std::string& path);
TENON_DECL Tensor read_tensor(const std::string& path);

/// `bytes` must outlive the result, which cannot use external data.
TENON_DECL Model parse_model(std::string_view bytes);
TENON_DECL Tensor parse_tensor(std::string_view bytes);

} // namespace tenon::inline TENON_ABI::detail::proto

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/proto/parse.ipp>
#endif
