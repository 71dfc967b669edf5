// What the operators of ai.onnx.ml share: weights held as attributes, scores and labels.
#pragma once

#include <algorithm>
#include <numbers>

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

using Reals = Vec<double>;

inline Reals reals_of(const Array& array) {
  Reals values;
  for (Index i = 0, count = array.size(); i < count; ++i) values.push_back(array.get<double>(i));
  return values;
}

/// A list of floats, or the tensor NAME_as_tensor. Empty if there is neither.
inline Reals reals(Site& site, std::string_view name) {
  if (const std::string other = join(name, "_as_tensor"); site.is_set(other))
    return reals_of(site.tensor(other));
  Reals values;
  if (site.is_set(name))
    for (const float value : site.attribute(name, AttributeKind::floats).floats)
      values.push_back(value);
  return values;
}

inline void require_length(std::string_view name, Index length, Index needed) {
  if (length != needed) fail("attribute '", name, "' has ", length, " items, but needs ", needed);
}

inline Reals reals(Site& site, std::string_view name, Index needed) {
  Reals values = reals(site, name);
  require_length(name, values.size(), needed);
  return values;
}

inline Ints integers(Site& site, std::string_view name, Index needed) {
  Ints values = site.integers(name, {});
  require_length(name, values.size(), needed);
  return values;
}

template <Element T> Array array_of(DType dtype, IntSpan shape, const Vec<T>& values) {
  const Array array = Array::uninitialized(dtype, shape);
  for (Index i = 0; i < values.size(); ++i) array.set(i, values[i]);
  return array;
}

/// A parameter that is named for the node. `role` is a kind of note, or empty if it can be learned.
inline Var parameter(Site& site, std::string_view name, const Array& value,
                     std::string_view role = {}) {
  const Var weight = site.scope.importer.add_param(join(site.origin, '.', name), value, false);
  if (!role.empty()) weight.graph().note_weight(role, weight->name);
  return site.scope.closure.reach(weight);
}

/// A literal if it is small.
inline Var constant(Site& site, std::string_view name, const Array& value) {
  if (value.size() <= max_traced_size) return make_literal(site.graph, value);
  return parameter(site, name, value, note::constant);
}

inline Var constant(Site& site, std::string_view name, IntSpan values) {
  return constant(site, name, Array::of({values.size()}, values));
}

inline Var constant(Site& site, std::string_view name, DType dtype, const Reals& values) {
  return constant(site, name, array_of(dtype, {values.size()}, values));
}

/// [rows, features]. A vector is one row.
inline Var as_rows(Var x) {
  return with_rank(x, 1, 2, "the input").rank() == 1 ? unsqueeze(x, {0}) : x;
}

inline Var column_of(Var scores, Index column) { return slice(scores, 1, column, column + 1); }

/// In the order in which TreeEnsemble numbers them.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

/// The position in `choices` of a string attribute, of which the first is the default.
template <class Enum>
Enum chosen(Site& site, std::string_view name, Span<std::string_view> choices) {
  return static_cast<Enum>(std::ranges::find(choices, site.choice(name, choices)) -
                           choices.begin());
}

inline Transform named_transform(Site& site) {
  return chosen<Transform>(site, "post_transform",
                           {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

/// By Winitzki's formula for the inverse of erf, which ONNX's own reference uses.
inline Var probit(Var p) {
  constexpr double a = 0.147;
  const Var x = 2 * p - 1;
  const Var logarithm = log((1 - x) * (1 + x));
  const Var middle = 2 / (std::numbers::pi * a) + logarithm / 2;
  return sign(x) * sqrt(2 * max(sqrt(middle * middle - logarithm / a) - middle, 0));
}

/// A softmax over the scores that are not zero.
inline Var softmax_zero(Var scores) {
  constexpr double least = 1e-7;
  const Var counts = ~(abs(scores) <= least);
  const Var shares = softmax(where(counts, scores, -infinity), 1);
  return where(amax(counts, {1}, Reduced::keep), shares, 1 / static_cast<double>(scores.extent(1)));
}

/// As in ONNX Runtime, against which exporters are checked, only `probit` acts on a single score.
inline Var transformed(Var scores, Transform transform) {
  if (transform == Transform::probit) return probit(scores);
  if (transform == Transform::none || scores.extent(1) == 1) return scores;
  if (transform == Transform::logistic) return sigmoid(scores);
  return transform == Transform::softmax ? softmax(scores, 1) : softmax_zero(scores);
}

/// The scores of two classes from one column that speaks for the second. It is a probability, or
/// else a margin about zero.
inline Var both_scores(Var score, Transform transform, bool is_probability) {
  if (transform == Transform::logistic) return sigmoid(concat({-score, score}, 1));
  const Var both = concat({is_probability ? 1 - score : -score, score}, 1);
  return transform == Transform::probit ? probit(both) : both;
}

/// Labels that were strings are numbers by now; see class_labels.hpp.
inline Ints class_labels(Site& site, std::string_view name) {
  Ints labels = site.integers(name, {});
  if (labels.empty()) fail("there are no class labels");
  return labels;
}

/// `classes` holds positions among `labels`, or for two classes may hold bools.
inline Var labelled(Site& site, Var classes, IntSpan labels) {
  const Var positions = cast(as_vector(classes), DType::i64);
  if (iota(0, labels.size()) == labels) return positions;
  return gather(constant(site, "labels", labels), positions);
}

} // namespace tenon::inline TENON_ABI::detail::importer::ml
