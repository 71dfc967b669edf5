// The sequential part of a recurrent layer of floats.
#pragma once

#include <tenon/kernels/gemm/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A cell's value is the number of gates in the product with its state. They are in ONNX's order.
enum class RecurrentCell : std::uint8_t {
  plain = 1,
  early_reset_gru = 2, ///< its reset gate scales the state, which then has a product of its own
  gru = 3,             ///< its reset gate scales the product
  lstm = 4
};

struct CellActivation {
  /// `sigmoid`, `tanh`, `relu`, or `clip` for a hard sigmoid.
  Function function = Function::none;
  float slope = 1; ///< of a hard sigmoid
  float offset = 0;
};

/// What sets a layer apart from the usual one of its kind.
struct CellVariant {
  bool is_coupled = false;   ///< an LSTM forgets as much as it takes in
  float bound = 0;           ///< of the arguments of the first two activations
  bool rounds_state = false; ///< to bytes, for an LSTM's product, in room after that product
  /// For the gates, the candidate, and an LSTM's output. A plain cell has only the first.
  CellActivation activations[3] = {};
};

struct RecurrentSpec {
  RecurrentCell cell = RecurrentCell::plain;
  Index steps = 0;
  /// Of the hidden state and the recurrent weights, with their bias. Its rows hold all the gates.
  GemmSpec product;
  GemmSpec candidate_product{}; ///< of an `early_reset_gru`
  CellVariant variant{};
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
