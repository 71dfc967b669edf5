// Built as C++23, with -ffast-math and without exceptions or RTTI. The expected values are from
// tables of the functions; 17 elements fill whole vectors and leave a tail.
#include <cstdio>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto net = graph([](Graph& g) {
  const auto x = input<float, 17>(g, "x");
  return std::tuple(exp(x * -0.5F), tanh(x * 0.65F), sigmoid(x), log(x * 3), gelu(x), softmax(x));
});

bool all_equal(const char* name, const Tensor<float, 17>& values, double expected) {
  for (const float value : values) {
    if (value > expected - 1e-6 && value < expected + 1e-6) continue;
    std::printf("%s gives %.8f, not %.8f\n", name, value, expected);
    return false;
  }
  return true;
}

} // namespace

int main() {
  const volatile float one = 1; // so that the compiler cannot work the results out
  Tensor<float, 17> x;
  x = float{one};
  const auto [exps, tanhs, sigmoids, logs, gelus, shares] = Model<net>()(x);
  const bool is_right =
      all_equal("exp", exps, 0.60653066) && all_equal("tanh", tanhs, 0.57166997) &&
      all_equal("sigmoid", sigmoids, 0.73105858) && all_equal("log", logs, 1.09861229) &&
      all_equal("gelu", gelus, 0.84134475) && all_equal("softmax", shares, 1.0 / 17) &&
      all_equal("eager exp", exp(x * -0.5F), 0.60653066);
  return is_right ? 0 : 1;
}
