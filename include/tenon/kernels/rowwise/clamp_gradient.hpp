// Zeroes a gradient where its activation was clamped, and sums its columns in the same pass.
//
// Layout: dense rows; each part of them has a row of partial sums. Loops: part, a few rows, vector
// of columns.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/common/share.hpp>
#include <tenon/kernels/rowwise/clamp_gradient_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct ClampGradientOperands {
  const T* gradient;
  const T* activation;
  T* masked; ///< may be `gradient`
  T* sums;
  T* partial_sums;
};

/// As in their derivatives, a NaN lets the gradient through `relu` and not through `clip`.
template <class T, bool IsRelu>
TENON_KERNEL void mask_and_sum(const ClampGradientSpec& spec, ClampGradientOperands<T> operands,
                               IndexRange rows, T* sums) {
  constexpr Index lanes = simd::lanes<T>;
  constexpr Index rows_at_once = 4; // for each visit to the sums
  const ClampBounds<T> bounds = ClampBounds<T>::of(spec.clamp);
  const simd::Raw<T> low = simd::to_raw(simd::broadcast(bounds.low));
  const simd::Raw<T> high = simd::to_raw(simd::broadcast(bounds.high));
  const simd::Raw<T> zero{};
  const Index columns = spec.columns;
  for (Index row = rows.first; row < rows.last; row += rows_at_once) {
    const Index end = lesser(row + rows_at_once, rows.last) * columns;
    const auto visit = [&](Index column, Index count) TENON_INLINE_LAMBDA {
      simd::Batch<T> sum =
          row == rows.first ? simd::broadcast(T{0}) : simd::load_up_to(sums + column, count);
      for (Index at = row * columns + column; at < end; at += columns) {
        const auto y = simd::to_raw(simd::load_up_to(operands.activation + at, count));
        const auto dy = simd::to_raw(simd::load_up_to(operands.gradient + at, count));
        const simd::Batch<T> kept = simd::from_raw<T>(
            IsRelu ? (y <= low ? zero : dy) : (((y > low) & (y < high)) ? dy : zero));
        simd::store_up_to(operands.masked + at, kept, count);
        sum += kept;
      }
      simd::store_up_to(sums + column, sum, count);
    };
    Index column = 0;
    for (; column + lanes <= columns; column += lanes) visit(column, lanes);
    if (column < columns) visit(column, columns - column);
  }
}

template <class T>
void clamp_gradient(const ClampGradientSpec& spec, const ClampGradientOperands<T>& operands,
                    const Workers& workers) {
  keep_stores();
  const Index parts = spec.parts();
  const Index tasks =
      lesser(parts, threads_worth(spec.rows * spec.columns / simd::lanes<T>, workers.threads()));
  const auto run =
      spec.clamp.activation == Function::relu ? mask_and_sum<T, true> : mask_and_sum<T, false>;
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    keep_stores();
    const IndexRange own = even_part(parts, tasks, task);
    for (Index part = own.first; part < own.last; ++part) {
      const Index first = part * ClampGradientSpec::part_rows;
      run(spec, operands, {first, lesser(first + ClampGradientSpec::part_rows, spec.rows)},
          operands.partial_sums + part * spec.columns);
    }
  });
  for (Index column = 0; column < spec.columns; ++column) {
    double total = 0;
    for (Index part = 0; part < parts; ++part)
      total += operands.partial_sums[part * spec.columns + column];
    operands.sums[column] = static_cast<T>(total);
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
