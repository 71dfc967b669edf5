// What an exporter stored in place of a module's tensor, or beside it.
#pragma once

#include <tenon/core/array.hpp>
#include <tenon/ir/weight_notes.hpp>

namespace tenon::inline TENON_ABI::detail {

namespace note {
/// The exporter stored it once more than it had to: it stands for the same tensor as the weight in
/// the detail.
inline constexpr std::string_view copy = "copy";
/// It is another name of the tensor in the detail, as a tied embedding is of an output layer.
inline constexpr std::string_view alias = "alias";
/// It is a vector with more axes. The detail has a letter for each: `n` for the vector's, else `1`.
/// The vector has the note `transposed`.
inline constexpr std::string_view axes = "axes";
/// Training the file's weights would not train the module's parameter in the detail.
inline constexpr std::string_view untrainable = "untrainable";
/// Nothing shows whether it is a parameter or a buffer, so its role is a guess.
inline constexpr std::string_view doubtful = "doubtful";
/// Has no name. The detail is the `Weights::built_in` of the file that the model came from.
inline constexpr std::string_view built_in = "built_in";
} // namespace note

/// How PyTorch's TorchScript exporter begins the name of what it folded.
inline constexpr std::string_view torchscript_fold_prefix = "onnx::";

inline Array transposed_matrix(const Array& matrix) {
  const Index rows = matrix.shape()[0];
  const Index columns = matrix.shape()[1];
  const Array result = Array::uninitialized(matrix.dtype(), {columns, rows});
  const Index width = size_of(matrix.dtype());
  for (Index i = 0; i < rows * columns; ++i)
    std::memcpy(static_cast<char*>(result.data()) + (i % columns * rows + i / columns) * width,
                static_cast<const char*>(matrix.data()) + i * width,
                static_cast<std::size_t>(width));
  return result;
}

} // namespace tenon::inline TENON_ABI::detail
