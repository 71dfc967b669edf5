// Tells statistics and settings from parameters, in a file that does not say which is which.
#pragma once

#include <algorithm>
#include <cctype>

#include <tenon/io/onnx/import/weights/pytorch.hpp>
#include <tenon/ir/note_table.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// An operator's input that says how it works, and is never learned by default.
struct Setting {
  std::string_view op_type;
  std::size_t input;
  /// Whether kernels and rules need to see the number to be fast.
  bool is_built_in = false;
  /// Whether a module may hold a parameter there, as a learned exponent or bound.
  bool may_be_learned = false;
};

inline constexpr Setting settings[] = {
    {"Dropout", 1},         {"BatchNormalization", 3},        {"BatchNormalization", 4},
    {"QuantizeLinear", 1},  {"DequantizeLinear", 1},          {"Pad", 2, true},
    {"Pow", 1, true, true}, {"Clip", 1, false, true},         {"Clip", 2, false, true},
    {"OneHot", 2},          {"NegativeLogLikelihoodLoss", 2}, {"SoftmaxCrossEntropyLoss", 2}};

/// The words of a name's last part, in lower case and without the numbers that end them.
inline std::vector<std::string> words_of(std::string_view name) {
  NameList path = split_at(name.substr(0, name.rfind(":0")), "./");
  // The items of a list of parameters are numbered.
  if (path.size() > 1 && split_at(path.back(), "0123456789").empty()) path.pop_back();
  std::vector<std::string> words;
  for (const std::string_view word : split_at(path.empty() ? "" : path.back(), "_0123456789"))
    for (char& c : words.emplace_back(word))
      c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return words;
}

/// Such as `freq.0` or `mask1`, whose words say less than they would alone.
inline bool is_numbered(std::string_view name) {
  name = name.substr(0, name.rfind(":0"));
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name.back())) != 0;
}

inline bool is_running_statistic(const std::vector<std::string>& words) {
  return !words.empty() && (words[0] == "running" || words[0] == "moving");
}

/// Such as `running_var`, `norm.std`, `weight_mask` or `inv_freq`; but a policy's `log_std` is
/// learned.
inline bool is_named_as_buffer(std::string_view name, bool may_be_numbered) {
  const std::vector<std::string> words = words_of(name);
  if (words.empty() || std::ranges::count(words, "log") != 0) return false;
  constexpr std::string_view endings[] = {"mean",  "std", "stddev",  "var",  "variance",
                                          "count", "eps", "epsilon", "mask", "window",
                                          "freq",  "pe",  "cached"};
  return is_running_statistic(words) || (std::ranges::count(endings, words.back()) != 0 &&
                                         (may_be_numbered || !is_numbered(name)));
}

class StatisticFinder {
public:
  StatisticFinder(const proto::Graph& graph, bool is_state_dict)
      : graph_(graph), is_state_dict_(is_state_dict) {
    for (const proto::Tensor& tensor : graph.initializers) stored_[tensor.name] = {tensor.name};
    for (const proto::ValueInfo* input : required_inputs(graph)) raw_[input->name] = {};
  }

  void describe(WeightNotes& notes) {
    for (const proto::Tensor& tensor : graph_.initializers)
      if (is_named_as_buffer(tensor.name, is_state_dict_)) notes.add(note::buffer, tensor.name);
    for_each_node(graph_, [&](const proto::Node& node) {
      note_settings(node, notes);
      if (node.op_type == "Constant" && !node.outputs.empty()) stored_[node.outputs[0]] = {};
      if (node.inputs.empty() || node.outputs.empty()) return;
      follow_stored(node);
      follow_raw(node, notes);
    });
  }

  /// These hold after `describe`.
  bool is_setting(std::string_view name) const { return settings_.contains(name); }
  bool normalises_input(std::string_view name) const { return normalisers_.contains(name); }

private:
  /// More than this in one value is no normaliser or setting.
  static constexpr std::size_t most_sources = 4;

  void mark(const NameList& names, WeightNotes& notes) {
    normalisers_.insert(names.begin(), names.end());
    for (const std::string_view name : names) notes.add(note::buffer, name);
  }

  void note_settings(const proto::Node& node, WeightNotes& notes) {
    for (const Setting& setting : settings) {
      if (setting.op_type != node.op_type || setting.input >= node.inputs.size()) continue;
      const auto found = stored_.find(node.inputs[setting.input]);
      if (found == stored_.end() || (is_state_dict_ && setting.may_be_learned)) continue;
      settings_.insert(found->second.begin(), found->second.end());
      for (const std::string_view name : found->second)
        notes.add(setting.is_built_in && !is_state_dict_ ? note::constant : note::buffer, name);
    }
  }

  void follow_stored(const proto::Node& node) {
    NameList sources;
    for (const std::string& input : node.inputs) {
      const auto found = stored_.find(input);
      if (found == stored_.end()) return;
      sources.insert(sources.end(), found->second.begin(), found->second.end());
    }
    if (sources.size() <= most_sources) stored_[node.outputs[0]] = std::move(sources);
  }

  /// An input's normaliser is what is taken from it and what it is then divided by, before any
  /// layer has seen it.
  void follow_raw(const proto::Node& node, WeightNotes& notes) {
    constexpr std::string_view passing[] = {"Cast",    "Flatten",   "Identity",  "Reshape",
                                            "Squeeze", "Transpose", "Unsqueeze", "Clip",
                                            "Slice",   "Resize"};
    const auto raw = raw_.find(node.inputs[0]);
    if (raw == raw_.end()) return;
    const bool joins_inputs =
        node.op_type == "Concat" && std::ranges::all_of(node.inputs, [&](const std::string& name) {
          return raw_.contains(name);
        });
    if (joins_inputs || std::ranges::count(passing, node.op_type) != 0)
      raw_[node.outputs[0]] = raw->second;
    const auto operand = node.inputs.size() == 2 ? stored_.find(node.inputs[1]) : stored_.end();
    if (operand == stored_.end()) return;
    if (node.op_type == "Sub") raw_[node.outputs[0]] = operand->second;
    if (node.op_type != "Div") return;
    mark(raw->second, notes);
    mark(operand->second, notes);
    raw_[node.outputs[0]] = {};
  }

  const proto::Graph& graph_;
  bool is_state_dict_;
  /// The values that depend on no input, with the initializers that they come from.
  std::map<std::string_view, NameList> stored_;
  /// The inputs on their way to the first layer, with the initializers last taken from them.
  std::map<std::string_view, NameList> raw_;
  std::set<std::string_view> settings_;
  std::set<std::string_view> normalisers_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
