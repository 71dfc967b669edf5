// Weights to start training from. A seed gives the same numbers with every compiler.
#pragma once

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {
namespace init {

/// `value` everywhere: `init::constant({16}, 1)`.
TENON_DECL Array constant(IntSpan shape, double value, DType dtype = DType::f32);
/// Between `-bound` and `bound`: `init::uniform({16, 8}, 0.1, seed)`.
TENON_DECL Array uniform(IntSpan shape, double bound, std::uint64_t seed, DType dtype = DType::f32);
/// With mean 0 and that standard deviation: `init::normal({16, 8}, 0.02, seed)`.
TENON_DECL Array normal(IntSpan shape, double deviation, std::uint64_t seed,
                        DType dtype = DType::f32);

// These two take a weight laid out [outputs, inputs, window...]: `init::kaiming({16, 8}, seed)`.

/// Keeps the variance of activations through a ReLU.
TENON_DECL Array kaiming(IntSpan shape, std::uint64_t seed, DType dtype = DType::f32);
/// Balances the variance of activations against that of gradients.
TENON_DECL Array xavier(IntSpan shape, std::uint64_t seed, DType dtype = DType::f32);

} // namespace init

/// A value for each weight that has none, chosen by what reads it. Weights of products and
/// convolutions are uniform within one over the root of their inputs, as in PyTorch; tables are
/// normal; scales and running variances are ones; biases and the rest are zeros.
///
///     Trainer trainer(model, initial_weights(model), AdamW{});
TENON_DECL Weights initial_weights(const Graph& graph, std::uint64_t seed = 0);

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/train/initializers.ipp>
#endif
