// Linear models and support vector machines, as matrix products.
#pragma once

#include <tenon/io/onnx/import/ml/common.hpp>
#include <tenon/ops/couple_pairs.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

inline Var float_rows(Site& site) { return as_rows(cast(site.input(), DType::f32)); }

/// The attribute, cut into `rows` rows.
inline Array matrix(Site& site, std::string_view name, Index rows) {
  const Reals values = reals(site, name);
  if (values.empty() || values.size() % rows != 0)
    fail("attribute '", name, "' has ", values.size(), " items, which do not make ", rows, " rows");
  return array_of(DType::f32, {rows, values.size() / rows}, values);
}

inline Var vector_parameter(Site& site, std::string_view name, const Reals& values) {
  return parameter(site, name, array_of(DType::f32, {values.size()}, values));
}

inline Var linear_scores(Site& site, Index targets) {
  const Var weights = parameter(site, "coefficients", matrix(site, "coefficients", targets));
  return linear(float_rows(site), weights);
}

inline Var with_intercepts(Site& site, Var scores) {
  const Reals intercepts = reals(site, "intercepts");
  if (intercepts.empty()) return scores;
  require_length("intercepts", intercepts.size(), scores.extent(1));
  return scores + vector_parameter(site, "intercepts", intercepts);
}

inline Results import_linear_regressor(Site& site) {
  return transformed(with_intercepts(site, linear_scores(site, site.positive("targets", 1))),
                     named_transform(site));
}

inline Results import_linear_classifier(Site& site) {
  site.ignore("multi_class"); // The transform says all that it does.
  const Ints labels = class_labels(site, "classlabels_ints");
  const bool has_one_score = labels.size() == 2 && reals(site, "intercepts").size() == 1;
  const Var scores = with_intercepts(site, linear_scores(site, has_one_score ? 1 : labels.size()));
  const Transform transform = named_transform(site);
  if (has_one_score)
    return {labelled(site, scores > 0, labels), both_scores(scores, transform, true)};
  return {labelled(site, argmax(scores, 1), labels), transformed(scores, transform)};
}

/// |x - v|^2 as a product. Its terms cancel, so they are doubles; and they are kept finite, so that
/// an infinite feature is far from everything.
inline Var squared_distances(Var x, Var vectors) {
  constexpr double largest = std::numeric_limits<float>::max();
  const Var a = cast(clip(x, -largest, largest), DType::f64);
  const Var b = cast(vectors, DType::f64);
  const Var own = sum(a * a, {1}, Reduced::keep);
  const Var cross = linear(a, b * -2, sum(b * b, {1}));
  return max(cross + own, 0);
}

/// [rows, vectors].
inline Var kernel_values(Site& site, Index count) {
  const Var x = float_rows(site);
  const Var vectors = parameter(site, "support_vectors", matrix(site, "support_vectors", count));
  Reals settings = reals(site, "kernel_params");
  if (settings.empty()) settings.resize(3);
  require_length("kernel_params", settings.size(), 3);
  const double gamma = settings[0];
  const std::string_view kind = site.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "LINEAR") return linear(x, vectors);
  if (kind == "RBF") return exp(cast(squared_distances(x, vectors) * -gamma, DType::f32));
  const Var shifted = linear(x, vectors) * gamma + settings[1];
  return kind == "POLY" ? pow(shifted, settings[2]) : tanh(shifted);
}

/// With no support vectors, the coefficients are those of a linear model.
inline Var scores_without_vectors(Site& site, Index targets) {
  for (const std::string_view unused : {"kernel_type", "kernel_params", "support_vectors"})
    site.ignore(unused);
  const Reals rho = reals(site, "rho");
  if (rho.empty()) fail("attribute 'rho' is missing");
  return linear_scores(site, targets) + rho[0];
}

/// [rows, 1], with one coefficient for each vector.
inline Var single_decision(Site& site, Index vectors) {
  const Var weights = vector_parameter(site, "coefficients", reals(site, "coefficients", vectors));
  const Var rho = vector_parameter(site, "rho", reals(site, "rho", 1));
  return linear(kernel_values(site, vectors), unsqueeze(weights, {0}), rho);
}

inline Results import_svm_regressor(Site& site) {
  const Index vectors = site.integer("n_supports", 0);
  const Var scores =
      vectors <= 0 ? scores_without_vectors(site, 1) : single_decision(site, vectors);
  if (!site.flag("one_class")) return transformed(scores, named_transform(site));
  site.ignore("post_transform");
  return 2 * cast(scores > 0, DType::f32) - 1;
}

/// [rows, pairs]. Each class's vectors have a row of coefficients for each other class, and a
/// pair's decision adds what its two classes have for one another.
inline Var pair_decisions(Site& site, IntSpan vectors_per_class) {
  const Index classes = vectors_per_class.size();
  if (!are_within(vectors_per_class, 0)) fail("attribute 'vectors_per_class' is out of range");
  Ints starts{0};
  for (const Index count : vectors_per_class) starts.push_back(starts.back() + count);
  if (starts.back() == 0) fail("there are no support vectors");
  if (classes == 2) return single_decision(site, starts.back());
  const Var rho = vector_parameter(site, "rho", reals(site, "rho", pair_count(classes)));
  const Array given = matrix(site, "coefficients", classes - 1);
  require_length("coefficients", given.size(), (classes - 1) * starts.back());
  const Var coefficients = parameter(site, "coefficients", given);
  const Var kernels = kernel_values(site, starts.back());
  Vec<Var> parts;
  Ints of_first;
  Ints of_second;
  for (Index first = 0; first < classes; ++first) {
    const auto own = [&](Var all) { return slice(all, 1, starts[first], starts[first + 1]); };
    parts.push_back(linear(own(kernels), own(coefficients)));
    for (Index second = first + 1; second < classes; ++second) {
      of_first.push_back(first * (classes - 1) + second - 1);
      of_second.push_back(second * (classes - 1) + first);
    }
  }
  const Var all = concat(parts, 1);
  const Var firsts = gather(all, constant(site, "firsts", of_first), 1);
  return firsts + gather(all, constant(site, "seconds", of_second), 1) + rho;
}

/// The class that wins most pairs. A positive decision is for a pair's first class.
inline Var most_voted(Site& site, Var decisions, Index classes) {
  if (classes == 2) return ~(decisions > 0);
  Ints pairs;
  Vec<bool> is_second;
  for (Index own = 0; own < classes; ++own) {
    for (Index other = 0; other < classes; ++other) {
      if (other == own) continue;
      pairs.push_back(pair_number(lesser(own, other), greater_of(own, other), classes));
      is_second.push_back(other < own);
    }
  }
  const Ints shape{classes, classes - 1};
  const Var met = gather(decisions, constant(site, "pairs", array_of(DType::i64, shape, pairs)), 1);
  const Var wins =
      (met > 0) ^ constant(site, "is_second", array_of(DType::boolean, shape, is_second));
  return argmax(sum(cast(wins, DType::f32), {2}), 1);
}

/// Platt's scaling of each pair's decision, and then their coupling.
inline Var class_probabilities(Site& site, Var decisions, Index classes) {
  constexpr double least = 1e-7;
  const Var slopes = vector_parameter(site, "prob_a", reals(site, "prob_a", pair_count(classes)));
  const Var shifts = vector_parameter(site, "prob_b", reals(site, "prob_b", pair_count(classes)));
  const Var pairs = clip(sigmoid(-(decisions * slopes + shifts)), least, 1 - least);
  return site.graph.add(ops::couple_pairs, {pairs}, ops::CouplePairs{classes});
}

inline Results import_svm_classifier(Site& site) {
  const Ints labels = class_labels(site, "classlabels_ints");
  const Index classes = labels.size();
  const Transform transform = named_transform(site);
  const Ints vectors_per_class = site.integers("vectors_per_class", {});
  if (vectors_per_class.empty()) {
    for (const std::string_view unused : {"prob_a", "prob_b"}) site.ignore(unused);
    const Var scores = scores_without_vectors(site, classes);
    return {labelled(site, argmax(scores, 1), labels), transformed(scores, transform)};
  }
  if (classes < 2) fail("it needs at least two classes");
  require_length("vectors_per_class", vectors_per_class.size(), classes);
  const Var decisions = pair_decisions(site, vectors_per_class);
  const Var label = labelled(site, most_voted(site, decisions, classes), labels);
  if (reals(site, "prob_a").size() + reals(site, "prob_b").size() > 0)
    return {label, transformed(class_probabilities(site, decisions, classes), transform)};
  if (classes > 2) return {label, transformed(decisions, transform)};
  return {label, both_scores(decisions, transform, transform != Transform::none)};
}

inline constexpr Entry linear_entries[] = {
    {"ai.onnx.ml.LinearClassifier", 1,
     "classlabels_ints coefficients intercepts multi_class post_transform",
     import_linear_classifier},
    {"ai.onnx.ml.LinearRegressor", 1, "coefficients intercepts post_transform targets",
     import_linear_regressor},
    {"ai.onnx.ml.SVMClassifier", 1,
     "classlabels_ints coefficients kernel_params kernel_type post_transform prob_a prob_b rho "
     "support_vectors vectors_per_class",
     import_svm_classifier},
    {"ai.onnx.ml.SVMRegressor", 1,
     "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
     "support_vectors",
     import_svm_regressor},
};

} // namespace tenon::inline TENON_ABI::detail::importer::ml
