// The spec of the kernel for functions of small dense matrices.
#pragma once

#include <bit>

#include <tenon/core/numerics/factorizations.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `count` dense row-major matrices, each with a right side if it is to be solved.
struct LinalgSpec {
  MatrixFunction function = MatrixFunction::solve;
  DType type = DType::f32;
  Index count = 0;
  Index rows = 0;
  Index columns = 0;
  Index right_columns = 0; ///< of the right side, which for an inverse is the identity
  Index a_step = 0;        ///< from one matrix to the next; 0 if one serves all
  Index b_step = 0;
  Index first_step = 0; ///< the same for the results
  Index second_step = 0;
  bool is_lower = false; ///< which triangle `solve_triangular` reads

  /// The lanes of the vectors that rows are padded to, when the sizes are constants.
  constexpr int own_width() const {
    constexpr Index narrowest_bytes = 16;
    const auto widest = static_cast<std::uint64_t>(greater_of(columns, right_columns));
    return static_cast<int>(clamped(static_cast<Index>(std::bit_ceil(widest)),
                                    narrowest_bytes / size_of(type), lanes_of(type)));
  }

  constexpr Index workspace_bytes() const {
    if (function == MatrixFunction::cholesky) return 0;
    if (function >= MatrixFunction::cofactors)
      return factorization_workspace(columns) * size_of(type);
    const Index lanes = lanes_of(type);
    return rows * (round_up(columns, lanes) + round_up(right_columns, lanes)) * size_of(type);
  }

  /// Of one matrix, roughly.
  constexpr Index flops() const {
    constexpr Index jacobi_passes = 30; // about eight sweeps of four operations an element
    const Index passes = function == MatrixFunction::eigh ? jacobi_passes : 1;
    return rows * columns * (columns * passes + 2 * right_columns);
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
