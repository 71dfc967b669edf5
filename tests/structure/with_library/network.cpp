#include <tenon/runtime.hpp>

/// On a plane of ones, the largest result is that of a whole window: 16 channels by 9 taps.
tenon::Graph network() {
  using namespace tenon;
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 16, 20, 20});
  const Array ones = Array::of<float>({16, 16, 3, 3}, Vec<float>::filled(Index{16} * 16 * 9, 1));
  g.output("y", amax(relu(conv(x, g.param("w", ones), {.pad = 1}))));
  return g;
}
