// The arguments that subcommands share: which model, with which sizes, on which back end.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <tenon/exec/session/session.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/import.hpp>

#include "command.hpp"

namespace tool {

using Sizes = std::map<std::string, tenon::Index, std::less<>>;

struct ModelOptions {
  std::string path;
  std::vector<std::string> dimensions;
  std::vector<std::string> shapes = {};
  /// Whether inputs that have a default stay overridable, which only saving a model needs.
  bool keeps_defaults = false;
  bool freezes_defaults = false; ///< the user's word against that
  bool opens_defaults = false;   ///< loads as inputs those whose sizes the file leaves open
  std::string output = {};       ///< where the model will be saved
};

struct EngineOptions {
  int threads = 1;
  std::string backend = "auto";
  std::string jit_cache = {};
  std::string show_code = {};
  bool avoids_winograd = false;
  bool avoids_prepacking = false;
  int seed = 0;
};

/// Returns the MODEL argument.
Argument add_options(const Command& command, ModelOptions& options);
void add_options(const Command& command, EngineOptions& options);
void add_dimension_option(const Command& command, std::vector<std::string>& dimensions);
/// For a subcommand that saves the model: keeps defaults, unless the user says otherwise.
void add_defaults_option(const Command& command, ModelOptions& options);

/// Where the model says that its external data is.
std::set<std::string> data_locations(const tenon::detail::proto::Model& model);

/// The paths of the files that hold the external data of the model at `path`.
std::vector<std::string> data_files(const std::string& path,
                                    const tenon::detail::proto::Model& model);

/// Refuses an output that is one of those files.
void require_apart_from_weights(const ModelOptions& options,
                                const tenon::detail::proto::Model& model);

/// A model file with the sizes given by --dim and --shape.
class ModelFile {
public:
  explicit ModelFile(const ModelOptions& options);
  /// To be run: `file` is what `options` names, and its inputs in `given` lose their defaults.
  ModelFile(const ModelOptions& options, tenon::detail::proto::Model file,
            const std::set<std::string>& given);

  /// Whether the graph differs with the inputs' shapes, as when the file states none.
  bool depends_on_shapes() const { return depends_on_shapes_; }
  bool knows_input_shapes() const { return why_no_graph_.empty(); }

  /// Has at least the inputs, though without shapes unless `knows_input_shapes`.
  const tenon::Graph& interface() const { return graph_; }

  const tenon::detail::proto::Model& file() const { return file_; }
  tenon::Graph graph() const;
  tenon::Graph graph_for(tenon::Span<tenon::Array> inputs) const;
  /// The same without the sizes of --dim, and with none taken from the inputs that `may_change`.
  tenon::Graph graph_with_open_sizes(tenon::Span<tenon::Array> inputs,
                                     tenon::Span<bool> may_change) const;

private:
  void import_or_wait_for_shapes(const ModelOptions& options);
  void adopt(tenon::detail::ImportedModel imported, const Sizes& sizes,
             tenon::onnx::LoadOptions load);

  std::string path_;
  tenon::detail::proto::Model file_;
  tenon::Graph graph_;
  std::optional<tenon::Graph> without_dimensions_; ///< unless it depends on the inputs' shapes
  bool freezes_defaults_;
  bool depends_on_shapes_ = true;
  std::string why_no_graph_; ///< if there can be none until the inputs' shapes are known
};

inline tenon::Graph load_model(const ModelOptions& options) { return ModelFile(options).graph(); }

/// The model to be saved again, whose defaults may still be overridden, at any size that it allows.
tenon::Graph load_to_transform(ModelOptions options);

tenon::SessionOptions session_options(const EngineOptions& options);
tenon::Session make_session(tenon::Graph graph, const EngineOptions& options);

/// Runs `work`, naming the file in any error.
template <class Work> decltype(auto) about(const std::string& path, const Work& work) {
  return tenon::detail::with_context([&] { return path; }, work);
}

} // namespace tool
