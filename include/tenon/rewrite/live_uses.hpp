// What rules ask about a value beyond its type: how often it is used, and whether it needs an
// input.
#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Follows a graph as it grows. Uses are counted like references: a node uses its operands only
/// while it is used itself, so what a rewrite leaves behind stops counting at once.
class LiveUses {
public:
  constexpr explicit LiveUses(const Graph& graph) : graph_(graph) {}

  /// Set by `uses`, whose answer can change while the nodes before a value stay the same.
  bool was_asked = false;

  constexpr Index uses(NodeId id) {
    was_asked = true;
    return entry(id).uses;
  }
  constexpr bool is_fixed(NodeId id) { return entry(id).is_fixed; }

  constexpr void retain(NodeId id, Index count = 1) { change(id, count); }
  constexpr void release(NodeId id, Index count = 1) { change(id, -count); }
  constexpr void transfer(NodeId from, NodeId to, Index count) {
    retain(to, count);
    release(from, count);
  }

private:
  struct Entry {
    Index uses = 0;
    bool is_fixed = false;
  };

  constexpr Entry& entry(NodeId id) {
    if (id >= known_) catch_up();
    return entries_.data()[id];
  }

  constexpr void catch_up() {
    for (const Index size = graph_.size(); known_ < size; ++known_) {
      const Node& node = graph_[known_];
      bool is_fixed = !node.is(ops::input);
      for (const NodeId operand : node.operands) is_fixed = is_fixed && entries_[operand].is_fixed;
      entries_.push_back({0, is_fixed});
    }
  }

  /// Whether the node came into use or went out of it.
  constexpr bool crosses_zero(NodeId id, Index difference) {
    Index& uses = entry(id).uses;
    uses += difference;
    return uses == 0 || uses == difference;
  }

  constexpr void change(NodeId id, Index difference) {
    if (!crosses_zero(id, difference)) return;
    const Index step = difference > 0 ? 1 : -1;
    while (true) {
      for (const NodeId operand : graph_[id].operands)
        if (crosses_zero(operand, step)) pending_.push_back(operand);
      if (pending_.empty()) return;
      id = pending_.back();
      pending_.pop_back();
    }
  }

  const Graph& graph_;
  Vec<Entry> entries_;
  Index known_ = 0;
  Ints pending_;
};

} // namespace tenon::inline TENON_ABI::detail
