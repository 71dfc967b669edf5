// Sparse products with their patterns compiled in.
#include <tenon/runtime.hpp>

#include "support.hpp"

using namespace support;

namespace {

/// Four fifths of the blocks are zero, and so is the whole of the first row of blocks.
SparseArray pruned(DType type, Index outputs, Index inputs, BlockShape block) {
  const Array dense = random_array(type, {outputs, inputs}, 3);
  for (Index i = 0; i < dense.size(); ++i) {
    const Index row = i / inputs / block.rows;
    if (row == 0 || (3 * row + i % inputs / block.columns) % 5 != 0) dense.set(i, 0);
  }
  return SparseArray::from_dense(dense, block);
}

} // namespace

TEST_CASE("sparse layers of any block, with one row or several") {
  unsigned seed = 0;
  for (const BlockShape block : {BlockShape{4, 1}, BlockShape{2, 3}, BlockShape{1, 1}})
    for (const Index rows : {1, 11}) {
      INFO(block.rows, " by ", block.columns, " blocks, ", rows, " rows");
      const DType type = ++seed % 3 == 0 ? DType::f64 : DType::f32;
      Graph g;
      const Var x = g.input("x", type, {block.rows == 2 ? rows : g.symbol("rows"), 21});
      const Var bias = g.param("bias", random_array(type, {14}, seed));
      const Var weight = sparse_param(g, "weight", pruned(type, 14, 21, block));
      g.output("y", relu(matmul(tanh(linear(x, weight, bias)), weight) + x));
      const Profile profile = check_session(jit_session(g), {random_array(type, {rows, 21}, seed)});
      CHECK(count_steps(profile, "sparse") == 0);
      CHECK(count_steps(profile, "jit", "sparse_matmul") >= 2);
    }
}

TEST_CASE("a pattern that is part of the graph, and one that arrives with each run") {
  const SparseArray matrix = pruned(DType::f32, 9, 12, {1, 1});
  const Array x = random_array(DType::f32, {12}, 1);
  Graph fixed;
  const Var pattern = block_sparse(fixed.input("values", DType::f32, matrix.values.shape()),
                                   detail::make_literal(fixed, matrix.columns),
                                   detail::make_literal(fixed, matrix.row_starts), {9, 12});
  fixed.output("y", matmul(pattern, fixed.input("x", DType::f32, {12})));
  check_generated(fixed, {matrix.values, x});

  Graph given;
  const Var a = sparse_input(given, "a", DType::f32, {9, 12});
  given.output("y", matmul(a, given.input("x", DType::f32, {12})));
  const Profile profile =
      check_session(jit_session(given), {matrix.values, matrix.columns, matrix.row_starts, x});
  CHECK(count_steps(profile, "jit", "sparse_matmul") == 0);
}

TEST_CASE("native loops compile their own sparse patterns in") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 24});
  const auto step = [](Var trip, Span<Var> state, Span<Var> given) {
    return Vec<Var>{trip < 9, tanh(matmul(state[0], given[0]))};
  };
  for (const unsigned seed : {1U, 2U}) {
    const Var weight = g.param(Text("w", Index{seed}), random_array(DType::f32, {24, 24}, seed));
    g.output(Text("y", Index{seed}), loop(g.scalar(DType::i64, 3), {x}, {weight}, step)[0]);
  }
  const Profile profile = check_generated(sparsify(g, {.prune = 0.8, .force = true}),
                                          {random_array(DType::f32, {1, 24}, 3)}, 1e-4);
  CHECK(count_steps(profile, "jit", "sparse_matmul") == 6);
}
