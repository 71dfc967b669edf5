#pragma once

#include <tenon/ops/conv.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The flat spatial position of the input whose `tap` lands on `output`, or -1 if there is none.
inline Index transposed_tap_source(const Window& window, IntSpan space, const Position& output,
                                   const Position& tap) {
  Index flat = 0;
  for (Index axis = 0; axis < space.size(); ++axis) {
    const Index distance = output[2 + axis] - window.source(axis, 0, tap[axis]);
    const Index source = distance / window.strides[axis];
    if (distance < 0 || distance % window.strides[axis] != 0 || source >= space[axis]) return -1;
    flat = flat * space[axis] + source;
  }
  return flat;
}

TENON_DECL void reference_conv(bool is_transposed, const Call& call) {
  const ArrayView x = call.operands[0];
  const ArrayView weight = call.operands[1];
  const ArrayView result = call.results[0];
  const auto window = call.attributes.as<Window>();
  const Index inputs = x.shape[1] / call.attributes.as<ops::Conv>().groups;
  const Index outputs = result.shape[1] / call.attributes.as<ops::Conv>().groups;
  const Index pixels = product(x.shape.from(2));
  const Index taps = product(weight.shape.from(2));
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    for (Position at(result.shape); at; ++at) {
      call.check_cancelled();
      const Index first_input = at[1] / outputs * inputs;
      Wide total = 0;
      for (Position tap(weight.shape.from(2)); tap; ++tap) {
        const Index pixel =
            (is_transposed ? transposed_tap_source : tap_source)(window, x.shape.from(2), at, tap);
        for (Index i = 0; i < inputs && pixel >= 0; ++i) {
          const Index filter =
              is_transposed ? (first_input + i) * outputs + at[1] % outputs : at[1] * inputs + i;
          const Wide element = x.get<Wide>((at[0] * x.shape[1] + first_input + i) * pixels + pixel);
          total = wrapping_add(
              total, wrapping_multiply(element, weight.get<Wide>(filter * taps + tap.flat())));
        }
      }
      result.set(at.flat(), total);
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
