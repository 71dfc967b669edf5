// What the derivatives, the import and the export of Fourier transforms build from other operators.
#pragma once

#include <tenon/ops/axes.hpp>
#include <tenon/ops/fft.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr Var conjugated(Var x) { return x * tenon::cast(x.graph().integers({1, -1}), x.dtype()); }

/// The whole spectrum of a real signal of that length, from its one-sided spectrum.
constexpr Var with_mirror_image(Var half, Var length) {
  Graph& graph = half.graph();
  const Index axis = half.rank() - 2;
  const Var one = graph.integers({1});
  const Var mirrored =
      graph.add(ops::slice, {half, one, (length + 1) / 2, graph.integers({axis}), one});
  return tenon::concat({half, conjugated(flipped(mirrored, axis))}, axis);
}

} // namespace tenon::inline TENON_ABI::detail
