// Finds the tensors that PyTorch's TorchScript exporter stored both as they are and folded.
//
// The file keeps no record of that, so they are told by their values.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/weights/lost_parameters.hpp>
#include <tenon/ir/note_table.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class CopyFinder {
public:
  explicit CopyFinder(const proto::Graph& graph) {
    for (const proto::Tensor& tensor : graph.initializers)
      if (is_float(tensor) && is_valid_shape(tensor.dims) && is_static(tensor.dims) &&
          product(tensor.dims) > 1)
        (tensor.name.starts_with(torchscript_fold_prefix) ? folded_ : named_).push_back(&tensor);
  }

  /// A linear layer on more than two axes becomes a product with the transpose of its weight.
  void note_transposes(WeightNotes& notes) const {
    std::multimap<std::string, const proto::Tensor*> by_diagonal;
    for (const proto::Tensor* tensor : named_)
      if (std::ranges::any_of(folded_, [&](auto* other) { return may_mirror(*tensor, *other); }))
        by_diagonal.emplace(diagonal(to_array(*tensor)), tensor);
    for (const proto::Tensor* copy : folded_) {
      if (std::ranges::none_of(by_diagonal, [&](auto& m) { return may_mirror(*m.second, *copy); }))
        continue;
      const Array value = to_array(*copy);
      if (is_uniform(bytes_of(value), value)) continue;
      for (auto [at, end] = by_diagonal.equal_range(diagonal(value)); at != end; ++at) {
        const proto::Tensor& weight = *at->second;
        if (!may_mirror(weight, *copy) ||
            bytes_of(transposed_matrix(to_array(weight))) != bytes_of(value))
          continue;
        if (const std::string* const first = notes.find(note::transposed, weight.name))
          notes.add(note::copy, copy->name, *first);
        else notes.add(note::transposed, weight.name, copy->name);
        break;
      }
    }
  }

  /// The tensors of which a slice or a reshape is stored too, by the name of that.
  std::map<std::string_view, std::string_view> find_parts() const {
    std::map<std::string, std::string_view, std::less<>> by_first_row;
    std::set<Index> lengths;
    for (const proto::Tensor* part : folded_) {
      if (is_layer_weight(*part)) continue;
      const Array value = to_array(*part);
      const std::string_view row = rows_of(value)[0];
      if (is_uniform(row, value)) continue;
      by_first_row.emplace(row, part->name);
      lengths.insert(row_length(part->dims));
    }
    std::map<std::string_view, std::string_view> parts;
    for (const proto::Tensor* tensor : named_) {
      if (!lengths.contains(row_length(tensor->dims))) continue;
      const Array value = to_array(*tensor);
      for (const std::string_view row : rows_of(value))
        if (const auto found = by_first_row.find(row); found != by_first_row.end())
          parts.emplace(found->second, tensor->name);
    }
    return parts;
  }

private:
  /// These are large, and were transposed, fused or reordered.
  static bool is_layer_weight(const proto::Tensor& folded) {
    constexpr std::string_view layers[] = {"MatMul", "Conv", "ConvTranspose", "LSTM", "GRU", "RNN"};
    const std::string_view reader = without_number(folded.name);
    return std::ranges::count(layers, reader.substr(torchscript_fold_prefix.size())) != 0;
  }

  static bool may_mirror(const proto::Tensor& a, const proto::Tensor& b) {
    return a.data_type == b.data_type && a.dims.size() == 2 && b.dims.size() == 2 &&
           a.dims[0] == b.dims[1] && a.dims[1] == b.dims[0];
  }

  static std::string_view bytes_of(const Array& array) {
    return {static_cast<const char*>(array.data()), static_cast<std::size_t>(array.bytes())};
  }

  /// Tensors that are filled with one number are equal by chance.
  static bool is_uniform(std::string_view bytes, const Array& array) {
    return bytes.starts_with(bytes.substr(static_cast<std::size_t>(size_of(array.dtype()))));
  }

  static std::string diagonal(const Array& matrix) {
    const auto width = static_cast<std::size_t>(size_of(matrix.dtype()));
    const Index columns = matrix.shape()[1];
    std::string bytes;
    for (Index i = 0; i < lesser(matrix.shape()[0], columns); ++i)
      bytes += bytes_of(matrix).substr(static_cast<std::size_t>(i * columns + i) * width, width);
    return bytes;
  }

  std::vector<const proto::Tensor*> named_;
  std::vector<const proto::Tensor*> folded_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
