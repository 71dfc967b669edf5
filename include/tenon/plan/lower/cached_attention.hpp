// Attention over a session's caches is one step, whatever their length.
#pragma once

#include <tenon/plan/cached_attention.hpp>
#include <tenon/plan/lower/lines.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Only a session runs it, so `run` is in exec/session/step_functions.ipp.
struct CachedAttentionStep {
  using Spec = CachedAttentionSpec;
  static constexpr std::string_view name = "cached_attention";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr void lower_cached_attention(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const auto how = node.attributes.as<CachedAttention>();
  Vec<Placed> reads;
  for (const NodeId operand : node.operands) {
    const Placed value = planner.value(operand);
    reads.push_back(
        LineAxes{value.rank() - 1, value.rank()}.contiguous(planner, value, value.shape));
  }
  const Placed out = LineAxes{3, 4}.allocate(planner, id, reads[0]);
  const auto strides = [](IntSpan list) {
    return list.empty() ? HeadStrides{} : HeadStrides{list[0], list[1], list[2]};
  };
  const auto use = [](Index number, const Placed& rows) {
    return CacheUse{number, rows.shape[2], rows.strides[1], rows.strides[0]};
  };
  const Index groups = reads[1].shape[1] / node.shape[0];
  planner.emit<CachedAttentionStep>({.items = node.shape[0],
                                     .groups = groups,
                                     .group_size = node.shape[1] / groups,
                                     .queries = node.shape[2],
                                     .new_rows = reads[1].shape[0],
                                     .query = strides(reads[0].strides),
                                     .out = strides(out.strides),
                                     .keys = use(how.keys, reads[1]),
                                     .values = use(how.values, reads[2]),
                                     .mask = {how.mask, strides(how.mask_rows)},
                                     .keep = {how.keep, strides(how.keep_rows)},
                                     .scale = static_cast<float>(how.scale),
                                     .cap_slope = static_cast<float>(how.cap_slope),
                                     .hides_at_infinity = how.hides_at_infinity,
                                     .zeroes_nan_rows = how.is_safe},
                                    reads, {out});
}

inline constexpr Lowering cached_attention_lowering{
    [](const Graph&, const Node& node) { return node.is(cached_attention); },
    lower_cached_attention};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
