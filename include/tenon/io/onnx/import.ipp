#pragma once

#include <tenon/io/onnx/annotations.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/import.hpp>
#include <tenon/io/onnx/import/ml/class_labels.hpp>
#include <tenon/io/onnx/import/survey.hpp>
#include <tenon/io/onnx/import/walk.hpp>
#include <tenon/io/onnx/import/weights/file_weights.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/save.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {
namespace importer {

/// Exporters write these for any size, so two axes that have one need not be equal.
inline bool names_no_size(std::string_view name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None";
}

inline Ints declared_shape(Graph& graph, const std::vector<proto::Dimension>& dimensions) {
  Ints shape;
  for (const proto::Dimension& dimension : dimensions) {
    if (dimension.value) shape.push_back(*dimension.value < 0 ? unknown : *dimension.value);
    else if (names_no_size(dimension.param)) shape.push_back(unknown);
    else shape.push_back(graph.symbol(dimension.param));
  }
  return shape;
}

/// Files give one name to sizes that need not be equal, so no two axes of the inputs share a
/// symbol.
inline Ints with_symbols_of_its_own(const Graph& graph, Ints shape) {
  Ints taken;
  for (const NodeId id : graph.inputs()) taken.append(graph[id].shape);
  for (Index& extent : shape) {
    if (!is_symbolic(extent) || extent == unknown) continue;
    Index uses = 0;
    for (const Index other : taken) uses += with_uses(other, 1) == extent ? 1 : 0;
    extent = use_of_name(extent, uses);
    taken.push_back(extent);
  }
  return shape;
}

inline Var declare_input(Graph& graph, const proto::ValueInfo& input,
                         const onnx::LoadOptions& options) {
  if (input.type.elem_type == 0) fail("input '", input.name, "' has no type");
  const DType dtype = proto::to_dtype(input.type.elem_type);
  const auto given = options.input_shapes.find(input.name);
  const bool is_given = given != options.input_shapes.end();
  if (!input.type.shape) {
    if (is_given) return graph.input(input.name, dtype, given->second);
    fail(ErrorKind::bad_input, "input '", input.name,
         "' has no shape in the file, so it must be given one");
  }
  Ints shape = with_symbols_of_its_own(graph, declared_shape(graph, *input.type.shape));
  if (is_given && !may_equal(given->second, shape))
    fail(ErrorKind::bad_input, "input '", input.name, "' is ", describe(dtype, given->second),
         ", but the model needs ", type_text(graph, {.dtype = dtype, .shape = shape}));
  for (Index axis = 0; is_given && axis < shape.size(); ++axis)
    shape[axis] = more_exact(shape[axis], given->second[axis]);
  return graph.input(input.name, dtype, shape);
}

inline void declare_inputs(const proto::Graph& source, Scope& scope,
                           const onnx::LoadOptions& options) {
  for (const proto::ValueInfo* input : required_inputs(source))
    scope.define(input->name, as_four_bit(declare_input(scope.graph(), *input, options),
                                          proto::has_four_bits(input->type.elem_type)));
  for (const auto& given : options.input_shapes)
    if (!scope.defines(given.first))
      fail(ErrorKind::bad_input, "the model has no input '", given.first, "'");
}

inline void declare_output(Graph& graph, const proto::ValueInfo& output, Var value) {
  const Index data_type = output.type.elem_type;
  if (data_type != 0 && proto::to_dtype(data_type) != value.dtype())
    fail("it is declared as ", proto::data_type_name(data_type), ", but is ",
         operands_text({value}));
  Ints declared;
  if (output.type.shape) declared = declared_shape(graph, *output.type.shape);
  const bool says_more = may_equal(declared, value.shape()) && value.shape() != declared.span();
  graph.output(output.name, value, says_more ? declared.span() : IntSpan());
}

/// Drops the nodes that the outputs do not need. Unused weights stay, as the file has them.
/// `values` follow their nodes.
inline Graph tidied(const Importer& importer, proto::ValueNodes& values) {
  Graph graph = importer.root.empty_like();
  Copier copier(importer.root, graph);
  copier.copy_inputs();
  const Ints uses = count_uses(importer.root);
  for (const NodeId id : importer.root.params())
    if (uses[id] != 0 || !importer.incidental_params.contains(id)) copier.copy(id);
  copier.copy_needed();
  copier.copy_outputs();
  std::erase_if(values, [&](const auto& entry) { return !copier.has(entry.second); });
  for (auto& entry : values) entry.second = copier[entry.second].id();
  return graph;
}

inline void refuse_unsupported(const proto::Model& model) {
  std::string list;
  for (const std::string& line : Survey(model).lines()) list += join("\n  ", line);
  if (!list.empty())
    fail(ErrorKind::unsupported, "the model uses what Tenon does not support:", list);
}

inline ImportedModel import_nodes(const proto::Model& model, const onnx::LoadOptions& options,
                                  const Vec<Text>& overridable) {
  const FileWeights weights(model);
  Walk walk(model, options.max_expanded_nodes);
  walk.root.overridable = overridable;
  for (const proto::KeyValue& property : model.metadata)
    if (!is_reserved_key(property.key))
      walk.root.metadata.push_back({property.key, property.value});
  Closure closure(walk.root);
  const Context context{.opsets = &model.opsets};
  Scope scope(walk, closure, context);
  declare_inputs(model.graph, scope, options);
  const Vec<Value> values = walk.import_body(weights.graph(), scope);
  const Value* value = values.begin();
  for (const proto::ValueInfo& output : model.graph.outputs)
    with_context([&] { return join("output '", output.name, "'"); },
                 [&] { declare_output(walk.root, output, (value++)->tensor()); });
  check_sparse_weights(walk.root);
  proto::ValueNodes described;
  for (const std::string& name : annotating::described_values(model))
    if (scope.defines(name) && scope.find(name).kind == Value::Kind::tensor)
      described.emplace(name, scope.find(name).tensor().id());
  Graph graph = tidied(walk, described);
  weights.annotate(graph, [&](std::string_view name) {
    return walk.incidental_params.contains(walk.root.find(name));
  });
  return {std::move(graph), walk.assumes_ranks, std::move(described)};
}

/// Ranks are fixed at load, so a default that decides one has to be taken as a constant.
inline ImportedModel import_with_defaults(const proto::Model& model,
                                          const onnx::LoadOptions& options,
                                          const Vec<Text>& defaults) {
  const auto import_with = [&](const Vec<Text>& overridable) {
    std::optional<ImportedModel> imported;
    is_accepted([&] { imported = import_nodes(model, options, overridable); });
    return imported;
  };
  std::optional<ImportedModel> open = import_with(defaults);
  if (open && !open->assumes_ranks) return *std::move(open);
  ImportedModel best = import_nodes(model, options, {});
  if (open && best.assumes_ranks) return *std::move(open);

  // Those that are weights anyway decided nothing. Each of the others costs one more import.
  constexpr int most_attempts = 16;
  Vec<Text> doubtful;
  for (const Text& name : defaults)
    (best.graph.find(name) == no_node ? doubtful : best.graph.overridable).push_back(name);
  for (const Text& name : doubtful.span().first(lesser<Index>(doubtful.size(), most_attempts))) {
    Vec<Text> more = best.graph.overridable;
    more.push_back(name);
    open = import_with(more);
    if (open && open->assumes_ranks == best.assumes_ranks) best = *std::move(open);
  }
  return best;
}

inline ImportedModel import_computation(const proto::Model& model,
                                        const onnx::LoadOptions& options) {
  Vec<Text> defaults;
  for (const proto::ValueInfo* input : inputs_with_defaults(model)) defaults.push_back(input->name);
  proto::ValueNodes values;
  std::optional<Graph> saved = restore_saved(model, &values);
  if (saved) check_sparse_weights(*saved);
  // The listing has every default as a weight, where freezing makes literals of some.
  if (saved && options.input_shapes.empty() && (defaults.empty() || !options.freezes_defaults)) {
    saved->overridable = defaults;
    return {*std::move(saved), false, std::move(values)};
  }
  saved.reset();
  refuse_unsupported(model);
  if (model.graph.outputs.empty()) fail("the model has no outputs");
  if (defaults.empty() || options.freezes_defaults) return import_nodes(model, options, {});
  return import_with_defaults(model, options, defaults);
}

} // namespace importer

TENON_DECL std::vector<std::string> find_unsupported(const proto::Model& model) {
  const std::optional<proto::Model> numeric = importer::ml::LabelRewriter::rewrite(model);
  return importer::Survey(numeric ? *numeric : model).lines();
}

TENON_DECL ImportedModel import_model(const proto::Model& file, const onnx::LoadOptions& options) {
  const std::optional<proto::Model> numeric = importer::ml::LabelRewriter::rewrite(file);
  const proto::Model& model = numeric ? *numeric : file;
  const auto is_shaped = [&](const std::string& name) {
    return options.input_shapes.contains(name);
  };
  std::optional<proto::Model> opened;
  for (const proto::ValueInfo* input : inputs_with_defaults(model))
    if (!opened && is_shaped(input->name)) drop_defaults(opened.emplace(model).graph, is_shaped);
  ImportedModel imported = importer::import_computation(opened ? *opened : model, options);
  imported.graph.annotations = collect_annotations(model, imported.graph, imported.values);
  return imported;
}

TENON_DECL std::string operator_table() {
  std::string table = "| Operator | From opset | Attributes |\n|---|---|---|\n";
  for (const auto& [name, entry] : importer::all_entries())
    table += join("| ", name, " | ", entry->since, " | ", entry->attributes, " |\n");
  return table;
}

} // namespace detail

TENON_DECL Graph onnx::load(const std::string& path, const LoadOptions& options) {
  const detail::proto::Model model = detail::proto::read_model(path);
  return detail::with_context([&] { return path; },
                              [&] { return detail::import_model(model, options).graph; });
}

TENON_DECL std::vector<std::string> onnx::class_labels(const Graph& graph,
                                                       std::string_view output) {
  for (const Graph::Output& each : graph.outputs()) {
    if (!output.empty() && each.name.view() != output) continue;
    const std::string key = detail::importer::ml::labels_key(each.name);
    for (const Graph::Property& property : graph.metadata) {
      if (property.key.view() != key) continue;
      std::vector<std::string> labels;
      detail::Scanner in(property.value);
      detail::with_context([&] { return detail::join("the metadata '", key, "'"); },
                           [&] { in.list("[", "]", [&] { labels.push_back(in.string()); }); });
      return labels;
    }
  }
  return {};
}

} // namespace tenon::inline TENON_ABI
