// A CSR matrix that arrives with each call, times a vector and times a dense matrix, beside Eigen.
#include <random>

#include <benchmark/benchmark.h>

#include <tenon/runtime.hpp>

#if __has_include(<eigen3/Eigen/SparseCore>)
#include <eigen3/Eigen/SparseCore>
#define WITH_EIGEN
#endif

namespace {

using namespace tenon;

struct Problem {
  Index size;
  Index columns;
  bool is_transposed;
  SparseArray matrix;
  Array x;

  explicit Problem(const benchmark::State& state)
      : size(state.range(0)), columns(state.range(2)), is_transposed(state.range(3) != 0),
        x(DType::f32, {size, columns}) {
    std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp): the same matrix every time
    std::uniform_int_distribution<Index> place(0, size - 1);
    const Array values(DType::f32, {size * state.range(1)});
    Ints entry_rows;
    Ints entry_columns;
    for (float& value : values.values<float>()) {
      value = 0.5F;
      entry_rows.push_back(place(random));
      entry_columns.push_back(place(random));
    }
    matrix = SparseArray::from_coo({size, size}, entry_rows, entry_columns, values);
    for (float& value : x.values<float>()) value = 1;
  }
};

void by_tenon(benchmark::State& state) {
  const Problem problem(state);
  Graph graph;
  const Var a = sparse_input(graph, "a", DType::f32, problem.matrix.shape);
  const Var x = graph.input("x", DType::f32, problem.x.shape());
  graph.output("y", matmul(problem.is_transposed ? transpose(a) : a, x));
  const Session session(graph);
  const auto& [shape, values, columns, row_starts] = problem.matrix;
  const Vec<Array> inputs{values, columns, row_starts, problem.x};
  Vec<Array> outputs = session.run(inputs);
  for ([[maybe_unused]] const auto round : state) session.run_into(inputs, outputs);
}

void problems(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"size", "per_row", "columns", "transposed"})->Unit(benchmark::kMicrosecond);
  benchmark->ArgsProduct({{2000}, {100}, {1, 64}, {0, 1}});
  benchmark->ArgsProduct({{50000}, {8}, {1, 64}, {0, 1}});
}

BENCHMARK(by_tenon)->Apply(problems);

#ifdef WITH_EIGEN
template <class Dense> void multiply_by_eigen(benchmark::State& state, const Problem& problem) {
  const auto& [shape, values, columns, row_starts] = problem.matrix;
  const Eigen::Map<const Eigen::SparseMatrix<float, Eigen::RowMajor>> a(
      problem.size, problem.size, values.size(), row_starts.values<int>().data(),
      columns.values<int>().data(), values.values<float>().data());
  const Dense x = Dense::Ones(problem.size, problem.columns);
  Dense y = x;
  for ([[maybe_unused]] const auto round : state) {
    if (problem.is_transposed) y.noalias() = a.transpose() * x;
    else y.noalias() = a * x;
    benchmark::DoNotOptimize(y.data());
  }
}

void by_eigen(benchmark::State& state) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Problem problem(state);
  if (problem.columns == 1) multiply_by_eigen<Eigen::VectorXf>(state, problem);
  else multiply_by_eigen<Rows>(state, problem);
}

BENCHMARK(by_eigen)->Apply(problems);
#endif

} // namespace
