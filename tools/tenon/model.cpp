#include "model.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <set>

#include <tenon/exec/session/shape_branches.hpp>
#include <tenon/io/companion.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/import.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/state.hpp>

#include "format.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

/// Splits NAME=N,N,... at its last `=`; the name is empty if it is malformed.
std::pair<std::string, Ints> parse_assignment(const std::string& argument) {
  const std::size_t equals = argument.rfind('=');
  if (equals == std::string::npos) return {};
  Ints sizes;
  const char* const last = argument.data() + argument.size();
  for (const char* next = argument.data() + equals + 1; next != last;) {
    if (!sizes.empty() && *next++ != ',') return {};
    Index size = -1;
    next = std::from_chars(next, last, size).ptr;
    if (size < 0) return {};
    sizes.push_back(size);
  }
  return {argument.substr(0, equals), sizes};
}

Sizes parse_dimensions(const std::vector<std::string>& arguments) {
  Sizes sizes;
  for (const std::string& argument : arguments) {
    const auto [name, size] = parse_assignment(argument);
    if (name.empty() || size.size() != 1)
      throw UsageError(join("--dim takes NAME=N with a whole number N, not '", argument, "'"));
    if (sizes.emplace(name, size[0]).first->second != size[0])
      throw UsageError(join("--dim gives '", name, "' two sizes"));
  }
  return sizes;
}

onnx::LoadOptions parse_shapes(const std::vector<std::string>& arguments) {
  onnx::LoadOptions options;
  for (const std::string& argument : arguments) {
    const auto [name, shape] = parse_assignment(argument);
    if (name.empty()) throw UsageError(join("--shape takes NAME=N,N,..., not '", argument, "'"));
    options.input_shapes[name] = shape;
  }
  return options;
}

/// Such an input may be a shape or a list of axes, whose length decides a rank.
bool is_open_list(const proto::ValueInfo& input) {
  const std::optional<DType> dtype = proto::find_dtype(input.type.elem_type);
  return dtype && is_integer(*dtype) && input.type.shape && input.type.shape->size() == 1 &&
         input.type.shape->front().value.value_or(-1) < 0;
}

/// As a weight has fixed sizes, a default whose input has open ones must be loaded as an input.
void open_defaults(const proto::Model& file, onnx::LoadOptions& load) {
  std::map<std::string_view, const proto::Tensor*> values;
  for (const proto::Tensor& tensor : file.graph.initializers)
    if (!lacks_dtype(tensor)) values.emplace(tensor.name, &tensor);
  const auto is_open = [](const proto::Dimension& axis) { return axis.value.value_or(-1) < 0; };
  for (const proto::ValueInfo* input : inputs_with_defaults(file)) {
    const auto value = values.find(input->name);
    const auto& shape = input->type.shape;
    if (value != values.end() && !is_open_list(*input) && shape &&
        std::ranges::any_of(*shape, is_open))
      load.input_shapes.emplace(input->name, Ints::filled(value->second->dims.size(), unknown));
  }
}

/// What --dim calls an open size of an input: its symbol, or without one, INPUT:AXIS.
std::string dimension_name(const Graph& graph, const Node& input, Index axis) {
  const std::string_view symbol = graph.symbol_name(input.shape[axis]);
  return symbol.empty() ? join(input.name, ':', axis) : std::string(symbol);
}

void require_known(const Graph& graph, const Sizes& sizes) {
  std::set<std::string> known;
  for (const NodeId id : graph.inputs())
    for (Index axis = 0; axis < graph[id].rank(); ++axis)
      if (is_symbolic(graph[id].shape[axis])) known.insert(dimension_name(graph, graph[id], axis));
  std::string names;
  for (const std::string& name : known) names += join(names.empty() ? "'" : ", '", name, "'");
  for (const auto& [name, size] : sizes)
    if (!known.contains(name))
      fail(ErrorKind::bad_input, "there is no dimension '", name, "'; ",
           known.empty() ? "all sizes are fixed" : "the open ones are ", names);
}

Index fixed_size(const Sizes& sizes, std::string_view name, Index otherwise) {
  const auto found = sizes.find(name);
  return found == sizes.end() ? otherwise : found->second;
}

Graph with_dimensions(const Graph& graph, const Sizes& sizes) {
  require_known(graph, sizes);
  Graph fixed = graph.empty_like();
  Copier copier(graph, fixed);
  for (const NodeId id : graph.inputs()) {
    const Node& input = graph[id];
    Ints shape = input.shape;
    for (Index axis = 0; axis < shape.size(); ++axis)
      if (is_symbolic(shape[axis]))
        shape[axis] = fixed_size(sizes, dimension_name(graph, input, axis), shape[axis]);
    copier.bind(id, fixed.input(input.name, input.dtype, shape));
  }
  for (const NodeId id : graph.params()) copier.copy(id);
  copier.for_each_needed([&](NodeId id) {
    with_context([&] { return describe(graph[id]); }, [&] { copier.copy(id); });
  });
  for (const Graph::Output& output : graph.outputs()) {
    Ints declared = copier[output.id]->is_static() ? IntSpan() : output.declared_shape.span();
    for (Index& extent : declared) extent = fixed_size(sizes, graph.symbol_name(extent), extent);
    fixed.output(output.name, copier[output.id], declared);
  }
  return with_shape_branches_written_out(std::move(fixed));
}

} // namespace

std::set<std::string> data_locations(const proto::Model& model) {
  std::set<std::string> locations;
  for_each_tensor(model, [&](const proto::Tensor& tensor) {
    for (const proto::KeyValue& entry : tensor.external_data)
      if (tensor.is_external && entry.key == "location") locations.insert(entry.value);
  });
  return locations;
}

std::vector<std::string> data_files(const std::string& path, const proto::Model& model) {
  std::vector<std::string> paths;
  for (const std::string& location : data_locations(model)) {
    std::string file = folder_of(path) + location;
    // A model that is a link may have its data beside the file that it leads to.
    if (resolved_path(file).empty())
      is_accepted([&] { file = companion_path(path, location, "its external data"); });
    paths.push_back(file);
  }
  return paths;
}

void require_apart_from_weights(const ModelOptions& options, const proto::Model& model) {
  std::error_code absent;
  for (const std::string& file : data_files(options.path, model))
    if (std::filesystem::equivalent(file, options.output, absent))
      fail(ErrorKind::bad_input, options.output, ": this holds the weights of ", options.path,
           ", so it cannot be the output");
}

ModelFile::ModelFile(const ModelOptions& options)
    : path_(options.path), file_(proto::read_model(path_)),
      freezes_defaults_(!options.keeps_defaults || options.freezes_defaults) {
  require_apart_from_weights(options, file_);
  about(path_, [&] { import_or_wait_for_shapes(options); });
}

ModelFile::ModelFile(const ModelOptions& options, proto::Model file,
                     const std::set<std::string>& given)
    : path_(options.path), file_(std::move(file)),
      freezes_defaults_(!options.keeps_defaults || options.freezes_defaults) {
  drop_defaults(file_.graph, [&](const std::string& name) { return given.contains(name); });
  about(path_, [&] { import_or_wait_for_shapes(options); });
}

void ModelFile::import_or_wait_for_shapes(const ModelOptions& options) {
  const Sizes sizes = parse_dimensions(options.dimensions);
  onnx::LoadOptions load = parse_shapes(options.shapes);
  load.freezes_defaults = freezes_defaults_;
  if (options.opens_defaults && !freezes_defaults_) open_defaults(file_, load);
  const std::vector<const proto::ValueInfo*> inputs = required_inputs(file_.graph);
  std::string shapeless;
  bool has_open_list = false;
  for (const proto::ValueInfo* input : inputs) {
    if (load.input_shapes.contains(input->name)) continue;
    if (!input->type.shape) shapeless += join(shapeless.empty() ? "'" : ", '", input->name, "'");
    has_open_list = has_open_list || is_open_list(*input);
  }
  std::optional<ImportedModel> imported;
  try {
    imported = import_model(file_, load);
  } catch (const Error& error) {
    if (is_interruption(error)) throw;
    if ((shapeless.empty() && !has_open_list) || !find_unsupported(file_).empty()) throw;
    why_no_graph_ = shapeless.empty() ? error.what()
                                      : join("the file states no shape for input ", shapeless,
                                             "; give one as in --shape NAME=1,3,224,224");
  }
  if (imported) return adopt(*std::move(imported), sizes, load);
  for (const proto::ValueInfo* input : inputs)
    graph_.input(input->name, proto::to_dtype(input->type.elem_type), {});
}

void ModelFile::adopt(ImportedModel imported, const Sizes& sizes, onnx::LoadOptions load) {
  if (!imported.assumes_ranks) without_dimensions_ = imported.graph;
  if (!sizes.empty()) imported.graph = with_dimensions(imported.graph, sizes);
  if (!sizes.empty() && imported.assumes_ranks) {
    for (const NodeId id : imported.graph.inputs())
      load.input_shapes[join(imported.graph[id].name)] = imported.graph[id].shape;
    imported = import_model(file_, load);
  }
  graph_ = with_state_last(std::move(imported.graph));
  depends_on_shapes_ = imported.assumes_ranks;
}

Graph ModelFile::graph() const {
  if (!knows_input_shapes()) fail(ErrorKind::bad_input, path_, ": ", why_no_graph_);
  return graph_;
}

Graph ModelFile::graph_for(Span<Array> inputs) const {
  if (!depends_on_shapes_) return graph_;
  return graph_with_open_sizes(inputs, Vec<bool>::filled(inputs.size(), false));
}

Graph ModelFile::graph_with_open_sizes(Span<Array> inputs, Span<bool> may_change) const {
  if (without_dimensions_) return with_state_last(*without_dimensions_);
  onnx::LoadOptions load{.freezes_defaults = freezes_defaults_};
  for (Index i = 0; i < lesser(inputs.size(), graph_.inputs().size()); ++i)
    load.input_shapes[join(graph_[graph_.inputs()[i]].name)] =
        may_change[i] ? Ints::filled(inputs[i].rank(), unknown) : Ints(inputs[i].shape());
  return about(path_, [&] { return with_state_last(import_model(file_, load).graph); });
}

Graph load_to_transform(ModelOptions options) {
  std::optional<ModelFile> model;
  // An operator may need the sizes that the default has.
  options.opens_defaults = true;
  const bool is_loaded = is_accepted([&] { model.emplace(options); });
  if (!is_loaded || (model && !model->knows_input_shapes())) model.reset();
  options.opens_defaults = false;
  if (!model) model.emplace(options);
  Graph graph = model->graph();
  for (const proto::ValueInfo* input : inputs_with_defaults(model->file()))
    if (!options.freezes_defaults && graph.find(input->name) == no_node)
      std::cerr << "tenon: note: input '" << printable(input->name)
                << "' decides a rank or has a type that Tenon lacks, so its default is fixed\n";
  return graph;
}

} // namespace tool
