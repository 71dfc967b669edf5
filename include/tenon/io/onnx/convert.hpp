// Between ONNX's messages and graphs. Only the library and its tools need the messages, so these
// are kept out of what a user's program parses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tenon/io/onnx/load_options.hpp>
#include <tenon/io/onnx/proto/messages.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr Index newest_opset = 29;

struct ImportedModel {
  Graph graph;
  /// Whether a rank hangs on the run, so that fixed sizes may give a simpler graph.
  bool assumes_ranks = false;
  proto::ValueNodes values = {}; ///< at least those that the file says something about
};

TENON_DECL ImportedModel import_model(const proto::Model& file,
                                      const onnx::LoadOptions& options = {});

/// One line for each operator, attribute or type that `import_model` would refuse.
TENON_DECL std::vector<std::string> find_unsupported(const proto::Model& model);

/// The supported operators, as a Markdown table.
TENON_DECL std::string operator_table();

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

} // namespace tenon::inline TENON_ABI::detail
