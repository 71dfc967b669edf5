// `--carry` and `--steps`: running a model again and again, with some outputs as its next inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tenon/bench/latency.hpp>

#include "model.hpp"

namespace tool {

struct StepOptions {
  std::vector<std::string> carries;
  int steps = 0;

  bool are_given() const { return !carries.empty() || steps != 0; }
};

void add_options(const Command& command, StepOptions& options);

/// Gives the state that `inputs` lack its first value, and returns for each input whether it is
/// state.
tenon::Vec<bool> add_first_state(const ModelFile& model, const StepOptions& options,
                                 tenon::Vec<tenon::Array>& inputs);

/// Makes up the inputs that are missing. A language model's mask is ones, for the cached tokens and
/// the new ones.
void add_made_up_inputs(const ModelFile& model, tenon::Span<bool> is_state,
                        tenon::Vec<tenon::Array>& inputs);

class Stepper {
public:
  /// `inputs` are all of the model's, and `is_state` is from `add_first_state`.
  Stepper(const ModelFile& model, const StepOptions& options, const EngineOptions& engine,
          tenon::Span<tenon::Array> inputs, tenon::Span<bool> is_state);

  /// Takes the next step, which after the last is the first again.
  void step(const tenon::RunLimits& limits = {}, tenon::Profile* profile = nullptr);

  /// Those of the last step, in the order of `graph`.
  tenon::Vec<tenon::Array> outputs() const;
  const tenon::Graph& graph() const { return graph_; }

  /// Of single steps, in whole rounds of them, for about that long.
  tenon::detail::Latency measure(double seconds);

  /// Tells the user if the caches are being copied.
  void note_copies() const;

private:
  void find_mask(tenon::Span<tenon::Array> inputs, tenon::Span<bool> is_state);
  void prepare_step();
  void restart();

  tenon::Graph graph_;
  tenon::Vec<tenon::Text> carried_; ///< for each output, the input that it goes to, if any
  tenon::Session session_;
  tenon::Weights first_state_;
  tenon::Vec<tenon::Array> first_inputs_;
  tenon::Vec<tenon::Array> inputs_;
  tenon::Vec<tenon::Array> outputs_;
  std::optional<tenon::Index> mask_; ///< the input that is lengthened with ones
  tenon::Index tokens_ = 0;          ///< by so many
  int steps_;
  int done_ = 0;
  bool is_prepared_ = true;
};

} // namespace tool
