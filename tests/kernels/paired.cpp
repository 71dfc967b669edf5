// The paired product, against a loop in double.
#include <doctest/doctest.h>

#include <tenon/kernels/paired.hpp>

#include "strided.hpp"

using namespace strided;

namespace {

struct Product {
  Index m;
  Index n;
  Index k;
  std::vector<float> a = std::vector<float>(m * k);
  std::vector<float> b = std::vector<float>(k * n);
  std::vector<float> bias = std::vector<float>(n);
  std::vector<float> residual = std::vector<float>(m * n);

  void randomise(Random& random) {
    std::normal_distribution<float> normal;
    for (std::vector<float>* operand : {&a, &b, &bias, &residual})
      for (float& x : *operand) x = normal(random.engine);
  }

  std::vector<float> run(Epilogue epilogue) const {
    const PairedSpec spec = paired({.m = m,
                                    .n = n,
                                    .k = k,
                                    .a_row = k,
                                    .a_depth = 1,
                                    .b_depth = n,
                                    .b_column = 1,
                                    .out_row = n,
                                    .residual_row = n,
                                    .epilogue = epilogue});
    std::vector<float> packed(spec.packed_floats());
    pack_paired_weights(spec, b.data(), packed.data());
    std::vector<float> out = residual;
    multiply_paired<float>(spec, {a.data(), packed.data(), out.data(), bias.data(), out.data()},
                           activation_pass_of<float>(Given{spec}),
                           PretendWorkers(spec.scratch_bytes));
    return out;
  }

  /// The worst error, relative to `floor` plus the root of the sum of the terms' squares.
  double error(Epilogue epilogue, double floor) const {
    const std::vector<float> out = run(epilogue);
    double worst = 0;
    for (Index i = 0; i < m * n; ++i) {
      double sum = (epilogue.bias ? bias[i % n] : 0.0) + (epilogue.residual ? residual[i] : 0.0);
      double squares = 0;
      for (Index d = 0; d < k; ++d) {
        const double term = double{a[i / n * k + d]} * b[d * n + i % n];
        sum += term;
        squares += term * term;
      }
      if (epilogue.activation == Function::relu) sum = std::max(sum, 0.0);
      if (epilogue.activation == Function::tanh) sum = std::tanh(sum);
      const double error = std::abs(out[i] - sum) / (floor + std::sqrt(squares));
      worst = std::max(worst, std::isnan(error) ? 1e30 : error);
    }
    return worst;
  }
};

} // namespace

TEST_CASE("paired products of random shapes, with epilogues") {
  Random random(1);
  constexpr Function activations[] = {Function::none, Function::relu, Function::tanh};
  for (int round = 0; round < 40; ++round) {
    CAPTURE(round);
    Product product{random.between(1, round % 10 == 1 ? 900 : 70), random.between(1, 110),
                    random.between(1, round % 10 == 0 ? 1700 : 100)};
    product.randomise(random);
    CHECK(product.error({round % 2 == 0, round % 4 < 2, activations[round % 3]}, 1) < 1e-5);
  }
}

TEST_CASE("paired products stay accurate when rows, columns and features differ in size") {
  Random random(2);
  Product product{40, 60, 700};
  product.randomise(random);
  const auto power = [&] { return std::pow(10.0F, static_cast<float>(random.between(-6, 6))); };
  for (Index d = 0; d < product.k; ++d) {
    const float size = power();
    for (Index i = 0; i < product.m; ++i)
      product.a[i * product.k + d] = std::abs(product.a[i * product.k + d]) * size;
    for (Index j = 0; j < product.n; ++j) product.b[d * product.n + j] /= size;
  }
  for (Index i = 0; i < product.m; ++i) {
    const float size = power();
    for (Index d = 0; d < product.k; ++d) {
      product.a[i * product.k + d] *= size;
      product.b[d * product.n + i] *= size;
    }
  }
  product.a[0] *= 1e4F;
  product.a[1] *= 1e4F;
  CHECK(product.error({}, 0) < 2e-4);
}

TEST_CASE("a huge feature with tiny weights does not spoil a paired product") {
  Random random(4);
  Product product{40, 96, 300};
  product.randomise(random);
  for (Index i = 0; i < product.m; ++i) product.a[i * product.k] *= 1e6F;
  for (Index j = 0; j < product.n; ++j) product.b[j] *= 1e-6F;
  for (Index d = 1; d < product.k; ++d) product.b[d * product.n] *= 1e-6F;
  CHECK(product.error({}, 1) < 1e-5);
}

TEST_CASE("in a paired product zeros stay exact and a NaN keeps to its row") {
  Random random(3);
  Product product{40, 50, 50};
  product.randomise(random);
  std::fill_n(product.a.begin(), product.k, 0.0F);
  product.a.back() = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> out = product.run({.bias = true});
  CHECK(std::equal(product.bias.begin(), product.bias.end(), out.begin()));
  CHECK(std::isnan(out.back()));
}
