#pragma once

#include <tenon/io/onnx/annotations.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/export/graph.hpp>
#include <tenon/io/onnx/export/listing.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {
namespace exporting {

inline const std::string* find_metadata(const proto::Model& model, std::string_view key) {
  for (const proto::KeyValue& entry : model.metadata)
    if (entry.key == key) return &entry.value;
  return nullptr;
}

inline void require_known_format(const std::string& stated) {
  const bool is_number = !stated.empty() && stated.size() < 19 &&
                         stated.find_first_not_of("0123456789") == std::string::npos;
  if (!is_number) fail("the format version '", stated, "' is not a number");
  if (Scanner(stated).integer() > saved_format_version)
    fail(ErrorKind::unsupported, "it was saved by a newer Tenon, in format version ", stated,
         "; Tenon ", version, " reads up to version ", saved_format_version);
}

/// ONNX Runtime has no random operators or RoiAlign of opset 22, which only added bfloat16 to 21.
inline Index stated_opset(const proto::Graph& graph) {
  constexpr Index earlier_opset = 21;
  bool needs_it = false;
  for_each_node(graph, [&](const proto::Node& node) {
    needs_it = needs_it || node.op_type.starts_with("Random") || node.op_type == "RoiAlign";
  });
  return needs_it ? earlier_opset : opset;
}

inline proto::Model export_computation(const Graph& graph, Vec<std::string>& names) {
  proto::Model model;
  model.graph = with_pairs_joined(graph, names, GraphWriter::write);
  import_ml_domain_if_used(model);
  model.opsets.push_back({"", stated_opset(model.graph)});
  define_sparse_function_if_used(model);
  for (proto::Function& function : model.functions) function.opsets = {model.opsets[0]};
  return model;
}

/// All that decides what a model computes, but for the values of its first initializers, the
/// weights.
inline std::string computation_bytes(const proto::Model& model, std::size_t weights) {
  proto::Model bare;
  bare.opsets = model.opsets;
  std::erase_if(bare.opsets,
                [](const proto::Opset& stated) { return stated.domain == proto::training_domain; });
  bare.functions = model.functions;
  bare.graph.nodes = model.graph.nodes;
  for (const proto::ValueInfo* input : required_inputs(model.graph))
    bare.graph.inputs.push_back(*input);
  bare.graph.outputs = model.graph.outputs;
  bare.graph.sparse_initializers = model.graph.sparse_initializers;
  importer::Names listed;
  for (const proto::Node& node : model.graph.nodes)
    for (const std::string_view name : importer::names_read_by(node)) listed.push_back(name);
  for (const proto::ValueInfo& output : model.graph.outputs) listed.emplace_back(output.name);
  const std::unordered_set<std::string_view> read(listed.begin(), listed.end());
  for (const proto::Tensor& tensor : model.graph.initializers) {
    if (bare.metadata.size() < weights) bare.metadata.push_back({tensor.name, {}});
    else if (read.contains(tensor.name)) bare.graph.initializers.push_back(tensor);
  }
  remove_annotations(bare.graph);
  return serialize(bare);
}

/// Saving gives documented values their old names, so a file may differ from `written` in those.
inline proto::Renaming names_in_file(const proto::Graph& written, const proto::Graph& file) {
  proto::Renaming renaming;
  for (std::size_t i = 0; i < std::min(written.nodes.size(), file.nodes.size()); ++i) {
    const Names& ours = written.nodes[i].outputs;
    const Names& theirs = file.nodes[i].outputs;
    for (std::size_t k = 0; k < std::min(ours.size(), theirs.size()); ++k)
      if (ours[k] != theirs[k]) renaming.emplace(ours[k], theirs[k]);
  }
  for (const proto::ValueInfo& output : written.outputs) renaming.erase(output.name);
  return renaming;
}

/// Other tools keep metadata while they change nodes, so the listing counts only if saving its
/// graph gives exactly the nodes that the file has.
inline std::optional<Graph> read_if_current(const std::string& listing, const proto::Model& model,
                                            proto::ValueNodes* values) {
  std::optional<Graph> current;
  is_accepted([&] {
    ListingReader reader(listing, model.graph.initializers);
    Graph graph = reader.read();
    const std::size_t weights = reader.params_read();
    Vec<std::string> names;
    proto::Model written = export_computation(graph, names);
    const proto::Renaming renaming = names_in_file(written.graph, model.graph);
    rename_values(written.graph, renaming);
    if (computation_bytes(written, weights) != computation_bytes(model, weights)) return;
    for (NodeId id = 0; values != nullptr && id < graph.size(); ++id) {
      const auto renamed = renaming.find(names[id]);
      values->emplace(renamed == renaming.end() ? names[id] : renamed->second, id);
    }
    current = std::move(graph);
  });
  return current;
}

} // namespace exporting

TENON_DECL proto::Model export_model(const Graph& graph) {
  Vec<std::string> names;
  proto::Model model = exporting::export_computation(graph, names);
  restore_annotations(graph, names, model);
  model.ir_version = 10;
  model.producer_name = proto::own_producer;
  model.producer_version = version;
  for (const Graph::Property& property : graph.metadata)
    if (!is_reserved_key(property.key))
      model.metadata.push_back({join(property.key), join(property.value)});
  model.metadata.push_back({join(saved_version_key), join(saved_format_version)});
  model.metadata.push_back({join(saved_listing_key), exporting::list_graph(graph)});
  return model;
}

TENON_DECL std::optional<Graph> restore_saved(const proto::Model& model,
                                              proto::ValueNodes* values) {
  const std::string* const stated = exporting::find_metadata(model, saved_version_key);
  const std::string* const listing = exporting::find_metadata(model, saved_listing_key);
  if (stated != nullptr) exporting::require_known_format(*stated);
  if (stated == nullptr || listing == nullptr) return std::nullopt;

  std::optional<Graph> graph = exporting::read_if_current(*listing, model, values);
  for (const proto::KeyValue& entry : model.metadata)
    if (graph && !is_reserved_key(entry.key)) graph->metadata.push_back({entry.key, entry.value});
  return graph;
}

} // namespace detail

TENON_DECL void onnx::save(const std::string& path, const Graph& graph) {
  const auto name = [&] { return path; };
  write_model(path, detail::with_context(name, [&] {
                return detail::export_model(detail::with_state_last(graph));
              }));
}

} // namespace tenon::inline TENON_ABI
