// expect: softmax
// expect: mixes the samples of a batch
// expect: mixed_samples.cpp:14:
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr Index samples = dynamic<0>;
constexpr auto net = graph([](Graph& g) {
  return softmax<0>(linear(input<float, samples, 16>(g, "x"), param<float, 4, 16>(g, "w")));
});

int main() {
  BoundedModel<net, in_batches(samples, 8)> model;
  model(Array(DType::f32, {3, 16}), Array(DType::f32, {3, 4}));
}
