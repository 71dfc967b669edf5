#pragma once

#include <cstdint>
#include <optional>

#include <tenon/io/onnx/data_files.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/proto/wire.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// The tensors that go in a file of external data.
struct ExternalData {
  static constexpr Index min_tensor_bytes = 1024;
  static constexpr Index alignment = 4096;

  std::string location;
  std::vector<Array> arrays;
  Index size = 0;
};

/// Fields are written in the order of their numbers, as the reference library does.
class Serializer {
public:
  explicit Serializer(ExternalData* external = nullptr) : external_(external) {}

  FieldWriter encode(const Model& model) {
    FieldWriter out;
    out.integer(field::model::ir_version, model.ir_version);
    out.text(field::model::producer_name, model.producer_name);
    out.text(field::model::producer_version, model.producer_version);
    out.text(field::model::domain, model.domain);
    if (model.model_version != 0) out.integer(field::model::model_version, model.model_version);
    out.text(field::model::doc_string, model.doc_string);
    out.message(field::model::graph, encode(model.graph));
    add_all(out, field::model::opset_import, model.opsets);
    add_all(out, field::model::metadata_props, model.metadata);
    add_all(out, field::model::training_info, model.training_info);
    add_all(out, field::model::functions, model.functions);
    return out;
  }

  FieldWriter encode(const Tensor& tensor) {
    FieldWriter out;
    if (lacks_dtype(tensor) && !tensor.is_external && !tensor.encoded.empty()) {
      out.append(tensor.encoded);
      return out;
    }
    const Array array = to_stored_array(tensor);
    const bool is_inline = external_ == nullptr || array.bytes() < ExternalData::min_tensor_bytes;
    add_all(out, field::tensor::dims, tensor.dims);
    out.integer(field::tensor::data_type, tensor.data_type);
    out.text(field::tensor::name, tensor.name);
    if (is_inline) out.array(field::tensor::raw_data, array);
    out.text(field::tensor::doc_string, tensor.doc_string);
    if (!is_inline) add_external(out, array);
    add_all(out, field::tensor::metadata_props, tensor.metadata);
    return out;
  }

private:
  template <class Items> void add_all(FieldWriter& out, field::Number number, const Items& items) {
    for (const auto& item : items) {
      using Item = std::remove_cvref_t<decltype(item)>;
      if constexpr (std::is_same_v<Item, Index>) out.integer(number, item);
      else if constexpr (std::is_same_v<Item, float>) out.real(number, item);
      else if constexpr (std::is_same_v<Item, std::string>) out.bytes(number, item);
      else out.message(number, encode(item));
    }
  }

  void add_external(FieldWriter& out, const Array& array) {
    const std::vector<KeyValue> entries = {{"location", external_->location},
                                           {"offset", join(external_->size)},
                                           {"length", join(array.bytes())}};
    add_all(out, field::tensor::external_data, entries);
    out.integer(field::tensor::data_location, 1);
    external_->arrays.push_back(array);
    external_->size += round_up(array.bytes(), ExternalData::alignment);
  }

  static FieldWriter encode(const KeyValue& entry) {
    FieldWriter out;
    out.bytes(field::key_value::key, entry.key);
    out.bytes(field::key_value::value, entry.value);
    return out;
  }

  static FieldWriter encode(const Opset& opset) {
    FieldWriter out;
    out.text(field::opset::domain, opset.domain);
    out.integer(field::opset::version, opset.version);
    return out;
  }

  FieldWriter encode(const SparseTensor& tensor) {
    FieldWriter out;
    out.message(field::sparse_tensor::values, encode(tensor.values));
    out.message(field::sparse_tensor::indices, encode(tensor.indices));
    add_all(out, field::sparse_tensor::dims, tensor.dims);
    return out;
  }

  static FieldWriter encode(const Dimension& dimension) {
    FieldWriter out;
    if (dimension.value) out.integer(field::dimension::dim_value, *dimension.value);
    else out.text(field::dimension::dim_param, dimension.param);
    out.text(field::dimension::denotation, dimension.denotation);
    return out;
  }

  FieldWriter encode(const Type& type) {
    FieldWriter details;
    if (type.elem_type != 0) details.integer(field::type::elem_type, type.elem_type);
    add_all(details, field::type::elem_type, type.element);
    if (type.shape) {
      FieldWriter shape;
      add_all(shape, field::shape::dim, *type.shape);
      details.message(field::type::shape, shape);
    }
    FieldWriter out;
    switch (type.kind) {
    case Type::Kind::absent: break;
    case Type::Kind::tensor: out.message(field::type::tensor_type, details); break;
    case Type::Kind::sparse_tensor: out.message(field::type::sparse_tensor_type, details); break;
    case Type::Kind::sequence: out.message(field::type::sequence_type, details); break;
    case Type::Kind::optional: out.message(field::type::optional_type, details); break;
    case Type::Kind::map:
    case Type::Kind::opaque: fail(ErrorKind::unsupported, "map and opaque types cannot be saved");
    }
    out.text(field::type::denotation, type.denotation);
    return out;
  }

  FieldWriter encode(const ValueInfo& info) {
    FieldWriter out;
    out.bytes(field::value_info::name, info.name);
    if (info.type.kind != Type::Kind::absent)
      out.message(field::value_info::type, encode(info.type));
    out.text(field::value_info::doc_string, info.doc_string);
    add_all(out, field::value_info::metadata_props, info.metadata);
    return out;
  }

  void add_value(FieldWriter& out, const Attribute& value) {
    using Kind = Attribute::Kind;
    namespace number = field::attribute;
    switch (value.kind) {
    case Kind::undefined: return;
    case Kind::f: return out.real(number::f, value.f);
    case Kind::i: return out.integer(number::i, value.i);
    case Kind::s: return out.bytes(number::s, value.s);
    case Kind::t: return add_all(out, number::t, value.tensors);
    case Kind::g: return add_all(out, number::g, value.graphs);
    case Kind::floats: return add_all(out, number::floats, value.floats);
    case Kind::ints: return add_all(out, number::ints, value.ints);
    case Kind::strings: return add_all(out, number::strings, value.strings);
    case Kind::tensors: return add_all(out, number::tensors, value.tensors);
    case Kind::graphs: return add_all(out, number::graphs, value.graphs);
    case Kind::sparse_tensor: return add_all(out, number::sparse_tensor, value.sparse_tensors);
    case Kind::sparse_tensors: return add_all(out, number::sparse_tensors, value.sparse_tensors);
    case Kind::type_proto: return add_all(out, number::tp, value.type_protos);
    case Kind::type_protos: return add_all(out, number::type_protos, value.type_protos);
    }
  }

  FieldWriter encode(const Attribute& attribute) {
    FieldWriter out;
    out.bytes(field::attribute::name, attribute.name);
    if (attribute.ref_attr_name.empty()) add_value(out, attribute);
    out.integer(field::attribute::type, static_cast<Index>(attribute.kind));
    out.text(field::attribute::ref_attr_name, attribute.ref_attr_name);
    return out;
  }

  FieldWriter encode(const Node& node) {
    FieldWriter out;
    add_all(out, field::node::input, node.inputs);
    add_all(out, field::node::output, node.outputs);
    out.text(field::node::name, node.name);
    out.text(field::node::op_type, node.op_type);
    add_all(out, field::node::attribute, node.attributes);
    out.text(field::node::doc_string, node.doc_string);
    out.text(field::node::domain, node.domain);
    out.text(field::node::overload, node.overload);
    add_all(out, field::node::metadata_props, node.metadata);
    return out;
  }

  FieldWriter encode(const TensorAnnotation& annotation) {
    FieldWriter out;
    out.bytes(field::tensor_annotation::tensor_name, annotation.tensor_name);
    add_all(out, field::tensor_annotation::quant_parameter_tensor_names, annotation.parameters);
    return out;
  }

  FieldWriter encode(const TrainingInfo& info) {
    FieldWriter out;
    if (!info.initialization.outputs.empty())
      out.message(field::training_info::initialization, encode(info.initialization));
    if (!info.algorithm.outputs.empty())
      out.message(field::training_info::algorithm, encode(info.algorithm));
    add_all(out, field::training_info::initialization_binding, info.initialization_binding);
    add_all(out, field::training_info::update_binding, info.update_binding);
    return out;
  }

  FieldWriter encode(const Graph& graph) {
    FieldWriter out;
    add_all(out, field::graph::node, graph.nodes);
    out.text(field::graph::name, graph.name);
    add_all(out, field::graph::initializer, graph.initializers);
    out.text(field::graph::doc_string, graph.doc_string);
    add_all(out, field::graph::input, graph.inputs);
    add_all(out, field::graph::output, graph.outputs);
    add_all(out, field::graph::value_info, graph.value_infos);
    add_all(out, field::graph::quantization_annotation, graph.quantization_annotation);
    add_all(out, field::graph::sparse_initializer, graph.sparse_initializers);
    add_all(out, field::graph::metadata_props, graph.metadata);
    return out;
  }

  FieldWriter encode(const Function& function) {
    FieldWriter out;
    out.text(field::function::name, function.name);
    add_all(out, field::function::input, function.inputs);
    add_all(out, field::function::output, function.outputs);
    add_all(out, field::function::attribute, function.attribute_names);
    add_all(out, field::function::node, function.nodes);
    out.text(field::function::doc_string, function.doc_string);
    add_all(out, field::function::opset_import, function.opsets);
    out.text(field::function::domain, function.domain);
    add_all(out, field::function::attribute_proto, function.attribute_defaults);
    add_all(out, field::function::value_info, function.value_infos);
    out.text(field::function::overload, function.overload);
    add_all(out, field::function::metadata_props, function.metadata);
    return out;
  }

  ExternalData* external_;
};

inline std::string flatten(const FieldWriter& message) {
  if (message.size() > max_message_bytes)
    fail(ErrorKind::unsupported, "an ONNX message cannot hold more than 2 GB");
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(message.size()));
  message.write_to([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

TENON_DECL std::string serialize(const Model& model) { return flatten(Serializer().encode(model)); }
TENON_DECL std::string serialize(const Tensor& tensor) {
  return flatten(Serializer().encode(tensor));
}

/// FNV-1a over the message.
inline std::uint64_t fingerprint(const FieldWriter& message) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  message.write_to([&](std::string_view piece) {
    for (const char byte : piece) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
  });
  return hash;
}

inline void write_external(OutputFile& file, const ExternalData& external) {
  const std::string zeros(ExternalData::alignment, '\0');
  for (const Array& array : external.arrays) {
    const Index padding = round_up(array.bytes(), ExternalData::alignment) - array.bytes();
    file.write(bytes_of(array.view()));
    file.write({zeros.data(), static_cast<std::size_t>(padding)});
  }
}

TENON_DECL void write_model(const std::string& path, const Model& model, Index max_bytes) {
  OutputFile file(path);
  const std::string folder = folder_of(file.target());
  const std::set<std::string> earlier_data = own_data_files(file.target());
  ExternalData external;
  std::optional<OutputFile> data;
  FieldWriter message = Serializer().encode(model);
  if (message.size() > max_bytes) {
    // Named for its contents, the new data never replaces what an older model still needs.
    external.location = data_file_name(fingerprint(message));
    message = Serializer(&external).encode(model);
    if (message.size() > max_message_bytes)
      fail(ErrorKind::unsupported, path, ": even without its weights the model exceeds 2 GB");
    write_external(data.emplace(folder + external.location, file.permissions()), external);
  }
  message.write_to([&](std::string_view piece) { file.write(piece); });
  file.flush();
  if (data) data->flush();

  const HeldSignals uninterrupted;
  if (data) data->commit();
  try {
    file.commit();
  } catch (const Error&) {
    if (data) remove_unless_used(folder, external.location);
    throw;
  }
  for (const std::string& name : earlier_data) remove_unless_used(folder, name);
}

} // namespace tenon::inline TENON_ABI::detail::proto
