// Gaussian elimination with partial pivoting, and substitution.
//
// Layout: the workspace holds [a | b] by rows, and each half of a row is padded to whole vectors.
// Loops: step, row, vector. Rows are stored only as whole vectors, so every load is served straight
// from an earlier store. Pivots divide: a reciprocal could overflow, and would keep two equal rows
// from cancelling.
#pragma once

#include <tenon/core/numerics/factorizations.hpp>
#include <tenon/core/workers.hpp>
#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// If it `Unrolls`, the sizes are constants and the workspace can be registers.
template <class T, int W, bool Unrolls> class Elimination {
  using Vector = Simd<T, W>;

public:
  TENON_INLINE Elimination(void* workspace, Index n, Index right_columns)
      : workspace_(static_cast<Vector*>(workspace)), n_(n), right_columns_(right_columns),
        left_(ceil_div(n, W)), pitch_(left_ + ceil_div(right_columns, W)) {}

  TENON_INLINE void load_matrix(const T* a) { load(a, n_, 0); }
  TENON_INLINE void load_right_side(const T* b) { load(b, right_columns_, left_); }

  TENON_INLINE void load_identity() {
    each(0, n_, [&](Index i) TENON_INLINE_LAMBDA {
      each(left_, pitch_, [&](Index v) TENON_INLINE_LAMBDA {
        const auto is_diagonal = lane_numbers<T, W>() == static_cast<T>(i - (v - left_) * W);
        at(i, v).lanes = is_diagonal ? splat<W>(T{1}).lanes : splat<W>(T{0}).lanes;
      });
    });
  }

  /// Leaves U in the upper triangle, and returns the determinant.
  TENON_INLINE double eliminate(const Workers& workers) {
    double determinant = 1;
    each(0, n_, [&](Index k) TENON_INLINE_LAMBDA {
      if (!Unrolls && workers.is_cancelled()) return;
      if (raise_pivot(k)) determinant = -determinant;
      const T pivot = element(k, k);
      determinant *= pivot;
      if (pivot == 0) [[unlikely]]
        return;
      each(k + 1, n_, [&](Index i) TENON_INLINE_LAMBDA {
        const T factor = element(i, k) / pivot;
        each((k + 1) / W, pitch_,
             [&](Index v) TENON_INLINE_LAMBDA { at(i, v).lanes -= factor * at(k, v).lanes; });
      });
    });
    return determinant;
  }

  /// Solves for one triangle. The row that was found last is used last, so the others need not
  /// wait.
  TENON_INLINE void substitute(bool is_lower, T* x) {
    const auto row_at = [&](Index step)
                            TENON_INLINE_LAMBDA { return is_lower ? step : n_ - 1 - step; };
    bool is_regular = true;
    each(0, n_, [&](Index step) TENON_INLINE_LAMBDA {
      const Index i = row_at(step);
      const T pivot = element(i, i);
      is_regular &= std::abs(pivot) > 0;
      each(left_, pitch_, [&](Index v) TENON_INLINE_LAMBDA {
        auto rest = at(i, v).lanes;
        each(0, step, [&](Index earlier) TENON_INLINE_LAMBDA {
          rest -= element(i, row_at(earlier)) * at(row_at(earlier), v).lanes;
        });
        at(i, v).lanes = rest / pivot;
        const Index column = (v - left_) * W;
        T* const to = x + i * right_columns_ + column;
        if (column + W <= right_columns_) store_simd(to, at(i, v), Constant<W>{});
        else store_simd(to, at(i, v), right_columns_ - column);
      });
    });
    if (!is_regular) [[unlikely]]
      fill_with_nan(x, n_ * right_columns_);
  }

private:
  template <class Body> TENON_INLINE static void each(Index first, Index last, const Body& body) {
    for_each_index<Unrolls>(first, last, body);
  }

  TENON_INLINE Vector& at(Index row, Index vector) const {
    return workspace_[row * pitch_ + vector];
  }

  TENON_INLINE T element(Index row, Index column) const {
    return load_element<T>(reinterpret_cast<const T*>(&at(row, 0)) + column);
  }

  TENON_INLINE void load(const T* from, Index columns, Index first) {
    each(0, n_, [&](Index i) TENON_INLINE_LAMBDA {
      each(0, ceil_div(columns, W), [&](Index v) TENON_INLINE_LAMBDA {
        const T* const start = from + i * columns + v * W;
        if (v * W + W <= columns) at(i, first + v) = load_simd<T, W>(start, Constant<W>{});
        else at(i, first + v) = load_simd<T, W>(start, columns - v * W);
      });
    });
  }

  /// Brings the largest of column `k` to its diagonal; true if that took an exchange. These are
  /// branches, so that the processor can start dividing before it has compared.
  TENON_INLINE bool raise_pivot(Index k) {
    const T own = std::abs(element(k, k));
    T largest = own;
    each(k + 1, n_, [&](Index i) TENON_INLINE_LAMBDA {
      largest = greater_of(largest, std::abs(element(i, k)));
    });
    if (!(largest > own)) return false;
    bool is_found = false;
    each(k + 1, n_, [&](Index i) TENON_INLINE_LAMBDA {
      if (is_found || std::abs(element(i, k)) != largest) return;
      is_found = true;
      each(k / W, pitch_, [&](Index v) TENON_INLINE_LAMBDA {
        const auto held = at(i, v).lanes;
        at(i, v).lanes = at(k, v).lanes;
        at(k, v).lanes = held;
      });
    });
    return true;
  }

  Vector* workspace_;
  Index n_;
  Index right_columns_;
  Index left_; ///< the vectors of a row of a
  Index pitch_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
