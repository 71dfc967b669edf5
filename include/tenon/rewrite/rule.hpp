// A rule: a pattern, what replaces it, and when.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/rewrite/jumps.hpp>
#include <tenon/rewrite/live_uses.hpp>
#include <tenon/rewrite/pattern.hpp>
#include <tenon/rewrite/report.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {

class Matcher;

/// Whether `node` is a literal of one number, which is not NaN.
constexpr bool is_uniform(const Node& node) {
  if (!node.is(ops::literal)) return false;
  const IntSpan words = node.attributes.as<ops::Literal>().bits;
  for (const Index word : words)
    if (word != words[0]) return false;
  return !words.empty() && !__builtin_isnan(node.element<double>(0));
}

} // namespace detail

/// What guards and computed replacements see of the place where a pattern matched.
///
///     constexpr bool is_matrix(Match& m) { return m[patterns::x].rank() == 2; }
class Match {
public:
  constexpr Graph& graph() const { return graph_; }
  /// The value to be replaced.
  constexpr Var root() const { return {graph_, root_}; }

  /// False for a variable of an alternative that was not taken.
  constexpr bool has(const Variable& name) const {
    return bound(name.terms[0].letter) != detail::no_node;
  }
  constexpr Var operator[](const Variable& name) const { return value(name.terms[0].letter); }

  /// Whether every element is the same known number, which is not NaN.
  constexpr bool is_number(Var value) const {
    const Node& node = graph_[value.id()];
    if (!node.is(ops::param)) return detail::is_uniform(node);
    return options_.may_read_weights && graph_.value_of(node).size() == 1 &&
           !graph_.is_overridable(node.name) && !__builtin_isnan(number(value));
  }
  /// That number.
  constexpr double number(Var value) const {
    const Node& node = graph_[value.id()];
    if (node.is(ops::literal) && node.size() > 0) return node.element<double>(0);
    if (!node.is(ops::param) || graph_.value_of(node).size() == 0)
      detail::fail("the ", node.op->name, " is not a known number");
    return graph_.value_of(node).get<double>(0);
  }
  constexpr double number(const Variable& name) const { return number((*this)[name]); }

  /// Whether the value depends on no input, as `patterns::fixed` asks.
  constexpr bool is_fixed(Var value) const { return usage_.is_fixed(value.id()); }
  constexpr Index uses(Var value) const { return usage_.uses(value.id()); }
  constexpr bool is_used_once(Var value) const { return uses(value) == 1; }
  /// Whether the root goes on to be rounded to a whole number or compared, so that its last bit may
  /// decide a tie.
  constexpr bool may_decide_ties() const { return jumps_ != nullptr && jumps_->is_ahead(); }

  constexpr const RewriteOptions& options() const { return options_; }

  /// Returns `condition`; if it is false, reports will give `reason`.
  constexpr bool require(bool condition, const char* reason) {
    if (!condition) reason_ = reason;
    return condition;
  }
  /// What a computed replacement returns to leave the graph as it is.
  constexpr Var decline(const char* reason) {
    reason_ = reason;
    return {};
  }

private:
  friend class detail::Matcher;

  constexpr Match(Graph& graph, detail::LiveUses& usage, const RewriteOptions& options,
                  detail::Jumps* jumps)
      : graph_(graph), usage_(usage), options_(options), jumps_(jumps) {
    for (NodeId& id : bound_) id = detail::no_node;
  }

  constexpr NodeId bound(char letter) const {
    return letter == 0 ? detail::no_node : bound_[letter - 'a'];
  }
  constexpr Var value(char letter) const {
    const NodeId id = bound(letter);
    if (id == detail::no_node) detail::fail("the pattern does not bind the variable ", letter);
    return {graph_, id};
  }

  Graph& graph_;
  detail::LiveUses& usage_;
  RewriteOptions options_;
  detail::Jumps* jumps_;
  NodeId root_ = detail::no_node;
  NodeId bound_[26] = {};
  const char* reason_ = "";
};

/// How a rule's result may differ from what it replaces.
enum class Changes : std::uint8_t {
  nothing,
  rounding,       ///< the last digits, and the sign of a sum that is zero
  special_values, ///< what comes of NaN, infinity or negative zero, or what overflows
  both,
};

/// A rule of any length. It points into the `DeclaredRule` that it was made from.
struct Rule {
  using Guard = bool (*)(Match&);
  using Compute = Var (*)(Match&);

  std::string_view name;
  Changes changes = Changes::nothing;
  // Under -fsanitize=undefined, GCC cannot compare a function pointer with null while compiling.
  bool has_guard = false;
  bool is_computed = false;
  Guard guard = nullptr;
  Compute compute = nullptr;
  const detail::Term* pattern = nullptr;
  const detail::Term* replacement = nullptr;
};

/// What `rule` returns: a rule that owns its patterns, whose lengths are in its type.
template <int Left, int Right> struct DeclaredRule {
  Rule rest;
  Pattern<Left> pattern;
  Pattern<Right> replacement;

  constexpr operator Rule() const {
    Rule erased = rest;
    erased.pattern = pattern.terms;
    erased.replacement = replacement.terms;
    return erased;
  }
};

/// Replaces what matches `pattern`. An operator in `replacement` takes its attributes from the
/// first like it in `pattern`. A rule does not fire where it would change the type or the shape.
///
///     using namespace patterns;
///     rule("log-of-exp", log(exp(x)), x, Changes::both)
template <int Left, int Right>
constexpr DeclaredRule<Left, Right> rule(std::string_view name, const Pattern<Left>& pattern,
                                         const Pattern<Right>& replacement,
                                         Changes changes = Changes::nothing) {
  return {{.name = name, .changes = changes}, pattern, replacement};
}

/// Fires only where `guard` returns true.
///
///     rule("log-of-exp", log(exp(x)), x, is_matrix, Changes::both)
template <int Left, int Right>
constexpr DeclaredRule<Left, Right> rule(std::string_view name, const Pattern<Left>& pattern,
                                         const Pattern<Right>& replacement, Rule::Guard guard,
                                         Changes changes = Changes::nothing) {
  return {
      {.name = name, .changes = changes, .has_guard = true, .guard = guard}, pattern, replacement};
}

/// `compute` builds the replacement from the match's `Var`s, or declines.
///
///     rule("twice", x + x, [](Match& m) { return m[x] * 2; })
template <int Left>
constexpr DeclaredRule<Left, 1> rule(std::string_view name, const Pattern<Left>& pattern,
                                     Rule::Compute compute, Changes changes = Changes::nothing) {
  return {{.name = name, .changes = changes, .is_computed = true, .compute = compute}, pattern, {}};
}

/// A Hana tuple of rules; `hana::make_tuple` serves as well. Earlier rules are tried first.
///
///     constexpr auto my_rules = rule_set(rule("minus-minus", -(-x), x));
template <class... Rules> constexpr boost::hana::basic_tuple<Rules...> rule_set(Rules... rules) {
  return boost::hana::basic_tuple<Rules...>(static_cast<Rules&&>(rules)...);
}

namespace detail {

/// The rules of some tuples, which must outlive the list.
template <class... Sets> constexpr Vec<Rule> list_rules(const Sets&... sets) {
  Vec<Rule> list;
  (boost::hana::unpack(sets, [&](const auto&... rules) { (list.push_back(rules), ...); }), ...);
  return list;
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
