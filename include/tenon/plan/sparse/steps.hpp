// The sparse kernels, as steps of a plan.
#pragma once

#include <tenon/kernels/sparse/unrolled_spec.hpp>
#include <tenon/plan/lower/product_step.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The operands of a `SparseStep`. Those that it has no use for are absent.
struct SparseSlot {
  enum : std::uint8_t {
    x,
    weights,
    lines,
    starts,
    bias,
    residual,
    depthwise_weights,
    depthwise_bias,
    is_read,
    out
  };
};

struct PackSparseStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "pack_sparse";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct PackAllStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "pack_nchw_filters";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct MarkReadStep {
  struct Spec {
    BlockGrid grid;
    Index capacity = 0;
  };
  static constexpr std::string_view name = "mark_read_channels";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct SparseStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "sparse";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct SparseScatterStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "sparse_scatter";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct UnrolledSparseStep {
  using Spec = UnrolledSparseSpec;
  static constexpr std::string_view name = "sparse_unrolled";
  template <class Holder> TENON_INLINE static Status run(Holder holder, const Arguments& arguments);
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
