#pragma once

#include <tenon/ops/fft.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void reference_fourier(Index in_parts, Index out_parts, bool is_inverse,
                                  const Call& call) {
  constexpr Index exact_every = 32; // roots; the others are products of the one before
  const ArrayView x = call.operands[0];
  const ArrayView y = call.results[0];
  const Index inputs = x.shape[x.rank() - in_parts];
  const Index outputs = y.shape[y.rank() - out_parts];
  const Index length = is_inverse ? outputs : inputs;
  const double scale = is_inverse ? 1 / static_cast<double>(greater_of<Index>(length, 1)) : 1;
  for (Index at = 0; at < y.size() / out_parts; ++at) {
    call.check_cancelled();
    const Index step = is_inverse ? -(at % outputs) : at % outputs;
    const UnitRoot turn = unit_root(step, greater_of<Index>(length, 1));
    UnitRoot root;
    double totals[2] = {};
    for (Index i = 0, steps = 0; i < inputs && length > 0; ++i, steps = (steps + step) % length) {
      root = i % exact_every == 0 ? unit_root(steps, length) : root * turn;
      const Index from = (at / outputs * inputs + i) * in_parts;
      const double count = out_parts == 1 ? mirror_count(i, length) : 1;
      const double real = count * x.get<double>(from);
      const double imaginary = in_parts == 2 ? count * x.get<double>(from + 1) : 0;
      totals[0] += real * root.real - imaginary * root.imaginary;
      totals[1] += real * root.imaginary + imaginary * root.real;
    }
    for (Index part = 0; part < out_parts; ++part)
      y.set(at * out_parts + part, totals[part] * scale);
  }
}

} // namespace tenon::inline TENON_ABI::detail
