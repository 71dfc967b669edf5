// From trees as a file lists them to the tables of `tree_ensemble`.
//
// Every kind of comparison becomes "at most", with a neighbouring threshold or with the children
// exchanged. A set of values becomes a binary search, and so does a chain of tests for equality,
// which is how LightGBM's categories arrive. Equal leaves, and equal splits of a tree, are shared.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <tenon/io/onnx/import/ml/common.hpp>
#include <tenon/ops/tree_ensemble.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

/// In the order in which TreeEnsemble numbers them.
enum class NodeMode : std::uint8_t {
  at_most,
  below,
  at_least,
  above,
  equal,
  unequal,
  member,
  leaf
};

struct Vote {
  Index target = 0;
  double weight = 0;
};

struct ListedNode {
  NodeMode mode = NodeMode::leaf;
  bool nan_is_true = false;
  Index feature = 0;
  double threshold = 0;
  Reals members = {};
  Index if_true = 0; ///< a position among the nodes
  Index if_false = 0;
  Vec<Vote> votes = {};
};

/// Its positions and targets are in range.
struct ListedTrees {
  Vec<ListedNode> nodes;
  Ints roots;
  ops::TreeEnsemble options;
};

class TreeBuilder {
public:
  /// `real` is the type of the features.
  TreeBuilder(const ListedTrees& listed, DType real)
      : listed_(listed), real_(real), states_(Vec<State>::filled(listed.nodes.size(), {})) {
    const auto scope = keeping_subnormals();
    Vec<Ints> orders;
    for (const Index root : listed.roots) orders.push_back(children_first(root, orders.size()));
    Ints firsts;
    for (const Ints& order : orders) firsts.push_back(note_targets(order));
    for (Index tree = 0; tree < orders.size(); ++tree) {
      first_target_ = lesser(firsts[tree], listed.options.targets - width_);
      known_splits_.clear();
      for (const Index node : orders[tree]) build(node);
      trees_.append({link_to(listed.roots[tree]), first_target_});
    }
    finish();
  }

  Array trees;
  Array splits;
  Array thresholds;
  Array leaves;

private:
  /// A test for membership whose parent may yet add to it.
  struct OpenSet {
    Reals members;
    bool has_nan = false;
    Index inside = 0;
    Index outside = 0;
  };

  struct State {
    Index tree = -1;
    int parents = 0;
    bool is_done = false;
    Index link = 0;
    std::optional<OpenSet> set = {};
  };

  /// It keeps a stack of its own, as a tree may be as deep as the file is long.
  Ints children_first(Index root, Index tree) {
    Ints order;
    Ints path;
    const auto enter = [&](Index node) {
      State& state = states_[node];
      if (state.tree >= 0 && state.tree != tree)
        fail(ErrorKind::unsupported, "the node at position ", node, " is part of two trees");
      if (state.tree >= 0 && !state.is_done)
        fail("the node at position ", node, " is its own descendant");
      if (state.is_done) return false;
      state.tree = tree;
      path.push_back(node);
      return true;
    };
    for (enter(root); !path.empty();) {
      const ListedNode& node = listed_.nodes[path.back()];
      if (node.mode != NodeMode::leaf) {
        if (enter(node.if_false) || enter(node.if_true)) continue;
        ++states_[node.if_false].parents;
        ++states_[node.if_true].parents;
      }
      states_[path.back()].is_done = true;
      order.push_back(path.back());
      path.pop_back();
    }
    return order;
  }

  /// Makes leaves wide enough for the targets that these nodes vote on, and returns the first.
  Index note_targets(IntSpan nodes) {
    Index first = listed_.options.targets;
    Index last = 0;
    for (const Index node : nodes) {
      for (const Vote& vote : listed_.nodes[node].votes) {
        first = lesser(first, vote.target);
        last = greater_of(last, vote.target);
      }
    }
    width_ = greater_of(width_, last + 1 - first);
    return first;
  }

  // Thresholds are numbers of the features' type. No feature is at most NaN.

  double before(double value) const {
    if (value == -infinity) return std::nan("");
    if (real_ == DType::f64) return std::nextafter(value, -infinity);
    return std::nextafter(static_cast<float>(value), static_cast<float>(-infinity));
  }
  double highest_at_most(double bound) const {
    const double nearest = real_ == DType::f64 ? bound : static_cast<float>(bound);
    return nearest > bound ? before(nearest) : nearest;
  }
  double highest_below(double bound) const {
    const double highest = highest_at_most(bound);
    return highest == bound ? before(highest) : highest;
  }

  void build(Index position) {
    using enum NodeMode;
    const ListedNode& node = listed_.nodes[position];
    State& state = states_[position];
    if (node.mode == leaf) {
      state.link = add_leaf(node.votes);
    } else if (node.mode >= equal) {
      state.set = set_of(node);
    } else {
      const bool is_left_true = node.mode == at_most || node.mode == below;
      const bool is_strict = node.mode == below || node.mode == at_least;
      double threshold =
          is_strict ? highest_below(node.threshold) : highest_at_most(node.threshold);
      if (!is_left_true && std::isnan(node.threshold)) threshold = infinity;
      const Index left = link_to(is_left_true ? node.if_true : node.if_false);
      const Index right = link_to(is_left_true ? node.if_false : node.if_true);
      state.link =
          add_split(node.feature, threshold, left, right, node.nan_is_true == is_left_true);
    }
  }

  OpenSet set_of(const ListedNode& node) {
    const bool is_unequal = node.mode == NodeMode::unequal;
    const Index inside = link_to(is_unequal ? node.if_false : node.if_true);
    const Index next = is_unequal ? node.if_true : node.if_false;
    State& rest = states_[next];
    OpenSet set;
    if (rest.set && rest.parents == 1 && rest.set->inside == inside &&
        listed_.nodes[next].feature == node.feature)
      set = *std::move(rest.set);
    else set = {{}, false, inside, link_to(next)};
    // NaN is unequal to everything, so it leaves such a test by the true branch in any case.
    set.has_nan = set.has_nan || (node.nan_is_true && !is_unequal);
    if (node.mode == NodeMode::member) set.members.append(node.members);
    else set.members.push_back(node.threshold);
    return set;
  }

  Index link_to(Index position) {
    State& state = states_[position];
    if (const std::optional<OpenSet> set = std::exchange(state.set, std::nullopt)) {
      std::vector<double> members;
      for (const double member : set->members)
        if (highest_at_most(member) == member) members.push_back(member);
      std::ranges::sort(members);
      members.erase(std::unique(members.begin(), members.end()), members.end());
      const Index feature = listed_.nodes[position].feature;
      if (members.empty() && set->has_nan)
        state.link = add_split(feature, std::nan(""), set->inside, set->outside, true);
      else state.link = add_search(feature, *set, members, 0, 2 * std::ssize(members));
    }
    return state.link;
  }

  /// Tells the stretches `first` to `last` apart. The odd ones are the members, and the even ones
  /// lie between them.
  Index add_search(Index feature, const OpenSet& set, Span<double> members, Index first,
                   Index last) {
    if (first == last) return first % 2 == 1 ? set.inside : set.outside;
    const Index middle = (first + last) / 2;
    const double threshold = middle % 2 == 1 ? members[middle / 2] : before(members[middle / 2]);
    const Index right = add_search(feature, set, members, middle + 1, last);
    const Index left = add_search(feature, set, members, first, middle);
    return add_split(feature, threshold, left, right, middle > 0 || !set.has_nan);
  }

  Index add_split(Index feature, double threshold, Index left, Index right, bool nan_goes_left) {
    if (left == right || (threshold == infinity && nan_goes_left)) return left;
    const Index flag = nan_goes_left ? 1 : 0;
    const auto [known, is_new] = known_splits_.try_emplace(
        {feature, left, right, flag, to_word(threshold)}, thresholds_.size());
    if (is_new) {
      splits_.append({feature, left, right, flag});
      thresholds_.push_back(threshold);
    }
    return known->second;
  }

  Index add_leaf(Span<Vote> votes) {
    const Aggregate aggregate = listed_.options.aggregate;
    require_free_memory((leaves_.size() + width_) * Index{sizeof(double)});
    Reals values = Reals::filled(width_, no_vote(aggregate));
    for (const Vote& vote : votes) {
      double& value = values[vote.target - first_target_];
      value = with_vote(aggregate, value, vote.weight);
    }
    std::string bytes(reinterpret_cast<const char*>(values.data()),
                      static_cast<std::size_t>(width_) * sizeof(double));
    const auto [known, is_new] =
        known_leaves_.try_emplace(std::move(bytes), leaves_.size() / width_);
    if (is_new) leaves_.append(values);
    return ~known->second;
  }

  /// Children were added before their parents, so the order of the splits is reversed.
  void finish() {
    const Index count = thresholds_.size();
    const auto reversed = [&](Index link) { return link < 0 ? link : count - 1 - link; };
    for (Index i = 0; i < trees_.size(); i += 2) trees_[i] = reversed(trees_[i]);
    Ints rows;
    for (Index i = 4 * (count - 1); i >= 0; i -= 4)
      rows.append({splits_[i], reversed(splits_[i + 1]), reversed(splits_[i + 2]), splits_[i + 3]});
    std::ranges::reverse(thresholds_);
    trees = array_of(DType::i32, {trees_.size() / 2, 2}, trees_);
    splits = array_of(DType::i32, {count, 4}, rows);
    thresholds = array_of(real_, {count}, thresholds_);
    leaves = array_of(real_, {leaves_.size() / width_, width_}, leaves_);
  }

  const ListedTrees& listed_;
  DType real_;
  Vec<State> states_;
  Index width_ = 1;
  Index first_target_ = 0; ///< of the tree being built
  Ints trees_;
  Ints splits_;
  Reals thresholds_;
  Reals leaves_;
  std::map<std::array<Index, 5>, Index> known_splits_;
  std::unordered_map<std::string, Index> known_leaves_;
};

} // namespace tenon::inline TENON_ABI::detail::importer::ml
