#pragma once

#include <tenon/ops/window_gradients.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The flat position in `x` of the first largest element of the window at `at`; a NaN beats every
/// number. It is -1 for a window that lies wholly in the padding.
inline Index largest_in_window(ArrayView x, Attributes attributes, const Position& at) {
  const IntSpan space = x.shape.from(2);
  const Index plane = (at[0] * x.shape[1] + at[1]) * product(space);
  Index best = -1;
  for (Position tap(attributes.as<ops::Pool>().window); tap; ++tap) {
    const Index pixel = tap_source(attributes.as<Window>(), space, at, tap);
    if (pixel < 0) continue;
    const auto element = x.get<double>(plane + pixel);
    if (best < 0 || element > x.get<double>(best) || element != element) best = plane + pixel;
  }
  return best;
}

TENON_DECL void reference_conv_weight_gradient(const Call& call) {
  const ArrayView x = call.operands[0];
  const ArrayView gradient = call.operands[1];
  const ArrayView result = call.results[0];
  const auto window = call.attributes.as<Window>();
  const Index inputs = result.shape[1];
  const Index outputs = result.shape[0] / call.attributes.as<ops::Conv>().groups;
  const Index pixels = product(x.shape.from(2));
  const Index windows = product(gradient.shape.from(2));
  Index one_channel[max_rank] = {};
  for (Index axis = 0; axis < x.rank(); ++axis)
    one_channel[axis] = axis == 1 ? 1 : gradient.shape[axis];
  Index written = 0;
  for (Position filter(result.shape.first(2)); filter; ++filter) {
    const Index channel = filter[0] / outputs * inputs + filter[1];
    for (Position tap(result.shape.from(2)); tap; ++tap) {
      call.check_cancelled();
      double total = 0;
      for (Position at({one_channel, x.rank()}); at; ++at) {
        const Index pixel = tap_source(window, x.shape.from(2), at, tap);
        if (pixel < 0) continue;
        const Index plane = at[0] * gradient.shape[1] + filter[0];
        total += x.get<double>((at[0] * x.shape[1] + channel) * pixels + pixel) *
                 gradient.get<double>(plane * windows + at.flat() % windows);
      }
      result.set(written++, total);
    }
  }
}

TENON_DECL void reference_max_pool_gradient(const Call& call) {
  const ArrayView gradient = call.operands[1];
  const ArrayView result = call.results[0];
  for (Index i = 0; i < result.size(); ++i) result.set(i, 0.0);
  for (Position at(gradient.shape); at; ++at) {
    const Index best = largest_in_window(call.operands[0], call.attributes, at);
    if (best >= 0) result.set(best, result.get<double>(best) + gradient.get<double>(at.flat()));
  }
}

TENON_DECL void reference_max_pool_select(const Call& call) {
  for (Position at(call.results[0].shape); at; ++at) {
    const Index best = largest_in_window(call.operands[0], call.attributes, at);
    call.results[0].set(at.flat(), best < 0 ? 0.0 : call.operands[1].get<double>(best));
  }
}

} // namespace tenon::inline TENON_ABI::detail
