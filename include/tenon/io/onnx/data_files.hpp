// The files of external data that saving writes, and removes when no model needs them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>

#include <unistd.h>

#include <tenon/io/identify.hpp>
#include <tenon/io/onnx/proto/parse.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

inline std::string data_file_name(std::uint64_t fingerprint) {
  return join("weights-", fingerprint, ".data");
}

/// A number that a person chose is far smaller than a fingerprint.
inline bool is_data_file_name(const std::string& name) {
  constexpr std::uint64_t least_fingerprint = 1'000'000'000;
  const std::uint64_t number = std::strtoull(name.c_str() + (name.find('-') + 1), nullptr, 10);
  return number >= least_fingerprint && name == data_file_name(number);
}

/// Calls `visit` with each of the graph's tensors.
template <class Visit> void for_each_tensor(const Graph& graph, const Visit& visit) {
  for (const Tensor& tensor : graph.initializers) visit(tensor);
  for (const Node& node : graph.nodes)
    for (const Attribute& attribute : node.attributes) {
      for (const Tensor& tensor : attribute.tensors) visit(tensor);
      for (const Graph& subgraph : attribute.graphs) for_each_tensor(subgraph, visit);
    }
}

/// The names of the data files that were written with the model at `path`, if Tenon saved one
/// there.
inline std::set<std::string> own_data_files(const std::string& path) {
  std::set<std::string> names;
  is_accepted([&] {
    const Model model = is_regular_file(path) ? read_model(path) : Model();
    if (model.producer_name != own_producer) return;
    for_each_tensor(model.graph, [&](const Tensor& tensor) {
      for (const KeyValue& entry : tensor.external_data)
        if (entry.key == "location" && is_data_file_name(entry.value)) names.insert(entry.value);
    });
  });
  return names;
}

/// A copy of a model, or an equal one saved under another name, has the same data file.
inline void remove_unless_used(const std::string& folder, const std::string& name) {
  for (const std::string& other : names_in(folder)) {
    if (!is_regular_file(folder + other)) continue;
    try {
      const InputFile file(folder + other);
      if (starts_like_onnx(file.bytes()) && !is_data_file_name(other) &&
          file.bytes().find(name) != std::string_view::npos)
        return;
    } catch (const Error& error) {
      // The model has been saved by now, so whatever is in doubt keeps the file and fails nothing.
      if (is_interruption(error) || other.ends_with(".onnx")) return;
    }
  }
  unlink((folder + name).c_str());
}

} // namespace tenon::inline TENON_ABI::detail::proto
