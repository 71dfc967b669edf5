// The transpose of a CSR matrix that changes with every call, times a vector or a matrix. Sorting
// its elements by column would cost several times as much as adding each to its output.
//
// Layout: NCHW, and the matrix as it is stored. Loops: row, stored element, vector of pixels.
#pragma once

#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/sparse/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> class RowScatter {
public:
  RowScatter(const SparseSpec& spec, const SparseOperands<T>& operands)
      : spec_(spec), operands_(operands) {}

  void run() const {
    keep_stores();
    const SparseEntries<T>& stored = operands_.entries;
    BlockPattern{spec_.grid, spec_.capacity, stored.lines, stored.starts}.check();
    start_sums();
    if (spec_.pixels() == 1 && spec_.out.channel == 1) return add_to_vector();
    for (Index row = 0; row < spec_.grid.outputs; ++row)
      for (Index i = stored.starts[row]; i < stored.starts[row + 1]; ++i)
        add_line(operands_.out + stored.lines[i] * spec_.out.channel,
                 operands_.x + row * spec_.in.channel, stored.weights[i], spec_.pixels());
  }

private:
  TENON_INLINE static void add_line(T* out, const T* x, T weight, Index pixels) {
    constexpr Index lanes = simd::lanes<T>;
    Index i = 0;
    for (; i + lanes <= pixels; i += lanes)
      simd::store(out + i, simd::fma_scalar(weight, simd::load(x + i), simd::load(out + i)));
    for (; i < pixels; ++i) out[i] += weight * x[i];
  }

  void start_sums() const {
    keep_stores();
    const Index pixels = spec_.pixels();
    if (!spec_.epilogue.bias && !spec_.epilogue.residual) {
      const Index size = (spec_.channels - 1) * spec_.out.channel + pixels;
      std::memset(operands_.out, 0, static_cast<std::size_t>(size) * sizeof(T));
      return;
    }
    for (Index channel = 0; channel < spec_.channels; ++channel) {
      const T bias = spec_.epilogue.bias ? operands_.bias[channel] : 0;
      const T* const residual =
          offset_if_present(operands_.residual, channel * spec_.residual.channel);
      for (Index i = 0; i < pixels; ++i)
        operands_.out[channel * spec_.out.channel + i] =
            bias + (residual == nullptr ? 0 : residual[i]);
    }
  }

  void add_to_vector() const {
    keep_stores();
    const auto [weights, columns, starts] = operands_.entries;
    for (Index row = 0; row < spec_.grid.outputs; ++row) {
      const T factor = operands_.x[row * spec_.in.channel];
      for (Index i = starts[row]; i < starts[row + 1]; ++i)
        operands_.out[columns[i]] += weights[i] * factor;
    }
  }

  SparseSpec spec_; ///< a copy, which the stores cannot be thought to change
  SparseOperands<T> operands_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
