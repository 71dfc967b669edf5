// Convolution layers on one thread. Rates count the direct method's operations, so Winograd's
// method can pass the peak.
#include <tenon/kernels/conv/conv.hpp>

#include "kernel_support.hpp"

namespace {

using namespace kernel_support;
using namespace tenon::detail;

/// A square layer with "same" padding. Three input channels are NCHW, as an image arrives.
ConvSpec layer(Index side, Index in, Index out, Index size, Index stride, Index groups) {
  const Index out_side = ceil_div(side, stride);
  const bool is_nchw = in == 3;
  const Index pixel = is_nchw ? 1 : in;
  const SlidingAxis width{side, out_side, size, stride, 1, size / 2, pixel, out, 0, 1};
  const SlidingAxis height{side,     out_side,     size,           stride, 1,
                           size / 2, pixel * side, out * out_side, 0,      size};
  return {.groups = groups,
          .in_channels = in / groups,
          .out_channels = out / groups,
          .window = {{}, height, width},
          .in_channel_step = is_nchw ? side * side : 1,
          .weight_group_step = size * size * in / groups * out / groups,
          .weight_out_step = size * size * in / groups,
          .weight_in_step = size * size,
          .epilogue = {.bias = true, .activation = Function::relu}};
}

void convolution(benchmark::State& state, bool allows_winograd) {
  const Index side = state.range(0);
  const Index in = state.range(1);
  const Index out = state.range(2);
  ConvSpec spec = layer(side, in, out, state.range(3), state.range(4), state.range(5));
  spec.allows_winograd = allows_winograd;
  const Index outputs = spec.window.outputs() * out;
  spec = tuned(spec, tenon::DType::f32);
  const Floats input(side * side * in);
  const Floats filters(out * spec.depth());
  const Floats weights(spec.packed_size);
  pack_conv_weights(spec, filters.data(), weights.data());
  const Floats bias(out);
  const Floats output(outputs);
  const Buffer scratch(spec.scratch_bytes);
  time_flops(state, 2 * outputs * spec.depth(), [&] {
    convolve<float>(Given{spec}, {input.data(), weights.data(), output.data(), bias.data()},
                    {nullptr, scratch.data()});
  });
}

using Layers = benchmark::internal::Benchmark;

void square_layers(Layers* layers) {
  layers->ArgNames({"side", "in", "out", "size", "stride", "groups"})
      ->Unit(benchmark::kMicrosecond);
  for (const Index scale : {1, 2, 4, 8})
    layers->Args({56 / scale, 64 * scale, 64 * scale, 3, 1, 1});
  layers->Args({56, 128, 32, 3, 1, 1})->Args({112, 16, 16, 3, 1, 1});
}

void all_layers(Layers* layers) {
  square_layers(layers);
  layers->Args({224, 3, 64, 7, 2, 1})->Args({224, 3, 32, 3, 2, 1})->Args({28, 1, 8, 3, 1, 1});
  layers->Args({56, 64, 128, 3, 2, 1})->Args({14, 256, 512, 3, 2, 1});
  layers->Args({56, 256, 512, 1, 2, 1})->Args({112, 32, 16, 1, 1, 1})->Args({14, 64, 384, 1, 1, 1});
  layers->Args({56, 128, 128, 3, 1, 32})->Args({14, 512, 512, 3, 1, 32});
  layers->Args({112, 32, 32, 3, 1, 32})
      ->Args({112, 96, 96, 3, 2, 96})
      ->Args({14, 384, 384, 3, 1, 384});
  layers->Args({7, 960, 960, 3, 1, 960})
      ->Args({28, 240, 240, 5, 1, 240})
      ->Args({56, 96, 96, 7, 1, 96});
}

BENCHMARK_CAPTURE(convolution, direct, false)->Apply(all_layers);
BENCHMARK_CAPTURE(convolution, winograd, true)->Apply(square_layers);

} // namespace
