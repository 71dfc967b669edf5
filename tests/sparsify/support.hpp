// Seeded sparse weights, and comparison of a sparse graph's kernels with the dense reference loops.
#pragma once

#include <algorithm>
#include <string>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <support/dice.hpp>
#include <tenon/runtime.hpp>

namespace sparse_support {

using namespace tenon;

class Dice : public support::Dice {
public:
  using support::Dice::Dice;

  BlockShape block() {
    return pick<BlockShape>({{1, 1}, {4, 1}, {4, 1}, {2, 2}, {2, 1}, {1, 4}, {3, 2}, {8, 4}});
  }

  Array dense(DType dtype, IntSpan shape) {
    return support::random_array(dtype, shape, static_cast<unsigned>(engine()));
  }

  /// About `percent` of the elements are not zero, and some outputs have none.
  Array thin(DType dtype, IntSpan shape, Index percent) {
    Array weight = dense(dtype, shape);
    const Index row = weight.size() / shape[0];
    for (Index output = 0; output < shape[0]; ++output) {
      const bool is_empty = one_in(6);
      for (Index i = 0; i < row; ++i)
        if (is_empty || between(1, 100) > percent) weight.set(output * row + i, 0);
    }
    return weight;
  }
  Array thin(DType dtype, IntSpan shape) { return thin(dtype, shape, pick({0, 5, 20, 60, 100})); }
};

inline Vec<Array> inputs_for(const Graph& graph) {
  Dice dice(1);
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back(dice.dense(graph[id].dtype, graph[id].shape));
  return inputs;
}

inline Index count_steps(const Profile& profile, std::string_view kernel) {
  return std::ranges::count(profile, kernel, &ProfileEvent::kernel);
}

/// Returns the steps that `sparse` took.
inline Profile check_equals_dense(const Graph& sparse, const Graph& dense, int threads = 1) {
  INFO(std::string(to_text(sparse).view()));
  const Vec<Array> inputs = inputs_for(dense);
  const Vec<Array> expected = evaluate(dense, inputs);
  Profile profile;
  const Vec<Array> actual = Session(sparse, {.threads = threads}).run(inputs, {}, &profile);
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < expected.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view(), 2e-5);
  return profile;
}

inline Graph forced(const Graph& graph, BlockShape block) {
  return sparsify(graph, {.block = block, .force = true});
}

} // namespace sparse_support
