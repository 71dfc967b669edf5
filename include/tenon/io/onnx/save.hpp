// Saving any graph as an ONNX model, and getting the very same graph back.
#pragma once

#include <optional>
#include <string>

#include <tenon/io/onnx/proto/messages.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

namespace onnx {

/// Writes standard ONNX, with all that the graph's own file said about itself. Every weight needs a
/// value. Equal graphs give equal bytes, and the file appears whole or not at all, so `path` may be
/// the one that the graph was loaded from.
///
///     onnx::save("optimized.onnx", optimize(onnx::load("model.onnx")));
TENON_DECL void save(const std::string& path, const Graph& graph);

} // namespace onnx

namespace detail {

/// Raised when older versions of Tenon would misread what is saved.
inline constexpr Index saved_format_version = 1;

/// The metadata that saving adds, which is no part of a graph's own.
inline constexpr std::string_view saved_version_key = "tenon.format_version";
inline constexpr std::string_view saved_listing_key = "tenon.graph";

inline bool is_reserved_key(std::string_view key) {
  return key == saved_version_key || key == saved_listing_key;
}

/// The result may point into `graph`.
TENON_DECL proto::Model export_model(const Graph& graph);

/// The graph that `model` was saved from. Empty if Tenon did not save it or its nodes have been
/// edited since; it is then imported as any other model is. A newer format is refused.
/// `values` receives the node that each of the file's values is.
TENON_DECL std::optional<Graph> restore_saved(const proto::Model& model,
                                              proto::ValueNodes* values = nullptr);

} // namespace detail
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/save.ipp>
#endif
