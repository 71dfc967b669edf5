// Finds the parameters that PyTorch's default exporter left no way to train.
//
// A folded value is named after the call that made it, and lists the values that went into it.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/weights/stray_reads.hpp>
#include <tenon/ir/note_table.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The last extent that is more than 1.
inline Index row_length(IntSpan shape) {
  Index length = 1;
  for (const Index extent : shape) length = extent > 1 ? extent : length;
  return length;
}

/// The bytes of each row.
inline NameList rows_of(const Array& array) {
  const Index width = row_length(array.shape()) * size_of(array.dtype());
  NameList rows;
  for (Index at = 0; at < array.bytes(); at += width)
    rows.emplace_back(static_cast<const char*>(array.data()) + at, width);
  return rows;
}

class LossFinder {
public:
  explicit LossFinder(const ExportRecord& record) : record_(record) {
    for_each_node(record.graph_, [&](const proto::Node& node) {
      const bool is_fused = ExportRecord::is_call(node, "batch_norm") &&
                            node.op_type != "BatchNormalization" && !reads_buffer_as_weight(node);
      for (const std::string_view name : record.arguments_of(node))
        (is_fused ? fused_ : read_).insert(name);
      for (const std::string_view name : ExportRecord::references_of(node))
        if (!record.producers_.contains(name) && !record.stored_.contains(name) &&
            !record.folded_.contains(name) && is_among(arithmetic, name))
          dropped_calls_.insert(without_number(name));
    });
    // An output keeps its name when the call that made it is dropped.
    for (const proto::Node& node : record.graph_.nodes)
      for (const std::string& output : node.outputs)
        if (is_among(arithmetic, output) && !ExportRecord::is_call(node, join('%', output, ' ')) &&
            !ExportRecord::is_rewrite(node))
          dropped_calls_.insert(without_number(output));
  }

  /// The note is on a weight where there is one, so that it lasts as long as that does.
  void describe(WeightNotes& notes) const {
    for (const auto& [name, entry] : record_.entries_) {
      if (!entry.is_parameter || record_.aliases_.contains(name)) continue;
      const auto folds = record_.folds_.find(name);
      if (folds == record_.folds_.end()) {
        if (is_gone(name)) notes.add(note::untrainable, name, name);
      } else if (const ExportRecord::Fold& first = folds->second[0];
                 folds->second.size() > 1 || is_held(name) || !is_rearranged(first)) {
        const std::string* const others = notes.find(note::untrainable, first.result);
        notes.add(note::untrainable, first.result,
                  others == nullptr ? join(name) : join(*others, "', '", name));
      }
    }
  }

private:
  /// Calls that move elements, and change or repeat none. `val` is a step within another call.
  static constexpr std::string_view moves[] = {
      "val",       "view",  "_unsafe_view", "reshape",   "flatten", "unflatten", "squeeze",
      "unsqueeze", "t",     "numpy_t",      "transpose", "permute", "slice",     "select",
      "narrow",    "split", "chunk",        "getitem",   "flip",    "clone",     "contiguous",
      "alias",     "to",    "_to_copy",     "type_as",   "cat",     "stack",     "arange"};
  /// Calls that move elements, and may repeat some.
  static constexpr std::string_view lookups[] = {"embedding", "index",     "index_select",
                                                 "expand",    "expand_as", "repeat"};
  /// Calls that vanish with a parameter of 0 or 1, or whose result may be merged with another.
  static constexpr std::string_view arithmetic[] = {"add", "sub",      "mul",     "div",
                                                    "exp", "softplus", "sigmoid", "tanh"};

  static bool is_among(const auto& calls, std::string_view value) {
    return std::ranges::count(calls, without_number(value)) != 0;
  }

  /// What is fused into a fixed filter is not trained with it.
  bool reads_buffer_as_weight(const proto::Node& node) const {
    return node.inputs.size() > 1 && record_.entries_.contains(node.inputs[1]) &&
           !record_.is_learned(node.inputs[1]);
  }

  /// Whether the parameter is a weight of the import, as it is or rearranged.
  bool is_held(std::string_view name) const {
    return record_.kept_.contains(name) || record_.stand_ins_.contains(name);
  }

  bool is_gone(std::string_view name) const {
    if (is_held(name) || record_.parted_recurrent_.contains(name)) return false;
    if (read_.contains(name)) return true;
    if (fused_.contains(name)) return false;
    if (record_.merges_layers_) return true;
    // No call shows it. So it is with a layer that is not used, or is tied to another.
    if (!is_named_for_layer(name)) return !dropped_calls_.empty();
    if (!record_.aliases_.empty() || has_unseen_sibling(name)) return false;
    const auto dropped = [&](std::string_view call) { return dropped_calls_.contains(call); };
    return name.ends_with("bias") ? dropped("add") || dropped("sub")
                                  : dropped("mul") || dropped("div");
  }

  /// A layer that is not used loses its weight and its bias together.
  bool has_unseen_sibling(std::string_view name) const {
    const std::string_view module = name.substr(0, name.rfind('.') + 1);
    for (auto at = record_.entries_.lower_bound(module);
         at != record_.entries_.end() && at->first.starts_with(module); ++at)
      if (at->first != name && is_named_for_layer(at->first) && !is_held(at->first) &&
          !read_.contains(at->first))
        return true;
    return false;
  }

  /// Whether each element of the result is another element of a parameter.
  bool is_rearranged(const ExportRecord::Fold& fold) const {
    if (fold.is_direct && without_number(fold.result) == "val") return true;
    bool may_repeat = false;
    bool has_buffer = false;
    NameList steps = record_.sources_.at(fold.result);
    steps.push_back(fold.result);
    for (const std::string_view step : steps) {
      if (record_.entries_.contains(step)) has_buffer = has_buffer || !record_.is_learned(step);
      else if (is_among(lookups, step)) may_repeat = true;
      else if (!is_among(moves, step)) return false;
    }
    if (!may_repeat) return !has_buffer; // In a lookup, a buffer holds the positions.
    const Array value = to_array(*record_.floats_.at(fold.result));
    const NameList rows = rows_of(value);
    return std::set(rows.begin(), rows.end()).size() == rows.size();
  }

  const ExportRecord& record_;
  std::set<std::string_view> read_;
  std::set<std::string_view> fused_;         ///< with the layer before a batch norm
  std::set<std::string_view> dropped_calls_; ///< of `arithmetic`
};

} // namespace tenon::inline TENON_ABI::detail::importer
