// What PyTorch's exporters say of the state_dict that a model came from.
//
// The default exporter lists the module's parameters and buffers, and gives each node the call
// that it came from. Its optimiser then folds, fuses and merges initializers, which these show.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include <tenon/io/onnx/tensor.hpp>
#include <tenon/ir/graph.hpp>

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

/// Calls `visit` on each node, those of subgraphs too.
template <class Visit> void for_each_node(const proto::Graph& graph, const Visit& visit) {
  for (const proto::Node& node : graph.nodes) {
    visit(node);
    for (const proto::Attribute& attribute : node.attributes)
      for (const proto::Graph& body : attribute.graphs) for_each_node(body, visit);
  }
}

/// Where a node would read `name`, a weight that the exporter merged with another or removed.
struct MissingUse {
  const proto::Node* node = nullptr;
  std::size_t input = 0;
  std::string_view name;
};

/// The record that `torch.onnx.export` leaves by default. It refers into the graph.
class ExportRecord {
public:
  explicit ExportRecord(const proto::Graph& graph) : graph_(graph) {
    for (const std::string_view line : split_at(property(graph.metadata, signature_key), "\n"))
      read_entry(line);
    if (entries_.empty()) return;
    for (const proto::Tensor& tensor : graph.initializers) stored_.insert(tensor.name);
    for (const auto* infos : {&graph.value_infos, &graph.inputs})
      for (const proto::ValueInfo& info : *infos) read_marks(info);
    for (const proto::Node& node : graph.nodes) {
      find_merged(node);
      find_zero_bias(node);
      find_merged_constants(node);
    }
  }

  bool exists() const { return !entries_.empty(); }
  const std::vector<MissingUse>& merged() const { return merged_; }
  const std::vector<MissingUse>& zero_biases() const { return zero_biases_; }
  /// Where a node reads the weight `name` only because it is equal to a constant.
  const std::vector<MissingUse>& merged_constants() const { return merged_constants_; }

  /// The initializers that were also folded, whole, into another, which would not follow them.
  NameList partly_folded() const {
    std::map<std::string_view, Index> sizes;
    for (const proto::Tensor& tensor : graph_.initializers)
      if (is_valid_shape(tensor.dims) && is_static(tensor.dims) && is_float(tensor))
        sizes[tensor.name] = product(tensor.dims);
    NameList names;
    for (const auto& [result, sources] : sources_)
      for (const std::string_view source : sources)
        if (entries_.contains(source) && sizes.contains(source) && sizes.contains(result) &&
            sizes[source] == sizes[result])
          names.push_back(source);
    return names;
  }

  void describe(WeightNotes& notes) const {
    std::set<std::string_view> kept = stored_;
    for (const MissingUse& use : merged_) kept.insert(use.name);
    for (const MissingUse& use : zero_biases_) kept.insert(use.name);
    std::set<std::string_view> read = folded_;
    std::set<std::string_view> fused;
    for_each_node(graph_, [&](const proto::Node& node) {
      for (const std::string_view name : arguments_of(node)) read.insert(name);
      if (node.inputs.size() > 2 && is_rewritten(node.inputs[1]) && is_learned(node.inputs[1]))
        fused.insert(node.inputs[2]); // the bias that a batch norm left behind
      note_transposed(node, notes);
    });
    // What was fused, or folded and then merged, leaves no trace of having been read.
    const bool may_hide_reads =
        std::ranges::any_of(stored_, [&](auto name) { return is_rewritten(name); }) ||
        std::ranges::any_of(folded_, [&](auto name) {
          return entries_.contains(name) && !notes.has(note::transposed, name);
        });
    for (const auto& [name, entry] : entries_) {
      if (!kept.contains(name)) {
        if (read.contains(name)) notes.add(note::lost, name);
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
  static constexpr std::string_view signature_key =
      "pkg.torch.export.ExportedProgram.graph_signature";
  static constexpr std::string_view kind_key = "pkg.torch.export.graph_signature.InputSpec.kind";
  static constexpr std::string_view sources_key = "pkg.onnxscript.optimizer.folded_from";
  static constexpr std::string_view call_key = "pkg.torch.onnx.fx_node";
  static constexpr std::string_view rule_key = "pkg.onnxscript.rewriter.rule_name";
  static constexpr std::string_view linear_call = "aten.linear.";

  struct Entry {
    bool is_parameter = false;
    bool is_saved = false; ///< in the state_dict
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

  /// If a node's other inputs are all that its call was given, a tensor among them was a number.
  void find_merged_constants(const proto::Node& node) {
    const NameList references = references_of(node);
    const auto is_input = [&](std::string_view name) {
      return std::ranges::count(node.inputs, name) != 0 && !entries_.contains(name);
    };
    if (references.empty() || !std::ranges::all_of(references, is_input)) return;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      if (entries_.contains(node.inputs[i]) && stored_.contains(node.inputs[i]))
        merged_constants_.push_back({&node, i, node.inputs[i]});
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
    if (!property(node.metadata, rule_key).starts_with("RemoveOptionalBiasFrom")) return;
    const NameList names = arguments_of(node);
    const bool is_linear = property(node.metadata, call_key).find(linear_call) != std::string::npos;
    if (node.inputs.size() == 2 && names.size() == 2 && names[0] == node.inputs[1] &&
        !is_rewritten(names[0]) && !stored_.contains(names[1]) && !folded_.contains(names[1]) &&
        (is_linear || node.op_type.starts_with("Conv")))
      zero_biases_.push_back({&node, 2, names[1]});
  }

  /// A linear layer on more than two axes becomes a product with the transpose of its weight.
  void note_transposed(const proto::Node& node, WeightNotes& notes) const {
    if (node.op_type != "MatMul" || node.inputs.size() != 2) return;
    const auto sources = sources_.find(node.inputs[1]);
    if (sources == sources_.end() || sources->second.size() != 1) return;
    const std::string_view weight = sources->second[0];
    const NameList arguments = arguments_of(node);
    const auto is_other_fold = [&](const auto& other) {
      return other.first != node.inputs[1] && std::ranges::count(other.second, weight) != 0;
    };
    if (property(node.metadata, call_key).find(linear_call) != std::string_view::npos &&
        !arguments.empty() && arguments[0] == weight &&
        std::ranges::none_of(sources_, is_other_fold))
      notes.add(note::transposed, weight, node.inputs[1]);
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
  std::vector<MissingUse> merged_;
  std::vector<MissingUse> zero_biases_;
  std::vector<MissingUse> merged_constants_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
