// Small edits that leave a model well formed. Nearly all edits of its bytes end in the parser.
#pragma once

#include <array>
#include <limits>
#include <random>

#include <tenon/io/onnx/proto/tensor.hpp>

namespace fuzz {

namespace proto = tenon::detail::proto;
using tenon::Index;

class Mutator {
public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void edit(proto::Model& model) {
    if (!model.metadata.empty() && !one_in(8)) return edit_number_in(model.metadata.back().value);
    if (!model.opsets.empty() && one_in(20)) pick(model.opsets).version = below(27);
    edit(model.graph);
    // The file's own statement of its results would refuse most edits.
    model.graph.value_infos.clear();
    for (proto::ValueInfo& output : model.graph.outputs) output.type = {};
  }

private:
  Index below(Index count) { return static_cast<Index>(random_()) % count; }
  bool one_in(Index count) { return below(count) == 0; }
  template <class List> auto pick(List& list) -> decltype(list[0]) {
    return list[below(static_cast<Index>(list.size()))];
  }

  Index number() {
    constexpr Index most = std::numeric_limits<Index>::max();
    static constexpr std::array<Index, 9> edges{17,        65,        1000, 1LL << 31, 1LL << 32,
                                                1LL << 47, 1LL << 62, most, -most - 1};
    return one_in(5) ? pick(edges) : below(12) - 3;
  }

  /// A saved model lists its nodes as text, from which they are built without the importer.
  void edit_number_in(std::string& text) {
    constexpr const char* digits = "-0123456789";
    const std::size_t first = text.find_first_of(digits, below(std::ssize(text) + 1));
    if (first == std::string::npos) return;
    const std::string value = std::to_string(number());
    if (one_in(8)) text.insert(first, value + ',');
    else text.replace(first, text.find_first_not_of(digits, first) - first, value);
  }

  void edit(tenon::Ints& list) {
    if (list.empty() || one_in(8)) list.push_back(number());
    else if (one_in(8)) list = tenon::Ints(list.span().from(1));
    else pick(list) = number();
  }

  void edit(proto::Attribute& attribute) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    static constexpr std::array reals{0.F,   -1.F,     1e-30F,
                                      1e30F, infinity, std::numeric_limits<float>::quiet_NaN()};
    attribute.i = number();
    attribute.f = pick(reals);
    if (attribute.kind == proto::Attribute::Kind::ints) edit(attribute.ints);
    if (!attribute.graphs.empty()) edit(pick(attribute.graphs));
  }

  void edit(proto::Type& type) {
    if (!type.shape || type.shape->empty() || one_in(6))
      type.elem_type = static_cast<int>(below(17));
    else if (one_in(8)) type.shape->pop_back();
    else if (one_in(8)) type.shape->push_back({number(), {}});
    else if (one_in(4)) pick(*type.shape) = {{}, one_in(2) ? "n" : "m"};
    else pick(*type.shape) = {number(), {}};
  }

  void edit(proto::Tensor& tensor) {
    const tenon::Array value = to_array(tensor);
    if (value.size() != 0) value.set(below(value.size()), number());
    tensor = proto::to_tensor(tensor.name, value);
  }

  /// Makes an input a constant, as shapes and axes mostly are.
  void fix_value(proto::Graph& graph, const proto::ValueInfo& input) {
    if (!input.type.shape) return;
    tenon::Ints shape;
    for (const proto::Dimension& extent : *input.type.shape)
      shape.push_back(extent.value.value_or(1));
    const tenon::Array value(proto::to_dtype(input.type.elem_type), shape);
    for (Index i = 0; i < value.size(); ++i) value.set(i, number());
    std::erase_if(graph.initializers, [&](const auto& other) { return other.name == input.name; });
    graph.initializers.push_back(proto::to_tensor(input.name, value));
  }

  void edit(proto::Graph& graph) {
    if (!graph.initializers.empty() && one_in(4)) return edit(pick(graph.initializers));
    if (graph.nodes.empty() || graph.inputs.empty()) return;
    proto::Node& node = pick(graph.nodes);
    const Index choice = below(10);
    if (choice < 4 && !node.attributes.empty()) edit(pick(node.attributes));
    else if (choice < 7) edit(pick(graph.inputs).type);
    else if (choice < 9) fix_value(graph, pick(graph.inputs));
    else if (!node.inputs.empty()) pick(node.inputs) = one_in(3) ? "" : pick(graph.inputs).name;
  }

  std::minstd_rand random_;
};

} // namespace fuzz
