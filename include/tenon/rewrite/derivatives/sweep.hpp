// Reverse mode: one walk from the outputs back, which adds the gradients' nodes to the same graph.
#pragma once

#include <tenon/rewrite/derivatives/attention.hpp>
#include <tenon/rewrite/derivatives/cumulative.hpp>
#include <tenon/rewrite/derivatives/elementwise.hpp>
#include <tenon/rewrite/derivatives/fourier.hpp>
#include <tenon/rewrite/derivatives/linalg.hpp>
#include <tenon/rewrite/derivatives/loop.hpp>
#include <tenon/rewrite/derivatives/products.hpp>
#include <tenon/rewrite/derivatives/reductions.hpp>
#include <tenon/rewrite/derivatives/total.hpp>
#include <tenon/rewrite/derivatives/trees.hpp>
#include <tenon/rewrite/rulebook.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class Deferred = void> constexpr Vec<Rule> derivative_rules() {
  using namespace derivatives;
  return list_rules(elementwise<Deferred>, movement<Deferred>, reductions<Deferred>,
                    products<Deferred>, linalg<Deferred>, ensembles<Deferred>, fourier<Deferred>);
}

/// Whether `rule` gives the gradient of the operand at that position.
constexpr bool differentiates(const Rule& rule, const Op& op, Index position) {
  if (is_commutative(op)) return true;
  const Term* term = rule.pattern + 1;
  for (Index i = 0; i < position; ++i) term += term->size;
  return term->letter == patterns::x.terms[0].letter;
}

/// Whether an operator's derivative takes several steps that each round, or may overflow.
constexpr bool has_inexact_slope(const Op& op) {
  if (op.function != Function::none)
    return op == ops::div || op == ops::pow || op == ops::atan2 ||
           (is_real_function(op.function) && op != ops::relu);
  Reduction reduction{};
  if (is_reduction(op, reduction)) return reduction != Reduction::sum;
  return op == ops::softmax || op == ops::log_softmax || op == ops::layer_norm ||
         op == ops::rms_norm || op == ops::average_pool;
}

/// What to differentiate in place of `node`: the same in single precision, if 16 bits will not do.
constexpr Var precise_enough(Var node) {
  if (!is_half_type(node.dtype()) || !has_inexact_slope(*node->op)) return node;
  Vec<Var> operands = all_at_least_single(operands_of(node));
  // An exponent may be of any type, and a literal one has a rule of its own.
  if (node->is(ops::pow) && node.operand(1)->is(ops::literal)) operands[1] = node.operand(1);
  return rules::reapply(node, operands);
}

/// The derivative of a node that no rule covers, such as one with any number of operands.
template <class Deferred> constexpr void differentiate_whole(Backward& step) {
  const Op& op = *step.result()->op;
  if (op == ops::concat) return derivatives::unconcat(step);
  if (op == ops::qr) return step.give(0, derivatives::through_qr(step));
  if (op == ops::eigh) return step.give(0, derivatives::through_eigh(step));
  if (op == ops::cumprod) return derivatives::through_cumprod(step);
  if (op == ops::log_cumsum_exp) return derivatives::through_log_cumsum_exp(step);
  if (op == ops::if_else) return derivatives::through_branches<Deferred>(step);
  if (op == ops::loop) return derivatives::ReversedLoop<Deferred>(step).give_gradients();
  if (is_attention(op) && step.count() > 3) return derivatives::through_masks<Deferred>(step);
  op.derivative(step);
  for (Index i = 0; i < step.count() && op.kind == Op::Kind::composite; ++i)
    if (step.wants(i)) return derivatives::through_expansion<Deferred>(step);
}

class ReverseSweep {
public:
  using Fallback = void (*)(Backward&);

  constexpr ReverseSweep(Span<Var> sources, Span<Rule> rules, Fallback fallback)
      : graph_(sources[0].graph()), usage_(graph_), matcher_(graph_, usage_), rules_(rules, {}),
        fallback_(fallback), is_active_(Vec<bool>::filled(graph_.size(), false)),
        totals_(Vec<derivatives::Total>::filled(graph_.size(), {})) {
    for (const Var source : sources) is_active_[source.id()] = true;
    mark_dependents(graph_, is_active_);
  }

  constexpr void seed(Var value, Var gradient) {
    if (is_active_[value.id()]) totals_[value.id()].add(with_known_extents(gradient, value));
  }

  constexpr void run() {
    for (NodeId id = totals_.size() - 1; id >= 0 && fault_of(graph_).empty(); --id)
      if (graph_[id].op->kind != Op::Kind::leaf) visit({graph_, id});
    graph_.set_origin({});
  }

  constexpr Var gradient_of(Var value) { return totals_[value.id()].value(); }

private:
  /// Shape rules lose track of some symbols on the way back, and the value still has them.
  static constexpr Var with_known_extents(Var gradient, Var value) {
    return has_type_of(gradient.graph()[gradient.id()], value.graph()[value.id()])
               ? gradient
               : derivatives::reshape_like(gradient, value);
  }

  constexpr void visit(Var node) {
    bool is_needed = false;
    for (const NodeId operand : node->operands) is_needed = is_needed || is_active_[operand];
    if (!is_needed) return;
    graph_.set_origin(node->name);
    Backward step(node);
    is_needed = false;
    for (const Var result : results_of(node)) {
      step.gradients_.push_back(gradient_of(result));
      is_needed = is_needed || step.gradients_.back().has_value();
    }
    if (!is_needed) return;
    for (const NodeId operand : node->operands) step.wanted_.push_back(is_active_[operand]);
    // Weights come last among the operands. Their gradients go first, so that the gradient that
    // travels on can be computed where `dy` was.
    for (Index i = step.count() - 1; i >= 0; --i)
      if (step.wants(i)) apply_rules(step, i);
    if (step.wanted_.contains(true)) fallback_(step);
    if (step.wanted_.contains(true)) return refuse(node);
    for (Index i = 0; i < step.count(); ++i) pass_on(step, i);
  }

  constexpr void apply_rules(Backward& step, Index position) {
    const Var node = precise_enough(step.result());
    for (const Rulebook::Candidate& candidate : rules_.candidates(*node->op)) {
      const Rule& rule = *candidate.rule;
      if (!differentiates(rule, *node->op, position)) continue;
      if (!rule.is_computed && rule.replacement->kind == Term::Kind::number)
        return step.give(position, {});
      const Var dy = cast(step.gradient(), node.dtype());
      const NodeId gradient = matcher_.derive(
          rule, node.id(), {{patterns::x, node->operands[position]}, {derivatives::dy, dy.id()}});
      if (gradient != no_node)
        return step.give(position, cast(unbroadcast({graph_, gradient}, node, position),
                                        step.operand(position).dtype()));
    }
  }

  static constexpr Var unbroadcast(Var gradient, Var node, Index position) {
    if (node->op->function == Function::none || node->operands.size() == 1) return gradient;
    Ints others;
    for (Index i = 0; i < node->operands.size(); ++i)
      if (i != position) broadcast_into(others, node.operand(i).shape());
    return derivatives::sum_to(gradient, node.operand(position), others);
  }

  constexpr void pass_on(const Backward& step, Index position) {
    const Var gradient = step.given_[position];
    const Var operand = step.operand(position);
    if (!gradient.has_value()) return;
    if (gradient.dtype() != operand.dtype() || !may_equal(gradient.shape(), operand.shape()))
      fail("the derivative of ", step.result()->op->name, " gave ", operands_text({gradient}),
           " for an operand that is ", operands_text({operand}));
    seed(operand, gradient);
  }

  /// The fault is the operator's name, which a declared graph shows in its compile error.
  constexpr void refuse(Var node) {
    Text place;
    if (!node->name.empty()) place = Text(" at '", node->name, '\'');
    internals(graph_).refuse("an operator has no derivative", node->op->name, operands_of(node),
                             place, ErrorKind::unsupported);
  }

  Graph& graph_;
  LiveUses usage_;
  Matcher matcher_;
  Rulebook rules_;
  Fallback fallback_;
  Vec<bool> is_active_; ///< whether a node depends on a source; the others cost nothing
  Vec<derivatives::Total> totals_;
};

template <class Deferred>
constexpr Vec<Var> pull_back(Span<Var> outputs, Span<Var> seeds, Span<Var> sources) {
  if (sources.empty()) return {};
  const Vec<Rule> rules = derivative_rules<Deferred>();
  ReverseSweep sweep(sources, rules, differentiate_whole<Deferred>);
  for (Index i = 0; i < outputs.size(); ++i) sweep.seed(outputs[i], seeds[i]);
  sweep.run();
  Vec<Var> gradients;
  for (const Var source : sources) gradients.push_back(sweep.gradient_of(source));
  return gradients;
}

} // namespace tenon::inline TENON_ABI::detail
