// A linear classifier small enough to follow by hand, and one batch for it.
#pragma once

#include <tenon/train.hpp>

namespace classifier {

using namespace tenon;

inline Graph loss() {
  Graph graph;
  const Index batch = graph.symbol("batch");
  const Var x = graph.input("x", DType::f64, {batch, 2});
  const Var labels = graph.input("labels", DType::i64, {batch});
  const Var weight = graph.param("weight", Array::of<double>({2, 2}, {0.5, -0.25, 0.125, 1}));
  const Var bias = graph.param("bias", Array::of<double>({2}, {0, 0.5}));
  graph.output("loss", cross_entropy(linear(x, weight, bias), labels));
  return graph;
}

inline Vec<Array> batch() {
  return {Array::of<double>({3, 2}, {1, 2, -1, 0.5, 0, 3}), Array::of<Index>({3}, {0, 1, 1})};
}

} // namespace classifier
