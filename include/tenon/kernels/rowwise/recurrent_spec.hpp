// The sequential part of a recurrent layer of floats.
#pragma once

#include <tenon/kernels/gemm/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A cell's value is its number of gates. They are in ONNX's order, and a GRU's reset gate scales
/// the product, not the state.
enum class RecurrentCell : std::uint8_t { plain = 1, gru = 3, lstm = 4 };

struct RecurrentSpec {
  RecurrentCell cell = RecurrentCell::plain;
  Index steps = 0;
  GemmSpec product; ///< of the hidden state and the recurrent weights, with their bias
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
