// Einsum, as transposes and matrix products.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// A tensor with a label for each axis. Letters are their codes, and the axes of an ellipsis count
/// down from -1, starting with the last.
struct Labelled {
  Var value;
  Ints labels;

  Index axis_of(Index label) const {
    return std::find(labels.begin(), labels.end(), label) - labels.begin();
  }
  Ints axes_of(IntSpan wanted) const {
    Ints axes;
    for (const Index label : wanted) axes.push_back(axis_of(label));
    return axes;
  }
  Var extents(IntSpan wanted) const {
    return gather(shape_of(value), value.graph().integers(axes_of(wanted)));
  }

  /// The axes of `batch`, then those of `rows` as one and those of `columns` as one.
  Var as_matrices(IntSpan batch, IntSpan rows, IntSpan columns) const {
    const Var row_count = extent_product(value, axes_of(rows));
    const Var column_count = extent_product(value, axes_of(columns));
    const Var ordered = transpose(value, axes_of(concatenated(concatenated(batch, rows), columns)));
    return reshape_to(ordered, {extents(batch), row_count, column_count});
  }
};

inline Ints parse_labels(std::string_view term, Index ellipsis_rank) {
  Ints labels;
  const std::size_t ellipsis = term.find("...");
  for (std::size_t i = 0; i < term.size(); ++i) {
    const char letter = term[i];
    if (i == ellipsis) {
      labels.append(iota(-ellipsis_rank, 0));
      i += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail("the equation has a stray '", letter, "'");
    }
  }
  return labels;
}

inline Ints select_labels(IntSpan labels, IntSpan others, bool are_among) {
  Ints selected;
  for (const Index label : labels)
    if (others.contains(label) == are_among) selected.push_back(label);
  return selected;
}

/// Takes the diagonal of each pair of axes that share a label.
inline Labelled without_repeats(Labelled term) {
  for (Index axis = term.labels.size() - 1; axis > 0; --axis) {
    const Index first = term.axis_of(term.labels[axis]);
    if (first == axis) continue;
    if (!may_equal(term.value.extent(first), term.value.extent(axis)))
      fail("axes with one label differ in extent: ", operands_text({term.value}));
    const Var diagonal = expand(coordinates(term.value, first), shape_with(term.value, axis, {1}));
    term.value = squeeze(gather_elements(term.value, diagonal, axis), {axis});
    term.labels.erase(axis);
  }
  return term;
}

inline Labelled summed_to(const Labelled& term, IntSpan kept) {
  return {sum(term.value, term.axes_of(select_labels(term.labels, kept, false))),
          select_labels(term.labels, kept, true)};
}

/// `term` with its axis of that label stretched to `other`'s, should its extent turn out to be 1.
inline Labelled stretched_to(Labelled term, const Labelled& other, Index label) {
  const Index axis = term.axis_of(label);
  const Index extent = term.value.extent(axis);
  if (!is_symbolic(extent) || must_equal(extent, other.value.extent(other.axis_of(label))))
    return term;
  Graph& graph = term.value.graph();
  const Var later_axes = graph.integers(Ints::filled(term.value.rank() - 1 - axis, 1));
  term.value = expand(term.value, concat({other.extents({label}), later_axes}, 0));
  return term;
}

/// Multiplies, and sums over the labels that are not `kept`.
inline Labelled contract(Labelled a, Labelled b, IntSpan kept) {
  // Against an extent of 1, which broadcasts, each side can be summed on its own.
  Ints inner;
  for (const Index label : select_labels(select_labels(a.labels, b.labels, true), kept, false))
    if (a.value.extent(a.axis_of(label)) != 1 && b.value.extent(b.axis_of(label)) != 1)
      inner.push_back(label);
  a = summed_to(a, concatenated(kept, inner));
  b = summed_to(b, concatenated(kept, inner));
  for (const Index label : inner) {
    a = stretched_to(a, b, label);
    b = stretched_to(b, a, label);
  }
  if (!may_equal(permuted(a.value.shape(), a.axes_of(inner)),
                 permuted(b.value.shape(), b.axes_of(inner))))
    fail("axes with one label differ in extent: ", operands_text({a.value, b.value}));
  const Ints batch = select_labels(select_labels(a.labels, b.labels, true), inner, false);
  const Ints rows = select_labels(a.labels, b.labels, false);
  const Ints columns = select_labels(b.labels, a.labels, false);
  const Var left = a.as_matrices(batch, rows, inner);
  const Var right = b.as_matrices(batch, inner, columns);
  const Var product = inner.empty() ? left * right : matmul(left, right);
  return {reshape_to(product,
                     {extents_of(product, 0, batch.size()), a.extents(rows), b.extents(columns)}),
          concatenated(concatenated(batch, rows), columns)};
}

inline Vec<Labelled> parse_terms(std::string_view list, Span<Var> inputs) {
  if (std::count(list.begin(), list.end(), ',') + 1 != inputs.size())
    fail("the equation does not have one term for each of ", inputs.size(), " inputs");
  Vec<Labelled> terms;
  for (const Var input : inputs) {
    const std::string_view term = list.substr(0, list.find(','));
    list.remove_prefix(lesser(term.size() + 1, list.size()));
    const Index unnamed = input.rank() - parse_labels(term, 0).size();
    terms.push_back({input, parse_labels(term, greater_of<Index>(unnamed, 0))});
    if (terms.back().labels.size() != input.rank())
      fail("the term '", term, "' does not fit ", operands_text({input}));
  }
  return terms;
}

/// Without an arrow, these are the ellipsis and then the letters that occur once, in order.
inline Ints result_labels(std::string_view equation, IntSpan used) {
  Index lowest = 0;
  for (const Index label : used) lowest = lesser(lowest, label);
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) {
    Ints labels = iota(lowest, 0);
    for (Index letter = 'A'; letter <= 'z'; ++letter)
      if (std::count(used.begin(), used.end(), letter) == 1) labels.push_back(letter);
    return labels;
  }
  Ints labels = parse_labels(equation.substr(arrow + 2), -lowest);
  for (const Index label : labels)
    if (!used.contains(label) || std::count(labels.begin(), labels.end(), label) != 1)
      fail("the result's label '", static_cast<char>(label), "' is repeated or in no input");
  return labels;
}

inline Results import_einsum(Site& site) {
  std::string equation = site.attribute("equation", AttributeKind::s).s;
  std::erase(equation, ' ');
  Vec<Var> inputs = site.inputs();
  for (Index i = 0; i < inputs.size(); ++i) inputs[i] = site.wide_input(i);
  const Vec<Labelled> terms = parse_terms(equation.substr(0, equation.find("->")), inputs);
  Ints used;
  for (const Labelled& term : terms) used.append(term.labels);
  const Ints wanted = result_labels(equation, used);
  Labelled total = without_repeats(terms[0]);
  IntSpan later = used.span().from(terms[0].labels.size());
  for (const Labelled& term : terms.span().from(1)) {
    later = later.from(term.labels.size());
    total = contract(total, without_repeats(term), concatenated(wanted, later));
  }
  total = summed_to(total, wanted);
  return site.narrowed(transpose(total.value, total.axes_of(wanted)));
}

} // namespace tenon::inline TENON_ABI::detail::importer
