#include <tenon/kernels/gemm/gemm.hpp>

#include "product_support.hpp"

using namespace product_support;
using namespace tenon::detail;
using tenon::dtype_of;

namespace {

constexpr Index span_of(Index rows, Index row_stride, Index columns, Index column_stride) {
  return rows * columns == 0 ? 0 : (rows - 1) * row_stride + (columns - 1) * column_stride + 1;
}

template <class T> struct Problem {
  GemmSpec spec; ///< as described, with at most the last two batch axes
  std::vector<T> a, b, bias, residual, out;

  Problem(const GemmSpec& described, Dice& dice) : spec(described) {
    const auto sized = [&](Index matrix, Index GemmBatchAxis::* stride) {
      for (const GemmBatchAxis& axis : spec.batch) matrix += (axis.extent - 1) * axis.*stride;
      return dice.values<T>(matrix);
    };
    a = sized(span_of(spec.m, spec.a_row, spec.k, spec.a_depth), &GemmBatchAxis::a);
    b = sized(span_of(spec.k, spec.b_depth, spec.n, spec.b_column), &GemmBatchAxis::b);
    out = sized(spec.m * spec.out_row + 1, &GemmBatchAxis::out);
    residual = sized(span_of(spec.m, spec.residual_row, spec.n, 1), &GemmBatchAxis::residual);
    bias = dice.values<T>(spec.n);
  }

  void fill_expected(const ProductOperands<T>& at) const {
    for (Index i = 0; i < spec.m; ++i) {
      for (Index j = 0; j < spec.n; ++j) {
        double sum = spec.epilogue.bias ? at.bias[j] : 0;
        if (spec.epilogue.residual) sum += at.residual[i * spec.residual_row + j];
        for (Index p = 0; p < spec.k; ++p)
          sum += double{at.a[i * spec.a_row + p * spec.a_depth]} *
                 at.b[p * spec.b_depth + j * spec.b_column];
        at.out[i * spec.out_row + j] = static_cast<T>(activated(spec.epilogue, sum));
      }
    }
  }

  /// The whole output buffer, so that the gaps between rows are seen to stay as they were.
  std::vector<T> expected() const {
    std::vector<T> result = out;
    const GemmBatchAxis& outer = spec.batch[2];
    const GemmBatchAxis& inner = spec.batch[3];
    for (Index i = 0; i < outer.extent; ++i)
      for (Index j = 0; j < inner.extent; ++j)
        fill_expected({a.data() + i * outer.a + j * inner.a, b.data() + i * outer.b + j * inner.b,
                       result.data() + i * outer.out + j * inner.out, bias.data(),
                       residual.data() + i * outer.residual + j * inner.residual});
    return result;
  }

  template <class Holder> void check(Holder holder, Index threads, bool adds_to_out = false) {
    const GemmSpec& chosen = holder.value;
    if (adds_to_out) residual = out;
    const std::vector<T> wanted = expected();
    if (chosen.b_packed) {
      std::vector<T> packed(static_cast<std::size_t>(chosen.packed_size()));
      pack_gemm_weights(chosen, b.data(), packed.data());
      b = packed;
    }
    PretendWorkers pretend(threads, chosen.scratch_bytes);
    gemm<T>(holder,
            {a.data(), b.data(), out.data(), bias.data(), (adds_to_out ? out : residual).data()},
            pretend.workers());
    INFO(spec.m, "x", spec.k, " times ", spec.k, "x", spec.n, " on ", threads, " threads");
    CHECK(count_wrong(out, wanted, 16 + static_cast<double>(spec.k)) == 0);
    CHECK(pretend.stayed_in_scratch());
  }
};

/// Row-major, column-major, spread out or broadcast, with or without gaps.
void choose_strides(Dice& dice, Index rows, Index columns, Index& row_stride,
                    Index& column_stride) {
  const Index gap = dice.pick<Index>({0, 0, 3, 100});
  const Index kind = dice.between(0, 9);
  row_stride = kind < 4 ? columns + gap : kind < 8 ? 1 : kind == 8 ? 2 * columns : 0;
  column_stride = kind < 4 ? 1 : kind < 8 ? rows + gap : 2;
}

GemmSpec random_spec(Dice& dice, Index m, Index n, Index k) {
  GemmSpec spec{.m = m, .n = n, .k = k, .b_packed = dice.one_in(3), .epilogue = dice.epilogue()};
  choose_strides(dice, m, k, spec.a_row, spec.a_depth);
  choose_strides(dice, k, n, spec.b_depth, spec.b_column);
  spec.out_row = n + dice.pick<Index>({0, 0, 5});
  spec.residual_row = dice.pick<Index>({n, n + 2, 0});
  return spec;
}

void add_batches(Dice& dice, GemmSpec& spec) {
  const Index b_stride = spec.b_packed ? 0 : 7;
  spec.batch[3] = {dice.between(1, 3), dice.pick<Index>({0, 5}), b_stride, spec.m * spec.out_row,
                   3};
  spec.batch[2] = {dice.between(1, 3), 11, dice.one_in(2) ? 0 : 2 * b_stride,
                   spec.batch[3].extent * spec.batch[3].out, 0};
}

template <class T> void check_given(const GemmSpec& spec, Dice& dice, bool adds_to_out = false) {
  const GemmSpec chosen = tuned(spec, dtype_of<T>);
  Problem<T>(spec, dice).check(Given{chosen}, dice.between(1, 4), adds_to_out);
}

template <class T, GemmSpec Described> struct Fixed {
  static constexpr GemmSpec value = tuned(Described, dtype_of<T>);
};

template <class T, GemmSpec Described> void check_fixed() {
  Dice dice(4);
  Problem<T>(Described, dice).check(Fixed<T, Described>{}, 1);
}

} // namespace

TEST_CASE_TEMPLATE("gemm matches plain loops for any strides and batches", T, float, double) {
  Dice dice(1);
  const auto extent = [&] { return dice.between(0, dice.pick<Index>({1, 4, 20, 90})); };
  for (int trial = 0; trial < 1500; ++trial) {
    const Index m = extent();
    const Index n = extent();
    GemmSpec spec = random_spec(dice, m, n, extent());
    if (dice.one_in(3)) add_batches(dice, spec);
    check_given<T>(spec, dice);
  }
}

TEST_CASE_TEMPLATE("gemm is right across cache blocks, also adding to its output", T, float,
                   double) {
  Dice dice(2);
  const Index shapes[][3] = {{300, 70, 90}, {20, 40, 1700}, {15, 530, 400},
                             {1, 333, 900}, {600, 1, 300},  {70, 130, 800}};
  for (int trial = 0; trial < 60; ++trial) {
    const auto [m, n, k] = shapes[trial % 6];
    GemmSpec spec = random_spec(dice, m, n, k);
    spec.residual_row = spec.out_row;
    check_given<T>(spec, dice, dice.one_in(2));
  }
}

TEST_CASE("gemm with a fixed spec") {
  constexpr Epilogue all{true, true, Function::tanh};
  constexpr Epilogue clip{true, false, Function::clip, -0.5, 0.25};
  check_fixed<float, GemmSpec{1, 37, 18, 18, 1, 37, 1, 37, 37, true, all}>();
  check_fixed<float, GemmSpec{13, 21, 5, 1, 13, 21, 1, 23, 0, false, all}>();
  check_fixed<double,
              GemmSpec{4, 5, 3, 3, 1, 1, 3, 5, 0, false, clip, {{}, {}, {}, {2, 12, 0, 20}}}>();
  check_fixed<float, GemmSpec{9, 1, 6, 1, 9, 1, 1, 1}>();
  check_fixed<float, GemmSpec{9, 1, 40, 40, 1, 1, 1, 1}>();
  check_fixed<float, GemmSpec{2, 3, 0, 0, 1, 3, 1, 3, 0, false, clip}>();
  check_fixed<float, GemmSpec{60, 100, 70, 70, 1, 100, 1, 100, 100, true, all}>();
}

TEST_CASE("a clamp keeps NaN") {
  const GemmSpec spec =
      tuned({1, 2, 1, 1, 1, 2, 1, 2, 0, false, {.activation = Function::relu}}, dtype_of<float>);
  const float a[] = {1};
  const float b[] = {std::nanf(""), -1};
  float out[2] = {};
  PretendWorkers pretend(1, spec.scratch_bytes);
  gemm<float>(Given{spec}, {a, b, out}, pretend.workers());
  CHECK(std::isnan(out[0]));
  CHECK(out[1] == 0);
}
