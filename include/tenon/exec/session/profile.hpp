// Where the time of a run went.
#pragma once

#include <string>
#include <vector>

#include <tenon/plan/kernel_choice.hpp>

namespace tenon::inline TENON_ABI {

/// One execution of one step.
struct ProfileEvent {
  std::string node;
  std::string op;
  /// `jit` for generated code, `reference` for a reference loop, `dynamic` if it sized itself, and
  /// its own name for a custom operator.
  std::string kernel;
  Index flops = 0;
  Index bytes = 0;
  double start_seconds = 0; ///< since the run began
  double seconds = 0;       ///< for control flow, with the steps of its subgraphs
  std::string layer = {};   ///< the operator and its sizes, by which a tuning knows it
  KernelChoice choice = {}; ///< the algorithm and the sizes that the kernel took
};

/// The steps of one run, or of several, in the order in which they ended.
///
///     Profile profile;
///     session.run({x}, {}, &profile);
///     for (const ProfileEvent& step : profile)
///       std::cout << step.op << ' ' << step.seconds << '\n';
using Profile = std::vector<ProfileEvent>;

} // namespace tenon::inline TENON_ABI
