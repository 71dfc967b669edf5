// The fast Fourier transform. Describe one in an `FftSpec`, pass it through `tuned`, write its
// tables, and give each worker `scratch_bytes()`.
//
// Layout: dense rows, with complex numbers in pairs. A row is seen as a matrix, so that vectors run
// across the columns that are being transformed. Loops: row; each vector of columns, which is
// transformed, twiddled and transposed; and then each vector of the transpose's columns.
//
// A length with a large prime factor goes by Bluestein's method, as a convolution with a chirp.
#pragma once

#include <tenon/core/numerics/unit_root.hpp>
#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/fft/column.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// One worker's transforms.
template <class T> class RowTransform {
  using Point = ComplexBatch<T>;
  static constexpr Index lanes = simd::lanes<T>;

public:
  RowTransform(const FftSpec& spec, const T* tables, std::byte* scratch)
      : spec_(spec), tables_(tables), down_(spec.height), across_(spec.width),
        matrix_(reinterpret_cast<T*>(scratch)), column_(matrix_ + spec.matrix_size()),
        spare_(column_ + spec.column_size()), row_(spare_ + spec.column_size()) {
    keep_stores();
  }

  void run(const T* x, T* y) const {
    if (!spec_.is_real) transform_points(x, y);
    else if (spec_.is_halved()) transform_halved(x, y);
    else transform_widened(x, y);
  }

  /// Transforms `size()` points, and multiplies them by `scale`. `from` may be `to`.
  void transform_matrix(const T* from, T* to, bool is_inverse, T scale) const {
    keep_stores();
    // The inverse is the conjugate of the transform of the conjugate.
    const T sign = is_inverse ? -1 : 1;
    const Index width = spec_.width;
    const Index height = spec_.height;
    for (Index first = 0; first < width; first += lanes) {
      with_count(width - first, [&](Index count) TENON_INLINE_LAMBDA {
        T* const column = column_;
        for (Index i = 0; i < height; ++i)
          Point::load_pairs(from + 2 * (i * width + first), count).scaled(1, sign).store(column, i);
      });
      twiddle_and_transpose(down_.run(tables_ + spec_.height_roots(), column_, spare_), first);
    }
    for (Index first = 0; first < height; first += lanes) {
      const T* const column = across_.run(tables_ + spec_.width_roots(),
                                          matrix_ + 2 * first * round_up(width, lanes), spare_);
      with_count(height - first, [&](Index count) TENON_INLINE_LAMBDA {
        for (Index i = 0; i < width; ++i)
          Point::load(column, i)
              .scaled(scale, sign * scale)
              .store_pairs(to + 2 * (i * height + first), count);
      });
    }
  }

private:
  /// Gives whole vectors code of their own.
  template <class Body> TENON_INLINE static void with_count(Index left, const Body& body) {
    if (left >= lanes) body(lanes);
    else body(left);
  }

  /// The column holds the matrix's columns from `first` on.
  TENON_KERNEL void twiddle_and_transpose(const T* column, Index first) const {
    const Index height = spec_.height;
    const Index pitch = round_up(spec_.width, lanes);
    const T* const twiddles = tables_ + 2 * first * round_up(height, lanes);
    T* const matrix = matrix_;
    for (Index top = 0; top < height; top += lanes) {
      simd::Batch<T> real[lanes];
      simd::Batch<T> imaginary[lanes];
      unroll<lanes>([&](int i) TENON_INLINE_LAMBDA {
        const Point point =
            Point::load(column, lesser(top + i, height - 1)) * Point::load(twiddles, top + i);
        real[i] = point.real;
        imaginary[i] = point.imaginary;
      });
      simd::transpose(real);
      simd::transpose(imaginary);
      unroll<lanes>([&](int i) TENON_INLINE_LAMBDA {
        Point{real[i], imaginary[i]}.store(matrix + 2 * top * pitch, first + i);
      });
    }
  }

  /// `a` may be `to`.
  TENON_KERNEL static void multiply(const T* a, const T* b, T* to, Index points) {
    for (Index i = 0; i < points; i += lanes)
      with_count(points - i, [&](Index count) TENON_INLINE_LAMBDA {
        (Point::load_pairs(a + 2 * i, count) * Point::load_pairs(b + 2 * i, count))
            .store_pairs(to + 2 * i, count);
      });
  }

  /// Transforms `points()` points. Either side may be `row_`.
  void transform_points(const T* from, T* to) const {
    const Index points = spec_.points();
    if (!spec_.uses_chirp())
      return transform_matrix(from, to, spec_.is_inverse,
                              spec_.is_inverse ? 1 / static_cast<T>(points) : 1);
    multiply(from, tables_ + spec_.chirp(), row_, points);
    std::memset(row_ + 2 * points, 0, 2 * sizeof(T) * std::size_t(spec_.size() - points));
    transform_matrix(row_, row_, false, 1);
    multiply(row_, tables_ + spec_.chirp_spectrum(), row_, spec_.size());
    transform_matrix(row_, row_, true, 1);
    multiply(row_, tables_ + spec_.chirp(), to, points);
  }

  /// Turns the spectrum of a real signal that was taken for a complex one into its own, or back.
  /// Each side has `points() + 1` points. Each result depends on its own and on the opposite one.
  TENON_KERNEL void combine_opposites(const T* from, T* to) const {
    const Index points = spec_.points();
    const T* const factors = tables_ + spec_.mirror_factors();
    for (Index next = 0; next <= points; next += lanes) {
      const Index first = lesser(next, points + 1 - lanes);
      const Point own = Point::load_pairs(from + 2 * first);
      const Point far = Point::load_pairs(from + 2 * (points + 1 - lanes - first));
      const Point opposite = Point{simd::reversed(far.real), simd::reversed(far.imaginary)};
      const Point sum{own.real + opposite.real, own.imaginary - opposite.imaginary};
      const Point difference{own.real - opposite.real, own.imaginary + opposite.imaginary};
      (difference * Point::load_pairs(factors + 2 * first))
          .plus_scaled(sum, T{0.5})
          .store_pairs(to + 2 * first);
    }
  }

  void transform_halved(const T* x, T* y) const {
    const Index last = 2 * spec_.points();
    if (spec_.is_inverse) {
      combine_opposites(x, row_);
      // The imaginary parts at both ends belong to no real signal.
      row_[0] = (x[0] + x[last]) / 2;
      row_[1] = (x[0] - x[last]) / 2;
      return transform_points(row_, y);
    }
    transform_points(x, row_);
    row_[last] = row_[0];
    row_[last + 1] = row_[1];
    combine_opposites(row_, y);
    y[1] = y[last + 1] = 0;
  }

  /// A real signal of odd length is transformed as a complex one.
  void transform_widened(const T* x, T* y) const {
    keep_stores();
    const Index length = spec_.length;
    T* const row = row_;
    row[0] = x[0];
    row[1] = 0;
    for (Index i = 1; i < length && !spec_.is_inverse; ++i) {
      row[2 * i] = x[i];
      row[2 * i + 1] = 0;
    }
    for (Index i = 1; i <= length / 2 && spec_.is_inverse; ++i) {
      row[2 * i] = row[2 * (length - i)] = x[2 * i];
      row[2 * i + 1] = x[2 * i + 1];
      row[2 * (length - i) + 1] = -x[2 * i + 1];
    }
    transform_points(row, row);
    row[1] = 0;
    if (spec_.is_inverse)
      for (Index i = 0; i < length; ++i) y[i] = row[2 * i];
    else std::memcpy(y, row, sizeof(T) * std::size_t(spec_.out_size()));
  }

  const FftSpec& spec_;
  const T* tables_;
  ColumnPasses down_;
  ColumnPasses across_;
  T* matrix_;
  T* column_;
  T* spare_;
  T* row_;
};

template <class T> TENON_INLINE void write_root(T* pair, UnitRoot root, double scale = 1) {
  pair[0] = static_cast<T>(root.real * scale);
  pair[1] = static_cast<T>(root.imaginary * scale);
}

/// The matrix [in_size, out_size] of a short transform.
template <class T> void write_fourier_matrix(const FftSpec& spec, T* matrix) {
  keep_stores();
  const Index in_parts = spec.is_real && !spec.is_inverse ? 1 : 2;
  const Index out_parts = spec.is_real && spec.is_inverse ? 1 : 2;
  for (Index in = 0; in < spec.in_size(); ++in) {
    for (Index out = 0; out < spec.out_size(); out += out_parts, matrix += out_parts) {
      const Index steps = in / in_parts * (out / out_parts);
      UnitRoot root = unit_root(spec.is_inverse ? -steps : steps, spec.length);
      if (in % in_parts == 1) root = {-root.imaginary, root.real};
      const double count = out_parts == 1 ? mirror_count(in / in_parts, spec.length) : 1;
      const double scale = spec.is_inverse ? count / static_cast<double>(spec.length) : 1;
      matrix[0] = static_cast<T>(root.real * scale);
      if (out_parts == 2) matrix[1] = static_cast<T>(root.imaginary * scale);
    }
  }
}

/// The chirp, and the spectrum of its conjugate with every factor that the results need.
template <class T> void write_chirp(const FftSpec& spec, T* tables, std::byte* scratch) {
  keep_stores();
  const Index points = spec.points();
  T* const spectrum = tables + spec.chirp_spectrum();
  std::memset(spectrum, 0, 2 * sizeof(T) * std::size_t(spec.size()));
  for (Index i = 0, square = 0; i < points; square = (square + 2 * i + 1) % (2 * points), ++i) {
    const UnitRoot root = unit_root(spec.is_inverse ? -square : square, 2 * points);
    write_root(tables + spec.chirp() + 2 * i, root);
    write_root(spectrum + 2 * i, {root.real, -root.imaginary});
    write_root(spectrum + 2 * ((spec.size() - i) % spec.size()), {root.real, -root.imaginary});
  }
  const double divisor =
      static_cast<double>(spec.size()) * static_cast<double>(spec.is_inverse ? points : 1);
  RowTransform<T>(spec, tables, scratch)
      .transform_matrix(spectrum, spectrum, false, static_cast<T>(1 / divisor));
}

/// Writes `table_size()` elements, or for a short transform its matrix.
template <class T> void write_fft_tables(const FftSpec& spec, T* tables, std::byte* scratch) {
  keep_stores();
  if (spec.is_short()) return write_fourier_matrix(spec, tables);
  constexpr Index lanes = simd::lanes<T>;
  T* twiddle = tables;
  for (Index first = 0; first < spec.width; first += lanes) {
    for (Index row = 0; row < round_up(spec.height, lanes); ++row, twiddle += 2 * lanes) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const UnitRoot root = unit_root(row * (first + lane), spec.size());
        twiddle[lane] = static_cast<T>(root.real);
        twiddle[lanes + lane] = static_cast<T>(root.imaginary);
      }
    }
  }
  for (Index i = 0; i < spec.height; ++i)
    write_root(tables + spec.height_roots() + 2 * i, unit_root(i, spec.height));
  for (Index i = 0; i < spec.width; ++i)
    write_root(tables + spec.width_roots() + 2 * i, unit_root(i, spec.width));
  for (Index i = 0; spec.is_halved() && i <= spec.points(); ++i) {
    const Index steps = 4 * i + spec.length; // a quarter turn more, which divides by i
    write_root(tables + spec.mirror_factors() + 2 * i,
               unit_root(spec.is_inverse ? -steps : steps, 4 * spec.length), 0.5);
  }
  if (spec.uses_chirp()) write_chirp(spec, tables, scratch);
}

/// For a transform that is not short. `y` does not overlap `x`.
template <class T>
void fft_rows(const FftSpec& spec, const T* x, const T* tables, T* y, const Workers& workers) {
  keep_stores();
  constexpr Index usual_passes = 8;
  run_ranges(workers, spec.rows, usual_passes * spec.size(),
             [&](Index begin, Index end, std::byte* scratch) {
               keep_stores();
               const RowTransform<T> transform(spec, tables, scratch);
               for (Index row = begin; row < end; ++row)
                 transform.run(x + row * spec.in_size(), y + row * spec.out_size());
             });
}

#ifdef TENON_EXTERN_KERNELS
extern template void write_fft_tables(const FftSpec&, float*, std::byte*);
extern template void write_fft_tables(const FftSpec&, double*, std::byte*);
extern template void fft_rows(const FftSpec&, const float*, const float*, float*, const Workers&);
extern template void fft_rows(const FftSpec&, const double*, const double*, double*,
                              const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
