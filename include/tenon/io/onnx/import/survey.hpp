// A look over the whole model, before any of it is imported, for all that is unsupported.
#pragma once

#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/import/catalog.hpp>
#include <tenon/io/onnx/import/order.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class Survey {
public:
  explicit Survey(const proto::Model& model) : catalog_(model), opsets_(&model.opsets) {
    for (const proto::ValueInfo* input : required_inputs(model.graph))
      check_interface(*input, "input");
    check_graph(model.graph);
    for (const proto::ValueInfo& output : model.graph.outputs) check_interface(output, "output");
    // Only the functions that are called matter, and calls are found along the way.
    while (!unchecked_.empty()) {
      const proto::Function& function = *unchecked_.back();
      unchecked_.pop_back();
      opsets_ = function.opsets.empty() ? &model.opsets : &function.opsets;
      for (const proto::Node& node : function.nodes) check_node(node);
    }
  }

  std::vector<std::string> lines() const {
    std::vector<std::string> lines;
    for (const auto& [what, finding] : findings_)
      lines.push_back(join(what, " (", finding.first_place,
                           finding.count > 1 ? join(" and ", finding.count - 1, " more") : "",
                           ")"));
    return lines;
  }

private:
  struct Finding {
    std::string first_place;
    Index count = 0;
  };

  void note(const std::string& what, std::string_view kind, std::string_view name) {
    Finding& finding = findings_[what];
    if (finding.count++ == 0) finding.first_place = join(kind, " '", name, "'");
  }

  void check_type(Index data_type, std::string_view kind, std::string_view name) {
    if (data_type != 0 && !proto::find_dtype(data_type))
      note(join("element type ", proto::data_type_name(data_type)), kind, name);
  }

  void check_interface(const proto::ValueInfo& info, std::string_view kind) {
    constexpr std::string_view names[] = {"",    "",         "sparse tensor", "sequence",
                                          "map", "optional", "opaque"};
    if (info.type.kind > proto::Type::Kind::tensor)
      note(join(names[static_cast<int>(info.type.kind)], " type as a model's ", kind), kind,
           info.name);
    else check_type(info.type.elem_type, kind, info.name);
  }

  void check_graph(const proto::Graph& graph) {
    std::unordered_map<std::string_view, int> foreign;
    for (const proto::Tensor& tensor : graph.initializers)
      if (lacks_dtype(tensor)) foreign.emplace(tensor.name, tensor.data_type);
    for (const proto::SparseTensor& tensor : graph.sparse_initializers)
      if (lacks_dtype(tensor.values)) foreign.emplace(tensor.values.name, tensor.values.data_type);
    // An initializer's type matters only if something reads it.
    const auto check_read = [&](std::string_view name) {
      if (const auto read = foreign.extract(name)) check_type(read.mapped(), "initializer", name);
    };
    for (const proto::Node& node : graph.nodes)
      for (const std::string_view name : foreign.empty() ? Names() : names_read_by(node))
        check_read(name);
    for (const proto::ValueInfo& output : graph.outputs) check_read(output.name);
    for (const proto::Node& node : graph.nodes) check_node(node);
  }

  void check_node(const proto::Node& node) {
    if (const Entry* entry = Catalog::entry(node)) {
      check_entry(node, *entry);
    } else if (const proto::Function* function = catalog_.function(node)) {
      if (called_.insert(function).second) unchecked_.push_back(function);
    } else {
      note(join("operator ", qualified_name(node.domain, node.op_type)), "node", label_of(node));
    }
    for (const proto::Attribute& attribute : node.attributes) {
      for (const proto::Tensor& tensor : attribute.tensors)
        check_type(tensor.data_type, "node", label_of(node));
      for (const proto::Graph& graph : attribute.graphs) check_graph(graph);
    }
  }

  void check_entry(const proto::Node& node, const Entry& entry) {
    const std::string_view label = label_of(node);
    const Index version = opset_version(*opsets_, node.domain);
    if (version <= 0)
      note(join("operator ", entry.name, " with no opset imported for it"), "node", label);
    else if (version < entry.since)
      note(join("operator ", entry.name, " in opset ", version, ", older than ", entry.since),
           "node", label);
    else if (version > newest_opset)
      note(join("opset ", version, ", newer than ", newest_opset), "node", label);
    const std::string known = join(' ', entry.attributes, ' ');
    for (const proto::Attribute& attribute : node.attributes) {
      if (is_annotation(attribute)) continue;
      const std::string& name = attribute.name;
      if (known.find(join(' ', name, ' ')) == std::string::npos)
        note(join("attribute '", name, "' of ", entry.name), "node", label);
      else if (name == "to" || name == "dtype" || name.starts_with("output_d"))
        check_type(attribute.i, "node", label);
      else if (entry.name == "DequantizePacked" && name == "format" && !attribute.s.empty() &&
               find_gguf_format(attribute.s) == nullptr)
        note(join("format '", attribute.s, "' of ", entry.name), "node", label);
    }
  }

  Catalog catalog_;
  const std::vector<proto::Opset>* opsets_;
  std::map<std::string, Finding> findings_;
  std::unordered_set<const proto::Function*> called_;
  std::vector<const proto::Function*> unchecked_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
