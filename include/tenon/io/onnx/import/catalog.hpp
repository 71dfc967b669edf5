// Finding what a node's type means: an entry of the operator table, or a function of the model.
#pragma once

#include <map>

#include <tenon/io/onnx/import/microsoft/block_quantized.hpp>
#include <tenon/io/onnx/import/microsoft/fused_attention.hpp>
#include <tenon/io/onnx/import/microsoft/fused_layers.hpp>
#include <tenon/io/onnx/import/microsoft/quantized_layers.hpp>
#include <tenon/io/onnx/import/ml/features.hpp>
#include <tenon/io/onnx/import/ml/linear.hpp>
#include <tenon/io/onnx/import/ml/trees.hpp>
#include <tenon/io/onnx/import/ops/attention.hpp>
#include <tenon/io/onnx/import/ops/control.hpp>
#include <tenon/io/onnx/import/ops/convolution.hpp>
#include <tenon/io/onnx/import/ops/elementwise.hpp>
#include <tenon/io/onnx/import/ops/indexing.hpp>
#include <tenon/io/onnx/import/ops/language_layers.hpp>
#include <tenon/io/onnx/import/ops/layout.hpp>
#include <tenon/io/onnx/import/ops/losses.hpp>
#include <tenon/io/onnx/import/ops/normalization.hpp>
#include <tenon/io/onnx/import/ops/packing.hpp>
#include <tenon/io/onnx/import/ops/pooling.hpp>
#include <tenon/io/onnx/import/ops/products.hpp>
#include <tenon/io/onnx/import/ops/quantization.hpp>
#include <tenon/io/onnx/import/ops/random.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>
#include <tenon/io/onnx/import/ops/reductions.hpp>
#include <tenon/io/onnx/import/ops/resize.hpp>
#include <tenon/io/onnx/import/ops/sampling.hpp>
#include <tenon/io/onnx/import/ops/sequences.hpp>
#include <tenon/io/onnx/import/ops/signal.hpp>
#include <tenon/io/onnx/import/ops/sources.hpp>
#include <tenon/io/onnx/import/ops/sparse.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline const std::map<std::string_view, const Entry*>& all_entries() {
  static const auto entries = [] {
    std::map<std::string_view, const Entry*> by_name;
    const auto add_families = [&](const auto&... families) {
      for (const std::span<const Entry> family : {std::span<const Entry>(families)...})
        for (const Entry& entry : family) by_name.emplace(entry.name, &entry);
    };
    add_families(attention_entries, loss_entries, quantization_entries, resize_entries,
                 sampling_entries, sequence_entries, signal_entries, control_entries,
                 convolution_entries, elementwise_entries, indexing_entries, layout_entries,
                 normalization_entries, pooling_entries, product_entries, recurrent_entries,
                 reduction_entries, source_entries, sparse_entries, qlinear_entries,
                 block_quantized_entries, quantized_layer_entries);
    add_families(ml::feature_entries, ml::linear_entries, ml::tree_entries);
    add_families(fused_attention_entries, fused_layer_entries, language_layer_entries,
                 packing_entries, random_entries);
    return by_name;
  }();
  return entries;
}

inline std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

inline std::string qualified_name(std::string_view domain, std::string_view type) {
  return canonical_domain(domain).empty() ? std::string(type) : join(domain, '.', type);
}

/// The highest that is imported for the domain, or zero. ONNX Runtime's optimiser does not always
/// import its own domain, which has only one version.
inline Index opset_version(const std::vector<proto::Opset>& opsets, std::string_view domain) {
  Index highest = domain == "com.microsoft" ? 1 : 0;
  for (const proto::Opset& opset : opsets)
    if (canonical_domain(opset.domain) == canonical_domain(domain))
      highest = greater_of(highest, opset.version);
  return highest;
}

class Catalog {
public:
  explicit Catalog(const proto::Model& model) {
    for (const proto::Function& function : model.functions)
      functions_.emplace(key(function.domain, function.name, function.overload), &function);
  }

  static const Entry* entry(const proto::Node& node) {
    const auto found = all_entries().find(qualified_name(node.domain, node.op_type));
    return found == all_entries().end() ? nullptr : found->second;
  }

  const proto::Function* function(const proto::Node& node) const {
    const auto found = functions_.find(key(node.domain, node.op_type, node.overload));
    return found == functions_.end() ? nullptr : found->second;
  }

private:
  static std::string key(std::string_view domain, std::string_view name,
                         std::string_view overload) {
    return join(qualified_name(domain, name), ':', overload);
  }

  std::unordered_map<std::string, const proto::Function*> functions_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
