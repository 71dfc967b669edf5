// How far apart two models are, layer by layer, on the same inputs.
#pragma once

#include <string>
#include <vector>

#include <tenon/exec/session/session.hpp>
#include <tenon/quantize/samples.hpp>

namespace tenon::inline TENON_ABI {

struct Comparison {
  /// Of one value, over all the samples. Both errors are infinite if the shapes differ, or if the
  /// two have NaN or infinity in different places.
  struct Difference {
    std::string name;
    double relative_error = 0; ///< the norm of the difference over the norm of the first model's
    double largest_error = 0;  ///< of any element
  };

  std::vector<Difference> layers; ///< in the first model's order
  std::vector<Difference> outputs;
};

/// Runs both graphs on each sample, whose inputs are in `first`'s order. Inputs and outputs are
/// paired by name where the names agree, and otherwise by position. A layer is a product, a
/// convolution, a recurrent layer or a look-up in a table; it is listed if both graphs have a
/// floating-point value of its name and shape. Its error includes that of the layers before it.
///
///     const Comparison apart = compare(original, pruned, {Sample{{image}}});
///     std::cout << apart.outputs[0].relative_error << '\n';
TENON_DECL Comparison compare(const Graph& first, const Graph& second, Span<Sample> samples,
                              const SessionOptions& options = {});

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/quantize/compare.ipp>
#endif
