// Eager expressions beside Eigen's and xtensor's, on square matrices of floats of fixed sizes.
#define XTENSOR_USE_XSIMD

#include <cstdio>
#include <functional>

#include <Eigen/Core>
#include <xtensor/xfixed.hpp>
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xtensor.hpp>

#include <tenon/tenon.hpp>

#include "turns.hpp"

namespace {

using namespace turns;

/// Each library holds small matrices in the object, and large ones on the heap.
constexpr Index largest_fixed = 64;

template <class Matrix> struct Operands {
  Matrix a;
  Matrix b;
  Matrix out;

  Operands(const Matrix& blank, Index count) : a(blank), b(blank), out(blank) {
    for (Index i = 0; i < count; ++i) {
      a.data()[i] = static_cast<float>(i * 37 % 101) / 101 - 0.5F;
      b.data()[i] = static_cast<float>(i * 53 % 103) / 103 - 0.5F;
    }
  }
};

template <Index Rows, Index Columns> auto eigen_zeros() {
  constexpr int order = Columns == 1 ? Eigen::ColMajor : Eigen::RowMajor;
  constexpr int rows = Rows <= largest_fixed ? Rows : Eigen::Dynamic;
  constexpr int columns = Columns <= largest_fixed ? Columns : Eigen::Dynamic;
  return Eigen::Matrix<float, rows, columns, order>::Zero(Rows, Columns).eval();
}

template <std::size_t... Extents> auto xtensor_zeros() {
  using Result = std::conditional_t<((Extents <= largest_fixed) && ...),
                                    xt::xtensor_fixed<float, xt::xshape<Extents...>>,
                                    xt::xtensor<float, sizeof...(Extents)>>;
  return Result(xt::zeros<float>({Extents...}));
}

template <Index Side> void compare_all() {
  Operands t(tenon::Tensor<float, Side, Side>(), Side * Side);
  Operands e(eigen_zeros<Side, Side>(), Side * Side);
  Operands x(xtensor_zeros<Side, Side>(), Side * Side);
  tenon::Tensor<float, Side> t_line;
  auto e_line = eigen_zeros<Side, 1>();
  auto x_line = xtensor_zeros<Side>();
  tenon::Tensor<float> t_sum;
  float sum = 0;
  escape(t, e, x, t_line, e_line, x_line, t_sum, sum);

  compare(
      "chain", Side, [&]() TENON_INLINE_LAMBDA { t.out = relu(t.a * t.b + t.a) * 0.5F; },
      [&]() TENON_INLINE_LAMBDA {
        e.out.array() = (e.a.array() * e.b.array() + e.a.array()).max(0.0F) * 0.5F;
      },
      [&]()
          TENON_INLINE_LAMBDA { xt::noalias(x.out) = xt::maximum(x.a * x.b + x.a, 0.0F) * 0.5F; });
  compare(
      "exp", Side, [&]() TENON_INLINE_LAMBDA { t.out = exp(t.a) * t.b; },
      [&]() TENON_INLINE_LAMBDA { e.out.array() = e.a.array().exp() * e.b.array(); },
      [&]() TENON_INLINE_LAMBDA { xt::noalias(x.out) = xt::exp(x.a) * x.b; });
  compare(
      "sum", Side, [&]() TENON_INLINE_LAMBDA { t_sum = tenon::sum(t.a * t.b); },
      [&]() TENON_INLINE_LAMBDA { sum = e.a.cwiseProduct(e.b).sum(); },
      [&]() TENON_INLINE_LAMBDA { sum = xt::sum(x.a * x.b)(); });
  compare(
      "row sums", Side, [&]() TENON_INLINE_LAMBDA { t_line = tenon::sum<1>(t.a); },
      [&]() TENON_INLINE_LAMBDA { e_line = e.a.rowwise().sum(); },
      [&]() TENON_INLINE_LAMBDA {
        xt::noalias(x_line) = xt::sum(x.a, {1}, xt::evaluation_strategy::immediate);
      });
  compare(
      "column sums", Side, [&]() TENON_INLINE_LAMBDA { t_line = tenon::sum<0>(t.a); },
      [&]() TENON_INLINE_LAMBDA { e_line = e.a.colwise().sum(); },
      [&]() TENON_INLINE_LAMBDA {
        xt::noalias(x_line) = xt::sum(x.a, {0}, xt::evaluation_strategy::immediate);
      });
  compare(
      "transpose", Side, [&]() TENON_INLINE_LAMBDA { t.out = transpose(t.a); },
      [&]() TENON_INLINE_LAMBDA { e.out = e.a.transpose(); },
      [&]() TENON_INLINE_LAMBDA { xt::noalias(x.out) = xt::transpose(x.a); });
  // xtensor leaves products to a BLAS.
  compare(
      "product", Side, [&]() TENON_INLINE_LAMBDA { t.out = matmul(t.a, t.b); },
      [&]() TENON_INLINE_LAMBDA { e.out.noalias() = e.a * e.b; });
}

template <Index Outputs, Index Inputs> struct EigenLayer {
  Eigen::Matrix<float, Outputs, Inputs> weight = decltype(weight)::Constant(0.1F);
  Eigen::Vector<float, Outputs> bias = decltype(bias)::Constant(0.1F);

  Eigen::Vector<float, Outputs> operator()(const Eigen::Vector<float, Inputs>& x) const {
    return weight.lazyProduct(x) + bias;
  }
};

template <Index Outputs> constexpr auto dense(auto x, const tenon::Text& name) {
  return linear(x, tenon::param<float, Outputs, x.extent(-1)>(x.graph(), name + ".weight"),
                tenon::param<float, Outputs>(x.graph(), name + ".bias"));
}

constexpr auto mlp_tiny = tenon::graph([](tenon::Graph& g) {
  const auto x = tenon::input<float, 1, 16>(g, "x");
  return dense<4>(tanh(dense<32>(tanh(dense<32>(x, "0")), "1")), "2");
});

void compare_mlp_tiny() {
  const tenon::Graph graph = mlp_tiny;
  tenon::Weights weights;
  for (const tenon::NodeId id : graph.params()) {
    tenon::Array weight(tenon::DType::f32, graph[id].shape);
    for (Index i = 0; i < weight.size(); ++i) weight.set(i, 0.1F);
    weights.emplace(graph[id].name, weight);
  }
  tenon::Model<mlp_tiny> model(weights);
  tenon::Tensor<float, 1, 16> t_in;
  tenon::Tensor<float, 1, 4> t_out;
  const std::tuple<EigenLayer<32, 16>, EigenLayer<32, 32>, EigenLayer<4, 32>> layers;
  Eigen::Vector<float, 16> e_in = Eigen::Vector<float, 16>::Zero();
  Eigen::Vector<float, 4> e_out;
  escape(t_in, t_out, layers, e_in, e_out);
  compare(
      "mlp_tiny", 32, [&]() TENON_INLINE_LAMBDA { model(t_in, t_out); },
      [&]() TENON_INLINE_LAMBDA {
        const auto& [first, second, third] = layers;
        e_out = third(second(first(e_in).array().tanh()).array().tanh());
      });
}

} // namespace

int main() {
  std::printf("%-12s %5s %12s %9s %9s\n", "expression", "side", "tenon us", "Eigen", "xtensor");
  compare_all<4>();
  compare_all<16>();
  compare_all<64>();
  compare_all<256>();
  compare_all<1024>();
  compare_mlp_tiny();
}
