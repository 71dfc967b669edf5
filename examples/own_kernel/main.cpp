// A fused bias and GELU, from two plain functions to an operator that a model trains through. It
// writes bias_gelu.svg and bias_gelu.json in the folder that it runs in.
#include <cmath>
#include <iostream>
#include <numbers>

#include <xsimd/xsimd.hpp>

#include <tenon/train.hpp>
#include <tenon/workbench.hpp>

namespace {

using namespace tenon;

constexpr float root_half = std::numbers::sqrt2_v<float> / 2;

// 1. The kernels, which know nothing of Tenon.

void plain(const float* x, const float* bias, float* y, Index rows, Index columns) {
  for (Index i = 0; i < rows * columns; ++i) {
    const float z = x[i] + bias[i % columns];
    y[i] = z * (1 + std::erf(z * root_half)) / 2;
  }
}

/// Without `DoesTail` it forgets the columns after the last whole vector.
template <bool DoesTail>
void vectorised(const float* x, const float* bias, float* y, Index rows, Index columns) {
  using Batch = xsimd::batch<float>;
  constexpr Index lanes = Batch::size;
  const Index whole = columns / lanes * lanes;
  for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
    for (Index i = 0; i < whole; i += lanes) {
      const Batch z = Batch::load_unaligned(x + i) + Batch::load_unaligned(bias + i);
      (z * (xsimd::erf(z * root_half) + 1) * 0.5F).store_unaligned(y + i);
    }
    if (DoesTail) plain(x + whole, bias + whole, y + whole, 1, columns - whole);
  }
}

// 2. What makes one of them an operator.

void infer(Inference& in) {
  const bool fits = in[0].dtype == DType::f32 && in[1].dtype == DType::f32 && in[0].rank() == 2 &&
                    in[1].shape == in[0].shape.from(1);
  if (in.require(fits, "needs a float32 matrix, and a bias for each column"))
    in.result(DType::f32, in[0].shape);
}

template <auto Kernel> void call_kernel(const Call& call) {
  const auto* const x = call.operand<float>(0);
  const auto* const bias = call.operand<float>(1);
  auto* const y = call.result<float>();
  const Index columns = call.operands[0].shape[1];
  call.in_parallel(call.operands[0].shape[0], [&](Index first, Index last) {
    Kernel(x + first * columns, bias, y + first * columns, last - first, columns);
  });
}

void derivative(Backward& step) {
  const Var z = step.operand(0) + step.operand(1);
  const Var density = exp(z * z * -0.5) * (std::numbers::inv_sqrtpi * root_half);
  const Var by_z = step.gradient() * ((erf(z * root_half) + 1) * 0.5 + z * density);
  if (step.wants(0)) step.give(0, by_z);
  if (step.wants(1)) step.give(1, sum(by_z, {0}));
}

/// As many as Tenon counts for an addition and a GELU, so that the rates can be compared.
constexpr Index flops(Span<IntSpan> shapes) { return 40 * shapes[0][0] * shapes[0][1]; }

template <auto Kernel> constexpr Op bias_gelu(std::string_view name) {
  return {.name = name,
          .min_operands = 2,
          .infer = infer,
          .reference = call_kernel<Kernel>,
          .derivative = derivative,
          .flops = flops};
}

constexpr Op plain_op = bias_gelu<plain>("plain");
constexpr Op hasty_op = bias_gelu<vectorised<false>>("hasty");
constexpr Op vectorised_op = bias_gelu<vectorised<true>>("vectorised");

} // namespace

int main() {
  // 3. Check them, time them and plot them. `hasty` is right on these shapes, but not next to them.
  const KernelReport report = compare_kernels([](Span<Var> x) { return gelu(x[0] + x[1]); },
                                              {&plain_op, &hasty_op, &vectorised_op},
                                              {{{4, 64}, {64}}, {{64, 768}, {768}}});
  std::cout << report.text();
  report.save_roofline("bias_gelu.svg");
  report.save_json("bias_gelu.json");

  // 4. Put one in a model, where it has the session's threads and its name in the profile.
  Graph g;
  const Var x = g.input("x", DType::f32, {8, 20});
  const Var weight = g.param("weight", init::normal({20, 30}, 0.3, 1));
  const Var bias = g.param("bias", init::normal({30}, 1, 2));
  g.output("y", g.add(vectorised_op, {matmul(x, weight), bias}));
  const Array samples = init::normal({8, 20}, 1, 3);
  Profile profile;
  Session(g, {.threads = 2}).run({samples}, {}, &profile);
  std::cout << "the model runs";
  for (const ProfileEvent& step : profile) std::cout << ' ' << step.kernel;

  // 5. Differentiate through it, and hold the gradients against finite differences.
  const Vec<Array> results = Session(grad(g, {"bias"})).run({samples});
  std::cout << "\nthe first bias has the gradient " << results[1].get<float>(0) << '\n';
  const GradientCheck check = check_gradients(g, {samples}, {"@inputs", "@params"});
  std::cout << "the gradients are " << (check ? "right" : "wrong") << ": " << check.description
            << '\n';
  return check ? 0 : 1;
}
