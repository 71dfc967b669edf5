// From `-i [NAME=]FILE` arguments to a model's inputs.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <tenon/ir/graph.hpp>

#include "command.hpp"
#include "model.hpp"

namespace tool {

void add_input_option(const Command& command, std::vector<std::string>& arguments);

struct GivenArray {
  std::string path;
  tenon::Array array;
};

/// By the names of the inputs that they go to, which may be ones that have a default.
using GivenInputs = std::map<std::string, GivenArray, std::less<>>;

GivenInputs read_inputs(const tenon::detail::proto::Model& file,
                        const std::vector<std::string>& arguments);

/// The same for the numbered files of a test's data set.
GivenInputs read_test_inputs(const tenon::detail::proto::Model& file,
                             const std::vector<std::string>& paths);

std::set<std::string> names_of(const GivenInputs& given);

/// One array for each input of the graph, which holds nothing where none was given.
tenon::Vec<tenon::Array> fit_inputs(const ModelFile& model, const GivenInputs& given);

/// Drops the model's state from `inputs`, for a session to hold, unless some of it is given. The
/// rest is then zeros.
void settle_state(const tenon::Graph& graph, tenon::Vec<tenon::Array>& inputs);

/// Refuses, naming all that are missing.
void require_all_inputs(const ModelFile& model, tenon::Span<tenon::Array> inputs);

/// Makes up the missing inputs, the same each time. A size that nothing fixes is taken as 1.
void add_random_inputs(const tenon::Graph& graph, tenon::Vec<tenon::Array>& inputs);

struct ReadyModel {
  tenon::Graph graph;
  tenon::Vec<tenon::Array> inputs;
};

/// The model in `file`, with the inputs that `arguments` name, and random ones for the rest.
ReadyModel ready_to_time(const ModelOptions& options, tenon::detail::proto::Model file,
                         const std::vector<std::string>& arguments);

} // namespace tool
