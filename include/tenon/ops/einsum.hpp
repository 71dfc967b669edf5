// Einsum, as transposes and matrix products. It is a template only so that a program which does not
// use it does not compile it.
#pragma once

#include <tenon/ops/extents.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

/// `V` is `Var`. Each axis has a label: letters are their codes, and the axes of an ellipsis count
/// down from -1, starting with the last.
template <class V> class Einsum {
public:
  constexpr Einsum(std::string_view equation, Span<V> operands) : operands_(operands) {
    for (const char letter : equation)
      if (letter != ' ') equation_ += letter;
  }

  constexpr V result() {
    if (!read_terms() || !read_result() || !check_extents()) return operands_[0];
    Term total = without_repeats(terms_[0]);
    IntSpan later = used_.span().from(terms_[0].labels.size());
    for (const Term& term : terms_.span().from(1)) {
      later = later.from(term.labels.size());
      total = contract(total, without_repeats(term), concatenated(wanted_, later));
    }
    total = summed_to(total, wanted_);
    return cast(transpose(total.value, total.axes_of(wanted_)), operands_[0].dtype());
  }

private:
  struct Term {
    V value;
    Ints labels;

    constexpr Index axis_of(Index label) const {
      Index axis = 0;
      while (labels[axis] != label) ++axis;
      return axis;
    }
    constexpr Index extent(Index label) const { return value.extent(axis_of(label)); }
    constexpr Ints axes_of(IntSpan wanted) const {
      Ints axes;
      for (const Index label : wanted) axes.push_back(axis_of(label));
      return axes;
    }
    constexpr V extents(IntSpan wanted) const {
      const V shape = shape_of(value);
      return gather(shape, value.graph().integers(axes_of(wanted)));
    }
    /// The axes of `batch`, then those of `rows` as one and those of `columns` as one.
    constexpr V as_matrices(IntSpan batch, IntSpan rows, IntSpan columns) const {
      const V row_count = extent_product(value, axes_of(rows));
      const V column_count = extent_product(value, axes_of(columns));
      const V ordered = transpose(value, axes_of(concatenated(concatenated(batch, rows), columns)));
      return reshape_to(ordered, {extents(batch), row_count, column_count});
    }
  };

  static constexpr std::size_t nowhere = std::string_view::npos;

  constexpr bool check(bool condition, std::string_view fault) const {
    if (!condition)
      internals(operands_[0].graph())
          .refuse("einsum", fault, operands_, Text(", for '", equation_, '\''));
    return !has_fault(operands_[0]);
  }

  static constexpr Index count_in(IntSpan labels, Index wanted) {
    Index count = 0;
    for (const Index label : labels) count += label == wanted ? 1 : 0;
    return count;
  }

  static constexpr Ints selected(IntSpan labels, IntSpan others, bool are_among) {
    Ints chosen;
    for (const Index label : labels)
      if (others.contains(label) == are_among) chosen.push_back(label);
    return chosen;
  }

  constexpr Ints labels_of(std::string_view term, Index ellipsis_rank) const {
    Ints labels;
    const std::size_t ellipsis = term.find("...");
    for (std::size_t i = 0; i < term.size(); ++i) {
      const char letter = term[i];
      if (i == ellipsis) {
        labels.append(iota(-ellipsis_rank, 0));
        i += 2;
      } else if (check((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
                       "a label is not a letter")) {
        labels.push_back(letter);
      }
    }
    return labels;
  }

  constexpr bool read_terms() {
    std::string_view list = equation_.view().substr(0, equation_.view().find("->"));
    for (const V& operand : operands_) {
      const std::size_t comma = list.find(',');
      if (!check((comma == nowhere) == (&operand == &operands_.back()),
                 "needs one term an operand") ||
          !check(operand.dtype() == operands_[0].dtype(), "element types differ") ||
          !check(operand.dtype() != DType::boolean, "needs numbers, not bool"))
        return false;
      const std::string_view term = list.substr(0, comma);
      list.remove_prefix(comma == nowhere ? 0 : comma + 1);
      const Index unnamed = operand.rank() - labels_of(term, 0).size();
      const Ints labels = labels_of(term, greater_of<Index>(unnamed, 0));
      if (!check(labels.size() == operand.rank(), "a term does not fit its operand")) return false;
      terms_.push_back({at_least_single(operand), labels});
      used_.append(labels);
    }
    return true;
  }

  /// Without an arrow, its labels are the ellipsis and then the letters that occur once, in order.
  constexpr bool read_result() {
    Index lowest = 0;
    for (const Index label : used_) lowest = lesser(lowest, label);
    if (const std::size_t arrow = equation_.view().find("->"); arrow != nowhere) {
      wanted_ = labels_of(equation_.view().substr(arrow + 2), -lowest);
    } else {
      wanted_ = iota(lowest, 0);
      for (Index letter = 'A'; letter <= 'z'; ++letter)
        if (count_in(used_, letter) == 1) wanted_.push_back(letter);
    }
    for (const Index label : wanted_)
      if (!check(used_.contains(label), "a result label is in no term") ||
          !check(count_in(wanted_, label) == 1, "a result label is repeated"))
        return false;
    return !has_fault(operands_[0]);
  }

  /// An extent of 1 broadcasts between terms, but not within one.
  constexpr bool check_extents() const {
    Ints known = Ints::filled(max_rank + 'z' + 1, 1);
    bool agree = true;
    for (const Term& term : terms_) {
      for (Index axis = 0; axis < term.labels.size(); ++axis) {
        const Index extent = term.value.extent(axis);
        Index& earlier = known[max_rank + term.labels[axis]];
        agree = agree && may_equal(extent, term.extent(term.labels[axis]));
        if (extent == 1 || is_symbolic(extent)) continue;
        agree = agree && (earlier == 1 || earlier == extent);
        earlier = extent;
      }
    }
    return check(agree, "extents of one label differ");
  }

  /// Takes the diagonal of each pair of axes that share a label.
  static constexpr Term without_repeats(Term term) {
    for (Index axis = term.labels.size() - 1; axis > 0; --axis) {
      const Index first = term.axis_of(term.labels[axis]);
      if (first == axis) continue;
      const V places = coordinates(term.value, first);
      const V picks = expand(places, shape_with(term.value, axis, {1}));
      term.value = squeeze(gather_elements(term.value, picks, axis), {axis});
      term.labels.erase(axis);
    }
    return term;
  }

  static constexpr Term summed_to(const Term& term, IntSpan kept) {
    return {sum(term.value, term.axes_of(selected(term.labels, kept, false))),
            selected(term.labels, kept, true)};
  }

  /// Stretches the axis of that label to `other`'s, should its extent turn out to be 1.
  static constexpr void stretch(Term& term, const Term& other, Index label) {
    if (!is_symbolic(term.extent(label)) || must_equal(term.extent(label), other.extent(label)))
      return;
    const Ints later_axes = Ints::filled(term.value.rank() - 1 - term.axis_of(label), 1);
    term.value =
        expand(term.value, joined(term.value.graph(), {other.extents({label}), later_axes}));
  }

  /// Multiplies, and sums over the labels that are not `kept`.
  static constexpr Term contract(Term a, Term b, IntSpan kept) {
    // Against an extent of 1, which broadcasts, each side can be summed on its own.
    Ints inner;
    for (const Index label : selected(selected(a.labels, b.labels, true), kept, false))
      if (a.extent(label) != 1 && b.extent(label) != 1) inner.push_back(label);
    a = summed_to(a, concatenated(kept, inner));
    b = summed_to(b, concatenated(kept, inner));
    for (const Index label : inner) {
      stretch(a, b, label);
      stretch(b, a, label);
    }
    const Ints batch = selected(selected(a.labels, b.labels, true), inner, false);
    const Ints rows = selected(a.labels, b.labels, false);
    const Ints columns = selected(b.labels, a.labels, false);
    const V left = a.as_matrices(batch, rows, inner);
    const V right = b.as_matrices(batch, inner, columns);
    const V both = inner.empty() ? left * right : matmul(left, right);
    return {
        reshape_to(both, {extents_of(both, 0, batch.size()), a.extents(rows), b.extents(columns)}),
        concatenated(concatenated(batch, rows), columns)};
  }

  Span<V> operands_;
  Text equation_;
  Vec<Term> terms_;
  Ints used_;
  Ints wanted_;
};

} // namespace detail

/// NumPy's `einsum`, which multiplies from left to right: `einsum("ij,kj->ik", {a, b})`.
template <class V = Var>
constexpr Var einsum(std::string_view equation, std::type_identity_t<Span<V>> operands) {
  if (operands.empty()) detail::fail("einsum: there are no operands");
  return detail::Einsum<V>(equation, operands).result();
}

} // namespace tenon::inline TENON_ABI
