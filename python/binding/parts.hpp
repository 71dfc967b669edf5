// The parts of the module, and what they share.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <nanobind/nanobind.h>

#include <tenon/ir/graph.hpp>

#include "arrays.hpp"
#include "tools/tenon/model.hpp"

namespace binding {

using Sizes = std::map<std::string, tenon::Index>;
using Shapes = std::map<std::string, std::vector<tenon::Index>>;

void define_graph(nb::module_& module);
void define_session(nb::module_& module);
void define_transformations(nb::module_& module);

/// `wanted`, or for 0 all the processors that the process may use, as in ONNX Runtime.
int threads_for(int wanted);

/// The path that a `str` or an `os.PathLike` stands for.
std::string path_of(nb::handle path);

/// The messages of the file at a path, or of `bytes`, which must outlive them.
tenon::detail::proto::Model read_model(nb::handle source);

/// As the command's options MODEL, --dim and --shape would be.
tool::ModelOptions model_options(nb::handle source, const Sizes& sizes, const Shapes& shapes = {});

/// A `Graph` as it is, or else the model in a file.
tenon::Graph graph_of(nb::handle model);

/// Any mapping, such as a tokenizer's result, as a dictionary.
nb::dict feed_of(nb::handle mapping);

/// The arrays of a dictionary, in the order of the graph's inputs. State may be left out.
tenon::Vec<tenon::Array> ordered_inputs(const tenon::Graph& graph, const nb::dict& feed,
                                        Loans& loans);

} // namespace binding
