// TreeEnsembleRegressor, TreeEnsembleClassifier and TreeEnsemble.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/ml/tree_builder.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

inline Index checked_position(Index position, Index count, std::string_view name) {
  if (position < 0 || position >= count)
    fail("attribute '", name, "' holds ", position, ", but there are only ", count);
  return position;
}

/// The lists that both forms of a file have, for `count` splits.
inline Vec<ListedNode> read_splits(Site& site, const Reals& thresholds, Index count) {
  const Ints features = integers(site, "nodes_featureids", count);
  Ints tracks = site.integers("nodes_missing_value_tracks_true", {});
  if (tracks.empty()) tracks.resize(count);
  require_length("nodes_missing_value_tracks_true", tracks.size(), count);
  for (const std::string_view hint : {"nodes_hitrates", "nodes_hitrates_as_tensor"})
    site.ignore(hint);
  Vec<ListedNode> nodes;
  for (Index i = 0; i < count; ++i)
    nodes.push_back(
        {.nan_is_true = tracks[i] != 0, .feature = features[i], .threshold = thresholds[i]});
  return nodes;
}

inline NodeMode named_mode(std::string_view name) {
  constexpr std::string_view names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto mode = static_cast<NodeMode>(std::ranges::find(names, name) - std::begin(names));
  if (mode > NodeMode::leaf || mode == NodeMode::member)
    fail("attribute 'nodes_modes' cannot hold '", name, "'");
  return mode;
}

/// Before opset 5, nodes are known by their tree's id and their own, and a tree's first is its
/// root. The names of the lists of votes begin with `votes`.
inline ListedTrees read_trees_by_id(Site& site, std::string_view votes, Index targets) {
  const Span<std::string> modes = site.attribute("nodes_modes", AttributeKind::strings).strings;
  const Index count = modes.size();
  ListedTrees listed{read_splits(site, reals(site, "nodes_values", count), count), {}, {targets}};
  const Ints tree_ids = integers(site, "nodes_treeids", count);
  const Ints node_ids = integers(site, "nodes_nodeids", count);
  std::unordered_map<Index, std::unordered_map<Index, Index>> positions;
  for (Index i = 0; i < count; ++i) {
    if (!positions.contains(tree_ids[i])) listed.roots.push_back(i);
    if (!positions[tree_ids[i]].emplace(node_ids[i], i).second)
      fail("tree ", tree_ids[i], " has two nodes with the id ", node_ids[i]);
  }
  const auto find = [&](Index tree, Index node) {
    const auto& nodes = positions[tree];
    const auto found = nodes.find(node);
    if (found == nodes.end()) fail("tree ", tree, " has no node with the id ", node);
    return found->second;
  };
  const Ints if_true = integers(site, "nodes_truenodeids", count);
  const Ints if_false = integers(site, "nodes_falsenodeids", count);
  for (Index i = 0; i < count; ++i) {
    ListedNode& node = listed.nodes[i];
    node.mode = named_mode(modes[i]);
    if (node.mode == NodeMode::leaf) continue;
    node.if_true = find(tree_ids[i], if_true[i]);
    node.if_false = find(tree_ids[i], if_false[i]);
  }

  const Reals weights = reals(site, join(votes, "_weights"));
  const Ints vote_trees = integers(site, join(votes, "_treeids"), weights.size());
  const Ints vote_nodes = integers(site, join(votes, "_nodeids"), weights.size());
  const std::string targets_name = join(votes, "_ids");
  const Ints vote_targets = integers(site, targets_name, weights.size());
  for (Index i = 0; i < weights.size(); ++i) {
    ListedNode& node = listed.nodes[find(vote_trees[i], vote_nodes[i])];
    // Some exporters also list what a split would give.
    if (node.mode != NodeMode::leaf) continue;
    node.votes.push_back({checked_position(vote_targets[i], targets, targets_name), weights[i]});
  }
  return listed;
}

/// Each set ends with a NaN.
inline void read_members(Site& site, Vec<ListedNode>& nodes) {
  Reals values;
  if (site.is_set("membership_values")) values = reals_of(site.tensor("membership_values"));
  Index next = 0;
  for (ListedNode& node : nodes) {
    if (node.mode != NodeMode::member) continue;
    if (next >= values.size()) fail("attribute 'membership_values' has too few sets");
    for (; next < values.size() && !std::isnan(values[next]); ++next)
      node.members.push_back(values[next]);
    ++next;
  }
}

/// From opset 5, splits and leaves are known by their positions. A leaf may serve several trees, so
/// each use of one becomes a node.
inline ListedTrees read_trees_by_position(Site& site, Index targets) {
  const Reals thresholds = reals_of(site.tensor("nodes_splits"));
  const Index count = thresholds.size();
  ListedTrees listed{read_splits(site, thresholds, count), site.integers("tree_roots"), {targets}};
  for (const Index root : listed.roots) checked_position(root, count, "tree_roots");
  const Array modes = site.tensor("nodes_modes");
  require_length("nodes_modes", modes.size(), count);
  for (Index i = 0; i < count; ++i)
    listed.nodes[i].mode = static_cast<NodeMode>(
        checked_position(modes.get<Index>(i), static_cast<Index>(NodeMode::leaf), "nodes_modes"));
  read_members(site, listed.nodes);

  const Reals weights = reals_of(site.tensor("leaf_weights"));
  const Ints leaf_targets = integers(site, "leaf_targetids", weights.size());
  for (const bool side : {true, false}) {
    const std::string name = join("nodes_", side ? "true" : "false", "nodeids");
    const Ints children = integers(site, name, count);
    const Ints is_leaf = integers(site, side ? "nodes_trueleafs" : "nodes_falseleafs", count);
    for (Index i = 0; i < count; ++i) {
      Index child = checked_position(children[i], is_leaf[i] != 0 ? weights.size() : count, name);
      if (is_leaf[i] != 0) {
        const Vote vote{checked_position(leaf_targets[child], targets, "leaf_targetids"),
                        weights[child]};
        child = listed.nodes.size();
        listed.nodes.push_back({.votes = {vote}});
      }
      (side ? listed.nodes[i].if_true : listed.nodes[i].if_false) = child;
    }
  }
  return listed;
}

/// [rows, targets], in single precision unless the input is double.
inline Var aggregated(Site& site, const ListedTrees& listed) {
  const Var x = as_rows(widened(site.input()));
  const Index features = is_symbolic(x.extent(1)) ? max_tree_table_rows : x.extent(1);
  for (const ListedNode& node : listed.nodes)
    if (node.mode != NodeMode::leaf) checked_position(node.feature, features, "nodes_featureids");
  const TreeBuilder built(listed, x.dtype());
  const Vec<Var> tables{parameter(site, "trees", built.trees),
                        parameter(site, "splits", built.splits),
                        parameter(site, "thresholds", built.thresholds, note::buffer),
                        parameter(site, "leaves", built.leaves)};
  return tree_ensemble(x, tables[0], tables[1], tables[2], tables[3], listed.options.targets,
                       listed.options.aggregate);
}

/// In the order in which TreeEnsemble numbers them.
enum class ListedAggregate : std::uint8_t { average, sum, min, max };

inline Var aggregated(Site& site, ListedTrees listed, ListedAggregate aggregate) {
  if (aggregate == ListedAggregate::min) listed.options.aggregate = Aggregate::min;
  if (aggregate == ListedAggregate::max) listed.options.aggregate = Aggregate::max;
  const Var totals = aggregated(site, listed);
  if (aggregate != ListedAggregate::average || listed.roots.empty()) return totals;
  return totals / static_cast<double>(listed.roots.size());
}

inline Var with_base_values(Site& site, Var scores, const Reals& base) {
  if (base.empty()) return scores;
  require_length("base_values", base.size(), scores.extent(1));
  return scores + constant(site, "base_values", scores.dtype(), base);
}

inline Results import_tree_regressor(Site& site) {
  const std::string_view name = site.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  using enum ListedAggregate;
  ListedTrees listed = read_trees_by_id(site, "target", site.positive("n_targets", 1));
  // ONNX Runtime reads only a leaf's first vote for a single target, and skl2onnx relies on that.
  for (ListedNode& node : listed.nodes)
    if (listed.options.targets == 1 && node.votes.size() > 1) node.votes.resize(1);
  const Var totals = aggregated(site, std::move(listed),
                                name == "SUM"       ? sum
                                : name == "AVERAGE" ? average
                                : name == "MIN"     ? min
                                                    : max);
  const Var scores = with_base_values(site, totals, reals(site, "base_values"));
  return cast(transformed(scores, named_transform(site)), DType::f32);
}

inline Results import_tree_ensemble(Site& site) {
  const auto numbered = [&]<class Enum>(std::string_view name, Enum usual, Enum last) {
    return static_cast<Enum>(checked_position(site.integer(name, static_cast<Index>(usual)),
                                              static_cast<Index>(last) + 1, name));
  };
  const Var totals =
      aggregated(site, read_trees_by_position(site, site.positive("n_targets", 1)),
                 numbered("aggregate_function", ListedAggregate::sum, ListedAggregate::max));
  return site.narrowed(
      transformed(totals, numbered("post_transform", Transform::none, Transform::probit)));
}

/// Exporters give two classes a single score, as votes for the first class that speak for the
/// second. ONNX Runtime takes it for a probability if no vote is negative, and else for a margin.
inline Results import_tree_classifier(Site& site) {
  const Ints labels = class_labels(site, "classlabels_int64s");
  const Transform transform = named_transform(site);
  ListedTrees listed = read_trees_by_id(site, "class", labels.size());
  Reals base = reals(site, "base_values");
  bool is_probability = true;
  bool has_votes[2] = {};
  for (const ListedNode& node : listed.nodes) {
    for (const Vote& vote : node.votes) {
      is_probability = is_probability && !(vote.weight < 0);
      has_votes[vote.target == 0 ? 0 : 1] = true;
    }
  }
  const bool is_binary = labels.size() == 2 && has_votes[0] != has_votes[1];
  const bool has_one_score = is_binary && has_votes[0] && base.size() < 2;
  if (has_one_score) listed.options.targets = 1;
  else if (labels.size() == 2 && base.size() == 1) base.push_back(0);
  const Var scores = with_base_values(site, aggregated(site, listed), base);
  const Var classes = is_binary
                          ? column_of(scores, has_votes[0] ? 0 : 1) > (is_probability ? 0.5 : 0)
                          : argmax(scores, 1);
  const Var shown = has_one_score ? both_scores(scores, transform, is_probability)
                                  : transformed(scores, transform);
  return {labelled(site, classes, labels), cast(shown, DType::f32)};
}

inline constexpr Entry tree_entries[] = {
    {"ai.onnx.ml.TreeEnsemble", 5,
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
     "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
     import_tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1,
     "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
     "class_weights_as_tensor classlabels_int64s nodes_falsenodeids nodes_featureids "
     "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes "
     "nodes_nodeids nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor "
     "post_transform",
     import_tree_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1,
     "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
     "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
     "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
     "target_weights target_weights_as_tensor",
     import_tree_regressor},
};

} // namespace tenon::inline TENON_ABI::detail::importer::ml
