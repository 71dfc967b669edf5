// Chooses each layer's kernel by timing the choices within the whole model.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tenon/bench/ratio.hpp>
#include <tenon/exec/session/session.hpp>

namespace tenon::inline TENON_ABI {

/// What `tune` found.
struct TuningReport {
  /// Layers with the same operator and sizes are tuned together.
  struct Layer {
    std::string node;     ///< the first of them
    std::string layer;    ///< the operator and the sizes
    KernelChoice untuned; ///< what the cost model took
    KernelChoice choice;
    double untuned_seconds =
        0; ///< of all of them in one run; zero if they were part of another step
    double tuned_seconds = 0;
  };

  std::vector<Layer> layers;  ///< those that have a choice
  double untuned_seconds = 0; ///< of the whole model
  /// With the choices, over without them, in a timing of its own after the search.
  TimeRatio ratio;
  bool is_kept = false; ///< whether that was a sure gain; if not, the graph has no choices
  Index trials = 0;     ///< the plans that were timed
  bool ran_out_of_time = false;
};

struct TuneOptions {
  double seconds = 20; ///< it stops sooner if it has nothing more to try
  /// The choices hold for this number of threads. Give a `Jit` if the model will have one.
  SessionOptions session = {};
  TuningReport* report = nullptr;
  /// Is called now and then with the fraction of the time that has passed. It may throw to stop.
  std::function<void(double)> progress = {};
};

/// The same graph, with the choices that make it faster on `inputs` in its metadata. They replace
/// its earlier tuning for this processor and number of threads, and leave its pins alone.
///
///     onnx::save("tuned.onnx", tune(onnx::load("model.onnx"), {image}, {.seconds = 30}));
TENON_DECL Graph tune(const Graph& graph, Span<Array> inputs, const TuneOptions& options = {});

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/bench/tune.ipp>
#endif
