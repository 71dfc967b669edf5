// Running totals.
#pragma once

#include <tenon/ops/loops.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr void infer_cumsum(Inference& in) {
  if (in.require(in[0].dtype != DType::boolean, "needs numbers, not bool") &&
      require_axis(in, in.attributes.as<ops::Axis>().axis, in[0].rank()))
    in.result(in[0].dtype, in[0].shape);
}

inline void reference_cumsum(const Call& call) {
  const ArrayView x = call.operands[0];
  const AroundAxis around(x.shape, call.attributes.as<ops::Axis>().axis);
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    for (Index line = 0; line < around.outer * around.inner; ++line) {
      Wide total = 0;
      for (Index i = 0; i < around.extent; ++i) {
        call.check_cancelled();
        const Index at = around.flat(line / around.inner, i, line % around.inner);
        total = wrapping_add(total, x.get<Wide>(at));
        call.results[0].set(at, total);
      }
    }
  });
}

} // namespace detail

namespace ops {
/// Each element is the sum of itself and those before it on the axis.
inline constexpr Op cumsum = detail::built_in({.name = "cumsum",
                                               .attributes = fields_of<Axis>,
                                               .infer = detail::infer_cumsum,
                                               .reference = detail::reference_cumsum,
                                               .padding = detail::needs_static_axis,
                                               .spell = detail::spell_as_defined});
} // namespace ops

/// Running totals along an axis: `cumsum<0>(x)` of [1, 2, 3] is [1, 3, 6].
constexpr Var cumsum(Var x, Index axis = 0) {
  return x.graph().add(ops::cumsum, {x}, ops::Axis{detail::absolute_axis(axis, x.rank())});
}

TENON_TYPED(cumsum, (Index Axis = 0), Axis)

} // namespace tenon::inline TENON_ABI
