// What steers the planner.
#pragma once

#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ISA {

/// The choices that a user has over kernels.
struct KernelOptions {
  /// Allows Winograd's ways to multiply less. They round a little differently and turn infinities
  /// into NaN, and a convolution's weights become up to four times as large.
  bool winograd = true;
};

namespace detail {

struct PlanOptions {
  KernelOptions kernels = {};
  /// Off for eager expressions, which have no load time.
  bool has_prologue = true;
  /// For each input and each output; where empty, all are dense.
  Vec<Ints> input_strides = {};
  Vec<Ints> output_strides = {};
};

} // namespace detail
} // namespace tenon::inline TENON_ISA
