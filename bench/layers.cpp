// The kernels that run between a network's products, on one thread.
#include <random>
#include <vector>

#include <tenon/core/extents.hpp>
#include <tenon/kernels/movement/copy.hpp>
#include <tenon/kernels/movement/indexed.hpp>
#include <tenon/kernels/rowwise/attention.hpp>
#include <tenon/kernels/rowwise/norm.hpp>

#include "kernel_support.hpp"

namespace {

using namespace tenon;
using namespace tenon::detail;
using kernel_support::Floats;

template <class Run> void time_elements(benchmark::State& state, Index elements, const Run& run) {
  for ([[maybe_unused]] auto iteration : state) {
    run();
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(elements * state.iterations());
}

/// Tokens, heads and the width of a head. The three projections lie side by side.
void attention(benchmark::State& state) {
  const Index tokens = state.range(0);
  const Index heads = state.range(1);
  const Index depth = state.range(2);
  const Index width = heads * depth;
  const MatrixStrides strides{3 * width, 1};
  const Ints by_head{depth};
  const AttentionSpec spec =
      attention_spec({tokens, tokens, depth, depth, strides, strides, strides, width}, {heads},
                     {by_head, by_head, by_head, by_head});
  const Floats in(tokens * 3 * width);
  const Floats out(tokens * width);
  const Buffer scratch(spec.scratch_bytes);
  kernel_support::time_flops(state, 4 * tokens * tokens * width, [&] {
    attend(Given{spec}, {in.data(), in.data() + width, in.data() + 2 * width, nullptr, out.data()},
           {nullptr, scratch.data()});
  });
}
BENCHMARK(attention)
    ->Args({16, 12, 32})
    ->Args({128, 12, 32})
    ->Args({128, 6, 64})
    ->Args({197, 12, 64})
    ->Args({1500, 6, 64});

void softmax(benchmark::State& state) {
  const Index length = state.range(1);
  const SoftmaxSpec spec{lines_of<2>(length, {state.range(0)}, {Ints{length}, Ints{length}})};
  const Floats x(state.range(0) * length);
  const Floats y(state.range(0) * length);
  time_elements(state, state.range(0) * length,
                [&] { softmax_lines(Given{spec}, x.data(), y.data(), {}); });
}
BENCHMARK(softmax)->Args({1000, 10})->Args({128, 128})->Args({1, 50257});

void layer_norm(benchmark::State& state) {
  const Index length = state.range(1);
  const NormSpec spec{
      lines_of<4>(length, {state.range(0)}, {Ints{length}, Ints{length}, Ints{0}, Ints{0}}), 1e-5};
  const Floats x(state.range(0) * length);
  const Floats weights(length);
  const Floats y(state.range(0) * length);
  time_elements(state, state.range(0) * length, [&] {
    normalise_lines(Given{spec}, x.data(), weights.data(), weights.data(), y.data(), {});
  });
}
BENCHMARK(layer_norm)->Args({3136, 32})->Args({128, 384});

void transpose(benchmark::State& state) {
  const Ints shape{state.range(0), state.range(1)};
  const CopySpec spec = copy_spec(sizeof(float), shape, {1, shape[0]}, {shape[1], 1});
  const Floats x(product(shape));
  const Floats y(product(shape));
  time_elements(state, product(shape), [&] { copy(Given{spec}, x.data(), y.data(), {}); });
}
BENCHMARK(transpose)->Args({3136, 64})->Args({50176, 3})->Args({1024, 1024});

/// A million random places among a hundred thousand, as in a step of PageRank.
template <bool Scatters> void random_access(benchmark::State& state) {
  constexpr Index count = 1'000'000;
  constexpr Index extent = 100'000;
  const IndexedSpec spec = indexed_spec(
      {{count}, {1}, {1}, {0}, {{extent, 1}}, 1, DType::f32, DType::i64, Function::add}, {1});
  std::mt19937 random(1);
  std::vector<Index> indices(count);
  for (Index& index : indices) index = static_cast<Index>(random() % extent);
  const Floats data(extent);
  const Floats values(count);
  time_elements(state, count, [&] {
    benchmark::DoNotOptimize(
        Scatters ? scatter_values(Given{spec}, data.data(), indices.data(), values.data())
                 : gather_values(Given{spec}, data.data(), indices.data(), values.data(), {}));
  });
}
BENCHMARK(random_access<false>)->Name("gather");
BENCHMARK(random_access<true>)->Name("scatter_add");

} // namespace
