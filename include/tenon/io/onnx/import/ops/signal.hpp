// Fourier transforms, windows and mel filters. Complex numbers are pairs on the last axis.
#pragma once

#include <tenon/io/onnx/import/ops/reductions.hpp>
#include <tenon/io/onnx/import/site.hpp>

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
  const Var edges = floor(hertz * cast(length + 1, DType::f64) / real_input(site, 2));
  const Var left = slice(edges, 0, 0, -2);
  const Var centre = slice(edges, 0, 1, -1);
  const Var right = slice(edges, 0, 2);
  const Var offset = along(cast(range(length / 2 + 1), DType::f64), 0, 2) - centre;
  const Var width = max(where(offset < 0, centre - left, right - centre), 1);
  return cast(max(1 - abs(offset) / width, 0), site.dtype("output_datatype", DType::f32));
}

struct Transform {
  Var length;
  bool is_inverse = false;
  bool is_one_sided = false;
};

/// The matrix [samples * parts, results * 2] of a transform.
inline Var fourier_matrix(const Transform& transform, Var samples, Var results, Index parts) {
  const Var length = transform.length;
  const Var sample = along(range(samples), 0, 2);
  const Var turns = cast(sample * range(results) % length, DType::f64) / cast(length, DType::f64);
  const Var angle = turns * (transform.is_inverse ? full_turn : -full_turn);
  Vec<Var> by_part{stack({cosine_by_sine(angle), sin(angle)}, 2)};
  if (parts == 2) by_part.push_back(stack({-sin(angle), cosine_by_sine(angle)}, 2));
  Var matrix = stack(by_part, 1);
  if (transform.is_inverse) matrix = matrix / cast(length, DType::f64);
  if (transform.is_inverse && transform.is_one_sided) {
    // Each frequency also stands for its mirror image, unless that is itself.
    const Var has_mirror = sample * 2 % length != 0;
    matrix = where(unsqueeze(has_mirror, {2, 3}), matrix * 2, matrix);
  }
  return reshape_to(matrix, {samples * parts, results * 2});
}

/// Transforms the axis before the last, as a matrix product.
inline Var fourier(Var x, const Transform& transform) {
  const Index axis = x.rank() - 2;
  if (is_symbolic(x.extent(-1))) // It may be real or complex.
    x = reshape(pad_axis(x, axis + 1, 0, max(2 - extent_of(x, -1), 0)),
                shape_with(x, axis + 1, {2}));
  const Index parts = x.extent(-1);
  if (parts != 1 && parts != 2) fail("the last axis must be 1 or 2 long: ", operands_text({x}));
  const bool gives_real = transform.is_inverse && transform.is_one_sided;
  const Var half = transform.length / 2 + 1;
  const Var samples = min(gives_real ? half : transform.length, extent_of(x, axis));
  const Var results = transform.is_one_sided && !transform.is_inverse ? half : transform.length;
  const Var rows = reshape_to(slice_between(widened(x), axis, 0, samples),
                              {count_of(x, 0, axis), samples * parts});
  const Var matrix = cast(fourier_matrix(transform, samples, results, parts), rows.dtype());
  const Var y = reshape_to(matmul(rows, matrix), {extents_of(x, 0, axis), results, 2});
  return cast(gives_real ? slice(y, -1, 0, 1) : y, x.dtype());
}

inline Results import_dft(Site& site) {
  const Var x = with_rank(site.input(), 2, max_rank, "the input");
  Transform transform{
      .length = {}, .is_inverse = site.flag("inverse"), .is_one_sided = site.flag("onesided")};
  const bool gives_real = transform.is_inverse && transform.is_one_sided;
  const Var axis = site.opset < 20 ? site.graph.scalar(DType::i64, site.integer("axis", 1))
                                   : site.input_or(2, DType::i64, -2);
  const auto along_axis = [&](Var signal, Index chosen) {
    if (chosen == signal.rank() - 1) fail("the last axis cannot be transformed");
    const Var extent = extent_of(signal, chosen);
    transform.length = site.has(1)  ? as_vector(size_input(site, 1))
                       : gives_real ? extent * 2 - 2
                                    : extent;
    return move_axis(fourier(move_axis(signal, chosen, -2), transform), -2, chosen);
  };
  return on_axis(x, axis, along_axis, 1);
}

inline Results import_stft(Site& site) {
  Var signal = with_rank(site.wide_input(), 2, 3, "the signal");
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});
  const Var step = size_input(site, 1);
  const Var window = site.has(2) ? with_rank(site.wide_input(2), 1, "the window") : Var();
  const Var length = site.has(3) ? as_vector(size_input(site, 3))
                                 : extent_of(site.has(2) ? window : signal, site.has(2) ? 0 : 1);
  const Var starts = range((extent_of(signal, 1) - length) / step + 1) * step;
  Var frames = gather(signal, along(starts, 0, 2) + range(length), 1);
  if (site.has(2)) frames = frames * along(window, 0, 2);
  return site.narrowed(
      fourier(frames, {.length = length, .is_one_sided = site.flag("onesided", true)}));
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
