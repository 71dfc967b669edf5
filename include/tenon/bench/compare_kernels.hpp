// Checks custom operators against a baseline, and times those that are right beside it.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include <tenon/bench/event_counters.hpp>
#include <tenon/bench/ratio.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI {

/// For `compare_kernels`: `{.seconds = 1, .cold = true}`.
struct WorkbenchOptions {
  double seconds = 0.3; ///< for each case
  int threads = 1;
  bool cold = false; ///< empties the caches before each call
  /// Of an element's error, as a fraction of the baseline's largest. Integers must be equal.
  double tolerance = 1e-5;
  /// Real operands lie between this and its negative, and integers wider than a byte up to it.
  double magnitude = 4;
  std::vector<DType> types = {}; ///< of the first operands; the rest are float32
};

/// What `compare_kernels` found.
struct KernelReport {
  struct Row {
    std::string kernel;               ///< the operator's name, or `baseline`
    std::string shapes;               ///< of the operands
    std::string fault = {};           ///< what was wrong. A wrong kernel has no times.
    std::vector<double> samples = {}; ///< the seconds of a call in each round
    double seconds = 0;               ///< their median
    TimeRatio ratio = {};             ///< over the baseline's time
    Index flops = 0;
    Index bytes = 0;
    std::vector<EventCount> events = {}; ///< none where the machine does not count them
  };

  std::vector<Row> rows; ///< for each case, the baseline and then each kernel
  int threads = 1;

  bool all_are_right() const {
    return std::ranges::all_of(rows, [](const Row& row) { return row.fault.empty(); });
  }
  /// A table for people.
  TENON_DECL std::string text() const;
  /// As Google Benchmark's JSON, with each round as a repetition.
  TENON_DECL void save_json(const std::string& path) const;
  /// As an SVG plot under this processor's rooflines.
  TENON_DECL void save_roofline(const std::string& path) const;
};

/// The shape of each operand.
using KernelCase = std::vector<Ints>;

/// Runs each of `kernels` on each case's seeded operands, and on sizes next to those, which leave
/// other tails. One that differs from `baseline`, writes outside its result or changes an operand
/// is wrong. The others take turns with the baseline, which runs in a `Session`.
///
///     const auto baseline = [](Span<Var> x) { return gelu(x[0] + x[1]); };
///     std::cout << compare_kernels(baseline, {&fused}, {{{128, 768}, {768}}}).text();
TENON_DECL KernelReport compare_kernels(const std::function<Var(Span<Var>)>& baseline,
                                        const std::vector<const Op*>& kernels,
                                        const std::vector<KernelCase>& cases,
                                        const WorkbenchOptions& options = {});

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/bench/compare_kernels.ipp>
#endif
