// Fourier transforms, windows and mel filters. Complex numbers are pairs on the last axis.
#pragma once

#include <numeric>

#include <tenon/io/onnx/import/ops/reductions.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/spectrum.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline constexpr double full_turn = 2 * std::numbers::pi;

/// For doubles, of which other runtimes that open a saved model have the sine but not the cosine.
inline Var cosine_by_sine(Var angle) { return sin(full_turn / 4 - angle); }

inline Var real_input(Site& site, Index i) {
  return cast(as_scalar(site.sizing_input(i)), DType::f64);
}
inline Var size_input(Site& site, Index i) { return as_int64(as_scalar(site.input(i))); }

inline Var cosine_window(Site& site, double constant, double first, double second) {
  const Var size = size_input(site, 0);
  const Var period = cast(site.flag("periodic", true) ? size : size - 1, DType::f64);
  const Var angle = cast(range(size), DType::f64) * full_turn / period;
  const Var wave = constant - cosine_by_sine(angle) * first;
  return cast(wave + cosine_by_sine(angle * 2) * second, site.dtype("output_datatype", DType::f32));
}

inline Results import_hamming_window(Site& site) {
  if (site.opset < 29) return cosine_window(site, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(site, site.real("alpha", 0.54F), site.real("beta", 0.46F), 0);
}

inline Results import_mel_weight_matrix(Site& site) {
  const Var bands = size_input(site, 0);
  const Var length = size_input(site, 1);
  // The mel scale, but for a factor that cancels.
  const Var low = log(real_input(site, 3) / 700 + 1);
  const Var step = (log(real_input(site, 4) / 700 + 1) - low) / cast(bands + 2, DType::f64);
  const Var hertz = (exp(cast(range(bands + 2), DType::f64) * step + low) - 1) * 700;
  const DType dtype = site.dtype("output_datatype", DType::f32);
  const DType working = dtype == DType::f64 ? dtype : DType::f32; // exact, up to the division
  const Var edges =
      cast(floor(hertz * cast(length + 1, DType::f64) / real_input(site, 2)), working);
  const Var left = slice(edges, 0, 0, -2);
  const Var centre = slice(edges, 0, 1, -1);
  const Var right = slice(edges, 0, 2);
  const Var offset = along(cast(range(length / 2 + 1), working), 0, 2) - centre;
  const Var rise = max(centre - left, 1);
  const Var fall = max(right - centre, 1);
  return cast(relu(min((rise + offset) / rise, (fall - offset) / fall)), dtype);
}

struct Transform {
  Var length; ///< holds nothing if it is that of the input
  bool is_inverse = false;
  bool is_one_sided = false;
};

/// x cut short, or continued with zeros, along the axis before the last.
inline Var with_samples(Var x, Var count) {
  const Var extent = extent_of(x, -2);
  return count.id() == extent.id() ? x : pad_axis(x, x.rank() - 2, 0, count - extent);
}

/// Transforms the axis before the last.
inline Var fourier(Var x, const Transform& transform) {
  const Index axis = x.rank() - 2;
  const bool gives_real = transform.is_inverse && transform.is_one_sided;
  if (!may_equal(x.extent(-1), 1) && !may_equal(x.extent(-1), 2))
    fail("the last axis must be 1 or 2 long: ", operands_text({x}));
  if (is_symbolic(x.extent(-1)) || gives_real) // It may be real or complex.
    x = reshape_to(pad_axis(x, axis + 1, 0, max(2 - extent_of(x, -1), 0)),
                   {extents_of(x, 0, axis + 1), 2});
  Var length = transform.length;
  if (!length.has_value()) length = gives_real ? extent_of(x, axis) * 2 - 2 : extent_of(x, axis);
  if (gives_real) return unsqueeze(irfft(with_samples(x, length / 2 + 1), length), {-1});
  x = with_samples(x, length);
  if (x.extent(-1) == 2) {
    if (transform.is_inverse) return ifft(x);
    return transform.is_one_sided ? slice_between(fft(x), axis, 0, length / 2 + 1) : fft(x);
  }
  Var half = rfft(squeeze(x, {-1}));
  if (transform.is_one_sided) return half;
  if (transform.is_inverse) half = conjugated(half) / cast(length, x.dtype());
  return slice_between(with_mirror_image(half, length), axis, 0, length);
}

inline Results import_dft(Site& site) {
  const Var x = widened(with_rank(site.input(), 2, max_rank, "the input"));
  const Transform transform{.length = site.has(1) ? as_vector(size_input(site, 1)) : Var(),
                            .is_inverse = site.flag("inverse"),
                            .is_one_sided = site.flag("onesided")};
  const Var axis = site.opset < 20 ? site.graph.scalar(DType::i64, site.integer("axis", 1))
                                   : site.input_or(2, DType::i64, -2);
  const auto along_axis = [&](Var signal, Index chosen) {
    if (chosen == signal.rank() - 1) fail("the last axis cannot be transformed");
    return move_axis(fourier(move_axis(signal, chosen, -2), transform), -2, chosen);
  };
  return site.narrowed(on_axis(x, axis, along_axis, 1));
}

/// From [batch, samples, parts] to [batch, frames, length, parts]. Frames are put together from the
/// longest blocks that they all consist of, which need fewer indices and are quicker to move.
inline Var frames_of(Var signal, Var length, Var step) {
  constexpr Index least_block = 4;
  const bool are_known = length->has_integers() && step->has_integers() &&
                         are_within({length->traced[0], step->traced[0]}, 1);
  Index block = are_known ? std::gcd(length->traced[0], step->traced[0]) : 1;
  if (block < least_block) block = 1;
  const Var batch = extent_of(signal, 0);
  const Var parts = extent_of(signal, 2);
  const Var count = (extent_of(signal, 1) - length) / step + 1;
  const Var whole = extent_of(signal, 1) / block;
  const Var blocks =
      reshape_to(slice_between(signal, 1, 0, whole * block), {batch, whole, parts * block});
  const Var starts = range(count) * (step / block);
  return reshape_to(gather(blocks, along(starts, 0, 2) + range(length / block), 1),
                    {batch, extent_of(starts, 0), length, parts});
}

inline Results import_stft(Site& site) {
  Var signal = with_rank(site.wide_input(), 2, 3, "the signal");
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});
  const Var step = size_input(site, 1);
  const Var window = site.has(2) ? with_rank(site.wide_input(2), 1, "the window") : Var();
  const Var length = site.has(3) ? as_vector(size_input(site, 3))
                                 : extent_of(site.has(2) ? window : signal, site.has(2) ? 0 : 1);
  Var frames = frames_of(signal, length, step);
  if (site.has(2)) frames = frames * along(window, 0, 2);
  return site.narrowed(
      fourier(widened(frames), {.length = {}, .is_one_sided = site.flag("onesided", true)}));
}

inline constexpr Entry signal_entries[] = {
    {"BlackmanWindow", 17, "output_datatype periodic",
     [](Site& site) -> Results { return cosine_window(site, 0.42, 0.5, 0.08); }},
    {"DFT", 17, "axis inverse onesided", import_dft},
    {"HammingWindow", 17, "alpha beta output_datatype periodic", import_hamming_window},
    {"HannWindow", 17, "output_datatype periodic",
     [](Site& site) -> Results { return cosine_window(site, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", 17, "output_datatype", import_mel_weight_matrix},
    {"STFT", 17, "onesided", import_stft},
};

} // namespace tenon::inline TENON_ABI::detail::importer
