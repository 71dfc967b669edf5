// `Graph`, and loading and saving one.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/state.hpp>
#include <tenon/ir/stream_layout.hpp>

#include "parts.hpp"

namespace binding {

using namespace tenon;
using namespace tenon::detail;
using namespace nb::literals;

std::string path_of(nb::handle path) {
  const auto encoded = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
  const std::string text(encoded.c_str(), encoded.size());
  if (text.find('\0') != std::string::npos) fail(ErrorKind::bad_input, "a path holds a null byte");
  return text;
}

proto::Model read_model(nb::handle source) {
  if (!nb::isinstance<nb::bytes>(source)) return proto::read_model(path_of(source));
  const auto bytes = nb::borrow<nb::bytes>(source);
  return proto::parse_model({bytes.c_str(), bytes.size()});
}

tool::ModelOptions model_options(nb::handle source, const Sizes& sizes, const Shapes& shapes) {
  tool::ModelOptions options{nb::isinstance<nb::bytes>(source) ? "the model" : path_of(source), {}};
  for (const auto& [name, size] : sizes) options.dimensions.push_back(join(name, '=', size));
  for (const auto& [name, shape] : shapes) {
    std::string& text = options.shapes.emplace_back(name + '=');
    for (const Index extent : shape) text += join(text.ends_with('=') ? "" : ",", extent);
  }
  return options;
}

namespace {

Graph load(nb::handle source, const Sizes& sizes, const Shapes& shapes, bool freezes_defaults) {
  tool::ModelOptions options = model_options(source, sizes, shapes);
  options.keeps_defaults = !freezes_defaults;
  proto::Model file = read_model(source);
  const nb::gil_scoped_release unlocked;
  return tool::ModelFile(options, std::move(file), {}).graph();
}

std::vector<std::string> input_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : graph.inputs()) names.emplace_back(graph[id].name);
  return names;
}

std::vector<std::string> output_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Graph::Output& output : graph.outputs()) names.emplace_back(output.name.view());
  return names;
}

std::vector<Index> delays_of(const Graph& graph) {
  const Ints delays = stream_layout(graph).delays;
  return {delays.begin(), delays.end()};
}

nb::dict weights_of(const Graph& graph) {
  Weights weights;
  for (const NodeId id : graph.params()) weights.emplace(graph[id].name, graph.value_of(graph[id]));
  return to_python(weights);
}

Graph with_weights(Graph graph, nb::handle weights) {
  graph.set_weights(to_weights(weights));
  return graph;
}

} // namespace

Graph graph_of(nb::handle model) {
  return nb::isinstance<Graph>(model) ? nb::cast<Graph>(model) : load(model, {}, {}, false);
}

nb::dict feed_of(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys"))
    throw nb::type_error("inputs must be a dict of arrays by name");
  nb::dict feed;
  feed.update(mapping);
  return feed;
}

Vec<Array> ordered_inputs(const Graph& graph, const nb::dict& feed, Loans& loans) {
  Vec<Array> inputs = Vec<Array>::filled(graph.inputs().size(), {});
  for (const auto [key, value] : feed) {
    const auto name = nb::cast<std::string>(nb::str(key));
    const NodeId id = graph.find(name);
    if (id == no_node || !graph[id].is(ops::input)) {
      std::string known;
      for (const std::string& input : input_names(graph))
        known += join(known.empty() ? "; it has '" : ", '", input, "'");
      fail(ErrorKind::bad_input, "the model has no input '", name, "'", known);
    }
    inputs[graph[id].payload] = loans.borrow(value, name, graph[id].dtype);
  }
  if (inputs.empty() || inputs.back().has_value()) return inputs;
  const Index ordinary = inputs.size() - state_count(graph);
  while (inputs.size() > ordinary && !inputs.back().has_value()) inputs.pop_back();
  return inputs;
}

void define_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", "A model with its weights. It never changes.")
      .def_prop_ro("input_names", input_names)
      .def_prop_ro("output_names", output_names)
      .def_prop_ro("delays", delays_of, "If it is streamed, each output's delay in its steps.")
      .def("weights", weights_of, "Copies of the weights, by name.")
      .def("with_weights", with_weights, "weights"_a,
           "The model with these weights, such as a state_dict, in place of its own.")
      .def("__str__", [](const Graph& graph) { return join(to_text(graph).view()); });

  module.def("load", load, "path_or_bytes"_a, nb::kw_only(), "dims"_a = Sizes(),
             "shapes"_a = Shapes(), "freeze_defaults"_a = false,
             "Reads an ONNX model. `dims` fixes named sizes, and `shapes` those of whole inputs.");
  module.def(
      "save",
      [](nb::handle model, nb::handle path) {
        const Graph graph = graph_of(model);
        const std::string file = path_of(path);
        const nb::gil_scoped_release unlocked;
        onnx::save(file, graph);
      },
      "model"_a, "path"_a, "Writes standard ONNX. The file appears whole or not at all.");
}

} // namespace binding
