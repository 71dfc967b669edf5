// What a caller can ask of a rewrite, and what it learns.
#pragma once

#include <tenon/ir/text.hpp>

namespace tenon::inline TENON_ABI {

/// Which rules fired, and how near the others came.
///
///     RewriteReport report;
///     rewrite(graph, my_rules, {.report = &report});
///     std::cout << report.explain("log-of-exp").view();
class RewriteReport {
public:
  struct Entry {
    Text rule;
    Index fired = 0;
    Text nearest_miss;  ///< empty if the rule was never tried
    int closeness = -1; ///< how much of the pattern matched there
  };

  constexpr Span<Entry> entries() const { return entries_; }

  constexpr Index fired(std::string_view rule) const {
    const Index at = position(rule);
    return at == entries_.size() ? 0 : entries_[at].fired;
  }

  /// How often the rule fired, or else why it did not.
  constexpr Text explain(std::string_view rule) const {
    const Index at = position(rule);
    if (at == entries_.size()) return {rule, " is not among the rules that ran"};
    const Entry& entry = entries_[at];
    if (entry.fired != 0)
      return {rule, " fired ", entry.fired, entry.fired == 1 ? " time" : " times"};
    if (entry.nearest_miss.view().empty())
      return {rule, " did not fire: the graph has no node of its kind"};
    return {rule, " did not fire: ", entry.nearest_miss};
  }

  /// The entry of that name, added if it is new.
  constexpr Entry& entry(std::string_view rule) {
    const Index at = position(rule);
    if (at == entries_.size()) entries_.push_back({rule, 0, {}, -1});
    return entries_[at];
  }

private:
  constexpr Index position(std::string_view rule) const {
    Index at = 0;
    while (at < entries_.size() && entries_[at].rule.view() != rule) ++at;
    return at;
  }

  Vec<Entry> entries_;
};

namespace detail {

/// A bool that is false by default, and knows whether anyone said so.
struct Consent {
  bool is_given = false;
  bool is_stated = false;

  constexpr Consent() = default;
  constexpr Consent(bool given) : is_given(given), is_stated(true) {}
  constexpr operator bool() const { return is_given; }
};

} // namespace detail

/// What rewrites may change: `optimize(graph, {.may_change_rounding = false})`.
struct RewriteOptions {
  bool may_change_rounding = true;
  /// What comes of NaN, infinity and negative zero, and where a result overflows or underflows.
  /// Built-in rules do so only if this is true; those given to `rewrite`, unless it is set to
  /// false.
  detail::Consent may_change_special_values = {};
  /// Whether bound weights may be folded, and one of a single element may match as its number,
  /// which is how exporters store constants such as 0.5. If not, every weight stays replaceable.
  bool may_read_weights = true;
  /// How many bytes larger than what it replaces a folded constant may be. Beyond that, computing
  /// it at load is better than storing it: quantised and sparse weights stay small.
  Index max_folding_growth = 16 << 10;
  RewriteReport* report = nullptr; ///< added to, if given
  /// Whether every node is checked afresh after each pass. Inputs and outputs always are.
  bool verifies = true;
};

} // namespace tenon::inline TENON_ABI
