// A Fourier transform reads tables that the prologue writes. A short one is a matrix product.
#pragma once

#include <tenon/kernels/fft/spec.hpp>
#include <tenon/ops/fft.hpp>
#include <tenon/plan/lower/matmul.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct FftTablesStep {
  using Spec = FftSpec;
  static constexpr std::string_view name = "fft_tables";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct FftStep {
  using Spec = FftSpec;
  static constexpr std::string_view name = "fft";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// Transforms of one kind and length share their tables, however many rows they have.
constexpr Placed fft_tables(Planner& planner, const FftSpec& spec, IntSpan shape) {
  const Placed recipe = planner.table(
      {spec.length, spec.is_real ? 1 : 0, spec.is_inverse ? 1 : 0, size_of(spec.type)});
  Placed tables =
      planner.derived(recipe, kernel_id<FftTablesStep>, spec.type, shape, row_major(shape.size()));
  planner.emit<FftTablesStep>(spec, {}, {tables}, {.scratch_bytes = spec.scratch_bytes()});
  return tables;
}

constexpr void lower_fft(Planner& planner, NodeId id) {
  const Node& node = planner.graph[id];
  const Placed x = planner.dense(node.operands[0]);
  const Placed y = planner.allocate(id, row_major(node.rank()));
  const Index axis = x.rank() - (node.is(ops::rfft) ? 1 : 2);
  const bool is_inverse = node.is(ops::ifft) || node.is(ops::irfft);
  const FftSpec spec = tuned(FftSpec{.rows = product(node.shape.first(axis)),
                                     .length = is_inverse ? y.shape[axis] : x.shape[axis],
                                     .is_real = node.is(ops::rfft) || node.is(ops::irfft),
                                     .is_inverse = is_inverse},
                             node.dtype);
  if (spec.is_short())
    return emit_dense_product(planner, x,
                              fft_tables(planner, spec, {spec.in_size(), spec.out_size()}), y);
  planner.emit<FftStep>(spec, {x, fft_tables(planner, spec, {spec.table_size()})}, {y},
                        {spec.flops(), spec.scratch_bytes()});
}

inline constexpr Lowering fft_lowering{
    [](const Graph&, const Node& node) { return is_fourier(node); }, lower_fft};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
