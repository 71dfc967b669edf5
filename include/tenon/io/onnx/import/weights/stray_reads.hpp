// Finds where a node reads an initializer that its call was not given.
//
// PyTorch's default exporter merges equal initializers after it has folded them, so one may stand
// for a number, for a computed constant, or for a rearranged tensor that left no other trace.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/weights/pytorch.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Such as `fc.weight`. Modules often have a layer that is not used, or is tied to another.
inline bool is_named_for_layer(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return last != name && (last.find("weight") != std::string_view::npos ||
                          last.find("bias") != std::string_view::npos);
}

class StrayReads {
public:
  explicit StrayReads(const ExportRecord& record) : record_(record) {
    for (const proto::ValueInfo& input : record.graph_.inputs) inputs_.insert(input.name);
    for (const MissingUse& use : record.merged_) explained_.emplace(use.node, use.input);
    for_each_node(record.graph_, [&](const proto::Node& node) {
      for (const std::string_view name : record.arguments_of(node)) shown_.insert(name);
    });
    for (const proto::Node& node : record.graph_.nodes) read_node(node);
    // A call that does nothing vanishes too, so one other name for an initializer proves no merge.
    std::erase_if(strays_, [&](const Stray& stray) { return read_as_[stray.read].size() < 2; });
    for (const auto& [name, entry] : record.entries_)
      if (!shown_.contains(name) && !record.kept_.contains(name) &&
          !record.aliases_.contains(name) && !record.folded_.contains(name) &&
          !name.ends_with("num_batches_tracked"))
        find_hiding_place(name);
  }

  /// Where a node reads the initializer `name` only because it is equal to a constant.
  const std::vector<MissingUse>& constants() const { return constants_; }
  /// The module's tensors that left no trace, but may be in a merged initializer.
  const std::set<std::string_view>& hidden() const { return hidden_; }

  /// A hidden parameter would be tied to another or frozen, and a hidden buffer would be trained.
  void describe(WeightNotes& notes) const {
    for (const std::string_view name : hidden_)
      if (record_.is_learned(name)) notes.add(note::untrainable, name, name);
    for (const std::string_view name : merged_with_buffer_)
      notes.add(note::untrainable, name, name);
  }

private:
  struct Stray {
    std::string_view read;
    std::string_view module; ///< in which the node's call was made; empty for the outermost
    bool is_parted;
  };

  /// Calls that read no tensor's values.
  static constexpr std::string_view fillers[] = {
      "zeros",     "ones",     "full",     "zeros_like", "ones_like",    "full_like",
      "new_zeros", "new_ones", "new_full", "eye",        "scalar_tensor"};
  /// Calls whose result is never their operand.
  static constexpr std::string_view functions[] = {"sqrt",       "rsqrt",    "exp", "log",
                                                   "reciprocal", "neg",      "sin", "cos",
                                                   "sigmoid",    "softplus", "tanh"};

  static bool has(const NameList& names, std::string_view name) {
    return std::ranges::count(names, name) != 0;
  }

  NameList tensors_held_by(std::string_view initializer) const {
    return record_.entries_.contains(initializer) ? NameList{initializer}
                                                  : record_.tensors_in(initializer);
  }

  bool has_vanished(std::string_view value) const {
    return !record_.placeholders_.contains(value) && !record_.producers_.contains(value) &&
           !record_.stored_.contains(value) && !inputs_.contains(value);
  }

  /// Whether the initializer is one of the call's values, or was computed from one.
  bool is_own(std::string_view initializer, const NameList& values) const {
    const auto sources = record_.sources_.find(initializer);
    return has(values, initializer) ||
           (sources != record_.sources_.end() &&
            std::ranges::any_of(sources->second, [&](auto name) { return has(values, name); }));
  }

  void read_node(const proto::Node& node) {
    const NameList references = ExportRecord::references_of(node);
    if (references.empty() || ExportRecord::is_rewrite(node)) return;
    NameList values = record_.arguments_of(node);
    const bool is_all_there = values.empty() && std::ranges::none_of(references, [&](auto name) {
                                return has_vanished(name);
                              });
    values.insert(values.end(), references.begin(), references.end());
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string_view read = node.inputs[i];
      if (!record_.floats_.contains(read) || explained_.contains({&node, i})) continue;
      if (is_own(read, values)) {
        read_as_[read].insert(read);
        continue;
      }
      const bool replaces = references.size() == node.inputs.size() && has_vanished(references[i]);
      const std::string_view call = replaces ? without_number(references[i]) : "";
      const bool is_filled = std::ranges::count(fillers, call) != 0;
      const bool is_constant =
          !tensors_held_by(read).empty() &&
          (is_all_there || is_filled || std::ranges::count(functions, call) != 0);
      if (is_constant) constants_.push_back({&node, i, read});
      if (!replaces) continue;
      read_as_[read].insert(references[i]);
      if (!is_filled) strays_.push_back({read, ExportRecord::module_of(node), is_constant});
    }
  }

  void find_hiding_place(std::string_view tensor) {
    for (const Stray& stray : strays_) {
      if (!stray.module.empty() && !tensor.starts_with(join(stray.module, '.'))) continue;
      const NameList held = tensors_held_by(stray.read);
      if (held.empty() && is_named_for_layer(tensor)) continue;
      hidden_.insert(tensor);
      if (record_.is_learned(tensor) || stray.is_parted) continue;
      for (const std::string_view name : held)
        if (record_.is_learned(name)) merged_with_buffer_.insert(name);
    }
  }

  const ExportRecord& record_;
  std::set<std::string_view> inputs_;
  std::set<std::string_view> shown_; ///< the tensors that some call was given
  std::set<std::pair<const proto::Node*, std::size_t>> explained_;
  /// For each initializer, the calls' values that it stands for.
  std::map<std::string_view, std::set<std::string_view>> read_as_;
  std::vector<Stray> strays_;
  std::vector<MissingUse> constants_;
  std::set<std::string_view> hidden_;
  std::set<std::string_view> merged_with_buffer_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
