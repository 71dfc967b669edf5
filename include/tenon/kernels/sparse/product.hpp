// Products and convolutions with a sparse weight, and the depthwise convolution that may follow.
// Describe one in a `SparseSpec`, pass it through `tuned`, pack its weight, and give each worker
// `scratch_bytes`.
//
// Layout: NCHW; pack.hpp describes the packed weight. Loops: image, strip of rows (staged unless
// the layer is pointwise), and then those of tile.hpp. With a depthwise convolution, a few channels
// at a time go through the product and the window.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/sparse/nchw_depthwise.hpp>
#include <tenon/kernels/sparse/pack.hpp>
#include <tenon/kernels/sparse/stage.hpp>
#include <tenon/kernels/sparse/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct SparseRoutines {
  StripProduct<T> multiply = nullptr;
  ActivationPass<T> activate = nullptr;
  WindowFunction slide = nullptr;
  ActivationPass<T> activate_depthwise = nullptr;
};

template <class T> SparseRoutines<T> find_sparse_routines(const SparseSpec& spec) {
  const Index rows = spec.tile_rows();
  SparseRoutines<T> routines{rows == 4   ? multiply_strip<T, 4>
                             : rows == 2 ? multiply_strip<T, 2>
                                         : multiply_strip<T, 1>,
                             activation_pass_of<T>(Given{spec})};
  if (!spec.has_depthwise) return routines;
  const int taps = nchw_taps(spec.depthwise);
  routines.slide =
      spec.depthwise.width.stride == 1 ? find_nchw_window<1>(taps) : find_nchw_window<2>(taps);
  routines.activate_depthwise = activation_pass_of<T>(Given{spec.depthwise});
  return routines;
}

/// A fixed spec instantiates only its own.
template <class T, class Holder> SparseRoutines<T> sparse_routines_of(Holder holder) {
  if constexpr (!is_fixed<Holder>) {
    return find_sparse_routines<T>(holder.value);
  } else {
    SparseRoutines<T> routines{multiply_strip<T, Holder::value.tile_rows()>,
                               activation_pass_of<T>(holder)};
    if constexpr (Holder::value.has_depthwise) {
      constexpr NchwDepthwise window = Holder::value.depthwise;
      routines.slide = NchwWindow<nchw_taps(window), window.width.stride>::run;
      routines.activate_depthwise = activation_pass_of<T>(part_of<&SparseSpec::depthwise>(holder));
    }
    return routines;
  }
}

template <class T> class SparseWorker {
public:
  SparseWorker(const SparseSpec& spec, const SparseRoutines<T>& routines,
               const SparseOperands<T>& operands, std::byte* scratch)
      : spec_(spec), routines_(routines), operands_(operands),
        scratch_(reinterpret_cast<T*>(scratch)) {}

  /// Computes some rows of some channels of one image.
  void run(Index image, IndexRange rows, IndexRange channels) const {
    T* const out = operands_.out + image * spec_.out.image;
    if constexpr (std::is_same_v<T, float>) {
      if (spec_.has_depthwise) return run_with_depthwise(image, rows, channels, out);
    }
    SparseStrip<T> strip = strip_of(image, rows);
    strip.out_step = spec_.out.channel;
    strip.out = out + channels.first * strip.out_step + rows.first * spec_.width.output;
    routines_.multiply(strip, channels);
  }

private:
  /// The operands of the product's `rows`, staged if they need to be.
  SparseStrip<T> strip_of(Index image, IndexRange rows) const {
    const T* const x = operands_.x + image * spec_.in.image;
    const Index start = rows.first * spec_.width.output;
    const bool stages = spec_.staged_rows != 0;
    if (stages) stage_channels(spec_, x, rows, scratch_);
    return {operands_.entries,
            spec_.has_all_weights,
            spec_.prefetches,
            stages ? scratch_ : x + start,
            stages ? spec_.width.output : spec_.in.channel,
            rows.size() * spec_.width.output,
            operands_.is_read,
            operands_.bias,
            offset_if_present(operands_.residual, image * spec_.residual.image + start),
            spec_.residual.channel,
            nullptr,
            0,
            spec_.has_depthwise,
            ClampBounds<T>::of(spec_.epilogue),
            routines_.activate};
  }

  /// A few channels at a time go through the product, into the scratch, and through the window.
  void run_with_depthwise(Index image, IndexRange rows, IndexRange channels, T* out) const {
    keep_stores();
    const SlidingAxis& height = spec_.depthwise.height;
    const IndexRange inputs = height.inputs_of(rows);
    const Index reach = height.reach(rows.size());
    const Index above = clamped<Index>(inputs.first - height.start(rows.first), 0, reach);
    T* const images = scratch_ + spec_.passed_start + spec_.passed_margin;
    SparseStrip<T> strip = strip_of(image, inputs);
    strip.out = images + above * spec_.width.output;
    strip.out_step = spec_.passed_pitch;
    for (Index i = 0; i < spec_.passed_channels; ++i) {
      fill_with_zeros(images + i * strip.out_step, above * spec_.width.output);
      fill_with_zeros(strip.out + i * strip.out_step + strip.pixels,
                      (reach - above - inputs.size()) * spec_.width.output);
    }

    const NchwDepthwise& window = spec_.depthwise;
    out += rows.first * window.width.output;
    for (IndexRange some{channels.first, channels.first}; some.last < channels.last;) {
      some = {some.last, end_of_round(strip, some.last, channels.last)};
      DepthwiseChannel passed[most_passed_channels];
      Index count = 0;
      for (Index channel = some.first; channel < some.last; ++channel) {
        if (!strip.wants(channel)) continue;
        const Index offset = count * strip.out_step;
        if (!spec_.has_product)
          std::memcpy(strip.out + offset, strip.x + channel * strip.line_step,
                      static_cast<std::size_t>(strip.pixels) * sizeof(T));
        passed[count++] = {
            images + offset, operands_.depthwise_weights + channel * window.weight_channel_step,
            operands_.depthwise_bias == nullptr ? 0 : operands_.depthwise_bias[channel],
            out + channel * spec_.out.channel};
      }
      if (spec_.has_product) routines_.multiply(strip, some);
      routines_.slide(window, {passed, count}, rows.size());
      for (Index i = 0; i < count && routines_.activate_depthwise != nullptr; ++i)
        routines_.activate_depthwise(passed[i].out, 1, 0, rows.size() * window.width.output);
    }
  }

  /// How far from `channel` the wanted ones fit in the scratch. A tile is not parted, unless its
  /// outputs can be grouped with any others.
  Index end_of_round(const SparseStrip<T>& strip, Index channel, Index last) const {
    keep_stores();
    const Index step = spec_.has_all_weights ? 1 : spec_.tile_rows();
    for (Index count = 0; channel < last && count + step <= spec_.passed_channels;)
      for (const Index end = lesser(channel + step, last); channel < end; ++channel)
        count += strip.wants(channel) ? 1 : 0;
    return channel;
  }

  const SparseSpec& spec_;
  const SparseRoutines<T>& routines_;
  const SparseOperands<T>& operands_;
  T* scratch_;
};

/// Threads take whole strips if there are enough to share evenly, and otherwise some of the tiles.
template <class T>
void multiply_sparse(const SparseSpec& spec, const SparseRoutines<T>& routines,
                     const SparseOperands<T>& operands, const Workers& workers) {
  keep_stores();
  if (!spec.is_packed)
    BlockPattern{spec.grid, spec.capacity, operands.entries.lines, operands.entries.starts}.check();
  const Index strips = ceil_div(spec.final_rows(), spec.strip);
  const Index units = spec.batch * strips;
  constexpr Index window_steps = 8; // about the taps of a 3x3 window
  constexpr Index even_units = 6;   // for each thread, so that one more adds at most a sixth
  const Index steps = spec.batch * ceil_div(spec.pixels(), simd::lanes<T>) *
                      (spec.capacity * spec.grid.block.size() +
                       spec.channels * (spec.has_depthwise ? window_steps : 1));
  const Index threads = threads_worth(steps, workers.threads());
  const bool shares_strips = units % threads == 0 || units >= even_units * threads;
  workers.run(threads, [&](Index task, std::byte* scratch) {
    keep_stores();
    const SparseWorker<T> worker(spec, routines, operands, scratch);
    const IndexRange own = shares_strips ? even_part(units, threads, task) : IndexRange{0, units};
    const IndexRange tiles = shares_strips ? IndexRange{0, spec.tile_count()}
                                           : even_part(spec.tile_count(), threads, task);
    const IndexRange channels{tiles.first * spec.tile_rows(),
                              lesser(tiles.last * spec.tile_rows(), spec.channels)};
    for (Index unit = own.first; unit < own.last && channels.size() > 0 && !workers.is_cancelled();
         ++unit) {
      const Index row = unit % strips * spec.strip;
      worker.run(unit / strips, {row, lesser(row + spec.strip, spec.final_rows())}, channels);
    }
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template SparseRoutines<float> find_sparse_routines<float>(const SparseSpec&);
extern template SparseRoutines<double> find_sparse_routines<double>(const SparseSpec&);
extern template void multiply_sparse(const SparseSpec&, const SparseRoutines<float>&,
                                     const SparseOperands<float>&, const Workers&);
extern template void multiply_sparse(const SparseSpec&, const SparseRoutines<double>&,
                                     const SparseOperands<double>&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
