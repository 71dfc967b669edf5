#pragma once

#include <tenon/core/numerics/scaled_product.hpp>
#include <tenon/ops/reduce.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void reference_reduce(Reduction reduction, const Call& call) {
  const ArrayView x = call.operands[0];
  const ArrayView result = call.results[0];
  Index reduced[max_rank] = {};
  for (Index axis = 0; axis < x.rank(); ++axis)
    reduced[axis] = result.shape[axis] == 1 ? x.shape[axis] : 1;
  const IntSpan group(reduced, x.rank());
  const bool is_real_product = reduction == Reduction::prod && is_floating(x.dtype);
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    for (Position at(result.shape); at; ++at) {
      call.check_cancelled();
      auto total = reduction_identity<Wide>(reduction, x.dtype);
      ScaledProduct factors;
      for (Position in(group); in; ++in) {
        const auto element =
            x.get<Wide>(flatten_position(x.shape, [&](Index axis) { return at[axis] + in[axis]; }));
        if (is_real_product) factors.multiply(static_cast<double>(element));
        else total = accumulate(reduction, total, element);
      }
      if (is_real_product) total = static_cast<Wide>(factors.value());
      const bool divides =
          reduction == Reduction::mean && (is_floating(x.dtype) || product(group) != 0);
      result.set(at.flat(), divides ? total / static_cast<Wide>(product(group)) : total);
    }
  });
}

TENON_DECL void reference_arg_reduce(bool seeks_largest, const Call& call) {
  const ArrayView x = call.operands[0];
  const AroundAxis around(x.shape, call.attributes.as<ops::Axis>().axis);
  const bool prefers_last = call.attributes.as<ops::ArgReduce>().prefers_last;
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    const auto beats = [&](Wide a, Wide b) {
      return b == b && (a != a || (seeks_largest ? a > b : a < b));
    };
    for (Index line = 0; line < around.outer * around.inner; ++line) {
      const auto element = [&](Index i) {
        return x.get<Wide>(around.flat(line / around.inner, i, line % around.inner));
      };
      Index best = 0;
      for (Index i = 1; i < around.extent; ++i)
        if (prefers_last ? !beats(element(best), element(i)) : beats(element(i), element(best)))
          best = i;
      call.results[0].set(line, best);
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
