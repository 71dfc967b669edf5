// What a file says of its functions and subgraphs. Importing inlines the first and renames the
// values of the second, so their notes become properties of the main graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <tenon/io/onnx/import/order.hpp>

namespace tenon::inline TENON_ABI::detail::annotating {

class InnerNotes {
public:
  explicit InnerNotes(const proto::Model& model) {
    for (const proto::KeyValue& property : model.graph.metadata) uses_[property.key] = 1;
    add_subgraphs("", model.graph.nodes);
    for (const proto::Function& function : model.functions) {
      const std::string place = join("function ", function.domain, '.', function.name);
      add(place, function.doc_string, function.metadata);
      add_values(place, function.value_infos);
      for_each_node(function, [&](const proto::Node& node) {
        add(join(place, "/node ", importer::label_of(node)), node.doc_string, node.metadata);
      });
      add_subgraphs(place + '/', function.nodes);
    }
  }

  void add_to(std::vector<proto::KeyValue>& properties) const {
    for (const proto::KeyValue& property : properties_) properties.push_back(property);
  }

private:
  void add_subgraphs(const std::string& outer, Span<proto::Node> nodes) {
    for (const proto::Node& node : nodes)
      for (const proto::Attribute& attribute : node.attributes)
        for (const proto::Graph& graph : attribute.graphs) {
          const std::string place = join(outer, attribute.name, " of ", importer::label_of(node));
          add(place, graph.doc_string, graph.metadata);
          for (const auto* list : {&graph.inputs, &graph.outputs, &graph.value_infos})
            add_values(place, *list);
          for (const proto::Tensor& tensor : graph.initializers)
            add(join(place, "/value ", tensor.name), tensor.doc_string, tensor.metadata);
          add_subgraphs(outer, graph.nodes);
        }
  }

  void add_values(const std::string& place, Span<proto::ValueInfo> values) {
    for (const proto::ValueInfo& value : values)
      add(join(place, "/value ", value.name), value.doc_string, value.metadata);
  }

  void add(const std::string& place, const std::string& doc_string,
           Span<proto::KeyValue> metadata) {
    if (!doc_string.empty()) add_property(place, doc_string);
    for (const proto::KeyValue& entry : metadata)
      add_property(join(place, '/', entry.key), entry.value);
  }

  /// Keys must differ, so a repeated one gets a number.
  void add_property(const std::string& wanted, const std::string& value) {
    std::string key = wanted;
    while (uses_.contains(key)) key = join(wanted, ' ', ++uses_[wanted]);
    uses_[key] = 1;
    properties_.push_back({key, value});
  }

  std::vector<proto::KeyValue> properties_;
  std::map<std::string, Index, std::less<>> uses_;
};

} // namespace tenon::inline TENON_ABI::detail::annotating
