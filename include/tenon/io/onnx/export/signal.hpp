// Fourier transforms, and resampling, in standard ONNX.
#pragma once

#include <tenon/io/onnx/export/indexed.hpp>
#include <tenon/ops/precision.hpp>
#include <tenon/ops/spectrum.hpp>
#include <tenon/ops/weighted_gather.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline std::string emit_dft(const NodeExport& e, const std::string& signal, Fields fields) {
  const std::string axis = e.out.constant(Array::of<Index>({}, {e.node.rank() - 2}));
  return e.out.emit("DFT", {signal, "", axis}, std::move(fields));
}

inline Names write_fft(const NodeExport& e) {
  return {emit_dft(e, e.operands[0], {int_field("inverse", e.node.is(ops::ifft) ? 1 : 0)})};
}

inline Names write_rfft(const NodeExport& e) {
  const std::string signal = e.out.emit("Unsqueeze", {e.operands[0], e.out.integers({-1})});
  return {emit_dft(e, signal, {int_field("onesided", 1)})};
}

/// Few runtimes have the one-sided inverse, so it is the real part of the whole one.
inline Names write_irfft(const NodeExport& e) {
  NodeExport wide = e;
  wide.operands[0] = e.out.cast(e.operands[0], working_type(e.node.dtype), e.node.dtype);
  return wide.composed([](Span<Var> operands, Attributes) -> Vec<Var> {
    const Var whole = ifft(with_mirror_image(at_least_single(operands[0]), operands[1]));
    return {gather(whole, whole.graph().scalar(DType::i64, 0), -1)};
  });
}

inline constexpr Export signal_exports[] = {
    {&ops::fft, {}, halves, write_fft},   {&ops::ifft, {}, halves, write_fft},
    {&ops::rfft, {}, halves, write_rfft}, {&ops::irfft, {}, halves, write_irfft},
    {&ops::weighted_gather, {}, 0},
};

} // namespace tenon::inline TENON_ABI::detail::exporting
