// Joins consecutive convolutions into one step where the images between them would overflow the
// cache.
#pragma once

#include <tenon/kernels/conv/pipeline_spec.hpp>
#include <tenon/plan/lower/conv.hpp>
#include <tenon/plan/lower/pool.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Its operands are the input, each convolution's weights and bias, the residual and the output.
struct PipelineStep {
  using Spec = PipelineSpec;
  static constexpr std::string_view name = "conv_pipeline";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

class PipelineFinder {
public:
  constexpr explicit PipelineFinder(const Plan& plan)
      : plan_(plan), mentions_(Ints::filled(plan.storages.size(), 0)) {
    for (const Step& step : plan.steps)
      for (const Address& operand : step.operands)
        if (operand.storage != no_storage) ++mentions_[operand.storage];
  }

  /// How many steps, from `first` on, make one pipeline; 1 if none do.
  constexpr Index length_from(Index first) const {
    Index length = 1;
    if (!is_conv_stage(plan_.steps[first])) return length;
    Index weights = weight_bytes(plan_.steps[first]);
    for (; first + length < plan_.steps.size(); ++length) {
      const Step& previous = plan_.steps[first + length - 1];
      const Step& next = plan_.steps[first + length];
      if (next.kernel == kernel_id<PoolStep>) {
        const auto& pool = next.spec.as<PoolSpec>();
        return length +
               (passes_image(previous, next, pool.window, pool.channels, pool.in_batch_step) ? 1
                                                                                             : 0);
      }
      if (!is_conv_stage(next) || length == max_pipeline_convs) break;
      const auto& conv = next.spec.as<ConvSpec>();
      weights += weight_bytes(next); // every band passes over all of them
      if (weights > pipeline_weight_bytes || conv.in_channel_step != 1 ||
          !passes_image(previous, next, conv.window, conv.groups * conv.in_channels,
                        conv.in_batch_step))
        break;
    }
    return length;
  }

private:
  static constexpr bool is_flat(const SlidingWindow& window) {
    return window.depth.input == 1 && window.depth.output == 1 && window.depth.size == 1 &&
           window.height.output > 1;
  }

  /// Winograd tiles are taller than a band.
  static constexpr bool is_conv_stage(const Step& step) {
    if (step.kernel != kernel_id<ConvStep>) return false;
    const auto& spec = step.spec.as<ConvSpec>();
    return spec.method != ConvMethod::winograd && is_flat(spec.window) &&
           weight_bytes(step) <= pipeline_weight_bytes;
  }

  static constexpr Index weight_bytes(const Step& step) {
    const auto& spec = step.spec.as<ConvSpec>();
    return spec.packed_size * size_of(spec.type);
  }

  /// Whether `next` alone reads what `previous` writes, just as it is written, and it is large.
  constexpr bool passes_image(const Step& previous, const Step& next, const SlidingWindow& window,
                              Index channels, Index batch_step) const {
    const auto& source = previous.spec.as<ConvSpec>();
    const Address image = previous.operands[ProductSlot::out];
    const bool is_private = next.operands[0].storage == image.storage &&
                            next.operands[0].offset == image.offset &&
                            mentions_[image.storage] == 2 &&
                            plan_.storages[image.storage].space == Storage::Space::arena;
    const auto matches = [](const SlidingAxis& written, const SlidingAxis& read) {
      return written.output == read.input && written.out_step == read.in_step;
    };
    const bool is_same_view = matches(source.window.height, window.height) &&
                              matches(source.window.width, window.width) &&
                              channels == source.groups * source.out_channels &&
                              batch_step == source.out_batch_step && batch_of(next) == source.batch;
    const Index line_bytes = window.height.in_step * size_of(source.type);
    // An image that fits the buffers stays in L2 anyway, and one band would cover a short one.
    const bool is_worth_it =
        source.batch * window.height.input * line_bytes > pipeline_buffer_bytes &&
        2 * window.height.reach(1) <= window.height.input;
    return is_private && is_same_view && is_flat(window) && !source.epilogue.residual &&
           is_worth_it;
  }

  static constexpr Index batch_of(const Step& step) {
    return step.kernel == kernel_id<PoolStep> ? step.spec.as<PoolSpec>().batch
                                              : step.spec.as<ConvSpec>().batch;
  }

  const Plan& plan_;
  Ints mentions_;
};

constexpr Step pipeline_step(const Plan& plan, Span<Step> stages) {
  PipelineSpec spec;
  Step joined;
  joined.operands.push_back(stages[0].operands[0]);
  for (const Step& stage : stages) {
    joined.flops += stage.flops;
    joined.bytes += stage.bytes;
    if (&stage != &stages.back())
      joined.bytes -= 2 * plan.storages[stage.operands.back().storage].bytes;
    spec.ends_in_pool = stage.kernel == kernel_id<PoolStep>;
    if (spec.ends_in_pool) {
      spec.pool = stage.spec.as<PoolSpec>();
    } else {
      spec.convs[spec.conv_count++] = stage.spec.as<ConvSpec>();
      joined.operands.append({stage.operands[ProductSlot::b], stage.operands[ProductSlot::bias]});
    }
  }
  joined.operands.push_back(spec.ends_in_pool ? Address{}
                                              : stages.back().operands[ProductSlot::residual]);
  joined.reads = joined.operands.size();
  joined.operands.push_back(stages.back().operands.back());
  joined.kernel = kernel_id<PipelineStep>;
  joined.kernel_name = PipelineStep::name;
  joined.spec = AnySpec::of(tuned(spec, spec.convs[0].type));
  joined.op = stages[0].op;
  joined.node_name = stages[0].node_name;
  joined.layer = stages[0].layer;
  joined.choice = stages[0].choice;
  return joined;
}

constexpr void join_pipelines(Plan& plan) {
  const PipelineFinder finder(plan);
  Vec<Step> steps;
  for (Index first = 0; first < plan.steps.size();) {
    const Index length = finder.length_from(first);
    bool stay_apart = length == 1;
    for (Index i = first; i < first + length; ++i)
      stay_apart = stay_apart || plan.steps[i].choice.alone;
    if (stay_apart) {
      for (Index i = first; i < first + length; ++i)
        steps.push_back(static_cast<Step&&>(plan.steps[i]));
    } else {
      steps.push_back(pipeline_step(plan, plan.steps.span().from(first).first(length)));
      plan.scratch_bytes =
          greater_of(plan.scratch_bytes, steps.back().spec.as<PipelineSpec>().scratch_bytes);
    }
    first += length;
  }
  plan.steps = static_cast<Vec<Step>&&>(steps);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
