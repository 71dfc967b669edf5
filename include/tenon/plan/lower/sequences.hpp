// Running totals keep their operand's layout. The best of each row are picked from dense rows.
#pragma once

#include <tenon/kernels/rowwise/sequence_spec.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/top_k.hpp>
#include <tenon/plan/lower/lines.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct CumsumStep {
  using Spec = CumsumSpec;
  static constexpr std::string_view name = "cumsum";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct TopKStep {
  using Spec = TopKSpec;
  static constexpr std::string_view name = "top_k";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

constexpr void lower_cumsum(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = order_like(planner.value(node.operands[0]), node.shape);
  const Placed x = planner.value(node.operands[0], order);
  const Placed y = planner.allocate(id, order);
  const AroundAxis around(permuted(node.shape, order),
                          inverse_permutation(order)[node.attributes.as<ops::Axis>().axis]);
  const DType wrapping = size_of(node.dtype) == 4 ? DType::u32 : DType::u64;
  planner.emit<CumsumStep>(
      {around.outer, around.extent, around.inner, is_floating(node.dtype) ? node.dtype : wrapping},
      {x}, {y}, in_place_details(x, y, 1));
}

inline constexpr Lowering cumsum_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::cumsum) && size_of(node.dtype) >= 4; },
    lower_cumsum};

constexpr void lower_top_k(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Ints order = row_major(node.rank());
  const Placed x = comparable(planner, planner.dense(node.operands[0]), order);
  const TopKSpec spec{node.size() / node.shape.back(), x.shape.back(), node.shape.back(),
                      node.attributes.as<ops::TopK>().largest, x.dtype};
  planner.emit<TopKStep>(spec, {x}, {planner.allocate(id, order)},
                         {x.size(), spec.scratch_bytes()});
}

inline constexpr Lowering top_k_lowering{
    [](const Graph&, const Node& node) { return node.is(ops::top_k); }, lower_top_k};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
