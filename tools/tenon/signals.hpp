// Giving a streamed model a signal that is not one block long.
#pragma once

#include "inputs.hpp"

namespace tool {

/// Whether the model is streamed, and one of its signals is given with another length.
bool has_whole_signals(const ModelFile& model, const GivenInputs& given);

/// Runs it block after block, from the state that is given or from zeros, and joins the outputs.
tenon::Vec<tenon::Array> run_whole_signals(const ModelFile& model, const GivenInputs& given,
                                           const EngineOptions& engine);

} // namespace tool
