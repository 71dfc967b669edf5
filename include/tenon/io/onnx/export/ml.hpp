// Decision trees and coupled probabilities, as operators of the domain ai.onnx.ml.
#pragma once

#include <algorithm>
#include <map>

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/couple_pairs.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/tree_ensemble.hpp>
#include <tenon/rewrite/weight_roles.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline bool is_ml_operator(std::string_view op_type) {
  return op_type == "TreeEnsembleRegressor" || op_type == "SVMClassifier";
}

inline void import_ml_domain_if_used(proto::Model& model) {
  constexpr Index ml_opset = 3; // the first with double thresholds, and more widely read than 5
  bool is_used = false;
  for_each_node(model.graph, [&](const proto::Node& node) {
    is_used = is_used || is_ml_operator(node.op_type);
  });
  if (is_used) model.opsets.push_back({join(proto::ml_domain), ml_opset});
}

inline proto::Attribute floats_field(std::string_view name, std::vector<float> values) {
  proto::Attribute attribute = field(name, proto::Attribute::Kind::floats);
  attribute.floats = std::move(values);
  return attribute;
}

/// The lists of a TreeEnsembleRegressor.
class TreeLister {
public:
  /// `tables` are operands 1 to 4.
  TreeLister(Span<ArrayView> tables, const ops::TreeEnsemble& options)
      : tables_(tree_tables(tables, max_elements, options.targets)), thresholds_(tables[2]),
        leaves_(tables[3]), options_(options) {
    if (const char* const fault = tables_.fault()) fail(fault);
    for (const TreeRoot& tree : tables_.trees) {
      list_tree(tree);
      ++tree_;
    }
    if (!weights_.empty()) return;
    // Runtimes want a node and a vote.
    first_row_ = std::ssize(rows_);
    add_vote(add_row(true), 0, 0);
  }

  Fields fields() const {
    const auto column = [&](std::string_view name, Index Row::* member) {
      Ints values;
      for (const Row& row : rows_) values.push_back(row.*member);
      return ints_field(name, values);
    };
    proto::Attribute modes = field("nodes_modes", proto::Attribute::Kind::strings);
    std::vector<double> thresholds;
    for (const Row& row : rows_) {
      modes.strings.emplace_back(row.is_leaf ? "LEAF" : "BRANCH_LEQ");
      thresholds.push_back(row.threshold);
    }
    constexpr std::string_view aggregates[] = {"SUM", "MIN", "MAX"};
    return {text_field("aggregate_function", aggregates[static_cast<int>(options_.aggregate)]),
            int_field("n_targets", options_.targets),
            column("nodes_treeids", &Row::tree),
            column("nodes_nodeids", &Row::id),
            column("nodes_featureids", &Row::feature),
            column("nodes_truenodeids", &Row::left),
            column("nodes_falsenodeids", &Row::right),
            column("nodes_missing_value_tracks_true", &Row::nan_goes_left),
            modes,
            reals("nodes_values", thresholds),
            ints_field("target_treeids", vote_trees_),
            ints_field("target_nodeids", vote_nodes_),
            ints_field("target_ids", vote_targets_),
            reals("target_weights", weights_)};
  }

private:
  struct Row {
    Index tree = 0;
    Index id = 0;
    bool is_leaf = false;
    Index feature = 0;
    Index left = 0;
    Index right = 0;
    Index nan_goes_left = 0;
    double threshold = 0;
  };

  proto::Attribute reals(std::string_view name, const std::vector<double>& values) const {
    if (leaves_.dtype == DType::f32) return floats_field(name, {values.begin(), values.end()});
    return tensor_field(join(name, "_as_tensor"), Array::of<double>({std::ssize(values)}, values));
  }

  Row& row(Index id) { return rows_[static_cast<std::size_t>(first_row_ + id)]; }

  Index add_row(bool is_leaf) {
    rows_.push_back({tree_, std::ssize(rows_) - first_row_, is_leaf});
    return rows_.back().id;
  }

  void add_vote(Index node, Index target, double weight) {
    vote_trees_.push_back(tree_);
    vote_nodes_.push_back(node);
    vote_targets_.push_back(target);
    weights_.push_back(weight);
  }

  Index add_leaf(const TreeRoot& tree, Index leaf) {
    const Index id = add_row(true);
    for (Index i = 0; i < tables_.width; ++i)
      if (const auto vote = leaves_.get<double>(leaf * tables_.width + i);
          vote != no_vote(options_.aggregate) || (tables_.width == 1 && vote == 0))
        add_vote(id, tree.first_target + i, vote);
    return id;
  }

  /// ONNX Runtime lets a node have several parents only as their true child. This adds a split that
  /// sends every row there.
  Index add_detour(Index to) {
    const Index id = add_row(false);
    const Index unreached = add_row(true);
    row(id).left = to;
    row(id).right = unreached;
    row(id).nan_goes_left = 1;
    row(id).threshold = std::numeric_limits<double>::infinity();
    return id;
  }

  void list_tree(const TreeRoot& tree) {
    first_row_ = std::ssize(rows_);
    if (tree.root < 0) return static_cast<void>(add_leaf(tree, ~tree.root));
    struct Listed {
      Index id = 0;
      int parents = 0;
    };
    // Children have higher numbers, so going through the map in order meets those that it gains.
    std::map<TreeLink, Listed> splits{{tree.root, {}}};
    for (auto& [number, listed] : splits) {
      listed.id = add_row(false);
      for (const TreeLink child : {tables_.splits[number].left, tables_.splits[number].right})
        if (child >= 0) ++splits[child].parents;
    }
    for (const auto& [number, listed] : splits) {
      const TreeSplit& split = tables_.splits[number];
      const Index left = split.left < 0 ? add_leaf(tree, ~split.left) : splits[split.left].id;
      Index right = split.right < 0 ? add_leaf(tree, ~split.right) : splits[split.right].id;
      if (split.right >= 0 && splits[split.right].parents > 1) right = add_detour(right);
      row(listed.id) = {tree_,
                        listed.id,
                        false,
                        split.feature,
                        left,
                        right,
                        split.nan_goes_left != 0 ? 1 : 0,
                        thresholds_.get<double>(number)};
    }
  }

  TreeTables tables_;
  ArrayView thresholds_;
  ArrayView leaves_;
  ops::TreeEnsemble options_;
  Index tree_ = 0;
  Index first_row_ = 0; ///< of that tree
  std::vector<Row> rows_;
  Ints vote_trees_;
  Ints vote_nodes_;
  Ints vote_targets_;
  std::vector<double> weights_;
};

/// ONNX has a tree's tables as attributes, so they are computed now.
inline Vec<Array> tree_table_values(const NodeExport& e) {
  Graph tables = e.graph.empty_like();
  Copier copier(e.graph, tables);
  Vec<bool> is_needed = Vec<bool>::filled(e.graph.size(), false);
  for (const NodeId table : e.node.operands.from(1)) is_needed[table] = true;
  is_needed = with_operands(e.graph, is_needed);
  for (NodeId id = 0; id < e.graph.size(); ++id) {
    if (!is_needed[id] || copier.has(id)) continue;
    if (e.graph[id].is(ops::input))
      fail(ErrorKind::unsupported, describe(e.node),
           " cannot be saved unless its tables are weights, outside any loop or branch");
    copier.copy(id);
  }
  for (const NodeId table : e.node.operands.from(1)) tables.output("", copier[table]);
  return evaluate(tables, {});
}

inline Names write_tree_ensemble(const NodeExport& e) {
  const Vec<Array> values = tree_table_values(e);
  Vec<ArrayView> tables;
  for (const Array& value : values) tables.push_back(value.view());
  const auto scope = keeping_subnormals();
  const TreeLister lister(tables, e.node.attributes.as<ops::TreeEnsemble>());
  return {e.out.cast(e.out.emit(e.op_type, {e.operands[0]}, lister.fields()), DType::f32,
                     e.node.dtype)};
}

/// A linear SVM whose decision for each pair is one feature: the logit of that pair's probability.
inline Names write_couple_pairs(const NodeExport& e) {
  const Index classes = e.node.shape[1];
  const Index pairs = pair_count(classes);
  const Index vectors = pairs + 1; // the last class needs one too
  Ints counts;
  const Array support(DType::f32, {vectors, pairs});
  const Array coefficients(DType::f32, {classes - 1, vectors});
  for (Index first = 0; first < classes; ++first) {
    counts.push_back(greater_of<Index>(classes - 1 - first, 1));
    for (Index second = first + 1; second < classes; ++second) {
      const Index pair = pair_number(first, second, classes);
      support.set(pair * pairs + pair, 1);
      coefficients.set((second - 1) * vectors + pair, 1);
    }
  }
  const auto listed = [](std::string_view name, const Array& array) {
    return floats_field(name, {array.values<float>().begin(), array.values<float>().end()});
  };
  const auto each_pair = [&](std::string_view name, float value) {
    return floats_field(name, std::vector<float>(static_cast<std::size_t>(pairs), value));
  };
  const Names logits = e.composed(
      [](Span<Var> in, Attributes /*attributes*/) { return Vec<Var>{log(in[0] / (1 - in[0]))}; });
  return {e.out.emit_several(
      e.op_type, logits,
      {ints_field("classlabels_ints", iota(0, classes)), listed("coefficients", coefficients),
       floats_field("kernel_params", {0, 0, 0}), text_field("kernel_type", "LINEAR"),
       each_pair("prob_a", -1), each_pair("prob_b", 0), each_pair("rho", 0),
       listed("support_vectors", support), ints_field("vectors_per_class", counts)},
      2)[1]};
}

inline constexpr Export ml_exports[] = {
    {&ops::tree_ensemble, "TreeEnsembleRegressor", 0, write_tree_ensemble},
    {&ops::couple_pairs, "SVMClassifier", 0, write_couple_pairs},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
