// The one matcher: tries a rule at a node and builds its replacement.
#pragma once

#include <tenon/eval/verify.hpp>
#include <tenon/ops/reshape.hpp>
#include <tenon/rewrite/rule.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr bool is_commutative(const Op& op) {
  switch (op.function) {
  case Function::add:
  case Function::mul:
  case Function::min:
  case Function::max:
  case Function::equal:
  case Function::bit_and:
  case Function::bit_or:
  case Function::bit_xor: return true;
  default: return false;
  }
}

constexpr bool is_number(double value, DType dtype, const Term& term) {
  if (value == term.value) return true;
  if (!is_floating(dtype)) return false;
  if ((term.conditions & Term::roughly) == 0)
    return to_word(dtype, value) == to_word(dtype, term.value);
  const double tolerance = dtype == DType::f64 ? 1e-7 : dtype == DType::f32 ? 1e-5 : 4e-3;
  const double margin = tolerance * (term.value < 0 ? -term.value : term.value);
  return value >= term.value - margin && value <= term.value + margin;
}

constexpr bool accepts_operator(const Term& term, const Op& op) {
  if (term.kind == Term::Kind::operation) return *term.op == op;
  return term.kind != Term::Kind::family || term.accepts(op);
}

constexpr bool keeps_type(const Node& before, const Node& after) {
  if (!has_type_of(after, before)) return false;
  // Later shapes may rest on the traced elements.
  for (Index i = 0; i < before.traced.size(); ++i)
    if (before.traced[i] != unknown && (!after.is_traced || after.traced[i] != before.traced[i]))
      return false;
  return true;
}

/// The furthest that an attempt came.
struct Miss {
  int term = -1; ///< the pattern's size if all of it matched
  NodeId at = no_node;
  const char* reason = "";
};

class Matcher {
public:
  constexpr Matcher(Graph& graph, LiveUses& usage,
                    const RewriteOptions& options = {.may_read_weights = false},
                    Jumps* jumps = nullptr)
      : graph_(graph), match_(graph, usage, options, jumps) {}

  /// What `rule` puts in place of `root`, or `no_node`.
  constexpr NodeId apply(const Rule& rule, NodeId root) {
    rule_ = &rule;
    terms_ = rule.pattern;
    if (places_.size() < terms_->size) places_.resize(terms_->size);
    at_ = places_.data();
    at_[0] = match_.root_ = root;
    miss_.term = -1;
    return match_from(0) ? result_ : no_node;
  }

  struct Binding {
    Variable name;
    NodeId value = no_node;
  };

  /// What `rule` builds at `root` when some variables are bound beforehand. The result replaces
  /// nothing, so it may have any type.
  constexpr NodeId derive(const Rule& rule, NodeId root, Span<Binding> given) {
    for (const Binding& each : given) match_.bound_[each.name.terms[0].letter - 'a'] = each.value;
    replaces_root_ = false;
    const NodeId result = apply(rule, root);
    replaces_root_ = true;
    for (const Binding& each : given) match_.bound_[each.name.terms[0].letter - 'a'] = no_node;
    return result;
  }

  /// Why the last `apply` gave nothing.
  constexpr const Miss& miss() const { return miss_; }

private:
  constexpr bool missed(int term, NodeId at, const char* reason) {
    if (term > miss_.term) miss_ = {term, at, reason};
    return false;
  }

  /// Matches the terms from `index` on. Each finds its node in `at_`, where its parent put it, so
  /// a failure anywhere later comes back here to try the next order or alternative.
  constexpr bool match_from(int index) {
    if (index == terms_->size) return replace();
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::otherwise) return match_from(index + term.size);
    const NodeId id = at_[index];
    if (term.conditions != 0 && !meets_conditions(index, id)) return false;
    if (term.letter == 0) return match_term(index, id);
    NodeId& bound = match_.bound_[term.letter - 'a'];
    if (bound != no_node)
      return bound == id ? match_term(index, id) : missed(index, id, "is not the same value");
    bound = id;
    const bool matches = match_term(index, id);
    bound = no_node;
    return matches;
  }

  constexpr bool meets_conditions(int index, NodeId id) {
    const unsigned conditions = terms_[index].conditions;
    LiveUses& usage = match_.usage_;
    if (!accepts_operator(terms_[index], *graph_[id].op))
      return missed(index, id, "is another operator");
    if ((conditions & Term::once) != 0 && usage.uses(id) != 1)
      return missed(index, id, "is used elsewhere too");
    if ((conditions & Term::fixed) != 0 && !usage.is_fixed(id))
      return missed(index, id, "depends on an input");
    if ((conditions & Term::varying) != 0 && usage.is_fixed(id))
      return missed(index, id, "depends on no input");
    return (conditions & Term::uniform) == 0 || match_.is_number({graph_, id}) ||
           missed(index, id, "is not one known number");
  }

  constexpr bool match_term(int index, NodeId id) {
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::anything) return match_from(index + 1);
    if (term.kind == Term::Kind::number) {
      const Var value(graph_, id);
      const bool is_equal =
          match_.is_number(value) && is_number(match_.number(value), value.dtype(), term);
      return is_equal ? match_from(index + 1) : missed(index, id, "is not that number");
    }
    if (term.kind == Term::Kind::either) {
      const auto second = static_cast<int>(second_alternative(&term) - terms_);
      at_[index + 1] = at_[second] = id;
      return match_from(index + 1) || match_from(second);
    }
    const Node& node = graph_[id];
    if (!accepts_operator(term, *node.op)) return missed(index, id, "is another operator");
    return match_operands(index, node.operands, is_commutative(*node.op));
  }

  constexpr bool match_operands(int index, IntSpan operands, bool commutes) {
    const int count = terms_[index].operands;
    if (count == Term::some_operand) {
      for (const NodeId operand : operands) {
        at_[index + 1] = operand;
        if (match_from(index + 1)) return true;
      }
      return false;
    }
    if (count != Term::any_operands && count != operands.size())
      return missed(index, at_[index], "has another number of operands");
    for (int i = 0, child = index + 1; i < count; ++i, child += terms_[child].size)
      at_[child] = operands[i];
    if (match_from(index + 1)) return true;
    if (!commutes || count != 2 || operands[0] == operands[1]) return false;
    at_[index + 1] = operands[1];
    at_[index + 1 + terms_[index + 1].size] = operands[0];
    return match_from(index + 1);
  }

  constexpr bool replace() {
    const int end = terms_->size;
    const NodeId root = match_.root_;
    match_.reason_ = "the rule declined";
    if (rule_->has_guard && !rule_->guard(match_)) return missed(end, root, match_.reason_);
    const Var result = rule_->is_computed ? rule_->compute(match_) : instantiate();
    if (!result.has_value()) return missed(end, root, match_.reason_);
    if (&result.graph() != &graph_) fail("the replacement is a value of another graph");
    if (replaces_root_ && result.id() == root) return missed(end, root, "nothing would change");
    if (replaces_root_ && !keeps_type(graph_[root], graph_[result.id()]))
      return missed(end, root, "the type or shape would change");
    result_ = result.id();
    return true;
  }

  constexpr Var instantiate() {
    const Var root = match_.root();
    if (replaces_root_ && root.shape().contains(unknown) && drops_a_tensor())
      return match_.decline("the shape might change");
    if (rule_->replacement->kind != Term::Kind::number) return build(rule_->replacement);
    if (!root->is_static()) return match_.decline("the shape is not constant");
    return expand(graph_.scalar(root.dtype(), rule_->replacement->value), root.shape());
  }

  /// What is left out may have been what broadcast the result to its unknown extents.
  constexpr bool drops_a_tensor() const {
    for (int i = 0; i < terms_->size; ++i) {
      const Term& term = terms_[i];
      if (term.letter != 0 && is_kept(term.letter)) i += term.size - 1;
      else if (term.kind == Term::Kind::anything) return true;
    }
    return false;
  }

  constexpr bool is_kept(char letter) const {
    for (int i = 0; i < rule_->replacement->size; ++i)
      if (rule_->replacement[i].letter == letter) return true;
    const NodeId id = match_.bound(letter);
    return id == no_node || graph_[id].size() == 1;
  }

  constexpr Var build(const Term* term) {
    if (term->letter != 0) return match_.value(term->letter);
    if (term->kind != Term::Kind::operation || term->operands <= 0)
      fail("a replacement may hold only variables, numbers and operators on them");
    Vec<Var> operands = Vec<Var>::filled(term->operands, {});
    // Numbers take the type of the last other operand, as they do beside a `Var`.
    DType dtype = match_.root().dtype();
    const Term* child = term + 1;
    for (int i = 0; i < term->operands; ++i, child += child->size) {
      if (child->kind == Term::Kind::number) continue;
      operands[i] = build(child);
      if (i != 0 || term->op->function != Function::where) dtype = operands[i].dtype();
    }
    child = term + 1;
    for (int i = 0; i < term->operands; ++i, child += child->size)
      if (child->kind == Term::Kind::number) operands[i] = graph_.scalar(dtype, child->value);
    return internals(graph_).add_encoded(*term->op, operands, inherited_attributes(*term->op));
  }

  constexpr Attributes inherited_attributes(const Op& op) const {
    if (op.attributes.empty()) return {};
    for (int i = 0; i < terms_->size; ++i) {
      if (terms_[i].kind == Term::Kind::either) i += terms_[i].size - 1;
      else if (terms_[i].kind == Term::Kind::operation && *terms_[i].op == op)
        return graph_[at_[i]].attributes;
    }
    fail("the pattern has no ", op.name, " to take attributes from");
  }

  Graph& graph_;
  Match match_;
  const Rule* rule_ = nullptr;
  const Term* terms_ = nullptr;
  Ints places_;
  NodeId* at_ = nullptr;
  NodeId result_ = no_node;
  Miss miss_;
  bool replaces_root_ = true;
};

} // namespace tenon::inline TENON_ABI::detail
