// Thin products whose operands both run along the depth, as dot products.
//
//     for each group of rows of the longer operand      shared among threads
//       for each row of the thin one
//         for each vector of the depth                  dot_rows
//
// Nothing is packed: both operands are read in place, and the longer one once.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/gemm/spec.hpp>
#include <tenon/simd/shuffle.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The dot products of `vector` with `Count` rows that lie `stride` apart.
template <int Count, class T>
TENON_INLINE void dot_rows(const T* vector, const T* rows, Index stride, Index depth, T* results) {
  constexpr Index lanes = simd::lanes<T>;
  simd::Batch<T> sums[Count];
  unroll<Count>([&](auto i) TENON_INLINE_LAMBDA { sums[i] = simd::broadcast(T{0}); });
  const auto step = [&](Index at, const auto& load) TENON_INLINE_LAMBDA {
    const simd::Batch<T> shared = load(vector + at);
    unroll<Count>([&](auto i) TENON_INLINE_LAMBDA {
      sums[i] = simd::fma(shared, load(rows + i * stride + at), sums[i]);
    });
  };
  Index at = 0;
  for (; at + lanes <= depth; at += lanes) step(at, [](const T* from) { return simd::load(from); });
  if (at < depth) step(at, [&](const T* from) { return simd::load_first(from, depth - at); });
  unroll<Count>([&](auto i) TENON_INLINE_LAMBDA { results[i] = simd::reduce_sum(sums[i]); });
}

/// Fills `range` of the longer side of one matrix's output, without the activation pass.
template <class T>
TENON_INLINE void dot_range(const GemmSpec& spec, const ProductOperands<T>& operands,
                            IndexRange range) {
  constexpr int group = sums_in_flight;
  const bool is_wide = spec.n >= spec.m;
  const Index stride = is_wide ? spec.b_column : spec.a_row;
  const ClampBounds<T> bounds = ClampBounds<T>::of(spec.epilogue);
  const auto finish = [&](Index row, Index column, T sum) TENON_INLINE_LAMBDA {
    if (spec.epilogue.bias) sum += operands.bias[column];
    if (spec.epilogue.residual) sum += operands.residual[row * spec.residual_row + column];
    operands.out[row * spec.out_row + column] =
        bounds.active ? clamped(sum, bounds.low, bounds.high) : sum;
  };
  for (Index first = range.first; first < range.last;) {
    const Index count = range.last - first >= group ? group : 1;
    const T* const rows = (is_wide ? operands.b : operands.a) + first * stride;
    for (Index thin = 0; thin < lesser(spec.m, spec.n); ++thin) {
      const T* const vector =
          is_wide ? operands.a + thin * spec.a_row : operands.b + thin * spec.b_column;
      T sums[group];
      if (count == group) dot_rows<group>(vector, rows, stride, spec.k, sums);
      else dot_rows<1>(vector, rows, stride, spec.k, sums);
      for (Index i = 0; i < count; ++i)
        finish(is_wide ? thin : first + i, is_wide ? first + i : thin, sums[i]);
    }
    first += count;
  }
}

template <class T, class Holder>
void gemm_dots(Holder holder, const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const GemmSpec& spec = holder.value;
  const ActivationPass<T> activate = activation_pass_of<T>(holder);
  const Index length = greater_of(spec.m, spec.n);
  const Index total = spec.batch_count() * length;
  const Index tasks = threads_worth(total * spec.k / simd::lanes<T>, workers.threads());
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    keep_stores();
    for_each_item(even_part(total, tasks, task), length, [&](Index item, IndexRange range) {
      keep_stores();
      const GemmSpec& known = holder.value;
      const ProductOperands<T> matrix = batch_item(known, operands, item);
      dot_range(known, matrix, range);
      if (activate == nullptr) return;
      if (known.n >= known.m)
        activate(matrix.out + range.first, known.m, known.out_row, range.size());
      else activate(matrix.out + range.first * known.out_row, range.size(), known.out_row, known.n);
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
