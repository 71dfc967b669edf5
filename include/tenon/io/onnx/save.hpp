// Saving any graph as an ONNX model, and getting the very same graph back.
#pragma once

#include <string>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::onnx {

/// Writes standard ONNX, with all that the graph's own file said about itself. Every weight needs a
/// value. Equal graphs give equal bytes, and the file appears whole or not at all, so `path` may be
/// the one that the graph was loaded from.
///
///     onnx::save("optimized.onnx", optimize(onnx::load("model.onnx")));
TENON_DECL void save(const std::string& path, const Graph& graph);

} // namespace tenon::inline TENON_ABI::onnx

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/save.ipp>
#endif
