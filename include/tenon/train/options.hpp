// What a `Trainer` trains, and how.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

/// PyTorch's `SGD`: `Sgd{.learning_rate = 0.1, .momentum = 0.9}`.
struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
};

/// PyTorch's `AdamW`, with its defaults: `AdamW{.learning_rate = 3e-4}`.
struct AdamW {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

/// What a `Trainer` takes: either of the two.
using Optimizer = std::variant<Sgd, AdamW>;

/// For a `Trainer`: `{.trained = {"head.weight"}, .max_gradient_norm = 1}`.
struct TrainOptions {
  /// The weights to train; the others are frozen. If empty, those of `trainable_weights`.
  std::vector<std::string> trained = {};
  /// Gradients are scaled down to this joint norm; 0 leaves them as they are.
  double max_gradient_norm = 0;
  /// Is given the loss and then the gradients, before clipping, and returns what to use instead.
  Vec<Var> (*combine)(Span<Var>) = nullptr;
  int threads = 1;
};

/// The names of the model's parameters, in its order: the floating-point weights that it uses, but
/// for buffers, statistics, rates and constants.
///
///     TrainOptions options{.trained = trainable_weights(model)};
///     std::erase(options.trained, "stem.weight");
TENON_DECL std::vector<std::string> trainable_weights(const Graph& model);

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/train/options.ipp>
#endif
