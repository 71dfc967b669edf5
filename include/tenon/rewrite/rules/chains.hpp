// Regroups a chain of matrix products to take the fewest multiplications. Another order can
// overflow, underflow or cancel where the written one does not, so it has to be asked for.
#pragma once

#include <tenon/ops/block_sparse.hpp>
#include <tenon/rewrite/rules/queries.hpp>

namespace tenon::inline TENON_ABI::detail::rules {

class MatrixChain {
public:
  constexpr explicit MatrixChain(const Match& m) : match_(m) {
    cost_as_written_ = collect(m.root(), true);
  }

  constexpr bool is_static() const { return is_static_; }
  constexpr bool has_sparse_factor() const {
    for (const Var factor : factors_)
      if (is_sparse(factor.graph(), factor.id())) return true;
    return false;
  }
  constexpr double cost_as_written() const { return cost_as_written_; }

  /// The textbook recurrence, over ever longer runs of factors.
  constexpr double find_cheapest() {
    const Index count = factors_.size();
    runs_.resize(count * count);
    for (Index i = 0; i < count; ++i)
      run(i, i) = {factors_[i].shape(), match_.is_fixed(factors_[i]), 0, i};
    for (Index length = 1; length < count; ++length)
      for (Index first = 0; first + length < count; ++first) choose_split(first, first + length);
    return run(0, count - 1).cost;
  }

  constexpr Var build() { return build(0, factors_.size() - 1); }

private:
  /// A longer chain is improved a stretch at a time.
  static constexpr Index most_products = 7;

  struct Run {
    Ints shape;
    bool is_fixed = false;
    double cost = 0;
    Index split = 0; ///< the last factor on the left
  };

  constexpr Run& run(Index first, Index last) { return runs_[first * factors_.size() + last]; }

  static constexpr double multiplications(IntSpan result, Index depth) {
    auto count = static_cast<double>(depth);
    for (const Index extent : result) count *= static_cast<double>(extent);
    return count;
  }

  constexpr double collect(Var value, bool is_root) {
    is_static_ = is_static_ && value->is_static();
    const bool opens = is_root || (value->is(ops::matmul) && match_.is_used_once(value) &&
                                   !match_.is_fixed(value) && products_ < most_products);
    if (!opens) {
      factors_.push_back(value);
      return 0;
    }
    ++products_;
    const double left = collect(value.operand(0), false);
    const double right = collect(value.operand(1), false);
    return is_static_ ? left + right + multiplications(value.shape(), value.operand(0).extent(-1))
                      : 0;
  }

  constexpr void choose_split(Index first, Index last) {
    Run& whole = run(first, last);
    const IntSpan head = run(first, last - 1).shape;
    const IntSpan tail = factors_[last].shape();
    whole.shape = batch_shape(head);
    broadcast_into(whole.shape, batch_shape(tail));
    whole.shape.append({head[head.size() - 2], tail.back()});
    whole.is_fixed = run(first, last - 1).is_fixed && run(last, last).is_fixed;
    for (Index split = first; split < last; ++split) {
      // A product of weights is computed once, at load.
      const double own =
          whole.is_fixed ? 0 : multiplications(whole.shape, factors_[split].extent(-1));
      const double cost = run(first, split).cost + run(split + 1, last).cost + own;
      if (split != first && cost >= whole.cost) continue;
      whole.cost = cost;
      whole.split = split;
    }
  }

  constexpr Var build(Index first, Index last) {
    if (first == last) return factors_[first];
    const Index split = run(first, last).split;
    const Var left = build(first, split);
    return matmul(left, build(split + 1, last));
  }

  const Match& match_;
  Vec<Var> factors_;
  Vec<Run> runs_;
  Index products_ = 0;
  bool is_static_ = true;
  double cost_as_written_ = 0;
};

constexpr Var regroup_chain(Match& m) {
  if (!can_reorder(m)) return {};
  MatrixChain chain(m);
  if (!chain.is_static()) return m.decline("the shapes are not constant");
  if (chain.has_sparse_factor()) return m.decline("a factor is sparse");
  if (chain.find_cheapest() >= 0.99 * chain.cost_as_written())
    return m.decline("no other order is cheaper");
  return chain.build();
}

constexpr bool is_matmul(const Op& op) { return op == ops::matmul; }

template <class = void>
inline constexpr auto chains = rule_set(rule(
    "matrix-chain", user_of(is_matmul, once(varying(matmul(x, y)))), regroup_chain, Changes::both));

} // namespace tenon::inline TENON_ABI::detail::rules
