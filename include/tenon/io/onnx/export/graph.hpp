// Walks a graph and writes it as an ONNX graph, with one entry of the export table for each node.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/affine.hpp>
#include <tenon/io/onnx/export/table.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

/// A type in which other runtimes compute, and that holds every value of `dtype` or its bits.
constexpr DType widened(DType dtype, Types which) {
  if ((types(dtype) & which) == 0) return dtype;
  if (is_floating(dtype)) return DType::f32;
  return size_of(dtype) < 4 ? DType::i32 : DType::i64;
}

/// `e` describes the product, with the names of the affine's operands.
inline std::string write_affine(const NodeExport& e, const Affine& affine) {
  if (e.node.is(ops::conv))
    return e.as("Conv", conv_fields(e, e.node.attributes.as<Window>().pads))[0];
  return e.as("Gemm", {int_field("transB", affine.transposes_weight ? 1 : 0)})[0];
}

class GraphWriter final : private Writer {
public:
  /// `names` receives what each node's value is called in the result; nothing if it is not there.
  static proto::Graph write(const Graph& graph, Vec<std::string>& names) {
    GraphWriter writer;
    writer.open_subgraph();
    names = writer.write_main(graph);
    return writer.close_subgraph();
  }

private:
  proto::Graph& current() { return open_.back(); }

  Vec<std::string> write_main(const Graph& graph) {
    Names inputs;
    for (const NodeId id : graph.inputs()) {
      inputs.emplace_back(graph[id].name);
      current().inputs.push_back(
          value_info(graph[id].name, graph[id].dtype, graph, graph[id].shape));
    }
    interface_.insert(inputs.begin(), inputs.end());
    for (const NodeId id : graph.params()) interface_.emplace(graph[id].name);
    for (const Graph::Output& output : graph.outputs()) interface_.emplace(output.name.view());
    write_params(graph, true);
    Vec<std::string> names = emit_nodes(graph, inputs);
    const proto::Renaming renaming = write_outputs(graph, names);
    rename_values(current(), renaming);
    for (std::string& name : names)
      if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
    return names;
  }

  /// Those of subgraphs go in the main graph too, in the order of the nodes.
  void write_params(const Graph& graph, bool keeps_names) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      for (const Graph& subgraph : graph.subgraphs(node)) write_params(subgraph, false);
      if (!node.is(ops::param)) continue;
      const std::string name = keeps_names ? std::string(node.name) : fresh_name();
      current().initializers.push_back(proto::to_tensor(name, bound_value(graph, node)));
      param_names_[&node] = name;
    }
  }

  /// Returns the names that values must be given to be those outputs.
  proto::Renaming write_outputs(const Graph& graph, Span<std::string> names) {
    proto::Renaming renaming;
    std::unordered_map<std::string, NodeId> named;
    for (const Graph::Output& output : graph.outputs()) {
      const std::string name(output.name.view());
      const Node& node = graph[output.id];
      const NodeId leaf = graph.find(name);
      const bool is_leaf = leaf != no_node && graph[leaf].op->kind == Op::Kind::leaf;
      const auto [earlier, is_new] = named.emplace(name, output.id);
      if (name.empty()) fail("an output has no name");
      if (earlier->second != output.id || (is_leaf && leaf != output.id))
        fail("the output '", name, "' shares its name with another value, which ONNX forbids");
      if (is_new && !is_leaf) {
        const std::string& value = names[output.id];
        const bool is_taken = interface_.contains(value) || renaming.contains(value);
        renaming[is_taken ? emit("Identity", {value}) : value] = name;
      }
      const IntSpan shape =
          output.declared_shape.empty() ? node.shape : output.declared_shape.span();
      current().outputs.push_back(value_info(name, node.dtype, graph, shape));
    }
    return renaming;
  }

  std::string fresh_name() {
    std::string name;
    do name = join('t', ++values_named_);
    while (interface_.contains(name));
    return name;
  }

  /// Runtimes want the names of nodes to be unique.
  std::string node_name(std::string_view op_type) {
    std::string name(origin_);
    while (name.empty() || !node_names_.insert(name).second)
      name = join(origin_, origin_.empty() ? "" : "/", op_type, '_', ++nodes_named_);
    return name;
  }

  Names emit_several(std::string_view op_type, Names inputs, Fields fields,
                     Index outputs) override {
    proto::Node& node = current().nodes.emplace_back();
    node.op_type = op_type;
    if (op_type == sparse_function_name) node.domain = own_domain;
    if (is_ml_operator(op_type)) node.domain = proto::ml_domain;
    if (op_type != "Constant") node.name = node_name(op_type);
    node.inputs = std::move(inputs);
    node.attributes = std::move(fields);
    for (Index i = 0; i < outputs; ++i) node.outputs.push_back(fresh_name());
    return node.outputs;
  }

  /// Real numbers stay nodes, so that the floating-point initializers are just the weights.
  std::string constant(const Array& value) override {
    if (is_floating(value.dtype())) return emit("Constant", {}, {tensor_field("value", value)});
    return open_.front().initializers.emplace_back(proto::to_tensor(fresh_name(), value)).name;
  }

  Names emit_graph(const Graph& graph, const Names& inputs) override {
    const Vec<std::string> names = emit_nodes(graph, inputs);
    Names outputs;
    for (const Graph::Output& output : graph.outputs()) outputs.push_back(names[output.id]);
    return outputs;
  }

  Vec<std::string> emit_nodes(const Graph& graph, const Names& inputs) {
    const Ints uses = count_uses(graph);
    const Vec<bool> is_written = nodes_to_write(graph, uses);
    Vec<std::string> names = Vec<std::string>::filled(graph.size(), {});
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (!is_written[id] || node.is(ops::result)) continue;
      if (node.is(ops::input)) names[id] = inputs.at(static_cast<std::size_t>(node.payload));
      else if (node.is(ops::param)) names[id] = param_names_.at(&node);
      else if (node.is(ops::literal)) names[id] = constant(literal_value(node));
      else if (const auto affine = match_affine(graph, uses, node))
        names[id] = emit_affine(graph, *affine, names);
      else emit_operation(graph, id, names);
    }
    return names;
  }

  std::string emit_affine(const Graph& graph, const Affine& affine, Span<std::string> names) {
    NodeExport e{*this, graph, graph[affine.product], {}, {}};
    for (const NodeId operand : affine.operands) e.operands.push_back(names[operand]);
    const std::string_view outer = enter(e.node);
    std::string result = write_affine(e, affine);
    origin_ = outer;
    return result;
  }

  /// Names new nodes after `node`, and returns what they were named after before.
  std::string_view enter(const Node& node) {
    return std::exchange(origin_, node.name.empty() ? origin_ : node.name);
  }

  void emit_operation(const Graph& graph, NodeId id, Vec<std::string>& names) {
    const Node& node = graph[id];
    const Export* const listed = find_export(*node.op);
    const Export entry = listed != nullptr ? *listed : Export{node.op, {}, 0};
    const std::string_view outer = enter(node);

    NodeExport e{*this, graph, node, {}, entry.op_type};
    for (const NodeId operand : node.operands) {
      const DType dtype = graph[operand].dtype;
      e.operands.push_back(cast(names[operand], dtype, widened(dtype, entry.widened)));
    }
    const bool is_predicate = gives_bool(node.op->function);
    for (const std::string& result : write_entry(entry, e)) {
      const DType dtype = graph[id].dtype;
      names[id++] = is_predicate ? result : cast(result, widened(dtype, entry.widened), dtype);
    }
    origin_ = outer;
  }

  static Names write_entry(const Export& entry, const NodeExport& e) {
    if (entry.write != nullptr) return entry.write(e);
    if (!entry.op_type.empty()) return e.with({});
    if (entry.op->kind != Op::Kind::composite)
      fail(ErrorKind::unsupported, describe(e.node),
           " cannot be saved: its operator has no form in ONNX");
    for (const NodeId operand : e.node.operands)
      if (entry.op->expands_only_when_static && !e.graph[operand].is_static())
        fail(ErrorKind::unsupported, describe(e.node),
             " cannot be saved unless its operands have fixed sizes");
    return e.composed(entry.op->expand);
  }

  void open_subgraph() override {
    const std::string name = open_.empty() ? "main" : fresh_name();
    open_.emplace_back().name = name;
  }

  std::string subgraph_input(DType dtype, IntSpan shape) override {
    current().inputs.push_back(value_info(fresh_name(), dtype, {}, shape));
    return current().inputs.back().name;
  }

  /// A subgraph must itself make each of its outputs.
  void subgraph_output(const std::string& value, DType dtype, IntSpan shape) override {
    const std::string own = emit("Identity", {value});
    current().outputs.push_back(value_info(own, dtype, {}, shape));
  }

  proto::Graph close_subgraph() override {
    proto::Graph graph = std::move(current());
    open_.pop_back();
    return graph;
  }

  std::vector<proto::Graph> open_;
  std::unordered_set<std::string> interface_; ///< the names that the user chose
  std::unordered_set<std::string> node_names_;
  std::unordered_map<const Node*, std::string> param_names_;
  std::string_view origin_;
  Index values_named_ = 0;
  Index nodes_named_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::exporting
