// Matrix products on one thread, as a share of the measured multiply-add peak.
#include <tenon/kernels/gemm/gemm.hpp>

#include "kernel_support.hpp"

namespace {

using namespace kernel_support;
using namespace tenon::detail;

enum class Form : std::uint8_t { plain, packed, a_transposed, b_transposed };

void product(benchmark::State& state, Form form) {
  const Index m = state.range(0);
  const Index k = state.range(1);
  const Index n = state.range(2);
  GemmSpec spec{m, n, k, k, 1, n, 1, n, 0, form == Form::packed};
  if (form == Form::a_transposed) spec.a_row = 1, spec.a_depth = m;
  if (form == Form::b_transposed) spec.b_depth = 1, spec.b_column = k;
  spec = tuned(spec, tenon::DType::f32);
  const Floats a(m * k);
  const Floats b(spec.packed_size());
  const Floats out(m * n);
  const Buffer scratch(spec.scratch_bytes);
  time_flops(state, 2 * m * n * k, [&] {
    gemm<float>(Given{spec}, {a.data(), b.data(), out.data()}, {nullptr, scratch.data()});
  });
}

void shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"m", "k", "n"})->Unit(benchmark::kMicrosecond);
  for (const Index size : {32, 64, 128, 256, 1024, 2048}) benchmark->Args({size, size, size});
  benchmark->Args({128, 384, 1536})->Args({128, 1536, 384})->Args({49, 2048, 512});
  benchmark->Args({3136, 64, 256})->Args({12544, 16, 96})->Args({64, 12544, 64});
  benchmark->Args({1, 256, 128})->Args({1, 1280, 1000})->Args({1024, 1024, 1});
}

BENCHMARK_CAPTURE(product, plain, Form::plain)->Apply(shapes);
BENCHMARK_CAPTURE(product, packed, Form::packed)->Apply(shapes);
BENCHMARK_CAPTURE(product, a_transposed, Form::a_transposed)->Apply(shapes);
BENCHMARK_CAPTURE(product, b_transposed, Form::b_transposed)->Apply(shapes);

} // namespace
