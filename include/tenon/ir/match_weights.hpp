// Matches the entries of a weight file with a model's weights, for every kind of model.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ir/weight_notes.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A weight of the model.
struct WeightSlot {
  std::string_view name;
  DType dtype = DType::f32;
  IntSpan shape;
  Array value;            ///< the present one, if any
  bool is_needed = false; ///< whether it is an error to leave it without a value
};

/// For each slot the array that `given` has for it, or one without a value. Everything that is
/// missing, mismatched or surplus is listed in one `Error`.
TENON_DECL Vec<Array> match_weights(Span<WeightSlot> slots, std::string_view notes,
                                    const Weights& given);
/// The same for a model without notes.
TENON_DECL Vec<Array> match_weights(Span<WeightSlot> slots, const Weights& given);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ir/match_weights.ipp>
#endif
