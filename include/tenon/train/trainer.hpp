// Trains the weights of any graph whose first output is a loss.
#pragma once

#include <memory>

#include <tenon/core/weights.hpp>
#include <tenon/exec/session/profile.hpp>
#include <tenon/train/options.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {
class TrainerState;
}

/// Trains the weights of a graph whose first output is a loss.
///
///     Trainer trainer(model, initial_weights(model), AdamW{});
///     while (trainer.steps() < 100) trainer.step({images, labels});
///     save_weights("net.safetensors", trainer.weights());
class Trainer {
public:
  /// Starts from `weights`, and for those that it lacks, from the graph's own. Neither is changed.
  /// Entries that the model has no use for are refused; see `weights_for`.
  TENON_DECL Trainer(const Graph& model, const Weights& weights, const Optimizer& optimizer,
                     const TrainOptions& options = {});
  TENON_DECL Trainer(Trainer&&) noexcept;
  TENON_DECL Trainer& operator=(Trainer&&) noexcept;
  TENON_DECL ~Trainer();

  /// Takes one step on a batch, the model's inputs in order, and returns the loss from before it.
  /// After an `Error` the weights are as they were.
  TENON_DECL double step(Span<Array> batch, Profile* profile = nullptr);

  /// The model's outputs in the last step. The next step overwrites them.
  TENON_DECL Span<Array> outputs() const;
  /// How many steps have been taken, those before a checkpoint included.
  TENON_DECL Index steps() const;
  /// For the steps from now on.
  TENON_DECL void set_learning_rate(double rate);

  /// The names of the weights that the optimiser changes.
  TENON_DECL const std::vector<std::string>& trained() const;

  /// A copy of all the model's weights as they are now.
  TENON_DECL Weights weights() const;

  /// Writes the weights and the optimiser's state to a safetensors file, whole or not at all.
  TENON_DECL void save(const std::string& path) const;
  /// Goes on, bit for bit, from where `save` was called; the learning rate is restored too. It
  /// changes nothing unless the whole file fits.
  TENON_DECL void load(const std::string& path);

private:
  std::unique_ptr<detail::TrainerState> state_;
};

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/train/trainer.ipp>
#endif
