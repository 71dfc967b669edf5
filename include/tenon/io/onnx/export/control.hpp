// Branches, loops and recurrent layers in standard ONNX.
#pragma once

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline std::string as_scalar(Writer& out, const std::string& name, const Node& single) {
  return single.rank() == 0 ? name : out.emit("Reshape", {name, out.integers({})});
}

inline void declare_outputs(Writer& out, const Graph& body, Span<std::string> values, Index first) {
  for (Index i = first; i < values.size(); ++i)
    out.subgraph_output(values[i], output_of(body, i).dtype, output_of(body, i).shape);
}

/// ONNX's branches take no arguments, and use the values around them instead.
inline Names write_if(const NodeExport& e) {
  Fields branches;
  for (const Graph& branch : e.graph.subgraphs(e.node)) {
    e.out.open_subgraph();
    declare_outputs(e.out, branch,
                    e.out.emit_graph(branch, {e.operands.begin() + 1, e.operands.end()}), 0);
    branches.push_back(
        graph_field(branches.empty() ? "then_branch" : "else_branch", e.out.close_subgraph()));
  }
  return e.out.emit_several("If", {e.operands[0]}, std::move(branches), e.node.result_count);
}

inline Names write_loop(const NodeExport& e) {
  const Graph& body = e.graph.subgraphs(e.node)[0];
  const Index carried = e.node.attributes.as<ops::Loop>().carried;
  const auto constants = e.operands.begin() + 2 + carried;
  Names operands(e.operands.begin(), constants);
  operands[0] = as_scalar(e.out, operands[0], e.operand(0));
  operands[1] = as_scalar(e.out, operands[1], e.operand(1));

  e.out.open_subgraph();
  Names inputs = {e.out.subgraph_input(DType::i64, {})};
  e.out.subgraph_input(DType::boolean, {});
  for (const NodeId id : body.inputs().from(1).first(carried))
    inputs.push_back(e.out.subgraph_input(body[id].dtype, body[id].shape));
  inputs.insert(inputs.end(), constants, e.operands.end());
  const Names results = e.out.emit_graph(body, inputs);
  e.out.subgraph_output(as_scalar(e.out, results[0], output_of(body, 0)), DType::boolean, {});
  declare_outputs(e.out, body, results, 1);
  return e.out.emit_several("Loop", operands, {graph_field("body", e.out.close_subgraph())},
                            e.node.result_count);
}

/// ONNX adds an axis for the direction, and takes the sequences' lengths before the states.
inline Names write_recurrent(const NodeExport& e) {
  const std::string first_axis = e.out.integers({0});
  Names operands = e.operands;
  for (std::size_t i = 1; i < operands.size(); ++i)
    operands[i] = e.out.emit("Unsqueeze", {operands[i], first_axis});
  operands.insert(operands.begin() + 4, "");
  Fields fields = {int_field("hidden_size", e.operand(2).shape[1])};
  if (e.node.is(ops::gru) && e.node.attributes.as<ops::Gru>().resets_after)
    fields.push_back(int_field("linear_before_reset", 1));

  Names results = e.out.emit_several(e.op_type, operands, fields, e.node.result_count);
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = e.out.emit("Squeeze", {results[i], i == 0 ? e.out.integers({1}) : first_axis});
  return results;
}

inline constexpr Export control_exports[] = {
    {&ops::if_else, {}, 0, write_if},
    {&ops::loop, {}, 0, write_loop},
    {&ops::rnn, "RNN", only_bf16, write_recurrent},
    {&ops::gru, "GRU", only_bf16, write_recurrent},
    {&ops::lstm, "LSTM", only_bf16, write_recurrent},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
