// Finds the tensors that may be parameters or buffers, in a file from PyTorch that does not say.
//
// With `dynamo=False`, a module gives the same bytes whichever a tensor is. Training a buffer and
// freezing a parameter are both wrong without a sign, so where nothing decides, the user must.
#pragma once

#include <algorithm>
#include <cmath>

#include <tenon/io/onnx/import/weights/statistics.hpp>
#include <tenon/ir/weight_copies.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class DoubtFinder {
public:
  /// `statistics` has described the graph.
  DoubtFinder(const proto::Graph& graph, const StatisticFinder& statistics)
      : graph_(graph), statistics_(statistics) {
    std::set<std::string_view> normalised; // what a group norm scales and shifts
    std::set<std::string_view> products;   // of a linear layer, before its bias
    std::set<std::string_view> vectors;
    for (const proto::Tensor& tensor : graph.initializers) {
      stored_.insert(tensor.name);
      if (tensor.dims.size() == 1) vectors.insert(tensor.name);
    }
    for_each_node(graph, [&](const proto::Node& node) {
      if (node.inputs.empty() || node.outputs.empty()) return;
      const bool is_in_norm =
          normalised.contains(node.inputs[0]) && is_among(steps_of_group_norm, node.op_type);
      if (node.op_type == "InstanceNormalization" || (is_in_norm && node.op_type != "Add"))
        normalised.insert(node.outputs[0]);
      if (is_in_norm || is_among(layers, node.op_type))
        read_by_layer_.insert(node.inputs.begin(), node.inputs.end());
      if (node.inputs.size() != 2) return;
      if (node.op_type == "MatMul" && stored_.contains(node.inputs[1]))
        products.insert(node.outputs[0]);
      for (const std::size_t i : {0U, 1U})
        if (node.op_type == "Add" && vectors.contains(node.inputs[i]) &&
            products.contains(node.inputs[1 - i]))
          read_by_layer_.insert(node.inputs[i]);
    });
  }

  void describe(WeightNotes& notes) const {
    for (const proto::Tensor& tensor : graph_.initializers) {
      if (!is_float(tensor) || statistics_.is_setting(tensor.name)) continue;
      const std::vector<std::string> words = words_of(tensor.name);
      if (words.size() == 2 && words[1] != "orig" && has_sibling(tensor.name, words[0] + "_orig"))
        notes.add(note::buffer, tensor.name); // of pruning or of a spectral norm
      else if (is_doubtful(tensor, words, notes.has(note::buffer, tensor.name)))
        notes.add(note::doubtful, tensor.name);
    }
  }

private:
  static constexpr std::string_view layers[] = {
      "MatMul", "Gemm", "Conv",  "ConvTranspose",      "LSTM",
      "GRU",    "RNN",  "PRelu", "LayerNormalization", "BatchNormalization"};
  static constexpr std::string_view steps_of_group_norm[] = {"Reshape", "Mul", "Add"};
  static constexpr std::string_view learned_words[] = {
      "weight",  "weights", "bias",        "w",        "b",          "gamma",
      "beta",    "alpha",   "theta",       "gain",     "log",        "logit",
      "logstd",  "logvar",  "temperature", "lora",     "token",      "tokens",
      "embed",   "emb",     "embedding",   "query",    "embeddings", "queries",
      "latents", "proj",    "projection",  "original", "param",      "params"};
  /// Those of a policy's scalers, such as `action_bias`.
  static constexpr std::string_view scaler_words[] = {"action", "obs", "observation"};
  static constexpr std::string_view spreads[] = {"std", "stddev", "var", "variance"};

  static bool is_among(const auto& names, std::string_view name) {
    return std::ranges::count(names, name) != 0;
  }

  bool has_sibling(std::string_view name, std::string_view last) const {
    return stored_.contains(join(name.substr(0, name.rfind('.') + 1), last));
  }

  bool has_mean_beside(std::string_view name) const {
    const std::string_view module = name.substr(0, name.rfind('.') + 1);
    for (auto at = stored_.lower_bound(module); at != stored_.end() && at->starts_with(module);
         ++at)
      if (at->find('.', module.size()) == std::string_view::npos && is_among(words_of(*at), "mean"))
        return true;
    return false;
  }

  /// The exporter names what it computed by a number, or by the operator that reads it.
  static bool is_computed(std::string_view name) {
    return name.starts_with(torchscript_fold_prefix) || without_number(name) == "val" ||
           name.find_first_not_of("0123456789") == std::string_view::npos;
  }

  /// A table of positions holds sines and cosines, with a one for the angle 0. A fixed mask has one
  /// number for what it keeps and one for what it hides. Learned ones go by the same names.
  static bool belies_its_name(const proto::Tensor& tensor, std::string_view last_word) {
    if (last_word != "pe" && last_word != "mask") return false;
    const Array values = to_stored_array(tensor);
    std::set<double> seen; // of which three are enough to tell
    double largest = 0;
    for (Index i = 0; i < values.size(); ++i) {
      const auto value = values.get<double>(i);
      largest = greater_of(largest, std::abs(value));
      if (seen.size() < 3) seen.insert(value);
    }
    return last_word == "mask" ? seen.size() != 2 : largest != 1 || seen.size() < 2;
  }

  bool is_doubtful(const proto::Tensor& tensor, const std::vector<std::string>& words,
                   bool seems_buffer) const {
    const std::string_view name = tensor.name;
    if (is_computed(name)) return !seems_buffer && !read_by_layer_.contains(name);
    const auto has_word = [&](const auto& list) {
      return std::ranges::any_of(words, [&](const auto& word) { return is_among(list, word); });
    };
    if (seems_buffer) {
      if (has_word(learned_words)) return true;
      if (words.empty() || statistics_.normalises_input(name)) return false;
      return (has_word(spreads) && !has_mean_beside(name)) || // A policy may learn its spread.
             (is_numbered(name) && !is_running_statistic(words)) ||
             belies_its_name(tensor, words.back());
    }
    // A bias is a vector. A matrix of that name may be the fixed one of Fourier features.
    if (words == std::vector<std::string>{"b"} && tensor.dims.size() > 1) return true;
    // A frozen batch norm is written out in arithmetic, and holds its scale as a buffer.
    if (has_sibling(name, "running_var") && !read_by_layer_.contains(name)) return true;
    return !has_word(learned_words) || (has_word(scaler_words) && !is_among(words, "log"));
  }

  const proto::Graph& graph_;
  const StatisticFinder& statistics_;
  std::set<std::string_view> stored_;
  std::set<std::string_view> read_by_layer_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
