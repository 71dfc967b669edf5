// The probabilities of classes, from those of each class against each other, as an SVM has them.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace ops {
struct CouplePairs {
  Index classes = 2;
  TENON_ATTRIBUTES(classes)
};
} // namespace ops

namespace detail {

constexpr Index pair_count(Index classes) { return classes * (classes - 1) / 2; }

/// Pairs are in the order (0, 1), (0, 2) ... (1, 2) ..., and `first` is below `second`.
constexpr Index pair_number(Index first, Index second, Index classes) {
  return pair_count(classes) - pair_count(classes - first) + second - first - 1;
}

constexpr void infer_couple_pairs(Inference& in) {
  const Index classes = in.attributes.as<ops::CouplePairs>().classes;
  if (in.require(classes >= 2 && classes <= Index{1} << 16, "wrong number of classes") &&
      in.require(in[0].dtype == DType::f32 && in[0].rank() == 2 &&
                     in[0].shape[1] == pair_count(classes),
                 "needs a float for each pair"))
    in.result(DType::f32, {in[0].shape[0], classes});
}

/// Minimises p'Qp over the p that sum to 1, one coordinate at a time: the second method of Wu, Lin
/// and Weng (2004). It stops where LIBSVM does, which shows in the third digit.
class PairCoupling {
public:
  PairCoupling(const float* pairs, float* p, Index classes)
      : pairs_(pairs), p_(p), classes_(classes) {}

  void solve() {
    constexpr int most_sweeps = 100;
    for (Index i = 0; i < classes_; ++i) p_[i] = 1 / static_cast<float>(classes_);
    for (int sweep = 0; sweep < most_sweeps && !has_converged(); ++sweep)
      for (Index i = 0; i < classes_; ++i) improve(i);
  }

private:
  struct Row {
    float diagonal = 0;
    float times_p = 0;
  };

  Row row_of_q(Index i) const {
    Row row;
    for (Index j = 0; j < classes_; ++j) {
      if (j == i) continue;
      const float given = pairs_[pair_number(lesser(i, j), greater_of(i, j), classes_)];
      const float loses = i < j ? 1 - given : given;
      row.diagonal += loses * loses;
      row.times_p -= loses * (i < j ? given : 1 - given) * p_[j];
    }
    row.times_p += row.diagonal * p_[i];
    return row;
  }

  bool has_converged() {
    constexpr float tolerance = 0.005F;
    float least = std::numeric_limits<float>::max();
    float most = -least;
    objective_ = 0;
    for (Index i = 0; i < classes_; ++i) {
      const float slope = row_of_q(i).times_p;
      objective_ += p_[i] * slope;
      least = min_keeping_nan(least, slope);
      most = max_keeping_nan(most, slope);
    }
    return greater_of(most - objective_, objective_ - least) <
           tolerance / static_cast<float>(classes_);
  }

  void improve(Index i) {
    const Row row = row_of_q(i);
    const float step = (objective_ - row.times_p) / row.diagonal;
    const float scale = 1 / (1 + step);
    objective_ = (objective_ + step * (step * row.diagonal + 2 * row.times_p)) * scale * scale;
    p_[i] += step;
    for (Index j = 0; j < classes_; ++j) p_[j] *= scale;
  }

  const float* pairs_;
  float* p_;
  Index classes_;
  float objective_ = 0;
};

inline void reference_couple_pairs(const Call& call) {
  const Index classes = call.results[0].shape[1];
  for (Index row = 0; row < call.results[0].shape[0]; ++row) {
    call.check_cancelled();
    PairCoupling(static_cast<const float*>(call.operands[0].data) + row * pair_count(classes),
                 static_cast<float*>(call.results[0].data) + row * classes, classes)
        .solve();
  }
}

} // namespace detail

namespace ops {
/// From [rows, pairs], each the probability of a pair's first class, to [rows, classes].
inline constexpr Op couple_pairs = detail::built_in({.name = "couple_pairs",
                                                     .attributes = fields_of<CouplePairs>,
                                                     .infer = detail::infer_couple_pairs,
                                                     .reference = detail::reference_couple_pairs,
                                                     .padding = detail::ignores_padding});
} // namespace ops
} // namespace tenon::inline TENON_ABI
