// Ranks that only a run decides.
//
// Every value of the IR has one rank, but the branches of an `If` may give two, and so may a
// `Squeeze` without axes. Such a node puts an `OpenQuestion`. It is then imported once for each
// answer, into the two branches of an `if`, and so are the nodes after it, until all the values
// that are still needed agree again.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/import/subgraph.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The nodes of the model, a subgraph or a function, in the order in which they are imported.
class NodeList {
public:
  /// What can be done about outputs whose ranks are still open at the end.
  enum class Ending : std::uint8_t {
    any_rank,   ///< they are the model's
    ask_caller, ///< the caller's nodes follow in the same graph
    assume,
  };

  NodeList(const std::vector<proto::Node>& unsorted, Names outputs, Ending ending)
      : nodes(sorted_nodes(unsorted)), outputs(std::move(outputs)), ending(ending) {}

  const std::vector<const proto::Node*> nodes;
  const Names outputs;
  const Ending ending;

  bool is_needed_from(std::size_t position, std::string_view name) {
    if (last_reads_.empty()) {
      for (std::size_t i = 0; i < nodes.size(); ++i)
        for (const std::string_view read : names_read_by(*nodes[i])) last_reads_[read] = i;
      for (const std::string_view output : outputs) last_reads_[output] = nodes.size();
    }
    const auto last = last_reads_.find(name);
    return !name.empty() && last != last_reads_.end() && last->second >= position;
  }

private:
  std::unordered_map<std::string_view, std::size_t> last_reads_;
};

/// Imports the node at a position, or it and some after it, and returns the next position.
using ImportStep = std::function<std::size_t(std::size_t, Scope&)>;

class Fork {
public:
  Fork(NodeList& list, std::size_t first, Scope& scope, OpenQuestion& question)
      : list_(list), scope_(scope), question_(question), noted_(first),
        sides_{{{scope, question.id.origin}, first}, {{scope, question.id.origin}, first}} {
    for (int i = 0; i < 2; ++i) {
      sides_[i].branch.scope.answers.push_back({question.id, i == 0});
      sides_[i].branch.scope.declarations = scope.declarations;
    }
  }

  /// Returns the position at which the two ways have been joined. If they cannot be, the question
  /// is left with the answer to assume, and the fault of the other way if it has one.
  std::optional<std::size_t> follow(const ImportStep& step) {
    do {
      const int behind = sides_[0].next <= sides_[1].next ? 0 : 1;
      Side& side = sides_[behind];
      const std::optional<Error> fault =
          scope_.importer.fault_of_branch([&] { side.next = step(side.next, side.branch.scope); });
      if (fault) {
        question_.other_fault = fault->what();
        question_.likely_answer = behind != 0;
        return std::nullopt;
      }
    } while (!have_met());
    if (!join_values()) return std::nullopt;
    return sides_[0].next;
  }

private:
  struct Side {
    Subgraph branch;
    std::size_t next;
  };

  /// Small integers must also be equal, as they may go on to decide a rank.
  static bool agree(const Value& a, const Value& b) {
    if (a.kind != b.kind || a.parts.size() != b.parts.size()) return false;
    for (Index i = 0; i < a.parts.size(); ++i) {
      const Var x = a.parts[i];
      const Var y = b.parts[i];
      const bool are_small =
          is_traceable(x.dtype(), x.shape()) && is_traceable(y.dtype(), y.shape());
      if (x.rank() != y.rank() || (are_small && (x.shape() != y.shape() || x->traced != y->traced)))
        return false;
    }
    return have_items_of_one_rank(a, b);
  }

  bool have_met() {
    const std::size_t next = sides_[0].next;
    if (next != sides_[1].next) return false;
    for (; noted_ < next; ++noted_)
      live_.insert(live_.end(), list_.nodes[noted_]->outputs.begin(),
                   list_.nodes[noted_]->outputs.end());
    std::erase_if(live_, [&](std::string_view name) { return !list_.is_needed_from(next, name); });
    return next == list_.nodes.size() || std::ranges::all_of(live_, [&](std::string_view name) {
             return agree(sides_[0].branch.scope.find(name), sides_[1].branch.scope.find(name));
           });
  }

  static bool has_any_rank(const Value& value) {
    return value.kind == Value::Kind::tensor && value.parts[0]->is(ops::reshape_to_any_rank);
  }

  /// The elements as a vector, and the shape.
  static Value flattened(const Value& value) {
    const Var x = value.tensor();
    if (has_any_rank(value)) return {Value::Kind::list, operands_of(x)};
    return {Value::Kind::list, {as_vector(x), shape_of(x)}};
  }

  bool join_values() {
    Vec<Value> a;
    Vec<Value> b;
    Ints usual_ranks; // of those that have any rank; -1 for the others
    for (const std::string_view name : live_) {
      Value x = sides_[0].branch.scope.result(name);
      Value y = sides_[1].branch.scope.result(name);
      Index usual_rank = -1;
      if (has_any_rank(x) || has_any_rank(y) ||
          !match_results(sides_[0].branch.graph, x, sides_[1].branch.graph, y)) {
        if (list_.ending != NodeList::Ending::any_rank) return false;
        usual_rank = scope_.declared_rank(name);
        if (usual_rank < 0) usual_rank = (question_.likely_answer ? x : y).tensor().rank();
        x = flattened(x);
        y = flattened(y);
      }
      a.push_back(x);
      b.push_back(y);
      usual_ranks.push_back(usual_rank);
    }
    Graph& graph = scope_.graph();
    graph.set_origin(question_.id.origin);
    const Vec<Value> joined =
        add_branches(question_.condition, sides_[0].branch, a, sides_[1].branch, b);
    for (Index i = 0; i < joined.size(); ++i)
      scope_.define(live_[static_cast<std::size_t>(i)],
                    usual_ranks[i] < 0 ? joined[i]
                                       : graph.add(ops::reshape_to_any_rank, joined[i].parts,
                                                   ops::ReshapeToAnyRank{usual_ranks[i]}));
    return true;
  }

  NodeList& list_;
  Scope& scope_;
  OpenQuestion& question_;
  std::size_t noted_; ///< the nodes before this have their outputs in `live_`
  Names live_;        ///< what both ways have computed, and is still needed
  Side sides_[2];
};

} // namespace tenon::inline TENON_ABI::detail::importer
