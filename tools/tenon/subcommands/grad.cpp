// `tenon grad`: saves a model with its gradients as further outputs.
#include <iostream>
#include <set>
#include <sstream>

#include <tenon/grad.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ir/note_table.hpp>

#include "../format.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct GradOptions {
  ModelOptions model;
  std::vector<std::string> lists;
  bool has_cotangent = false;
};

std::vector<std::string> split_names(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    std::istringstream parts(list + ',');
    for (std::string name; std::getline(parts, name, ',');) {
      if (name.empty()) throw UsageError("--wrt has an empty name");
      names.push_back(name);
    }
  }
  return names;
}

/// The file's initializers, which are not quite the graph's weights: large Constant nodes become
/// weights too, and an initializer that only sets sizes, as Resize's scales do, ceases to be one.
void append_initializers(const proto::Graph& file, Graph& graph, std::vector<std::string>& names) {
  for (const proto::Tensor& initializer : file.initializers) {
    if (lacks_dtype(initializer)) continue;
    if (graph.find(initializer.name) == no_node)
      graph.param(initializer.name, proto::to_array(initializer));
    if (is_floating(graph[graph.find(initializer.name)].dtype)) names.push_back(initializer.name);
  }
  for (const proto::SparseTensor& initializer : file.sparse_initializers)
    if (fault_in_name(graph, initializer.values.name).empty())
      names.push_back(initializer.values.name);
}

/// The gradient by an initializer counts all its uses, so what the import parted is joined again.
Graph with_initializers_whole(const proto::Graph& file, const Graph& graph) {
  const WeightNotes notes(graph.weight_notes());
  std::set<std::string_view> stored;
  for (const proto::Tensor& initializer : file.initializers) stored.insert(initializer.name);
  Graph joined = graph.empty_like();
  Copier copier(graph, joined);
  copier.copy_inputs();
  for (const NodeId id : graph.params()) {
    const std::string* const equal = notes.find(note::twin, graph[id].name);
    const bool was_parted = equal != nullptr && !stored.contains(graph[id].name);
    const NodeId first = was_parted ? joined.find(*equal) : no_node;
    if (first == no_node) copier.copy(id);
    else copier.bind(id, {joined, first});
  }
  copier.copy_needed();
  copier.copy_outputs();
  return joined;
}

ExitStatus differentiate_model(const GradOptions& options) {
  const std::vector<std::string> listed = split_names(options.lists);
  const ModelFile model(options.model);
  Graph graph = with_initializers_whole(model.file().graph, model.graph());
  const Graph result = about(options.model.path, [&] {
    std::vector<std::string> names;
    for (const std::string& name : listed) {
      if (name == "@params") append_initializers(model.file().graph, graph, names);
      else names.push_back(name);
    }
    const std::vector<std::string_view> views(names.begin(), names.end());
    return options.has_cotangent ? vjp(graph, views) : grad(graph, views);
  });
  onnx::save(options.model.output, result);

  const Index added = result.outputs().size() - graph.outputs().size();
  std::cout << options.model.output << ": the model's outputs, then " << added
            << (added == 1 ? " gradient" : " gradients") << " of '"
            << printable(graph.outputs()[0].name) << "'\n";
  return done;
}

} // namespace

void define_grad(const Command& tenon) {
  const Command command =
      tenon.subcommand("grad", "Adds the gradients of the first output's sum, and saves as ONNX");
  GradOptions& options = command.runs(differentiate_model);
  add_options(command, options.model);
  command.add("-o,--output", "OUT.onnx", options.model.output, "Where to save").required();
  command
      .add("--wrt", "NAME,...", options.lists,
           "Inputs and initializers; @inputs and @params stand for all floating-point ones")
      .required();
  add_defaults_option(command, options.model);
  command.flag("--cotangent", options.has_cotangent,
               "Weights that output by one more input, the last");
}

} // namespace tool
