// From an ONNX model to a `Graph`.
#pragma once

#include <string>

#include <tenon/io/onnx/load_options.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::onnx {

/// The model in the file, with its weights bound; external data is read from beside it. Errors name
/// the file, the node and the cause; all that is unsupported is listed at once.
///
///     const Graph graph = onnx::load("model.onnx", {.input_shapes = {{"x", {1, 3, 224, 224}}}});
TENON_DECL Graph load(const std::string& path, const LoadOptions& options = {});

} // namespace tenon::inline TENON_ABI::onnx

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/import.ipp>
#endif
