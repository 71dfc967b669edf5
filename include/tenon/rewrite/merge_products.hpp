// Products of one value with several weights, such as attention's three projections, become one
// wider product and slices of it. The products are siblings, not a tree, so this is not a rule.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/quantize.hpp>
#include <tenon/rewrite/live_uses.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI::detail {

class ProductMerger {
public:
  constexpr ProductMerger(const Graph& graph, const RewriteOptions& options)
      : graph_(graph), facts_(graph) {
    find_groups();
    if (options.report == nullptr) return;
    RewriteReport::Entry& entry = options.report->entry("merge-products");
    entry.fired += merges_;
    entry.nearest_miss = "no two products share an input and have weights of their own";
  }

  constexpr bool has_work() const { return merges_ != 0; }

  constexpr Graph merged() {
    Graph result = graph_.empty_like();
    Copier copier(graph_, result);
    copier.copy_inputs();
    // The first product of a group needs the weights of the last.
    copier.for_each_needed([&](NodeId id) {
      if (facts_.is_fixed(id)) copier.copy(id);
    });
    copier.for_each_needed([&](NodeId id) {
      if (member_at_[id] >= 0 && group_of(id).size() > 1) merge(copier, group_of(id));
      else copier.copy(id);
    });
    copier.copy_outputs();
    return without_dead_code(result);
  }

private:
  struct Member {
    NodeId product = no_node;
    NodeId sum = no_node; ///< of the product and `bias`, if that is its only use
    NodeId bias = no_node;
  };

  constexpr Vec<Member>& group_of(NodeId product) {
    return groups_[group_at_[graph_[product].operands[0]]];
  }

  constexpr void find_groups() {
    Index products = 0;
    for (NodeId id = 0; id < graph_.size(); ++id) products += graph_[id].is(ops::matmul) ? 1 : 0;
    if (products < 2) return;
    uses_ = count_uses(graph_);
    group_at_ = Ints::filled(graph_.size(), -1);
    member_at_ = group_at_;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (uses_[id] != 0 && graph_[id].is(ops::matmul)) note_product(id);
      if (uses_[id] != 0 && graph_[id].is(ops::add)) note_bias(id);
    }
  }

  constexpr void note_product(NodeId id) {
    const NodeId shared = graph_[id].operands[0];
    const NodeId weight = graph_[id].operands[1];
    if (facts_.is_fixed(shared) || !facts_.is_fixed(weight) || uses_[weight] != 1 ||
        graph_[weight].rank() != 2 || graph_[weight].size() <= 0 ||
        graph_[weight].shape[0] != graph_[shared].shape.back() || is_sparse(graph_, weight) ||
        graph_[behind_transpose(graph_, weight)].is(ops::dequantize))
      return;
    if (group_at_[shared] < 0) {
      group_at_[shared] = groups_.size();
      groups_.push_back({});
    }
    member_at_[id] = group_of(id).size();
    group_of(id).push_back({id});
    if (member_at_[id] == 1) ++merges_;
  }

  constexpr void note_bias(NodeId sum) {
    for (Index side = 0; side < 2; ++side) {
      const NodeId product = graph_[sum].operands[side];
      const NodeId bias = graph_[sum].operands[1 - side];
      if (member_at_[product] < 0 || uses_[product] != 1 || !facts_.is_fixed(bias)) continue;
      const Node& node = graph_[bias];
      const Index width = graph_[product].shape.back();
      if (node.rank() > 0 && node.rank() <= graph_[product].rank() && node.size() == width &&
          node.shape.back() == width)
        group_of(product)[member_at_[product]] = {product, sum, bias};
    }
  }

  constexpr void merge(Copier& copier, Span<Member> group) const {
    const Var shared = copier[graph_[group[0].product].operands[0]];
    Vec<Var> weights;
    bool has_bias = false;
    for (const Member& member : group) {
      weights.push_back(copier[graph_[member.product].operands[1]]);
      has_bias = has_bias || member.bias != no_node;
    }
    Var wide = matmul(shared, concat(weights, 1));
    if (has_bias) wide = wide + joined_biases(copier, group);
    Index start = 0;
    for (const Member& member : group) {
      const Index end = start + graph_[member.product].shape.back();
      const Var part = slice(wide, -1, start, end);
      copier.bind(member.product, part);
      if (member.sum != no_node) copier.bind(member.sum, part);
      start = end;
    }
  }

  constexpr Var joined_biases(const Copier& copier, Span<Member> group) const {
    Vec<Var> biases;
    for (const Member& member : group) {
      const Node& product = graph_[member.product];
      const IntSpan width = product.shape.from(product.rank() - 1);
      // Adding negative zero changes nothing, not even a zero's sign.
      if (member.bias == no_node)
        biases.push_back(expand(copier.target.scalar(product.dtype, -0.0), width));
      else biases.push_back(reshape(copier[member.bias], width));
    }
    return concat(biases, 0);
  }

  const Graph& graph_;
  LiveUses facts_;
  Ints uses_;
  Ints group_at_;  ///< for each shared value
  Ints member_at_; ///< for each product, its position in its group
  Vec<Vec<Member>> groups_;
  Index merges_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail
