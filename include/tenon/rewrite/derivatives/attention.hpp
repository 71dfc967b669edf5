// The derivative of masked attention. A hidden key's score has a gradient of zero, but zero times
// the key's NaN would still reach the query.
#pragma once

#include <tenon/ops/attention.hpp>
#include <tenon/rewrite/derivatives/subgraphs.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// The gradients of the operands at `wanted`, where `seed` is that of `build(operands)`.
template <class Deferred, class Build>
constexpr Vec<Var> pulled_through(Vec<Var> operands, IntSpan wanted, Var seed,
                                  std::string_view origin, const Build& build) {
  Graph function = empty_subgraph(seed.graph());
  function.set_origin(origin);
  const Vec<Var> arguments = add_subgraph_inputs(function, operands);
  add_subgraph_outputs(function, {build(arguments)});
  operands.push_back(seed);
  return inline_at(origin, seed.graph(), pullback_of<Deferred>(function, wanted, {0}), operands);
}

/// Goes back to the scores with the keys as they are, and from there with only their finite
/// elements. A key that is seen and is NaN has made the scores' gradient NaN by then.
template <class Deferred> constexpr void through_masks(Backward& step) {
  const Var node = step.result();
  const std::string_view origin = node->name;
  const double scale = step.attributes().as<ops::Attention>().scale;
  const bool is_safe = node->is(ops::safe_attention);

  // The scores take the place of the query and the key.
  Vec<Var> later{attention_scores(step.operand(0), step.operand(1), scale)};
  Ints wanted{0};
  for (Index i = 2; i < step.count(); ++i) {
    later.push_back(step.operand(i));
    if (step.wants(i)) wanted.push_back(i - 1);
  }
  const Vec<Var> gradients =
      pulled_through<Deferred>(later, wanted, step.gradient(), origin, [&](Span<Var> x) {
        return attend_by_scores(x[0], x[1], x.from(2), is_safe);
      });
  for (Index i = 1; i < wanted.size(); ++i) step.give(wanted[i] + 1, gradients[i]);

  const Var finite_key = where(is_not_finite(step.operand(1)), 0, step.operand(1));
  const Vec<Var> earlier =
      pulled_through<Deferred>({step.operand(0), finite_key}, {0, 1}, gradients[0], origin,
                               [&](Span<Var> x) { return attention_scores(x[0], x[1], scale); });
  for (Index i = 0; i < 2; ++i)
    if (step.wants(i)) step.give(i, earlier[i]);
}

} // namespace tenon::inline TENON_ABI::detail::derivatives
