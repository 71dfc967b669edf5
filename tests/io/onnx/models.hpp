// Small ONNX models, written in place.
#pragma once

#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>

namespace models {

using namespace tenon;
namespace proto = detail::proto;
using Kind = proto::Attribute::Kind;
using Names = std::vector<std::string>;

inline proto::Attribute attribute(const std::string& name, Kind kind) {
  proto::Attribute made;
  made.name = name;
  made.kind = kind;
  return made;
}

inline proto::Attribute integer(const std::string& name, Index value) {
  proto::Attribute made = attribute(name, Kind::i);
  made.i = value;
  return made;
}

inline proto::Attribute integers(const std::string& name, const Ints& values) {
  proto::Attribute made = attribute(name, Kind::ints);
  made.ints = values;
  return made;
}

inline proto::Attribute text(const std::string& name, const std::string& value) {
  proto::Attribute made = attribute(name, Kind::s);
  made.s = value;
  return made;
}

inline proto::Node node(const std::string& type, const Names& inputs, const Names& outputs,
                        const std::vector<proto::Attribute>& attributes = {}) {
  proto::Node made;
  made.op_type = type;
  made.inputs = inputs;
  made.outputs = outputs;
  made.attributes = attributes;
  return made;
}

/// Extents that are not numbers are symbols.
inline proto::ValueInfo typed(const std::string& name, const Names& shape,
                              DType dtype = DType::f32) {
  proto::ValueInfo info;
  info.name = name;
  info.type.kind = proto::Type::Kind::tensor;
  info.type.elem_type = proto::to_data_type(dtype);
  info.type.shape.emplace();
  for (const std::string& extent : shape) {
    if (extent[0] <= '9') info.type.shape->push_back({std::stoll(extent), ""});
    else info.type.shape->push_back({{}, extent});
  }
  return info;
}

inline proto::Graph graph(const std::vector<proto::ValueInfo>& inputs,
                          const std::vector<proto::Node>& nodes, const Names& outputs = {"y"}) {
  proto::Graph made;
  made.inputs = inputs;
  made.nodes = nodes;
  for (const std::string& name : outputs) made.outputs.push_back({name, {}});
  return made;
}

inline proto::Attribute subgraph(const std::string& name, const proto::Graph& body) {
  proto::Attribute made = attribute(name, Kind::g);
  made.graphs = {body};
  return made;
}

inline proto::Model model(const proto::Graph& body, Index opset = 19) {
  proto::Model made;
  made.opsets = {{"", opset}};
  made.graph = body;
  return made;
}

inline void add_weight(proto::Model& to, const std::string& name, const Array& value) {
  to.graph.initializers.push_back(proto::to_tensor(name, value));
}

inline Array floats(Span<float> values) { return Array::of({values.size()}, values); }
inline Array list(IntSpan values) { return Array::of({values.size()}, values); }

inline Graph imported(const proto::Model& source) { return detail::import_model(source).graph; }

/// The elements of the first output.
inline std::vector<double> run(const Graph& graph, Span<Array> inputs) {
  const Array output = evaluate(graph, inputs)[0];
  std::vector<double> values;
  for (Index i = 0; i < output.size(); ++i) values.push_back(output.get<double>(i));
  return values;
}

} // namespace models

#define CHECK_FAILS(EXPRESSION, WORDS)                                                             \
  CHECK_THROWS_WITH_AS(EXPRESSION, doctest::Contains(WORDS), tenon::Error)
