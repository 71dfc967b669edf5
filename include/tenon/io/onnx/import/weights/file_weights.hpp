// A file's initializers as weights: what each of them is, and which of them the exporter merged.
#pragma once

#include <algorithm>
#include <optional>

#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/import/weights/built_in_numbers.hpp>
#include <tenon/io/onnx/import/weights/doubts.hpp>
#include <tenon/io/onnx/import/weights/folded_copies.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/note_table.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class FileWeights {
public:
  explicit FileWeights(const proto::Model& model)
      : model_(model), is_own_(!property(model.metadata, saved_version_key).empty()) {
    for_each_node(model.graph, [&](const proto::Node& node) {
      read_.insert(node.inputs.begin(), node.inputs.end());
    });
    for (const proto::ValueInfo& output : model.graph.outputs) read_.insert(output.name);
    for (const proto::Tensor& tensor : model.graph.initializers)
      if (is_float(tensor)) floats_[tensor.name] = &tensor;
    if (is_own_) return; // Its metadata has the notes.

    const bool is_pytorch = model.producer_name == "pytorch";
    if (const ExportRecord record(model.graph); record.exists()) {
      const StrayReads strays(record);
      record.describe(notes_, strays.hidden());
      put_back(record, strays.constants());
      strays.describe(notes_);
      LossFinder(record).describe(notes_);
      for (const std::string_view name : record.partly_folded()) partly_folded_.insert(name);
    } else {
      if (is_pytorch) part_identities();
      StatisticFinder statistics(graph(), is_pytorch);
      statistics.describe(notes_);
      if (is_pytorch) describe_traced(statistics);
    }
    for (const proto::Tensor& tensor : graph().initializers)
      if (is_pytorch && has_at_most(tensor, 1) && is_float(tensor) &&
          !notes_.has(note::buffer, tensor.name) && !notes_.has(note::constant, tensor.name))
        notes_.add(note::parameter, tensor.name);
  }

  /// The file's graph, in which weights that only happened to be equal have their own
  /// initializers again. Training would otherwise tie them, even a layer's scale to its variance.
  /// Biases that only happened to be zero are back too.
  const proto::Graph& graph() const { return parted_ ? *parted_ : model_.graph; }

  const WeightNotes& notes() const { return notes_; }

  /// Whether the import makes a literal of it, as it does of shapes and axes.
  bool is_literal(const proto::Tensor& tensor) const {
    return !is_float(tensor) && has_at_most(tensor, max_traced_size) && read_.contains(tensor.name);
  }

  /// Whether saving made it of a literal, under a name that no user gave it.
  bool is_saved_literal(const proto::Tensor& tensor) const {
    return is_own_ && !is_float(tensor) && tensor.name.starts_with('t') &&
           tensor.name.find_first_not_of("0123456789", 1) == std::string::npos &&
           property(model_.metadata, saved_listing_key)
                   .find(join("\"param\",\"", tensor.name, '"')) == std::string_view::npos;
  }

  /// For `Weights::built_in`.
  std::string built_in() const { return is_own_ ? "" : BuiltInNumbers(model_).fingerprint(); }

  /// Gives the imported graph the notes. `was_read(name)` tells whether the import took the value
  /// of that parameter.
  template <class WasRead> void annotate(Graph& imported, const WasRead& was_read) const {
    for (const auto& [name, kind, detail] : notes_.all()) imported.note_weight(kind, name, detail);
    if (const std::string numbers = built_in(); !numbers.empty())
      imported.note_weight(note::built_in, "", numbers);
    // Dropout's counter is state that no state_dict has.
    if (imported.find(random_state_name) != no_node && !is_own_)
      for (const std::string_view kind : {note::buffer, note::constant})
        imported.note_weight(kind, random_state_name);
    for (const proto::Tensor& tensor : graph().initializers) {
      const NodeId id = imported.find(tensor.name);
      const bool is_weight = id != no_node && imported[id].is(ops::param);
      const bool is_built_in = was_read(tensor.name) || partly_folded_.contains(tensor.name);
      if ((is_weight && !is_built_in) || is_saved_literal(tensor)) continue;
      if (read_.contains(tensor.name) && proto::find_dtype(tensor.data_type))
        imported.note_weight(note::fixed, tensor.name, digest(to_stored_array(tensor)));
      else imported.note_weight(note::unused, tensor.name);
    }
  }

private:
  /// Adds the initializer `name` as a copy of `equal`, unless that is no floating-point one.
  bool add_twin(std::string_view name, std::string_view equal) {
    const auto found = floats_.find(equal);
    if (found == floats_.end()) return false;
    if (const std::string* const known = notes_.find(note::twin, name)) return *known == equal;
    edited().initializers.emplace_back(*found->second).name = name;
    notes_.add(note::twin, name, equal);
    return true;
  }

  /// Adds the initializer `use.name`, of zeros, for a convolution or a linear layer.
  bool add_zero_bias(const MissingUse& use) {
    const auto weight = floats_.find(use.node->inputs[1]);
    if (weight == floats_.end() || weight->second->dims.size() < 2) return false;
    if (notes_.has(note::restored, use.name)) return true;
    const IntSpan shape = weight->second->dims;
    if (!has_at_most(*weight->second, max_elements) || product(shape) == 0) return false;
    Index outputs = shape[0];
    if (use.node->op_type == "Gemm") {
      const auto flag = std::ranges::find(use.node->attributes, "transB", &proto::Attribute::name);
      if (flag == use.node->attributes.end() || flag->i == 0) outputs = shape[1];
    } else if (use.node->op_type == "ConvTranspose") {
      const auto group = std::ranges::find(use.node->attributes, "group", &proto::Attribute::name);
      outputs = shape[1] *
                (group == use.node->attributes.end() ? 1 : clamped<Index>(group->i, 1, shape[0]));
    }
    const Array zeros(proto::to_dtype(weight->second->data_type), {outputs});
    edited().initializers.push_back(proto::to_tensor(join(use.name), zeros));
    notes_.add(note::restored, use.name);
    return true;
  }

  proto::Graph& edited() { return parted_ ? *parted_ : parted_.emplace(model_.graph); }

  void put_back(const ExportRecord& record, const std::vector<MissingUse>& constants) {
    std::set<std::string_view> values;
    for (const proto::ValueInfo& input : model_.graph.inputs) values.insert(input.name);
    for_each_node(model_.graph, [&](const proto::Node& node) {
      values.insert(node.outputs.begin(), node.outputs.end());
    });
    const auto connect = [&](const MissingUse& use) {
      const auto position = static_cast<std::size_t>(use.node - model_.graph.nodes.data());
      std::vector<std::string>& inputs = edited().nodes[position].inputs;
      inputs.resize(greater_of(inputs.size(), use.input + 1));
      inputs[use.input] = use.name;
    };
    for (const MissingUse& use : record.merged())
      if (!values.contains(use.name) && add_twin(use.name, use.node->inputs[use.input]))
        connect(use);
    std::set<std::string> added;
    for (const auto& [use, path] : record.merged_pieces()) {
      if (values.contains(use.name) || !add_twin(use.name, path[0]->inputs[0])) continue;
      const std::string suffix = join('#', use.name);
      for (const proto::Node* step : path) {
        if (!added.insert(step->outputs[0] + suffix).second) continue;
        proto::Node& copy = edited().nodes.emplace_back(*step);
        copy.inputs[0] = step == path[0] ? join(use.name) : step->inputs[0] + suffix;
        for (std::string& output : copy.outputs) output += suffix;
      }
      connect({use.node, use.input, use.node->inputs[use.input] + suffix});
    }
    for (const MissingUse& use : record.zero_biases())
      if (!values.contains(use.name) && add_zero_bias(use)) connect(use);
    for (const MissingUse& use : constants) {
      const std::string name = join(use.name, "#constant");
      if (values.contains(name) || floats_.contains(name) || !add_twin(name, use.name)) continue;
      notes_.add(note::constant, name);
      connect({use.node, use.input, name});
    }
  }

  void describe_traced(const StatisticFinder& statistics) {
    const CopyFinder finder(graph());
    finder.note_transposes(notes_);
    DoubtFinder(graph(), statistics).describe(notes_);
    for (const auto& [part, whole] : finder.find_parts()) {
      partly_folded_.insert(whole);
      if (notes_.has(note::buffer, whole)) notes_.add(note::buffer, part);
      else notes_.add(note::untrainable, part, whole);
    }
  }

  /// For each folded weight, the place in a module that reads it. The second call of `/fc/MatMul`
  /// is named `/fc_1/MatMul`.
  std::map<std::string_view, std::string> places_of_folded() const {
    std::map<std::string_view, std::string> places;
    for (const proto::Node& node : model_.graph.nodes)
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (!node.inputs[i].starts_with(torchscript_fold_prefix) || !node.name.starts_with('/'))
          continue;
        const std::string_view name = node.name;
        std::string place = join(i, name.substr(name.rfind('/')));
        for (const std::string_view module : split_at(name.substr(0, name.rfind('/')), "/"))
          place += join('/', without_number(module));
        places.emplace(node.inputs[i], place);
      }
    return places;
  }

  /// The TorchScript exporter writes the second of two equal weights as an `Identity` of the
  /// first. Other values are named after their nodes, with a slash. But a layer that is called
  /// twice is also folded twice, and keeps one weight.
  void part_identities() {
    const auto is_copy = [](const proto::Node& node) {
      return node.op_type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1;
    };
    std::set<std::string_view> outputs;
    for (const proto::ValueInfo& output : model_.graph.outputs) outputs.insert(output.name);
    const std::map<std::string_view, std::string> places = places_of_folded();
    std::map<std::pair<std::string_view, std::string_view>, std::string_view> first_at;
    for (const auto& [name, place] : places)
      if (floats_.contains(name)) first_at[{name, place}] = name;
    for (std::size_t i = 0; i < model_.graph.nodes.size(); ++i) {
      const proto::Node& node = model_.graph.nodes[i];
      if (!is_copy(node) || node.outputs[0].starts_with('/') || outputs.contains(node.outputs[0]))
        continue;
      std::string_view first = node.outputs[0];
      if (places.contains(first) && floats_.contains(node.inputs[0]))
        first = first_at.try_emplace({node.inputs[0], places.at(first)}, first).first->second;
      if (first == node.outputs[0]) add_twin(first, node.inputs[0]);
      else edited().nodes[i].inputs[0] = first;
    }
    if (parted_)
      std::erase_if(parted_->nodes, [&](const proto::Node& node) {
        return is_copy(node) && notes_.has(note::twin, node.outputs[0]);
      });
  }

  const proto::Model& model_;
  bool is_own_; ///< whether Tenon saved it
  std::set<std::string_view> read_;
  std::set<std::string_view> partly_folded_;
  std::map<std::string_view, const proto::Tensor*> floats_;
  WeightNotes notes_;
  std::optional<proto::Graph> parted_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
