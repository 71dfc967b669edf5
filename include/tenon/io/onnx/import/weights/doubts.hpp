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
    std::set<std::string_view> normalised;                 // what a group norm scales and shifts
    std::map<std::string_view, std::string_view> products; // of a linear layer, with its weight
    std::set<std::string_view> biased;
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
        products[node.outputs[0]] = node.inputs[1];
      for (const std::size_t i : {0U, 1U})
        if (node.op_type == "Add" && vectors.contains(node.inputs[i]) &&
            products.contains(node.inputs[1 - i])) {
          read_by_layer_.insert(node.inputs[i]);
          biased.insert(products.at(node.inputs[1 - i]));
        }
    });
    find_bare_operands(biased);
  }

  /// `notes` has the transposed copies.
  void describe(WeightNotes& notes) const {
    std::set<std::string> followers; // of a parameter, or of a tensor that is itself in doubt
    for (const auto& [name, kind, stored] : notes.all())
      if (kind == note::transposed && !notes.has(note::buffer, name)) followers.emplace(stored);
    for (const proto::Tensor& tensor : graph_.initializers) {
      if (!is_float(tensor) || statistics_.is_setting(tensor.name)) continue;
      const std::string* const first = notes.find(note::copy, tensor.name);
      if (followers.contains(first == nullptr ? tensor.name : *first)) continue;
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
  static constexpr std::string_view idle_steps[] = {"Constant", "Identity", "Cast"};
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

  /// A node is named after the module that called it, as `/block/fc/MatMul` is.
  static std::string_view module_of(const proto::Node& node) {
    return std::string_view(node.name).substr(0, node.name.rfind('/'));
  }

  /// A layer has a bias, or is a module by itself, or is a projection of attention. Any other
  /// product may be with a fixed matrix or filter, as in `x @ B.T`.
  void find_bare_operands(const std::set<std::string_view>& biased) {
    std::multiset<std::string_view> steps;
    std::set<std::string_view> attentions;
    for_each_node(graph_, [&](const proto::Node& node) {
      if (!is_among(idle_steps, node.op_type)) steps.insert(node.name);
      if (node.op_type == "Softmax" && !module_of(node).empty()) attentions.insert(module_of(node));
    });
    const auto is_alone = [&](const proto::Node& node) {
      const std::string module = join(module_of(node), '/');
      const auto second = std::next(steps.lower_bound(module));
      return second == steps.end() || !second->starts_with(module);
    };
    for_each_node(graph_, [&](const proto::Node& node) {
      const bool is_product = node.op_type == "MatMul" || node.op_type.starts_with("Conv");
      if (!is_product || node.inputs.size() != 2 || !node.name.starts_with('/') || is_alone(node) ||
          attentions.contains(module_of(node)))
        return;
      for (const std::string& input : node.inputs)
        if (!biased.contains(input)) bare_operands_.insert(input);
    });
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

  /// Whether it varies, and mirrors itself from its first element on or, if periodic, its second.
  static bool is_window(const Array& values) {
    constexpr double tolerance = 1e-3; // of the largest element; enough for 16 bits
    double largest = 0;
    double change = 0;
    double gaps[] = {0, 0};
    for (Index i = 0; i < values.size(); ++i) {
      const auto gap = [&](Index j) {
        return std::abs(values.get<double>(i) - values.get<double>(j));
      };
      largest = greater_of(largest, std::abs(values.get<double>(i)));
      change = greater_of(change, gap(0));
      gaps[0] = greater_of(gaps[0], gap(values.size() - 1 - i));
      gaps[1] = greater_of(gaps[1], gap((values.size() - i) % values.size()));
    }
    return change > 0 && lesser(gaps[0], gaps[1]) <= tolerance * largest;
  }

  /// A table of positions holds sines and cosines, with a one for the angle 0. A fixed mask has one
  /// number for what it keeps and one for what it hides. Learned ones go by the same names. So do
  /// learned frequencies, but not the inverse ones of a rotary embedding.
  static bool belies_its_name(const proto::Tensor& tensor, const std::vector<std::string>& words) {
    const std::string_view last_word = words.back();
    if (last_word == "freq") return !is_among(words, "inv");
    if (last_word == "window") return !is_window(to_stored_array(tensor));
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
    if (is_computed(name))
      return !seems_buffer && (!read_by_layer_.contains(name) || bare_operands_.contains(name));
    const auto has_word = [&](const auto& list) {
      return std::ranges::any_of(words, [&](const auto& word) { return is_among(list, word); });
    };
    if (seems_buffer) {
      if (has_word(learned_words)) return true;
      if (words.empty() || statistics_.normalises_input(name)) return false;
      return (has_word(spreads) && !has_mean_beside(name)) || // A policy may learn its spread.
             (is_numbered(name) && !is_running_statistic(words)) || belies_its_name(tensor, words);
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
  std::set<std::string_view> bare_operands_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
