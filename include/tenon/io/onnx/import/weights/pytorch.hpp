// What PyTorch's exporters say of the state_dict that a model came from.
//
// The default exporter lists the module's parameters and buffers, and gives each node the call
// that it came from. Its optimiser then folds, fuses and merges initializers, which these show.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/graph.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ir/weight_copies.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

using NameList = std::vector<std::string_view>;

inline std::string_view property(const std::vector<proto::KeyValue>& properties,
                                 std::string_view key) {
  const auto found = std::ranges::find(properties, key, &proto::KeyValue::key);
  return found == properties.end() ? std::string_view() : found->value;
}

inline bool is_float(const proto::Tensor& tensor) {
  const std::optional<DType> dtype = proto::find_dtype(tensor.data_type);
  return dtype && is_floating(*dtype);
}

/// The parts of `text` between any of the `separators`, but for empty ones.
inline NameList split_at(std::string_view text, std::string_view separators) {
  NameList parts;
  while (!text.empty()) {
    const std::size_t end = lesser(text.find_first_of(separators), text.size());
    if (end != 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(lesser(end + 1, text.size()));
  }
  return parts;
}

/// `name` without the `_2` by which an exporter tells a call from the ones before it.
inline std::string_view without_number(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  const bool has_number = last != std::string_view::npos && last + 1 < name.size();
  return has_number && name[last] == '_' ? name.substr(0, last) : name;
}

/// Where a node would read `name`, a weight that the exporter merged with another or removed.
struct MissingUse {
  const proto::Node* node = nullptr;
  std::size_t input = 0;
  std::string_view name;
};

/// Where a linear layer would read a piece of `use.name`, and reads a piece of an equal weight.
struct MissingPiece {
  MissingUse use;
  std::vector<const proto::Node*> path; ///< from that weight: a `Split`, then any `Transpose`
};

/// The node by which a layer's call reads one of its tensors, as the second input.
struct LayerOperand {
  std::string_view call;
  std::string_view op_type;
  std::size_t position; ///< among the call's values
  std::size_t values;   ///< how many the call must have for that to hold
  /// Empty if the node reads the tensor as it is. Else what ends the name of a rearranged copy.
  std::string_view suffix;
};

inline constexpr std::string_view linear_call = "aten.linear.";
inline constexpr std::string_view transposed_suffix = "#transposed";
inline constexpr LayerOperand layer_operands[] = {{linear_call, "MatMul", 1, 2, transposed_suffix},
                                                  {linear_call, "Add", 2, 3, ""},
                                                  {"aten.group_norm.", "Mul", 1, 3, "#reshaped"},
                                                  {"aten.group_norm.", "Add", 2, 3, "#reshaped"},
                                                  {"aten.prelu.", "PRelu", 1, 2, "#reshaped"}};

/// The record that `torch.onnx.export` leaves by default. It refers into the graph.
class ExportRecord {
public:
  explicit ExportRecord(const proto::Graph& graph) : graph_(graph) {
    for (const std::string_view line : split_at(property(graph.metadata, signature_key), "\n"))
      read_entry(line);
    if (entries_.empty()) return;
    for (const proto::Tensor& tensor : graph.initializers) {
      stored_.insert(tensor.name);
      if (is_valid_shape(tensor.dims) && is_static(tensor.dims) && is_float(tensor))
        floats_[tensor.name] = &tensor;
    }
    for (const auto* infos : {&graph.value_infos, &graph.inputs})
      for (const proto::ValueInfo& info : *infos) read_marks(info);
    for (const proto::Node& node : graph.nodes)
      for (const std::string& output : node.outputs) producers_[output] = &node;
    find_merged_layers();
    for (const proto::Node& node : graph.nodes) {
      find_merged_pieces(node);
      if (!find_layer_operand(node)) find_merged(node);
      find_merged_recurrent(node);
      find_zero_bias(node);
    }
    find_folds();
    kept_ = stored_;
    for (const MissingUse& use : merged_) kept_.insert(use.name);
    for (const MissingUse& use : zero_biases_) kept_.insert(use.name);
    for (const MissingPiece& piece : merged_pieces_) kept_.insert(piece.use.name);
    find_aliases();
  }

  bool exists() const { return !entries_.empty(); }
  const std::vector<MissingUse>& merged() const { return merged_; }
  const std::vector<MissingUse>& zero_biases() const { return zero_biases_; }
  const std::vector<MissingPiece>& merged_pieces() const { return merged_pieces_; }

  /// The initializers that were also folded into another, which would not follow them.
  NameList partly_folded() const {
    NameList names;
    for (const auto& fold : folds_)
      if (stored_.contains(fold.first)) names.push_back(fold.first);
    return names;
  }

  /// `read` has the tensors that the graph may read, though nothing shows it.
  void describe(WeightNotes& notes, std::set<std::string_view> read) const {
    read.insert(folded_.begin(), folded_.end());
    std::set<std::string_view> fused;
    for_each_node(graph_, [&](const proto::Node& node) {
      for (const std::string_view name : arguments_of(node)) read.insert(name);
      if (node.inputs.size() > 2 && is_rewritten(node.inputs[1]) && is_learned(node.inputs[1]))
        fused.insert(node.inputs[2]); // the bias that a batch norm left behind
    });
    note_stand_ins(notes);
    // What was fused, or folded and then merged, leaves no trace of having been read.
    const bool may_hide_reads =
        std::ranges::any_of(stored_, [&](auto name) { return is_rewritten(name); }) ||
        std::ranges::any_of(folded_, [&](auto name) {
          return entries_.contains(name) && !notes.has(note::transposed, name);
        });
    for (const auto& [name, entry] : entries_) {
      if (aliases_.contains(name)) {
        notes.add(note::alias, name, aliases_.at(name));
        continue;
      }
      if (!kept_.contains(name)) {
        if (read.contains(name) || merges_layers_) notes.add(note::lost, name);
        else if (!may_hide_reads) notes.add(note::omitted, name);
        continue;
      }
      if (!entry.is_parameter) notes.add(note::buffer, name);
      if (!entry.is_saved) notes.add(note::constant, name);
    }
    for (const std::string_view name : stored_)
      if (!entries_.contains(name) && !fused.contains(name)) describe_computed(name, notes);
  }

private:
  friend class LossFinder;
  friend class StrayReads;

  static constexpr std::string_view signature_key =
      "pkg.torch.export.ExportedProgram.graph_signature";
  static constexpr std::string_view kind_key = "pkg.torch.export.graph_signature.InputSpec.kind";
  static constexpr std::string_view sources_key = "pkg.onnxscript.optimizer.folded_from";
  static constexpr std::string_view call_key = "pkg.torch.onnx.fx_node";
  static constexpr std::string_view scopes_key = "pkg.torch.onnx.name_scopes";
  static constexpr std::string_view rule_key = "pkg.onnxscript.rewriter.rule_name";

  struct Entry {
    bool is_parameter = false;
    bool is_saved = false; ///< in the state_dict
  };

  /// The initializers that hold one tensor, each rearranged in the same way.
  struct StandIns {
    NameList names;
    std::string axes; ///< as in `note::axes`; empty for a transpose
  };

  /// An initializer that a tensor went into, and that does not follow it.
  struct Fold {
    std::string_view result;
    bool is_direct; ///< whether a call that was given the tensor itself reads it
  };

  /// Such as `b_std: BUFFER target='std' persistent=True`.
  void read_entry(std::string_view line) {
    const NameList parts = split_at(line, "'");
    const NameList head = parts.size() < 2 ? NameList() : split_at(parts[0], ": ");
    if (head.size() != 3) return;
    if (head[1] != "PARAMETER" && head[1] != "BUFFER" && head[1] != "CONSTANT_TENSOR") return;
    entries_[parts[1]] = {head[1] == "PARAMETER",
                          head[1] != "CONSTANT_TENSOR" && !line.ends_with("persistent=False")};
    placeholders_[head[0]] = parts[1];
  }

  void read_marks(const proto::ValueInfo& info) {
    if (!property(info.metadata, kind_key).empty()) untouched_.insert(info.name);
    // A Python list of strings: every second part is a name.
    const NameList parts = split_at(property(info.metadata, sources_key), "'");
    for (std::size_t i = 1; i < parts.size(); i += 2) {
      sources_[info.name].push_back(parts[i]);
      folded_.insert(parts[i]);
    }
  }

  bool is_learned(std::string_view name) const {
    const auto entry = entries_.find(name);
    return entry != entries_.end() && entry->second.is_parameter;
  }

  /// Whether the optimiser gave an initializer another value under the same name.
  bool is_rewritten(std::string_view name) const {
    return entries_.contains(name) && stored_.contains(name) && !untouched_.contains(name);
  }

  /// The values that the node's call was given, in order. The call's own name comes before them.
  static NameList references_of(const proto::Node& node) {
    const std::string_view call = property(node.metadata, call_key);
    NameList names;
    for (const std::string_view word : split_at(call, " ,()[]{}"))
      if (word.starts_with('%') && word.data() != call.data()) names.push_back(word.substr(1));
    return names;
  }

  /// Those of them that are the module's tensors.
  NameList arguments_of(const proto::Node& node) const {
    NameList names;
    for (const std::string_view reference : references_of(node))
      if (const auto found = placeholders_.find(reference); found != placeholders_.end())
        names.push_back(found->second);
    return names;
  }

  /// The module in which the node's call was made; empty for the outermost.
  static std::string_view module_of(const proto::Node& node) {
    // A Python list of the modules around the call, and then its name.
    const NameList scopes = split_at(property(node.metadata, scopes_key), "[]', ");
    return scopes.size() < 2 ? "" : scopes[scopes.size() - 2];
  }

  static bool is_call(const proto::Node& node, std::string_view call) {
    return property(node.metadata, call_key).find(call) != std::string_view::npos;
  }

  /// The tensor that the node's call was given as a bias, if that was removed as zeros.
  std::string_view removed_bias(const proto::Node& node) const {
    const std::string_view rules = property(node.metadata, rule_key);
    if (node.inputs.size() != 2 || rules.find("RemoveOptionalBiasFrom") == std::string_view::npos)
      return {};
    const NameList names = arguments_of(node);
    if (names.size() == 1 && is_call(node, "aten.add.")) return names[0];
    if (names.size() != 2 || is_call(node, "batch_norm")) return {};
    if (is_call(node, "aten.addmm.")) return names[0];
    return is_call(node, linear_call) || node.op_type.starts_with("Conv") ? names[1] : "";
  }

  /// The module's tensors that went into an initializer.
  NameList tensors_in(std::string_view result) const {
    NameList names;
    if (const auto sources = sources_.find(result); sources != sources_.end())
      for (const std::string_view source : sources->second)
        if (entries_.contains(source)) names.push_back(source);
    return names;
  }

  /// Gives the node an initializer of its own, in place of one that it shares by chance.
  std::string_view part(const proto::Node& node, std::size_t input, std::string name) {
    const std::string_view kept = *new_names_.insert(std::move(name)).first;
    merged_.push_back({&node, input, kept});
    return kept;
  }

  /// Returns whether the node is one of `layer_operands`.
  bool find_layer_operand(const proto::Node& node) {
    if (node.inputs.size() != 2 || !floats_.contains(node.inputs[1])) return false;
    const auto* const operand = std::ranges::find_if(layer_operands, [&](const LayerOperand& row) {
      return row.op_type == node.op_type && is_call(node, row.call);
    });
    const NameList references = references_of(node);
    if (operand == std::end(layer_operands) || references.size() < operand->values) return false;
    const auto tensor = placeholders_.find(references[operand->position]);
    if (tensor == placeholders_.end() || is_rewritten(node.inputs[1])) return false;
    if (!operand->suffix.empty()) add_stand_in(node, tensor->second, operand->suffix);
    else if (!stored_.contains(tensor->second)) merged_.push_back({&node, 1, tensor->second});
    return true;
  }

  void add_stand_in(const proto::Node& node, std::string_view tensor, std::string_view suffix) {
    std::string_view name = node.inputs[1];
    const IntSpan shape = floats_.at(name)->dims;
    std::string axes;
    if (suffix == transposed_suffix) {
      if (shape.size() != 2) return;
    } else {
      for (const Index extent : shape) axes += extent == 1 ? '1' : 'n';
      if (name == tensor || axes.empty() || std::ranges::count(axes, 'n') > 1) return;
    }
    if (tensors_in(name) != NameList{tensor}) {
      if (!is_learned(tensor)) return;
      name = part(node, 1, join(tensor, suffix));
    }
    StandIns& all = stand_ins_.try_emplace(tensor, StandIns{{}, axes}).first->second;
    if (all.axes == axes && std::ranges::count(all.names, name) == 0) all.names.push_back(name);
  }

  static bool is_rewrite(const proto::Node& node) {
    return !property(node.metadata, rule_key).empty();
  }

  /// Of two equal layers on one input only the first is left, and no call shows the other's
  /// tensors. But calls still refer to its result.
  void find_merged_layers() {
    constexpr std::string_view layers[] = {"linear", "conv1d", "conv2d", "conv3d", "layer_norm"};
    std::set<std::string_view> calls;
    for (const proto::Node& node : graph_.nodes)
      if (const NameList words = split_at(property(node.metadata, call_key), "% "); !words.empty())
        calls.insert(words[0]);
    for (const proto::Node& node : graph_.nodes)
      for (const std::string_view name : references_of(node))
        if (std::ranges::count(layers, without_number(name)) != 0 && !is_rewrite(node) &&
            !calls.contains(name) && !producers_.contains(name) && !stored_.contains(name))
          merges_layers_ = true;
  }

  /// Attention over another sequence splits its projections' tensors, in nodes that have no call.
  void find_merged_pieces(const proto::Node& node) {
    if (merges_layers_ || node.op_type == "Transpose" || !is_call(node, linear_call)) return;
    const std::string_view module = module_of(node);
    for (std::size_t i = 1; i < node.inputs.size() && !module.empty(); ++i) {
      std::vector<const proto::Node*> path;
      std::string_view value = node.inputs[i];
      for (const std::string_view op_type : {"Transpose", "Split"}) {
        const auto found = producers_.find(value);
        if (found == producers_.end() || found->second->op_type != op_type ||
            found->second->inputs.empty())
          continue;
        path.insert(path.begin(), found->second);
        value = found->second->inputs[0];
      }
      if (path.empty() || path[0]->op_type != "Split" || !floats_.contains(value)) continue;
      const bool is_matrix = floats_.at(value)->dims.size() == 2;
      const std::string own = join(module, is_matrix ? ".in_proj_weight" : ".in_proj_bias");
      if (is_learned(own) && !stored_.contains(own) && !folded_.contains(own))
        merged_pieces_.push_back({{&node, i, entries_.find(own)->first}, std::move(path)});
    }
  }

  /// A recurrent layer's inputs 1 to 3 each hold several tensors. Biases that start as zeros are
  /// equal from layer to layer.
  void find_merged_recurrent(const proto::Node& node) {
    if (node.op_type != "LSTM" && node.op_type != "GRU") return;
    const NameList tensors = arguments_of(node);
    if (tensors.empty() || !std::ranges::all_of(tensors, [&](auto t) { return is_learned(t); }))
      return;
    const Index layer = layers_seen_[property(node.metadata, call_key)]++;
    for (std::size_t i = 1; i < lesser<std::size_t>(node.inputs.size(), 4); ++i) {
      const NameList held = tensors_in(node.inputs[i]);
      if (held.empty() || !floats_.contains(node.inputs[i])) continue;
      const std::string role = join(tensors[0], '#', layer, '.', i);
      if (recurrent_roles_.try_emplace(node.inputs[i], role).first->second == role) continue;
      part(node, i, role);
      parted_recurrent_.insert(tensors.begin(), tensors.end());
    }
  }

  /// Of a tied parameter's names only one is used, also in the module that has the other.
  void find_aliases() {
    std::set<std::string_view> used = folded_;
    for_each_node(graph_, [&](const proto::Node& node) {
      for (const std::string_view name : arguments_of(node)) {
        used.insert(name);
        const auto own =
            entries_.find(join(module_of(node), '.', name.substr(name.rfind('.') + 1)));
        if (own != entries_.end() && own->second.is_parameter && is_learned(name))
          aliases_.emplace(own->first, name);
      }
    });
    std::erase_if(aliases_, [&](const auto& alias) {
      return used.contains(alias.first) || kept_.contains(alias.first);
    });
  }

  /// An initializer that took only its shape from a tensor, as a default bias does, is no fold.
  void find_folds() {
    std::set<std::pair<std::string_view, std::string_view>> beside;
    for_each_node(graph_, [&](const proto::Node& node) {
      for (const std::string_view tensor : arguments_of(node))
        for (const std::string& input : node.inputs) beside.emplace(tensor, input);
    });
    for (const auto& [result, initializer] : floats_)
      for (const std::string_view tensor : tensors_in(result)) {
        const auto stand_ins = stand_ins_.find(tensor);
        if (stand_ins != stand_ins_.end() &&
            std::ranges::count(stand_ins->second.names, result) != 0 &&
            (stand_ins->second.axes.empty() || !stored_.contains(tensor)))
          continue;
        const bool is_direct = beside.contains({tensor, result});
        if (is_direct && floats_.contains(tensor) &&
            product(floats_.at(tensor)->dims) != product(initializer->dims))
          continue;
        folds_[tensor].push_back({result, is_direct});
      }
  }

  /// Pairs the tensors that a node reads with those that its call was given, if they agree but
  /// for some that the file lacks.
  void find_merged(const proto::Node& node) {
    std::vector<MissingUse> uses;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_rewritten(node.inputs[i])) return;
      if (entries_.contains(node.inputs[i]) && stored_.contains(node.inputs[i]))
        uses.push_back({&node, i, {}});
    }
    NameList names = arguments_of(node);
    std::erase(names, removed_bias(node));
    std::erase_if(names, [&](std::string_view name) {
      return std::ranges::count(node.inputs, name) == 0 &&
             (stored_.contains(name) || folded_.contains(name));
    });
    if (names.size() != uses.size()) return;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (stored_.contains(names[i]) && names[i] != node.inputs[uses[i].input]) return;
      uses[i].name = names[i];
    }
    for (const MissingUse& use : uses)
      if (!stored_.contains(use.name)) merged_.push_back(use);
  }

  void find_zero_bias(const proto::Node& node) {
    const std::string_view bias = removed_bias(node);
    if (!bias.empty() && !is_rewritten(node.inputs[1]) && !stored_.contains(bias) &&
        !folded_.contains(bias))
      zero_biases_.push_back({&node, 2, bias});
  }

  /// A linear layer on more than two axes becomes a product with the transpose of its weight, and
  /// some layers' vectors get more axes.
  void note_stand_ins(WeightNotes& notes) const {
    for (const auto& [tensor, all] : stand_ins_) {
      if (folds_.contains(tensor)) continue;
      notes.add(note::transposed, tensor, all.names[0]);
      if (!all.axes.empty()) notes.add(note::axes, all.names[0], all.axes);
      for (std::size_t i = 1; i < all.names.size(); ++i)
        notes.add(note::copy, all.names[i], all.names[0]);
    }
  }

  /// An initializer that is no tensor of the module has the role of those that it came from.
  void describe_computed(std::string_view name, WeightNotes& notes) const {
    bool is_state = false;
    if (const auto sources = sources_.find(name); sources != sources_.end())
      for (const std::string_view source : sources->second) {
        if (is_learned(source)) return;
        is_state = is_state || (entries_.contains(source) && entries_.at(source).is_saved);
      }
    notes.add(is_state ? note::buffer : note::constant, name);
  }

  const proto::Graph& graph_;
  std::map<std::string_view, Entry> entries_;
  std::map<std::string_view, std::string_view> placeholders_;
  std::map<std::string_view, NameList> sources_;
  std::set<std::string_view> stored_;
  std::set<std::string_view> untouched_;
  std::set<std::string_view> folded_;
  std::map<std::string_view, const proto::Tensor*> floats_;
  std::map<std::string_view, StandIns> stand_ins_;
  std::map<std::string_view, std::vector<Fold>> folds_;
  std::map<std::string_view, Index> layers_seen_; ///< by call
  std::map<std::string_view, std::string> recurrent_roles_;
  std::set<std::string_view> parted_recurrent_;
  std::set<std::string> new_names_;
  std::map<std::string_view, const proto::Node*> producers_;
  std::set<std::string_view> kept_; ///< stored, or to be put back
  std::map<std::string_view, std::string_view> aliases_;
  bool merges_layers_ = false;
  std::vector<MissingPiece> merged_pieces_;
  std::vector<MissingUse> merged_;
  std::vector<MissingUse> zero_biases_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
