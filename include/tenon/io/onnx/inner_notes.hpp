// Notes that lose their place, and become properties of the main graph. Importing inlines functions
// and renames the values of subgraphs, and passes remove weights, values and nodes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <tenon/io/onnx/import/order.hpp>

namespace tenon::inline TENON_ABI::detail::annotating {

/// Adds notes to a graph's properties, under the name of the place where they stood.
class GraphProperties {
public:
  explicit GraphProperties(proto::Graph& graph) : properties_(graph.metadata) {
    for (const proto::KeyValue& property : properties_) uses_[property.key] = 1;
  }

  void add(const std::string& place, const std::string& doc_string,
           Span<proto::KeyValue> metadata = {}) {
    if (!doc_string.empty()) add_property(place, doc_string);
    for (const proto::KeyValue& entry : metadata)
      add_property(join(place, '/', entry.key), entry.value);
  }

private:
  /// Keys must differ, so a repeated one gets a number.
  void add_property(const std::string& wanted, const std::string& value) {
    std::string key = wanted;
    while (uses_.contains(key)) key = join(wanted, ' ', ++uses_[wanted]);
    uses_[key] = 1;
    properties_.push_back({key, value});
  }

  std::vector<proto::KeyValue>& properties_;
  std::map<std::string, Index, std::less<>> uses_;
};

/// Moves what a file says of its functions and subgraphs to the properties of `kept`.
class InnerNotes {
public:
  explicit InnerNotes(proto::Graph& kept) : notes_(kept) {}

  void collect(const proto::Model& model) {
    add_subgraphs("", model.graph.nodes);
    for (const proto::Function& function : model.functions) {
      const std::string place = join("function ", function.domain, '.', function.name);
      notes_.add(place, function.doc_string, function.metadata);
      add_values(place, function.value_infos);
      for_each_node(function, [&](const proto::Node& node) {
        notes_.add(join(place, "/node ", importer::label_of(node)), node.doc_string, node.metadata);
      });
      add_subgraphs(place + '/', function.nodes);
    }
  }

private:
  void add_subgraphs(const std::string& outer, Span<proto::Node> nodes) {
    for (const proto::Node& node : nodes)
      for (const proto::Attribute& attribute : node.attributes)
        for (const proto::Graph& graph : attribute.graphs) {
          const std::string place = join(outer, attribute.name, " of ", importer::label_of(node));
          notes_.add(place, graph.doc_string, graph.metadata);
          for (const auto* list : {&graph.inputs, &graph.outputs, &graph.value_infos})
            add_values(place, *list);
          for (const proto::Tensor& tensor : graph.initializers)
            notes_.add(join(place, "/value ", tensor.name), tensor.doc_string, tensor.metadata);
          add_subgraphs(outer, graph.nodes);
        }
  }

  void add_values(const std::string& place, Span<proto::ValueInfo> values) {
    for (const proto::ValueInfo& value : values)
      notes_.add(join(place, "/value ", value.name), value.doc_string, value.metadata);
  }

  GraphProperties notes_;
};

} // namespace tenon::inline TENON_ABI::detail::annotating
