#pragma once

#include <memory>
#include <utility>

#include <tenon/io/identify.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/wire.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// Each `read_field` stores the current field in its message, or skips a field it does not know.
class Parser {
public:
  explicit Parser(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  template <class Message> void parse(std::string_view bytes, Message& message) {
    constexpr bool nests = std::is_same_v<Message, Graph> || std::is_same_v<Message, Type>;
    if (nests && ++depth_ > max_nesting)
      fail(ErrorKind::unsupported, "graphs or types are nested more than ", max_nesting, " deep");
    if constexpr (std::is_same_v<Message, Tensor>) {
      message.encoded = bytes;
      message.source = source_;
    }
    for (FieldReader in(bytes); in.next();) read_field(in, message);
    if (nests) --depth_;
  }

  bool has_seen_graph() const { return has_seen_graph_; }

private:
  /// The message that a field of `Type` holds.
  struct TypeDetails {
    Type& type;
  };

  static void read(FieldReader& in, std::string& text) { text = in.bytes(); }
  static void read(FieldReader& in, Index& number) { number = in.integer(); }
  static void read(FieldReader& in, int& number) { number = static_cast<int>(in.integer()); }
  static void read(FieldReader& in, Ints& numbers) {
    in.integers([&](Index number) { numbers.push_back(number); });
  }
  static void read(FieldReader& in, std::vector<float>& numbers) {
    in.floats([&](float number) { numbers.push_back(number); });
  }
  template <class Item> void read(FieldReader& in, std::vector<Item>& items) {
    read(in, items.emplace_back());
  }
  template <class Message> void read(FieldReader& in, Message& message) {
    parse(in.bytes(), message);
  }

  static void read_field(FieldReader& in, KeyValue& entry) {
    switch (in.number()) {
    case field::key_value::key: return read(in, entry.key);
    case field::key_value::value: return read(in, entry.value);
    default: in.skip();
    }
  }

  static void read_field(FieldReader& in, Opset& opset) {
    switch (in.number()) {
    case field::opset::domain: return read(in, opset.domain);
    case field::opset::version: return read(in, opset.version);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, Tensor& tensor) {
    switch (in.number()) {
    case field::tensor::name: return read(in, tensor.name);
    case field::tensor::dims: return read(in, tensor.dims);
    case field::tensor::data_type: return read(in, tensor.data_type);
    case field::tensor::external_data: return read(in, tensor.external_data);
    case field::tensor::doc_string: return read(in, tensor.doc_string);
    case field::tensor::metadata_props: return read(in, tensor.metadata);
    case field::tensor::data_location: tensor.is_external = in.integer() == 1; return;
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, SparseTensor& tensor) {
    switch (in.number()) {
    case field::sparse_tensor::values: return read(in, tensor.values);
    case field::sparse_tensor::indices: return read(in, tensor.indices);
    case field::sparse_tensor::dims: return read(in, tensor.dims);
    default: in.skip();
    }
  }

  static void read_field(FieldReader& in, Dimension& dimension) {
    switch (in.number()) {
    case field::dimension::dim_value: dimension.value = in.integer(); return;
    case field::dimension::dim_param: return read(in, dimension.param);
    case field::dimension::denotation: return read(in, dimension.denotation);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, std::vector<Dimension>& shape) {
    if (in.number() == field::shape::dim) read(in, shape);
    else in.skip();
  }

  void read_field(FieldReader& in, TypeDetails details) {
    Type& type = details.type;
    const bool is_tensor =
        type.kind == Type::Kind::tensor || type.kind == Type::Kind::sparse_tensor;
    const bool wraps = type.kind == Type::Kind::sequence || type.kind == Type::Kind::optional;
    if (is_tensor && in.number() == field::type::elem_type) read(in, type.elem_type);
    else if (is_tensor && in.number() == field::type::shape)
      parse(in.bytes(), type.shape.emplace());
    else if (wraps && in.number() == field::type::elem_type) read(in, type.element);
    else in.skip();
  }

  void read_field(FieldReader& in, Type& type) {
    switch (in.number()) {
    case field::type::tensor_type: type.kind = Type::Kind::tensor; break;
    case field::type::sparse_tensor_type: type.kind = Type::Kind::sparse_tensor; break;
    case field::type::sequence_type: type.kind = Type::Kind::sequence; break;
    case field::type::map_type: type.kind = Type::Kind::map; break;
    case field::type::optional_type: type.kind = Type::Kind::optional; break;
    case field::type::opaque_type: type.kind = Type::Kind::opaque; break;
    case field::type::denotation: return read(in, type.denotation);
    default: return in.skip();
    }
    TypeDetails details{type};
    read(in, details);
  }

  void read_field(FieldReader& in, ValueInfo& info) {
    switch (in.number()) {
    case field::value_info::name: return read(in, info.name);
    case field::value_info::type: return read(in, info.type);
    case field::value_info::doc_string: return read(in, info.doc_string);
    case field::value_info::metadata_props: return read(in, info.metadata);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, Attribute& attribute) {
    using Kind = Attribute::Kind;
    // The oldest files state no kind, and leave it to be told from the field that is present.
    const auto value_of = [&](Kind kind) -> FieldReader& {
      if (attribute.kind == Kind::undefined) attribute.kind = kind;
      return in;
    };
    switch (in.number()) {
    case field::attribute::name: return read(in, attribute.name);
    case field::attribute::ref_attr_name: return read(in, attribute.ref_attr_name);
    case field::attribute::type: attribute.kind = kind_numbered(in.integer()); return;
    case field::attribute::f: attribute.f = value_of(Kind::f).real(); return;
    case field::attribute::i: return read(value_of(Kind::i), attribute.i);
    case field::attribute::s: return read(value_of(Kind::s), attribute.s);
    case field::attribute::t: return read(value_of(Kind::t), attribute.tensors);
    case field::attribute::g: return read(value_of(Kind::g), attribute.graphs);
    case field::attribute::floats: return read(value_of(Kind::floats), attribute.floats);
    case field::attribute::ints: return read(value_of(Kind::ints), attribute.ints);
    case field::attribute::strings: return read(value_of(Kind::strings), attribute.strings);
    case field::attribute::tensors: return read(value_of(Kind::tensors), attribute.tensors);
    case field::attribute::graphs: return read(value_of(Kind::graphs), attribute.graphs);
    case field::attribute::sparse_tensor:
    case field::attribute::sparse_tensors: return read(in, attribute.sparse_tensors);
    case field::attribute::tp:
    case field::attribute::type_protos: return read(in, attribute.type_protos);
    default: in.skip();
    }
  }

  static Attribute::Kind kind_numbered(Index number) {
    if (number < 0 || number > static_cast<Index>(Attribute::Kind::type_protos))
      fail("an attribute has the unknown type ", number);
    return static_cast<Attribute::Kind>(number);
  }

  static void require_value(const Attribute& attribute) {
    using Kind = Attribute::Kind;
    const bool is_wrong =
        (attribute.kind == Kind::t && attribute.tensors.size() != 1) ||
        (attribute.kind == Kind::g && attribute.graphs.size() != 1) ||
        (attribute.kind == Kind::sparse_tensor && attribute.sparse_tensors.size() != 1) ||
        (attribute.kind == Kind::type_proto && attribute.type_protos.size() != 1);
    if (is_wrong && attribute.ref_attr_name.empty())
      fail("the attribute '", attribute.name, "' does not hold one value of its type");
  }

  void read(FieldReader& in, Attribute& attribute) {
    parse(in.bytes(), attribute);
    require_value(attribute);
  }

  void read_field(FieldReader& in, Node& node) {
    switch (in.number()) {
    case field::node::input: return read(in, node.inputs);
    case field::node::output: return read(in, node.outputs);
    case field::node::name: return read(in, node.name);
    case field::node::op_type: return read(in, node.op_type);
    case field::node::domain: return read(in, node.domain);
    case field::node::overload: return read(in, node.overload);
    case field::node::attribute: return read(in, node.attributes);
    case field::node::doc_string: return read(in, node.doc_string);
    case field::node::metadata_props: return read(in, node.metadata);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, TensorAnnotation& annotation) {
    switch (in.number()) {
    case field::tensor_annotation::tensor_name: return read(in, annotation.tensor_name);
    case field::tensor_annotation::quant_parameter_tensor_names:
      return read(in, annotation.parameters);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, TrainingInfo& info) {
    switch (in.number()) {
    case field::training_info::initialization: return read(in, info.initialization);
    case field::training_info::algorithm: return read(in, info.algorithm);
    case field::training_info::initialization_binding: return read(in, info.initialization_binding);
    case field::training_info::update_binding: return read(in, info.update_binding);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, Graph& graph) {
    switch (in.number()) {
    case field::graph::node: return read(in, graph.nodes);
    case field::graph::name: return read(in, graph.name);
    case field::graph::initializer: return read(in, graph.initializers);
    case field::graph::sparse_initializer: return read(in, graph.sparse_initializers);
    case field::graph::doc_string: return read(in, graph.doc_string);
    case field::graph::input: return read(in, graph.inputs);
    case field::graph::output: return read(in, graph.outputs);
    case field::graph::value_info: return read(in, graph.value_infos);
    case field::graph::quantization_annotation: return read(in, graph.quantization_annotation);
    case field::graph::metadata_props: return read(in, graph.metadata);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, Function& function) {
    switch (in.number()) {
    case field::function::name: return read(in, function.name);
    case field::function::domain: return read(in, function.domain);
    case field::function::overload: return read(in, function.overload);
    case field::function::input: return read(in, function.inputs);
    case field::function::output: return read(in, function.outputs);
    case field::function::attribute: return read(in, function.attribute_names);
    case field::function::attribute_proto: return read(in, function.attribute_defaults);
    case field::function::node: return read(in, function.nodes);
    case field::function::opset_import: return read(in, function.opsets);
    case field::function::doc_string: return read(in, function.doc_string);
    case field::function::value_info: return read(in, function.value_infos);
    case field::function::metadata_props: return read(in, function.metadata);
    default: in.skip();
    }
  }

  void read_field(FieldReader& in, Model& model) {
    switch (in.number()) {
    case field::model::ir_version: return read(in, model.ir_version);
    case field::model::opset_import: return read(in, model.opsets);
    case field::model::producer_name: return read(in, model.producer_name);
    case field::model::producer_version: return read(in, model.producer_version);
    case field::model::domain: return read(in, model.domain);
    case field::model::model_version: return read(in, model.model_version);
    case field::model::doc_string: return read(in, model.doc_string);
    case field::model::graph: has_seen_graph_ = true; return read(in, model.graph);
    case field::model::metadata_props: return read(in, model.metadata);
    case field::model::training_info: return read(in, model.training_info);
    case field::model::functions: return read(in, model.functions);
    default: in.skip();
    }
  }

  std::shared_ptr<const Source> source_;
  int depth_ = 0;
  bool has_seen_graph_ = false;
};

/// Protocol buffers have no magic number, so a foreign file is told by failing to parse.
template <class Message>
Message parse_whole(Parser& parser, std::string_view bytes, std::string_view wanted) {
  Message message;
  const auto refuse = [&](std::string_view fault) {
    if (!identify(bytes).empty()) fail_as_foreign(bytes, wanted);
    fail("the file is ", fault, ", or is not ", wanted);
  };
  try {
    parser.parse(bytes, message);
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("truncated");
  } catch (const protozero::exception&) {
    refuse("damaged");
  }
  return message;
}

inline Model parse_model_in(std::string_view bytes, std::shared_ptr<const Source> source) {
  Parser parser(std::move(source));
  auto model = parse_whole<Model>(parser, bytes, "an ONNX model");
  if (!parser.has_seen_graph() && !identify(bytes).empty()) fail_as_foreign(bytes, "an ONNX model");
  if (!parser.has_seen_graph())
    fail("the file has no graph: it is truncated, or not an ONNX model");
  // Opsets follow the graph in the file, and were optional before IR version 3.
  if (model.opsets.empty() && model.ir_version >= 3)
    fail("the model imports no operator set: the file may be truncated");
  if (model.opsets.empty()) model.opsets.push_back({"", 1});
  return model;
}

inline Tensor parse_tensor_in(std::string_view bytes, std::shared_ptr<const Source> source) {
  Parser parser(std::move(source));
  auto tensor = parse_whole<Tensor>(parser, bytes, "an ONNX TensorProto");
  if (tensor.data_type == 0) fail_as_foreign(bytes, "an ONNX TensorProto");
  return tensor;
}

template <class Parse> auto read_with(const std::string& path, const Parse& parse) {
  const auto source = std::make_shared<const Source>(path);
  return with_context([&] { return path; }, [&] { return parse(source->file.bytes(), source); });
}

TENON_DECL Model read_model(const std::string& path) { return read_with(path, parse_model_in); }
TENON_DECL Tensor read_tensor(const std::string& path) { return read_with(path, parse_tensor_in); }
TENON_DECL Model parse_model(std::string_view bytes) { return parse_model_in(bytes, nullptr); }
TENON_DECL Tensor parse_tensor(std::string_view bytes) { return parse_tensor_in(bytes, nullptr); }

} // namespace tenon::inline TENON_ABI::detail::proto
