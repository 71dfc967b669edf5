// Integer layers on one thread. "%peak" is of the float32 multiply-add peak, so it may pass 100.
#include <algorithm>
#include <random>
#include <vector>

#include <tenon/kernels/integer/integer.hpp>

#include "kernel_support.hpp"

namespace {

using namespace kernel_support;
using namespace tenon::detail;

struct Data {
  double weight_deviation;
  double input_deviation;
  std::uint8_t input_zero;
};

constexpr Data seven_bit_weights{20, 25, 128};
constexpr Data after_relu{40, 45, 0};
constexpr Data spread_input{40, 70, 128}; ///< too many outliers to clip

std::vector<std::uint8_t> normal_bytes(Index count, double mean, double deviation, int lowest,
                                       int highest) {
  std::mt19937 engine;
  std::normal_distribution<double> normal(mean, deviation);
  std::vector<std::uint8_t> bytes(static_cast<std::size_t>(count));
  for (std::uint8_t& byte : bytes)
    byte = static_cast<std::uint8_t>(std::clamp(static_cast<int>(normal(engine)), lowest, highest));
  return bytes;
}

/// The arguments are the output's side, the channels in and out, the window's side and its stride.
/// No input channels stands for a depthwise layer.
void layer(benchmark::State& state, Data data) {
  const Index side = state.range(0);
  const Index size = state.range(3);
  const Index stride = state.range(4);
  const Index outputs = state.range(2);
  const Index groups = state.range(1) == 0 ? outputs : 1;
  const Index inputs = std::max<Index>(state.range(1), 1);
  const SlidingAxis width{side * stride, side, size, stride, 1, size / 2, groups * inputs, 0, 0, 1};
  SlidingAxis height = width;
  height.in_step *= width.input;
  height.weight_step = size;
  const IntegerSpec spec =
      tuned({.types = {tenon::DType::u8, tenon::DType::i8, tenon::DType::i32, tenon::DType::u8},
             .groups = groups,
             .in_channels = inputs,
             .out_channels = outputs / groups,
             .window = {.height = height, .width = width},
             .out_row = outputs,
             .in_group_step = inputs,
             .channel_group_step = outputs / groups,
             .weight_group_step = size * size,
             .weight_out_step = inputs * size * size,
             .weight_in_step = size * size,
             .scale_step = 1});
  const auto input =
      normal_bytes(spec.input_extent(), data.input_zero, data.input_deviation, 0, 255);
  const int largest = std::min(127, static_cast<int>(3.2 * data.weight_deviation));
  const auto weights =
      normal_bytes(outputs * spec.depth(), 0, data.weight_deviation, -largest, largest);
  const std::uint8_t zero = 0;
  const Floats scales(outputs);
  const Buffer packed(spec.packed_bytes);
  const Buffer scratch(spec.scratch_bytes);
  const Buffer out(spec.rows() * outputs);
  pack_integer_weights(spec, weights.data(), &zero, packed.data());
  time_flops(state, 2 * out.size() * spec.depth(), [&] {
    multiply_integers(Given{spec},
                      {input.data(), &data.input_zero, packed.data(), nullptr, scales.data(), &zero,
                       nullptr, out.data()},
                      {.scratch = scratch.data()});
  });
}

void products(benchmark::internal::Benchmark* all) {
  all->Args({1, 4096, 4096, 1, 1})->Args({12, 384, 1536, 1, 1})->Args({14, 1024, 256, 1, 1});
}

void convolutions(benchmark::internal::Benchmark* all) {
  all->Args({112, 3, 64, 7, 2})->Args({112, 16, 96, 1, 1})->Args({56, 144, 24, 1, 1});
  all->Args({56, 64, 256, 1, 1})->Args({7, 2048, 512, 1, 1})->Args({56, 64, 64, 3, 1});
  all->Args({28, 128, 128, 3, 1})->Args({14, 256, 256, 3, 1})->Args({7, 512, 512, 3, 1});
  all->Args({112, 0, 32, 3, 1})->Args({56, 0, 96, 3, 2})->Args({14, 0, 384, 3, 1});
}

BENCHMARK_CAPTURE(layer, seven_bit_weights, seven_bit_weights)->Apply(products);
BENCHMARK_CAPTURE(layer, spread_input, spread_input)->Apply(products);
BENCHMARK_CAPTURE(layer, after_relu, after_relu)->Apply(products)->Apply(convolutions);

} // namespace
