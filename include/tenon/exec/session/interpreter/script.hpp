// What the interpreter knows of a graph before any run: what is constant, how long each value is
// needed, and the plans that single nodes have had.
#pragma once

#include <mutex>

#include <tenon/core/system/float_control.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/interpreter/operation.hpp>
#include <tenon/exec/session/signature_cache.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/rewrite/subgraph_operands.hpp>

namespace tenon::inline TENON_ABI::detail::interpreter {

/// Several threads may use it at once.
class Script {
public:
  struct Options {
    KernelOptions kernels;
    int max_cached_plans = 1;
  };

  struct Entry {
    Array constant;
    bool is_run = false;
    bool is_invariant = false; ///< the same in every trip of a loop
    bool is_exact = false;
    NodeId last_reader = no_node; ///< of its elements; none if they are kept
    Ints expiring;                ///< the values whose last reader it is
    Vec<std::shared_ptr<const Script>> subgraphs;
  };

  /// `given` has a value for each input that is constant. For the body of a loop, `carried` is not
  /// negative. `source` must outlive the script.
  Script(const Graph& source, Span<Array> given, Index carried, const Options& options)
      : graph(source), carried(carried), options_(options),
        entries_(Vec<Entry>::filled(source.size(), {})) {
    const auto scope = keeping_subnormals();
    const Ints uses = count_uses(graph);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (uses[id] != 0 || graph[id].is(ops::input)) classify(id, given);
    find_last_readers();
  }

  const Graph& graph;
  const Index carried;

  const Entry& operator[](NodeId id) const { return entries_[id]; }

  /// Its inputs are the operands for which `is_plan_input` holds.
  std::shared_ptr<const ExecutablePlan> plan_for(NodeId id, Operands operands, IntSpan signature,
                                                 const RunContext& context) const {
    const std::lock_guard lock(mutex_);
    return cached(plans_[id], signature, options_.max_cached_plans, [&] {
      const auto scope = keeping_subnormals();
      return std::make_shared<const ExecutablePlan>(alone(id, operands), options_.kernels,
                                                    constants_, context);
    });
  }

  bool is_plan_input(const Node& node, Index operand) const {
    return !node.op->decides_shape(operand) &&
           (!entries_[node.operands[operand]].constant.has_value() || is_scatter(node));
  }

private:
  void classify(NodeId id, Span<Array> given) {
    const Node& node = graph[id];
    Entry& entry = entries_[id];
    if (node.is(ops::input)) {
      entry.is_invariant = carried >= 0 && node.payload > carried;
      if (node.payload < given.size()) entry.constant = given[node.payload];
    }
    if (node.is(ops::param)) entry.constant = bound_value(graph, node);
    if (node.is(ops::literal)) entry.constant = literal_value(node);
    if (node.op->kind != Op::Kind::leaf) classify_operation(id);
    entry.is_invariant = entry.is_invariant || entry.constant.has_value();
  }

  void classify_operation(NodeId id) {
    const Node& node = graph[id];
    Entry& entry = entries_[id];
    Vec<Array> constants;
    // A product is left to its kernel, as its reference loop might take long.
    bool is_constant =
        node.op->kind == Op::Kind::primitive && node.result_count == 1 && !node.is(ops::matmul);
    bool is_invariant = carried >= 0;
    for (const NodeId operand : node.operands) {
      constants.push_back(entries_[operand].constant);
      is_constant = is_constant && constants.back().has_value();
      is_invariant = is_invariant && entries_[operand].is_invariant;
    }
    // One that is refused is left to fail when, and if, it runs.
    if (is_constant)
      is_accepted([&] { entry.constant = evaluate_node(graph, node, constants)[0]; });
    entry.is_run = !entry.constant.has_value();
    entry.is_exact = is_exact(graph, node);
    for (Index i = 0; i < node.result_count; ++i) entries_[id + i].is_invariant = is_invariant;
    if (!is_loop_or_branch(*node.op)) return;
    for (Index i = 0; i < first_invariant_operand(node); ++i) constants[i] = {};
    const Index inner = node.is(ops::loop) ? node.attributes.as<ops::Loop>().carried : -1;
    for (const Graph& subgraph : graph.subgraphs(node))
      entry.subgraphs.push_back(
          std::make_shared<const Script>(subgraph, constants.span().from(1), inner, options_));
  }

  void find_last_readers() {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.is(ops::input)) entries_[id].last_reader = id;
      if (!entries_[id].is_run) continue;
      for (Index i = 0; i < node.result_count; ++i) entries_[id + i].last_reader = id;
      if (node.is(ops::shape_of)) continue;
      for (const NodeId operand : node.operands) entries_[operand].last_reader = id;
    }
    for (const Graph::Output& output : graph.outputs()) entries_[output.id].last_reader = no_node;
    for (NodeId id = 0; id < graph.size(); ++id) {
      Entry& entry = entries_[id];
      // A range is kept for as long as its bounds stay the same.
      if (entry.is_invariant || graph[id].is(ops::range)) entry.last_reader = no_node;
      if (entry.last_reader != no_node) entries_[entry.last_reader].expiring.push_back(id);
    }
  }

  /// Constants are weights of it, so that they are packed once.
  Graph alone(NodeId id, Operands operands) const {
    const Node& node = graph[id];
    Graph single;
    single.set_origin(node.name);
    Vec<Var> values;
    for (Index i = 0; i < operands.size(); ++i) {
      const Held& operand = *operands[i];
      if (is_plan_input(node, i))
        values.push_back(single.input(Text(i), operand.dtype, operand.shape));
      else if (node.op->decides_shape(i) || operand.size() <= max_traced_size)
        values.push_back(make_literal(single, operand.borrowed()));
      else
        values.push_back(
            single.param(Text('%', node.operands[i]), entries_[node.operands[i]].constant));
    }
    for (const Var result :
         results_of(internals(single).add_encoded(*node.op, values, node.attributes)))
      single.output("", result);
    return single;
  }

  Options options_;
  Vec<Entry> entries_;
  mutable std::map<NodeId, SignatureCache<std::shared_ptr<const ExecutablePlan>>> plans_;
  mutable ConstantCache constants_;
  mutable std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail::interpreter
