// Products with narrow weights on one thread. With one row they are bound by reading the weights.
#include <cstring>

#include <tenon/kernels/gemm/narrow.hpp>

#include "kernel_support.hpp"

namespace {

using namespace kernel_support;
using namespace tenon::detail;

void narrow(benchmark::State& state, NarrowFormat format) {
  const Index m = state.range(0);
  const Index k = state.range(1);
  const Index n = state.range(2);
  const NarrowGemmSpec spec =
      tuned({.product = {.m = m, .n = n, .k = k, .a_row = k, .a_depth = 1, .out_row = n},
             .format = format,
             .block = is_quantized(format) ? 32 : k});
  // Every format reads these bytes as ordinary numbers.
  const Buffer packed(spec.packed_bytes());
  std::memset(packed.data(), 0x3C, static_cast<std::size_t>(packed.size()));
  const Floats a(m * k);
  const Floats out(m * n);
  const Buffer scratch(spec.scratch_bytes);
  time_flops(state, 2 * m * k * n, [&] {
    multiply_narrow(Given{spec}, {a.data(), packed.data(), out.data()},
                    {.scratch = scratch.data()});
  });
}

void sizes(benchmark::internal::Benchmark* all) {
  all->Args({1, 4096, 32768})
      ->Args({8, 1024, 4096})
      ->Args({12, 1024, 4096})
      ->Args({128, 384, 1536});
}

BENCHMARK_CAPTURE(narrow, float16, NarrowFormat::float16)->Apply(sizes);
BENCHMARK_CAPTURE(narrow, bfloat16, NarrowFormat::bfloat16)->Apply(sizes);
BENCHMARK_CAPTURE(narrow, int8, NarrowFormat::int8)->Apply(sizes);
BENCHMARK_CAPTURE(narrow, int4, NarrowFormat::int4)->Apply(sizes);
BENCHMARK_CAPTURE(narrow, int4_dot, NarrowFormat::int4_dot)->Apply(sizes);

} // namespace
