// What there is code for, and where it is faster than the kernels.
//
// The thresholds here are estimates. bench/jit.cpp times generated code beside the kernels.
#pragma once

#include <algorithm>

#include <tenon/jit/llvm/processor.hpp>
#include <tenon/jit/nest.hpp>
#include <tenon/jit/sparse_pattern.hpp>
#include <tenon/kernels/gemm/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

inline bool has_code(const Nest& nest, const Processor& processor) {
  // Only the kernel mends a product of floats whose lanes leave the range of double.
  if (nest.reduction == Reduction::prod && is_floating(nest.streams[0].type)) return false;
  return std::ranges::none_of(nest.terms,
                              [&](const Term& term) {
                                return (term.type == DType::f16 && !processor.converts_float16()) ||
                                       (term.function == Function::pow && !is_floating(term.type));
                              }) &&
         (nest.streams[0].type != DType::f16 || processor.converts_float16());
}

/// Vector multiply-adds. Past this the kernels' set-up does not show, and they can use threads.
inline constexpr Index small_product_steps = 16384;

/// `has_fixed_weights` says that the depth and the columns are the same in every plan.
inline bool has_code(const GemmSpec& spec, bool has_fixed_weights) {
  const bool reads_rows = spec.b_packed || spec.b_column == 1 || spec.n == 1;
  const bool is_covered =
      spec.method == GemmMethod::dots || (spec.method == GemmMethod::tiles && reads_rows);
  return is_covered && has_fixed_weights && spec.steps() > 0 && spec.steps() <= small_product_steps;
}

/// Whether so few instructions compute an element that a scalar loop, or one thread, keeps up with
/// memory.
inline bool is_light(const Nest& nest) {
  using enum Function;
  constexpr Index most_operations = 6;
  return nest.operations() <= most_operations &&
         std::ranges::none_of(nest.terms, [](const Term& term) {
           return is_between(term.function, sqrt, erf) ||
                  is_between(term.function, sigmoid, gelu_tanh) ||
                  is_between(term.function, mod, atan2);
         });
}

/// A shorter row is mostly the start and the end of its loop; this fills the widest vector.
inline constexpr Index least_nest_row = 16;

/// The kernels stage short and strided rows through dense tiles, and block reductions down columns.
inline bool has_long_dense_rows(const Nest& nest) {
  constexpr Index least_reduced_row = 4 * least_nest_row; // repays folding the lanes at its end
  constexpr Index least_shared_outputs = 16;              // enough to share among threads
  const Index last = nest.extents.size() - 1;
  for (const Stream& stream : nest.streams)
    if (stream.strides[last] != 0 && stream.strides[last] != 1) return false;
  if (!nest.reduction) return nest.extents[last] >= least_nest_row;
  Index outputs = 1;
  for (Index axis = 0; axis < last; ++axis)
    outputs *= nest.is_reduced(axis) ? 1 : nest.extents[axis];
  const bool can_be_shared = outputs == 1 || outputs >= least_shared_outputs;
  return nest.is_reduced(last) && nest.extents[last] >= least_reduced_row && can_be_shared;
}

/// A small nest saves a kernel's set-up, and a large one the passes of the map's interpreter, or
/// the loop over each element's tuple of indices.
inline bool pays(const Nest& nest) {
  constexpr Index small = 256; // elements, whose work takes about as long as the set-up
  if (nest.elements() <= small) return true;
  if (nest.has_indices()) return nest.is_scalar() && nest.extents.back() >= least_nest_row;
  return has_long_dense_rows(nest) && nest.operations() + (nest.reduction ? 1 : 0) >= 2;
}

/// Joining saves writing and reading the values between a gather and a scatter.
inline bool pays_joined(const Nest& nest) {
  const bool is_serial = nest.is_scalar() || nest.scatters();
  return nest.has_indices() && (!is_serial || is_light(nest)) &&
         (nest.is_scalar() || has_long_dense_rows(nest));
}

/// With more rows the kernel's taller tiles win.
inline bool pays(const GemmSpec& spec) {
  constexpr Index most_steps = 2048; // up to which the set-up that is saved makes up for them
  return spec.m == 1 || spec.steps() <= most_steps;
}

/// With more pixels the kernel reads each index once for several vectors.
inline bool pays(const SparsePattern& pattern) { return pattern.pixels == 1; }

/// A rough time, enough to tell which steps are too short to matter.
inline Index nanoseconds_of(const Step& step) {
  constexpr Index set_up = 30;
  constexpr Index flops_a_nanosecond = 50; // half of one core's peak with AVX2 at 3 GHz
  constexpr Index bytes_a_nanosecond = 20; // about what one core streams from beyond L2
  return set_up + step.flops / flops_a_nanosecond + step.bytes / bytes_a_nanosecond;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
