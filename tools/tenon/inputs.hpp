// From `-i [NAME=]FILE` arguments to a model's inputs.
#pragma once

#include <string>
#include <vector>

#include <tenon/ir/graph.hpp>

#include "command.hpp"
#include "model.hpp"

namespace tool {

void add_input_option(const Command& command, std::vector<std::string>& arguments);

/// One array for each input of the graph, which holds nothing where none was given.
tenon::Vec<tenon::Array> read_inputs(const ModelFile& model,
                                     const std::vector<std::string>& arguments);

/// Refuses, naming all that are missing.
void require_all_inputs(const ModelFile& model, tenon::Span<tenon::Array> inputs);

/// Makes up the missing inputs, the same each time. A size that nothing fixes is taken as 1.
void add_random_inputs(const tenon::Graph& graph, tenon::Vec<tenon::Array>& inputs);

} // namespace tool
