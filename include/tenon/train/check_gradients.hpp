// Compares derivatives with finite differences.
#pragma once

#include <string>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

/// For `check_gradients`, whose finite differences move one element at a time.
struct GradientCheckOptions {
  double step = 1e-6; ///< relative to 1, or to the element's magnitude if that is larger
  /// Of the difference, relative to 1 or to the slope if that is larger.
  double tolerance = 1e-6;
  Index most_elements = 64; ///< of each input or weight, picked by the seed
  std::uint64_t seed = 0;
};

/// What `check_gradients` found; true if it passed.
struct GradientCheck {
  bool passed = true;
  double worst_error = 0;
  std::string description; ///< of the worst element, with both of its slopes

  explicit operator bool() const { return passed; }
};

/// Checks the gradient of a random weighting of the first output by each of `names`, as `grad`
/// takes them. Everything is computed in float64 on the reference loops, whatever the graph's
/// types. If a custom operator refuses float64, those keep their own types, and the step and the
/// tolerance are at least 1/256 and 1e-3. An input within `step` of a kink will fail.
///
///     const GradientCheck check = check_gradients(graph, {x}, {"@inputs"});
///     if (!check) std::cerr << check.description;
TENON_DECL GradientCheck check_gradients(const Graph& graph, Span<Array> inputs,
                                         Span<std::string_view> names,
                                         const GradientCheckOptions& options = {});

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/train/check_gradients.ipp>
#endif
