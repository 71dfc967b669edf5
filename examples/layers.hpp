// A layer is a plain function. These name their weights as PyTorch does.
#pragma once

#include <tenon/tenon.hpp>

namespace example {

using tenon::Index;
using tenon::Text;

/// A square convolution without bias, then batch normalisation.
template <Index Outputs, int Window, int Stride = 1, int Groups = 1>
constexpr auto conv_norm(auto x, const Text& conv_name, const Text& norm_name) {
  tenon::Graph& g = x.graph();
  const auto weight =
      tenon::param<float, Outputs, x.extent(1) / Groups, Window, Window>(g, conv_name + ".weight");
  const auto y = conv<{.stride = Stride, .pad = Window / 2, .groups = Groups}>(x, weight);
  const auto vector = [&](const char* field) {
    return tenon::param<float, Outputs>(g, norm_name + field);
  };
  return batch_norm(y, vector(".weight"), vector(".bias"), vector(".running_mean"),
                    vector(".running_var"));
}

template <Index Outputs> constexpr auto dense(auto x, const Text& name) {
  const auto weight = tenon::param<float, Outputs, x.extent(-1)>(x.graph(), name + ".weight");
  return linear(x, weight, tenon::param<float, Outputs>(x.graph(), name + ".bias"));
}

} // namespace example
