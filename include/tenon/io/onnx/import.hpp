// From an ONNX model to a `Graph`.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <tenon/io/onnx/proto/messages.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {
namespace onnx {

/// For `onnx::load`: `{.input_shapes = {{"x", {unknown, 3, 224, 224}}}}`.
struct LoadOptions {
  /// Shapes for inputs, by name, in place of those in the file, which they must fit. An extent may
  /// be `unknown`. Needed where the file gives no rank, or where a rank depends on a size.
  /// An input that has a default becomes a required one; saving gives it the default again.
  std::map<std::string, Ints, std::less<>> input_shapes = {};
  /// How many nodes the bodies of functions, branches and loops may expand to.
  Index max_expanded_nodes = 1'000'000;
  /// Takes inputs that have a default for ordinary initializers, which passes may fold away.
  bool freezes_defaults = false;
};

/// The model in the file, with its weights bound; external data is read from beside it. Errors name
/// the file, the node and the cause; all that is unsupported is listed at once.
///
///     const Graph graph = onnx::load("model.onnx", {.input_shapes = {{"x", {1, 3, 224, 224}}}});
TENON_DECL Graph load(const std::string& path, const LoadOptions& options = {});

} // namespace onnx

namespace detail {

inline constexpr Index newest_opset = 29;

struct ImportedModel {
  Graph graph;
  /// Whether a rank hangs on the run, so that fixed sizes may give a simpler graph.
  bool assumes_ranks = false;
  proto::ValueNodes values = {}; ///< at least those that the file says something about
};

TENON_DECL ImportedModel import_model(const proto::Model& model,
                                      const onnx::LoadOptions& options = {});

/// One line for each operator, attribute or type that `import_model` would refuse.
TENON_DECL std::vector<std::string> find_unsupported(const proto::Model& model);

/// The supported operators, as a Markdown table.
TENON_DECL std::string operator_table();

} // namespace detail
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/onnx/import.ipp>
#endif
