// The changes that tuning tries on a layer.
#pragma once

#include <string>

#include <tenon/plan/kernel_choice.hpp>

namespace tenon::inline TENON_ABI::detail::tuning {

/// All the steps of a run that have one signature.
struct Layer {
  std::string signature;
  std::string node;
  std::string kernels = {}; ///< of its steps, each between spaces
  KernelChoice taken = {};  ///< by its step with the most operations
  Index flops = -1;         ///< of that step

  bool has(std::string_view kernel) const {
    return kernels.find(join(' ', kernel, ' ')) != std::string::npos;
  }
  bool is_generated() const { return kernels.find("jit ") != std::string::npos; }
};

/// What the model will run with.
struct Engine {
  bool has_threads = false;
  bool has_jit = false;
};

/// Changes a layer's choice, and says whether that is worth timing.
using Move = bool (*)(const Layer&, const Engine&, KernelChoice&);

template <KernelChoice::Algorithm Algorithm>
bool use_algorithm(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  const bool has_small_window = layer.signature.find(",3,3] ->") != std::string::npos;
  if (!has_small_window || layer.taken.algorithm == KernelChoice::Algorithm::automatic)
    return false;
  // Sizes mean other things to another algorithm.
  choice.block_rows = choice.block_depth = choice.strip = 0;
  choice.algorithm = Algorithm;
  return layer.taken.algorithm != Algorithm;
}

template <int Change>
bool widen_tile(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  choice.tile_vectors = layer.taken.tile_vectors + Change;
  return layer.taken.tile_vectors > 0 && choice.tile_vectors > 0;
}

/// Times are flat near the best size, so the steps are large.
template <int KernelChoice::* Size, bool Grows>
bool resize(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  constexpr int factor = 2;
  const int size = layer.taken.*Size;
  choice.*Size = Grows ? lesser(size * factor, largest_pinned_size) : ceil_div(size, factor);
  return size > 0 && choice.*Size != size;
}

inline bool make_dense(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  if (!layer.signature.starts_with("sparse_") || choice.dense) return false;
  choice.strip = 0;
  return choice.dense = true;
}

inline bool put_channels_last(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  // A first layer reads an image of one channel the same either way.
  const bool is_first = layer.signature.find(",3,") < layer.signature.find(']');
  if (!layer.signature.starts_with("conv ") || choice.channels_last) return false;
  return choice.channels_last = is_first || layer.has("sparse");
}

inline bool leave_pipeline(const Layer& layer, const Engine& /*engine*/, KernelChoice& choice) {
  return choice.alone = layer.has("conv_pipeline");
}

inline bool use_one_thread(const Layer& /*layer*/, const Engine& engine, KernelChoice& choice) {
  return !choice.one_thread && (choice.one_thread = engine.has_threads);
}

inline bool switch_code(const Layer& layer, const Engine& engine, KernelChoice& choice) {
  if (!engine.has_jit || choice.code != KernelChoice::Code::automatic) return false;
  choice.code = layer.is_generated() ? KernelChoice::Code::kernel : KernelChoice::Code::generated;
  return layer.is_generated() || layer.has("map") || layer.has("gemm") || layer.has("sparse") ||
         layer.has("recurrent") || layer.has("gather") || layer.has("scatter");
}

/// Those that gain most, and those that others depend on, come first.
inline constexpr Move moves[] = {make_dense,
                                 use_algorithm<KernelChoice::Algorithm::winograd_4>,
                                 use_algorithm<KernelChoice::Algorithm::winograd_2>,
                                 use_algorithm<KernelChoice::Algorithm::direct>,
                                 use_one_thread,
                                 leave_pipeline,
                                 widen_tile<-1>,
                                 widen_tile<1>,
                                 switch_code,
                                 resize<&KernelChoice::strip, true>,
                                 resize<&KernelChoice::strip, false>,
                                 resize<&KernelChoice::block_rows, true>,
                                 resize<&KernelChoice::block_rows, false>,
                                 resize<&KernelChoice::block_depth, true>,
                                 resize<&KernelChoice::block_depth, false>,
                                 put_channels_last};

} // namespace tenon::inline TENON_ABI::detail::tuning
