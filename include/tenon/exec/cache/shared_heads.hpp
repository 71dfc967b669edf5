// Finds how the heads of attention's keys or values lie in a cache.
//
// Exporters repeat a shared head by reshapes, broadcasts, gathers or joins. To know none of those
// spellings, this sends the number of each of the cache's elements through them.
#pragma once

#include <map>

#include <tenon/exec/cache/split.hpp>
#include <tenon/ops/append.hpp>
#include <tenon/ops/range.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Deeper expressions between a cache or a mask and attention are not followed.
inline constexpr int max_followed_depth = 16;

class SharedHeads {
public:
  explicit SharedHeads(const Graph& graph) : graph_(graph) {}

  /// The `whole_cache` node that `operand` is made of. When that is broadcast to `batch`, its heads
  /// are those of `KeyValueCache` in order, each repeated equally often.
  NodeId cache_behind(NodeId operand, IntSpan batch) {
    cache_ = no_node;
    images_.clear();
    const Node& node = graph_[operand];
    const Var numbers = expand(follow(operand, max_followed_depth),
                               concatenated(batch, node.shape.from(node.rank() - 2)));
    if (cache_ == no_node) decline(describe(node), " is not a cache, but is attended to as one");
    // The layers are alike, so most have been checked.
    if (checked_.contains(numbers.id())) return cache_;
    if (!repeats_heads_in_order(numbers))
      decline(describe(node), " does not have the heads of a cache in order");
    checked_.push_back(numbers.id());
    return cache_;
  }

private:
  Var follow(NodeId id, int depth) {
    if (const auto found = images_.find(id); found != images_.end()) return found->second;
    return images_[id] = image_of(id, depth);
  }

  Var image_of(NodeId id, int depth) {
    const Node& node = graph_[id];
    if (node.is(whole_cache) && cache_ == no_node) return numbers_of(cache_ = id);
    const bool moves = is_view(node) || node.is(ops::gather) || node.is(ops::concat);
    const bool widens = node.is(ops::cast) && node.dtype == DType::f32;
    if (depth == 0 || !(moves || widens))
      decline(describe(node), " changes a cache on its way to attention");
    if (widens) return follow(node.operands[0], depth - 1);
    Vec<Var> operands;
    for (Index i = 0; i < node.operands.size(); ++i)
      operands.push_back(i == 0 || node.is(ops::concat) ? follow(node.operands[i], depth - 1)
                                                        : constant(node.operands[i], depth - 1));
    return internals(numbers_).add_encoded(*node.op, operands, node.attributes);
  }

  Var constant(NodeId id, int depth) {
    const Node& node = graph_[id];
    if (node.is(ops::literal)) return internals(numbers_).copy_literal(node);
    if (node.is(ops::param)) return numbers_.param(node.name, graph_.value_of(node));
    if (depth == 0 || node.op->kind == Op::Kind::leaf)
      decline(describe(node), " chooses the heads of a cache");
    Vec<Var> operands;
    for (const NodeId operand : node.operands) operands.push_back(constant(operand, depth - 1));
    return internals(numbers_).add_encoded(*node.op, operands, node.attributes);
  }

  /// The elements numbered with the cache's axis outermost.
  Var numbers_of(NodeId cache) {
    const Node& node = graph_[cache];
    const Ints order = with_outermost(node.attributes.as<WholeCache>().axis, node.rank());
    const Var all = range(numbers_.scalar(DType::i64, node.size()));
    return transpose(reshape(all, permuted(node.shape, order)), inverse_permutation(order));
  }

  bool repeats_heads_in_order(Var numbers) const {
    const Index length = graph_[cache_].attributes.as<WholeCache>().length;
    const Index width = numbers.extent(-1);
    const Index columns = graph_[cache_].size() / length;
    if (numbers.extent(-2) != length || numbers->size() == 0 || columns % width != 0 ||
        numbers->size() % graph_[cache_].size() != 0)
      return false;
    const Index repeats = numbers->size() / graph_[cache_].size();
    Graph asking = numbers_;
    asking.output("", {asking, numbers.id()});
    const Array found = evaluate(asking, {})[0];
    Index i = 0;
    for (const Index number : found.values<Index>()) {
      const Index head = i / width / length / repeats;
      if (number != i / width % length * columns + head * width + i % width) return false;
      ++i;
    }
    return true;
  }

  const Graph& graph_;
  Graph numbers_;
  Ints checked_;
  NodeId cache_ = no_node;
  std::map<NodeId, Var> images_;
};

} // namespace tenon::inline TENON_ABI::detail
