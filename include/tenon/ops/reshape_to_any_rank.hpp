// The way out for an output whose rank only a run decides, such as that of a last `squeeze`.
#pragma once

#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct ReshapeToAnyRank {
  Index usual_rank = 0;
  TENON_ATTRIBUTES(usual_rank)
};
} // namespace ops

namespace detail {

constexpr void infer_reshape_to_any_rank(Inference& in) {
  const Index usual_rank = in.attributes.as<ops::ReshapeToAnyRank>().usual_rank;
  if (in.require(in[1].dtype == DType::i64 && in[1].rank() == 1, "needs a list of int64") &&
      in.require(usual_rank >= 0 && usual_rank <= max_rank, "more axes than TENON_MAX_RANK"))
    in.result(in[0].dtype, Ints::filled(usual_rank, unknown));
}

inline Vec<Array> evaluate_reshape_to_any_rank(const DynamicCall& call) {
  return {call.operands[0].reshaped(call.operands[1].values<Index>())};
}

} // namespace detail

namespace ops {
/// (x, shape), where the length of `shape` may be open. Its type has the usual rank. As an output
/// it may have any; a node that reads it fails on any other.
inline constexpr Op reshape_to_any_rank =
    detail::built_in({.name = "reshape_to_any_rank",
                      .kind = Op::Kind::dynamic,
                      .min_operands = 2,
                      .attributes = fields_of<ReshapeToAnyRank>,
                      .infer = detail::infer_reshape_to_any_rank,
                      .evaluate = detail::evaluate_reshape_to_any_rank});
} // namespace ops

} // namespace tenon::inline TENON_ABI
