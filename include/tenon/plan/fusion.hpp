// Decides which nodes are computed by one kernel and never reach memory.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/map/spec.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/plan/half_weights.hpp>
#include <tenon/plan/scaled_sums.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The axis along which a kernel's epilogue adds a bias.
enum class BiasAxis : std::uint8_t { no_epilogue, channels, last };

/// The nodes after a product or convolution that its kernel computes as an epilogue.
struct Chain {
  NodeId first = no_node;    ///< the product
  NodeId last = no_node;     ///< the node whose value the kernel writes
  NodeId bias = no_node;     ///< one value for each position on the bias axis, in any shape
  NodeId residual = no_node; ///< of the result's shape
  Epilogue epilogue = {};
  NodeId scaling = no_node;      ///< what requantises or dequantises integer sums, before the rest
  NodeId half_weights = no_node; ///< a cast of the weights, which the kernel does as it reads them
};

/// Such a literal becomes an immediate of the map kernel.
constexpr bool is_scalar_literal(const Node& node) {
  return node.is(ops::literal) && node.size() == 1;
}

/// Whether the map kernel can compute this node.
constexpr bool is_mappable(const Graph& graph, const Node& node) {
  Reduction reduction{};
  const bool reduces = is_reduction(*node.op, reduction);
  if (!reduces && node.op->function == Function::none) return false;
  Index axes = 0;
  for (const Index extent : reduces ? graph[node.operands[0]].shape : node.shape)
    axes += extent == 1 ? 0 : 1;
  return axes <= max_map_axes;
}

class Fusion {
public:
  constexpr Fusion(const Graph& graph, const Usage& usage)
      : graph_(graph), usage_(usage), root_(iota(0, graph.size())),
        chain_at_(Ints::filled(graph.size(), -1)) {}

  /// The node whose kernel computes this one; itself unless it is fused.
  constexpr NodeId root(NodeId id) const { return root_[id]; }
  constexpr bool is_in_chain(NodeId id) const { return chain_at_[root_[id]] >= 0; }
  constexpr const Chain& chain(NodeId id) const { return chains_[chain_at_[root_[id]]]; }

  /// Gives `product` as long an epilogue as the nodes after it allow. `prepacks` says whether
  /// its weights are packed only once.
  constexpr void add_chain(NodeId product, BiasAxis axis, bool prepacks) {
    Chain chain{.first = product, .last = product};
    const Index bias_axis = axis == BiasAxis::channels ? 1 : graph_[product].rank() - 1;
    Ints members{product};
    for (NodeId user = next_in_chain(product); user != no_node && extend(chain, user, bias_axis);
         user = next_in_chain(user))
      members.push_back(chain.last = user);
    if (prepacks) chain.half_weights = find_half_weights(graph_, usage_, graph_[product]);
    if (chain.half_weights != no_node)
      members.append({chain.half_weights, graph_[product].operands[1]});
    for (const NodeId member : members) root_[member] = chain.last;
    chain_at_[chain.last] = chains_.size();
    chains_.push_back(chain);
  }

  /// Merges each remaining elementwise node into the group that all its users are in.
  constexpr void group_elementwise() {
    Ints wanted_by = Ints::filled(graph_.size(), no_node);
    Vec<Group> groups = Vec<Group>::filled(graph_.size(), {});
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (usage_.uses[id] == 0) continue;
      const bool is_free = !is_in_chain(id) && is_mappable(graph_, graph_[id]);
      const NodeId root = wanted_by[id];
      if (is_free && root >= 0 && may_join(id, root) && grow(groups[root], id)) root_[id] = root;
      else if (is_free) grow(groups[id], id);
      for (const NodeId operand : graph_[id].operands) {
        const bool agrees =
            is_free && (wanted_by[operand] == no_node || wanted_by[operand] == root_[id]);
        wanted_by[operand] = agrees ? root_[id] : several;
      }
    }
  }

  /// Says that the step of `id` has computed the later node `user` too.
  constexpr void absorb(NodeId user, NodeId id) { root_[user] = id; }

private:
  static constexpr NodeId several = -2;

  struct Group {
    Ints inputs;
    int values = 0;
  };

  constexpr NodeId next_in_chain(NodeId id) const {
    const NodeId user = usage_.only_user(id);
    if (user == no_node || is_in_chain(user) || graph_[user].shape != graph_[id].shape)
      return no_node;
    return usage_.is_constant[user] == usage_.is_constant[id] ? user : no_node;
  }

  constexpr bool extend(Chain& chain, NodeId id, Index bias_axis) const {
    const Node& node = graph_[id];
    Epilogue& epilogue = chain.epilogue;
    if (epilogue.activation != Function::none) return false;
    if (graph_[chain.last].dtype == DType::i32) return extend_by_scaling(chain, id, bias_axis);
    if (is_byte(node.dtype) && !node.is(ops::clip) && !node.is(ops::relu)) return false;
    if (node.is(ops::add)) return extend_by_sum(chain, node, bias_axis);
    if (!is_epilogue_activation(node.op->function)) return false;
    if (node.is(ops::clip)) {
      const Node& low = graph_[node.operands[1]];
      const Node& high = graph_[node.operands[2]];
      if (!is_scalar_literal(low) || !is_scalar_literal(high)) return false;
      epilogue.low = low.element<double>(0);
      epilogue.high = high.element<double>(0);
    }
    epilogue.activation = node.op->function;
    return true;
  }

  constexpr bool extend_by_scaling(Chain& chain, NodeId id, Index bias_axis) const {
    const Node& node = graph_[id];
    if (!scales_sums(graph_, node) || node.operands[0] != chain.last) return false;
    const Index axis = scaled_axis(graph_, node);
    if (axis != any_axis && axis != bias_axis) return false;
    chain.scaling = id;
    return true;
  }

  constexpr bool extend_by_sum(Chain& chain, const Node& sum, Index bias_axis) const {
    const NodeId term = sum.operands[sum.operands[0] == chain.last ? 1 : 0];
    const Node& node = graph_[term];
    const Index aligned = bias_axis - (sum.rank() - node.rank());
    const bool is_bias =
        aligned >= 0 && node.shape[aligned] == node.size() && node.size() == sum.shape[bias_axis];
    if (chain.epilogue.residual) return false;
    if (is_bias && !chain.epilogue.bias) {
      chain.bias = term;
      return chain.epilogue.bias = true;
    }
    if (node.shape != sum.shape) return false;
    chain.residual = term;
    return chain.epilogue.residual = true;
  }

  /// A node smaller than its group would be computed many times over, and a constant one on every
  /// call.
  constexpr bool may_join(NodeId id, NodeId root) const {
    const Node& node = graph_[id];
    const bool root_reduces = graph_[root].op->function == Function::none;
    const Node& extent = root_reduces ? graph_[graph_[root].operands[0]] : graph_[root];
    return node.op->function != Function::none && usage_.output[id] < 0 &&
           node.size() == extent.size() && usage_.is_constant[id] == usage_.is_constant[root];
  }

  /// Adds the node to the group, if the program still fits.
  constexpr bool grow(Group& group, NodeId id) const {
    const Node& node = graph_[id];
    constexpr int for_power = 7;     // `MapProgram::half_power`, and its reciprocal
    constexpr int for_bools = 5;     // the function, and a cast of three operands and of the result
    constexpr int for_reduction = 2; // a cast before it, and one after
    const bool is_on_bools = graph_[node.operands.back()].dtype == DType::boolean;
    int values = group.values + (node.is(ops::pow) ? for_power : is_on_bools ? for_bools : 1);
    Ints inputs;
    for (const NodeId input : group.inputs)
      if (input != id) inputs.push_back(input);
    for (const NodeId operand :
         node.operands.first(node.op->function == Function::none ? 1 : node.operands.size())) {
      if (is_scalar_literal(graph_[operand])) ++values;
      else if (!inputs.contains(operand)) inputs.push_back(operand);
    }
    if (inputs.size() > max_map_inputs || values + inputs.size() + for_reduction > max_map_values)
      return false;
    group.inputs = inputs;
    group.values = values;
    return true;
  }

  const Graph& graph_;
  const Usage& usage_;
  Ints root_;
  Ints chain_at_;
  Vec<Chain> chains_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
