// The nodes of one graph, each stored once.
#pragma once

#include <tenon/ir/node.hpp>
#include <tenon/ir/pool.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr NodeId no_node = -1;

class NodeTable {
public:
  constexpr NodeTable() = default;
  constexpr NodeTable(const NodeTable& other) {
    for (const Node& node : other.nodes_) append(node);
  }
  constexpr NodeTable(NodeTable&&) = default;
  constexpr NodeTable& operator=(const NodeTable&) = delete;
  constexpr NodeTable& operator=(NodeTable&&) = default;
  constexpr ~NodeTable() = default;

  constexpr Index size() const { return nodes_.size(); }
  constexpr const Node* data() const { return nodes_.data(); }

  constexpr void set_payload(NodeId id, Index payload) { nodes_[id].payload = payload; }

  /// The first node with this hash that satisfies `matches`, or `no_node`.
  template <class Matches> constexpr NodeId find(Hash hash, const Matches& matches) const {
    if (slots_.empty()) return no_node;
    for (Index slot = first_slot(hash); slots_[slot] != no_node; slot = next_slot(slot)) {
      const Node& node = nodes_[slots_[slot]];
      if (node.hash == hash && matches(node)) return slots_[slot];
    }
    return no_node;
  }

  constexpr NodeId find(Hash hash) const {
    return find(hash, [](const Node& /*node*/) { return true; });
  }

  /// Adds `node`, with copies of the lists that it points to.
  constexpr NodeId append(Node node) {
    node.shape = store(node.shape);
    node.operands = store(node.operands);
    node.attributes.words = store(node.attributes.words);
    node.traced = store(node.traced);
    node.name = store(node.name);
    nodes_.push_back(node);
    if (2 * size() > slots_.size()) {
      slots_ = Ints::filled(greater_of<Index>(16, 4 * slots_.size()), no_node);
      for (NodeId id = 0; id + 1 < size(); ++id) index(id);
    }
    index(size() - 1);
    return size() - 1;
  }

  constexpr IntSpan store(IntSpan items) { return integers_.store(items); }
  constexpr std::string_view store(std::string_view text) {
    if (text.empty()) return {};
    return {letters_.store(text).data(), text.size()};
  }

private:
  constexpr Index first_slot(Hash hash) const {
    return static_cast<Index>(hash >> 1U) & (slots_.size() - 1);
  }
  constexpr Index next_slot(Index slot) const { return (slot + 1) & (slots_.size() - 1); }

  constexpr void index(NodeId id) {
    Index slot = first_slot(nodes_[id].hash);
    while (slots_[slot] != no_node) slot = next_slot(slot);
    slots_[slot] = id;
  }

  Vec<Node> nodes_;
  Ints slots_;
  Pool<Index> integers_;
  Pool<char> letters_;
};

} // namespace tenon::inline TENON_ABI::detail
