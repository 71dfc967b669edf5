// Consecutive layers run together, a band of lines at a time, so that the images between them stay
// in one core's cache and never exist whole.
//
// Layout: NHWC; each stage but the last keeps a sliding buffer of lines in scratch memory. Loops:
// image, band of the last stage's lines, stage, and then that stage's own.
#pragma once

#include <cstring>

#include <tenon/kernels/conv/conv.hpp>
#include <tenon/kernels/conv/pipeline_spec.hpp>
#include <tenon/kernels/pool/pool.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct PipelineOperands {
  const T* input = nullptr;
  T* out = nullptr;
  const T* residual = nullptr;
  const T* weights[max_pipeline_convs] = {}; ///< packed
  const T* biases[max_pipeline_convs] = {};
};

template <class T> struct PipelineRoutines {
  ConvRoutines<T> convs[max_pipeline_convs];
  void (*pool)(Given<PoolSpec>, const T*, T*, const Workers&) = nullptr;
};

/// One thread's way down one image.
template <class T> class PipelinePass {
public:
  PipelinePass(const PipelineSpec& spec, const PipelineRoutines<T>& routines,
               const PipelineOperands<T>& operands, Index image, std::byte* scratch)
      : spec_(spec), routines_(routines), operands_(operands), image_(image), scratch_(scratch) {}

  /// Writes `lines` of the last stage's output. Each call continues below the one before.
  void produce(IndexRange lines) {
    const int last = spec_.last();
    const T* const input = fetch_input(last, lines);
    const Index out_batch_step =
        spec_.ends_in_pool ? spec_.pool.out_batch_step : spec_.convs[last].out_batch_step;
    T* const out =
        operands_.out + image_ * out_batch_step + lines.first * spec_.height(last).out_step;
    if (!spec_.ends_in_pool) return convolve_lines(last, lines, input, out);
    PoolSpec part = spec_.pool;
    part.batch = 1;
    part.window.height = part.window.height.cropped(lines);
    routines_.pool(Given{part}, input, out, {});
  }

private:
  /// The first of the input lines that `stage` needs for `lines`, computed if they are not yet.
  const T* fetch_input(int stage,
                       IndexRange lines) { // NOLINT(misc-no-recursion): once for each stage
    const IndexRange wanted = spec_.height(stage).inputs_of(lines);
    const Index line = spec_.height(stage).in_step;
    if (stage == 0)
      return operands_.input + image_ * spec_.convs[0].in_batch_step + wanted.first * line;
    T* const buffer = reinterpret_cast<T*>(scratch_ + spec_.buffers[stage - 1]);
    IndexRange& held = held_[stage - 1];
    const Index kept = greater_of<Index>(held.last - wanted.first, 0);
    if (kept > 0)
      std::memmove(buffer, buffer + (wanted.first - held.first) * line,
                   static_cast<std::size_t>(kept * line) * sizeof(T));
    held = wanted;
    const IndexRange fresh{wanted.first + kept, wanted.last};
    if (fresh.size() > 0)
      convolve_lines(stage - 1, fresh, fetch_input(stage - 1, fresh), buffer + kept * line);
    return buffer;
  }

  void convolve_lines(int stage, IndexRange lines, const T* input, T* out) const {
    ConvSpec part = spec_.convs[stage];
    const Index residual =
        image_ * part.residual_batch_step + lines.first * part.window.height.residual_step;
    part.batch = 1;
    part.window.height = part.window.height.cropped(lines);
    routines_.convs[stage].run(part,
                               {input, operands_.weights[stage], out, operands_.biases[stage],
                                offset_if_present(operands_.residual, residual)},
                               {nullptr, scratch_});
  }

  const PipelineSpec& spec_;
  const PipelineRoutines<T>& routines_;
  const PipelineOperands<T>& operands_;
  Index image_;
  std::byte* scratch_;
  IndexRange held_[max_pipeline_convs] = {};
};

template <class T>
void run_pipeline(const PipelineSpec& spec, const PipelineRoutines<T>& routines,
                  const PipelineOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const Index height = spec.height(spec.last()).output;
  const Index total = spec.convs[0].batch * height;
  const Index tasks = lesser<Index>(workers.threads(), total);
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    keep_stores();
    for_each_item(even_part(total, tasks, task), height, [&](Index image, IndexRange lines) {
      keep_stores();
      PipelinePass<T> pass(spec, routines, operands, image, scratch);
      const Index band = even_block(lines.size(), spec.band);
      for (Index first = lines.first; first < lines.last && !workers.is_cancelled(); first += band)
        pass.produce({first, lesser(first + band, lines.last)});
    });
  });
}

template <class T, class Holder>
void convolve_pipeline(Holder holder, const PipelineOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const PipelineSpec& spec = holder.value;
  PipelineRoutines<T> routines;
  if constexpr (is_fixed<Holder>) {
    unroll<Holder::value.conv_count>([&](auto stage) {
      routines.convs[stage] = conv_routines_as<T, form_of(Holder::value.convs[stage])>();
    });
    if constexpr (Holder::value.ends_in_pool) routines.pool = pool<T, Given<PoolSpec>>;
  } else {
    for (int stage = 0; stage < spec.conv_count; ++stage)
      routines.convs[stage] = find_conv_routines<T>(spec.convs[stage]);
    routines.pool = pool<T, Given<PoolSpec>>;
  }
  run_pipeline(spec, routines, operands, workers);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
