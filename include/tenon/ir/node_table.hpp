// The nodes of one graph, each stored once.
#pragma once

#include <bit>

#include <tenon/ir/node.hpp>
#include <tenon/ir/pool.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr NodeId no_node = -1;

class NodeTable {
public:
  constexpr NodeTable() = default;
  constexpr NodeTable(const NodeTable& other) {
    reserve(other.size);
    for (const Node& node : other.nodes_) append(node);
  }
  constexpr NodeTable(NodeTable&& other) noexcept { *this = static_cast<NodeTable&&>(other); }
  constexpr NodeTable& operator=(const NodeTable&) = delete;
  constexpr NodeTable& operator=(NodeTable&& other) noexcept {
    nodes_ = static_cast<Vec<Node>&&>(other.nodes_);
    slots_ = static_cast<Ints&&>(other.slots_);
    integers_ = static_cast<Pool<Index>&&>(other.integers_);
    letters_ = static_cast<Pool<char>&&>(other.letters_);
    other.note_nodes();
    note_nodes();
    return *this;
  }
  constexpr ~NodeTable() = default;

  // Reading a node is the commonest thing that the compiler evaluates, and a call is the slowest.
  const Node* nodes = nullptr;
  Index size = 0;

  constexpr void reserve(Index count) {
    nodes_.reserve(count);
    note_nodes();
    if (2 * count > slots_.size())
      index_all(static_cast<Index>(std::bit_ceil(static_cast<Hash>(2 * count))));
  }

  constexpr void set_payload(NodeId id, Index payload) { nodes_[id].payload = payload; }

  /// The first node with this hash that satisfies `matches`, or `no_node`.
  template <class Matches> constexpr NodeId find(Hash hash, const Matches& matches) const {
    if (size == 0) return no_node;
    const NodeId* const slots = slots_.data();
    const Index mask = slots_.size() - 1;
    for (Index slot = static_cast<Index>(hash >> 1U) & mask; slots[slot] != no_node;
         slot = (slot + 1) & mask)
      if (nodes[slots[slot]].hash == hash && matches(nodes[slots[slot]])) return slots[slot];
    return no_node;
  }

  constexpr NodeId find(Hash hash) const {
    return find(hash, [](const Node& /*node*/) { return true; });
  }

  /// Adds `node`, with copies of the lists that it points to.
  constexpr NodeId append(Node node) {
    // Each call counts during compilation, and most nodes lack several of these.
    if (!node.shape.empty()) node.shape = integers_.store(node.shape);
    if (!node.operands.empty()) node.operands = integers_.store(node.operands);
    if (!node.attributes.words.empty())
      node.attributes.words = integers_.store(node.attributes.words);
    if (!node.traced.empty()) node.traced = integers_.store(node.traced);
    if (!node.name.empty()) node.name = {letters_.store(node.name).data(), node.name.size()};
    nodes_.push_back(node);
    note_nodes();
    if (2 * size > slots_.size()) index_all(greater_of<Index>(16, 4 * slots_.size()));
    else index(size - 1);
    return size - 1;
  }

private:
  constexpr void note_nodes() {
    nodes = nodes_.data();
    size = nodes_.size();
  }

  constexpr void index_all(Index slots) {
    slots_ = Ints::filled(slots, no_node);
    for (NodeId id = 0; id < size; ++id) index(id);
  }

  constexpr void index(NodeId id) {
    NodeId* const slots = slots_.data();
    const Index mask = slots_.size() - 1;
    Index slot = static_cast<Index>(nodes[id].hash >> 1U) & mask;
    while (slots[slot] != no_node) slot = (slot + 1) & mask;
    slots[slot] = id;
  }

  Vec<Node> nodes_;
  Ints slots_;
  Pool<Index> integers_;
  Pool<char> letters_;
};

} // namespace tenon::inline TENON_ABI::detail
