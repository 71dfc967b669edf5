// Classifiers end in strings and maps, which the IR lacks. Before the import, strings that are only
// handed on become their positions in a list, maps become rows, and the lists go in the metadata.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/proto/wire.hpp>
#include <tenon/io/scanner.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

/// Its value is a JSON list of strings.
inline std::string labels_key(std::string_view output) { return join("tenon.labels.", output); }

class LabelRewriter {
  using Kind = proto::Attribute::Kind;
  using Labels = std::vector<std::string>;

public:
  /// Nothing if the model has no such strings or maps.
  static std::optional<proto::Model> rewrite(const proto::Model& given) {
    if (std::ranges::find(given.opsets, proto::ml_domain, &proto::Opset::domain) ==
        given.opsets.end())
      return std::nullopt;
    const auto has_labels = [](const proto::Node& node) {
      return node.op_type == "ZipMap" ||
             std::ranges::any_of(node.attributes, [](const proto::Attribute& attribute) {
               return attribute.name == "classlabels_strings" || attribute.name == "values_strings";
             });
    };
    if (std::ranges::none_of(given.graph.nodes, has_labels) &&
        std::ranges::none_of(given.graph.initializers, is_strings))
      return std::nullopt;
    LabelRewriter with_numbers(given);
    if (with_numbers.number_strings()) return with_numbers.finish();
    // The strings stay, and are refused by name.
    return LabelRewriter(given).finish();
  }

private:
  static constexpr int string_type = 8;

  explicit LabelRewriter(proto::Model given) : model_(std::move(given)) {}

  static bool is_strings(const proto::Tensor& tensor) {
    return tensor.data_type == string_type && !tensor.is_external;
  }

  static Labels strings_of(const proto::Tensor& tensor) {
    Labels strings;
    for (proto::FieldReader in(tensor.encoded); in.next();) {
      if (in.number() == proto::field::tensor::string_data) strings.emplace_back(in.bytes());
      else in.skip();
    }
    return strings;
  }

  template <class Node> static auto* find(Node& node, std::string_view name) {
    const auto found = std::ranges::find(node.attributes, name, &proto::Attribute::name);
    return found == node.attributes.end() ? nullptr : &*found;
  }

  /// False if something needs the strings themselves.
  bool number_strings() {
    std::unordered_set<std::string_view> read;
    for (const proto::Node& node : model_.graph.nodes)
      read.insert(node.inputs.begin(), node.inputs.end());
    for (proto::Tensor& tensor : model_.graph.initializers) {
      if (!is_strings(tensor) || !read.contains(tensor.name)) continue;
      try {
        lists_.push_back(strings_of(tensor));
      } catch (const protozero::exception&) {
        fail("the strings of '", tensor.name, "' are damaged");
      }
      strings_[tensor.name] = lists_.size() - 1;
      tensor = proto::to_tensor(tensor.name,
                                Array::of<Index>(tensor.dims, iota(0, std::ssize(lists_.back()))));
    }
    for (proto::Node& node : model_.graph.nodes) follow_strings(node);
    return std::ranges::all_of(model_.graph.nodes, [&](const proto::Node& node) {
      const auto is_string = [&](std::string_view name) { return strings_.contains(join(name)); };
      const auto count = std::ranges::count_if(names_read_by(node), is_string);
      return count == 0 || (count == 1 && hands_on(node) && is_string(node.inputs[0]) &&
                            is_string(node.outputs[0]));
    });
  }

  /// Whether its output holds elements of its first input.
  static bool hands_on(const proto::Node& node) {
    return !node.inputs.empty() && node.outputs.size() == 1 &&
           Span<std::string_view>({"ArrayFeatureExtractor", "Flatten", "Gather", "Identity",
                                   "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})
               .contains(node.op_type);
  }

  /// Replaces a list of strings by the list `numbers` of their positions.
  bool number_list(proto::Node& node, std::string_view name, std::string_view numbers) {
    proto::Attribute* const list = find(node, name);
    if (list == nullptr || list->strings.empty() || node.outputs.empty()) return false;
    strings_[node.outputs[0]] = lists_.size();
    lists_.push_back(std::move(list->strings));
    set(node, name, numbers, Kind::ints).ints = iota(0, std::ssize(lists_.back()));
    return true;
  }

  static proto::Attribute& set(proto::Node& node, std::string_view replaced, std::string_view name,
                               Kind kind) {
    std::erase_if(node.attributes, [&](const proto::Attribute& attribute) {
      return attribute.name == replaced || attribute.name == name;
    });
    proto::Attribute& attribute = node.attributes.emplace_back();
    attribute.name = name;
    attribute.kind = kind;
    return attribute;
  }

  void follow_strings(proto::Node& node) {
    if (node.domain == proto::ml_domain && node.op_type.ends_with("Classifier"))
      number_list(node, "classlabels_strings",
                  node.op_type.starts_with("Tree") ? "classlabels_int64s" : "classlabels_ints");
    if (node.op_type == "LabelEncoder" && number_list(node, "values_strings", "values_int64s")) {
      const proto::Attribute* const fallback = find(node, "default_string");
      lists_.back().push_back(fallback == nullptr ? "_Unused" : fallback->s);
      set(node, "default_string", "default_int64", Kind::i).i = std::ssize(lists_.back()) - 1;
    }
    if (node.inputs.empty() || !strings_.contains(node.inputs[0])) return;
    if (const proto::Attribute* const to = find(node, "to");
        node.op_type == "Cast" && to != nullptr && to->i == string_type) {
      node.op_type = "Identity";
      node.attributes.clear();
    }
    if (hands_on(node)) strings_.emplace(node.outputs[0], strings_.at(node.inputs[0]));
  }

  /// For each value that is a sequence of maps, its keys.
  std::unordered_map<std::string, std::size_t> find_maps() {
    std::unordered_map<std::string, std::size_t> maps;
    for (const proto::Node& node : model_.graph.nodes) {
      if (node.inputs.size() != 1 || node.outputs.size() != 1) continue;
      if (node.op_type == "Identity" && maps.contains(node.inputs[0]))
        maps.emplace(node.outputs[0], maps.at(node.inputs[0]));
      if (node.op_type != "ZipMap") continue;
      maps.emplace(node.outputs[0], lists_.size());
      Labels& keys = lists_.emplace_back();
      for (const proto::Attribute& attribute : node.attributes) {
        keys.insert(keys.end(), attribute.strings.begin(), attribute.strings.end());
        for (const Index key : attribute.ints) keys.push_back(join(key));
      }
    }
    return maps;
  }

  void note_labels(const std::string& output, const Labels& labels) {
    std::string list;
    for (const std::string& label : labels)
      list += join(list.empty() ? "" : ",", json_string(label));
    const std::string key = labels_key(output);
    std::erase_if(model_.metadata, [&](const proto::KeyValue& entry) { return entry.key == key; });
    model_.metadata.push_back({key, join('[', list, ']')});
  }

  proto::Model finish() {
    const auto maps = find_maps();
    for (proto::ValueInfo& output : model_.graph.outputs) {
      if (const auto found = strings_.find(output.name); found != strings_.end()) {
        output.type.elem_type = proto::to_data_type(DType::i64);
        note_labels(output.name, lists_[found->second]);
      } else if (const auto keys = maps.find(output.name); keys != maps.end()) {
        output.type = {};
        output.type.kind = proto::Type::Kind::tensor;
        note_labels(output.name, lists_[keys->second]);
      }
    }
    return std::move(model_);
  }

  proto::Model model_;
  std::vector<Labels> lists_;
  std::unordered_map<std::string, std::size_t> strings_; ///< for each such value, its list
};

} // namespace tenon::inline TENON_ABI::detail::importer::ml
