// Checking the weights that a declared model is given.
#pragma once

#include <tenon/exec/model/folded_norms.hpp>
#include <tenon/exec/model/ports.hpp>

namespace tenon::inline TENON_ABI::detail {

/// `given` with its sparse weights in the form and the capacity that the model declares.
TENON_DECL Weights with_sparse_weights_fitted(const PortTable& table, Weights given);

TENON_DECL void require_foldable(const PortTable& table, Span<FoldedNorm> norms,
                                 Span<Array> weights);

/// A model's weights, and what its prologue has made of them.
struct LoadedWeights {
  Vec<Array> params;
  Vec<const void*> addresses;
  Buffer constants;
};

/// `current` with the weights that `given` names replaced by copies, so that the caller's arrays no
/// longer matter: the next load packs every weight again. Every problem is reported at once.
TENON_DECL LoadedWeights merge_weights(const PortTable& table, Span<Array> current,
                                       const Weights& given);
/// The same for a model that has notes on its weights. Any other does not compile what reads them.
TENON_DECL LoadedWeights merge_noted_weights(const PortTable& table, Span<Array> current,
                                             const Weights& given);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/model/weights.ipp>
#endif
