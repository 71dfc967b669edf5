// The weights of an ONNX model, without its graph.
#pragma once

#include <string>

#include <tenon/core/weights.hpp>

namespace tenon::inline TENON_ABI::onnx {

/// The model's initializers by name, whatever operators it uses. Those that are part of the
/// computation, such as shapes, are listed in `constants`.
///
///     Model<net> model(onnx::load_weights("retrained.onnx"));
TENON_DECL Weights load_weights(const std::string& path);

} // namespace tenon::inline TENON_ABI::onnx

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/weights.ipp>
#endif
