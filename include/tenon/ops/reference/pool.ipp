#pragma once

#include <tenon/ops/pool.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Rounding up lets a window hang over the padding, and that part never counts.
inline bool overhangs(const Window& window, IntSpan space, const Position& output,
                      const Position& tap) {
  for (Index axis = 0; axis < space.size(); ++axis)
    if (window.source(axis, output[2 + axis], tap[axis]) >= space[axis] + window.pad_after(axis))
      return true;
  return false;
}

TENON_DECL void reference_pool(Reduction reduction, const Call& call) {
  const ArrayView x = call.operands[0];
  const IntSpan space = x.shape.from(2);
  const auto window = call.attributes.as<Window>();
  const bool counts_padding =
      reduction == Reduction::mean && call.attributes.as<ops::AveragePool>().counts_padding;
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    for (Position at(call.results[0].shape); at; ++at) {
      call.check_cancelled();
      const Index plane = (at[0] * x.shape[1] + at[1]) * product(space);
      auto total = reduction_identity<Wide>(reduction, x.dtype);
      double count = 0;
      for (Position tap(call.attributes.as<ops::Pool>().window); tap; ++tap) {
        const Index pixel = tap_source(window, space, at, tap);
        if (pixel >= 0) total = accumulate(reduction, total, x.get<Wide>(plane + pixel));
        if (pixel >= 0 || (counts_padding && !overhangs(window, space, at, tap))) ++count;
      }
      if (reduction == Reduction::mean)
        call.results[0].set(at.flat(), static_cast<double>(total) / count);
      else call.results[0].set(at.flat(), total);
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
