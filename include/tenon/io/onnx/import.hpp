// From an ONNX model to a `Graph`.
#pragma once

#include <string>
#include <vector>

#include <tenon/io/onnx/load_options.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::onnx {

/// The model in the file, with its weights bound; external data is read from beside it. Errors name
/// the file, the node and the cause; all that is unsupported is listed at once.
///
///     const Graph graph = onnx::load("model.onnx", {.input_shapes = {{"x", {1, 3, 224, 224}}}});
TENON_DECL Graph load(const std::string& path, const LoadOptions& options = {});

/// The labels of a classifier's classes. An output that the file has as strings holds positions in
/// this list, and one that it has as maps has a column for each item. Without the name of an
/// output, it is the first that has labels. Empty if there are none.
///
///     const std::string name = onnx::class_labels(graph).at(outputs[0].get<std::size_t>(0));
TENON_DECL std::vector<std::string> class_labels(const Graph& graph, std::string_view output = {});

} // namespace tenon::inline TENON_ABI::onnx

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/import.ipp>
#endif
