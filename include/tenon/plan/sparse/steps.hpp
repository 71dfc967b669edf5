// The sparse kernels, as steps of a plan.
#pragma once

#include <tenon/kernels/sparse/product.hpp>
#include <tenon/kernels/sparse/scatter.hpp>
#include <tenon/kernels/sparse/unrolled.hpp>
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

template <class T> SparseEntries<T> entries_at(const Arguments& arguments, Index first) {
  return {arguments.at<T>(first), arguments.at<BlockIndex>(first + 1),
          arguments.at<BlockIndex>(first + 2)};
}

template <class T> SparseOperands<T> sparse_operands(const Arguments& arguments) {
  return {arguments.at<T>(SparseSlot::x),
          entries_at<T>(arguments, SparseSlot::weights),
          arguments.at<T>(SparseSlot::bias),
          arguments.at<T>(SparseSlot::residual),
          arguments.at<T>(SparseSlot::depthwise_weights),
          arguments.at<T>(SparseSlot::depthwise_bias),
          arguments.at<bool>(SparseSlot::is_read),
          arguments.at<T>(SparseSlot::out)};
}

struct PackSparseStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "pack_sparse";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    return with_spec_type(holder, [&]<class T>(T) {
      pack_sparse(holder.value, entries_at<T>(arguments, 0), entries_at<T>(arguments, 3));
    });
  }
};

struct PackAllStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "pack_nchw_filters";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    pack_all(holder.value, arguments.at<float>(0), entries_at<float>(arguments, 1));
    return Status::ok;
  }
};

struct MarkReadStep {
  struct Spec {
    BlockGrid grid;
    Index capacity = 0;
  };
  static constexpr std::string_view name = "mark_read_channels";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    mark_read_channels({holder.value.grid, holder.value.capacity, arguments.at<BlockIndex>(0),
                        arguments.at<BlockIndex>(1)},
                       arguments.at<bool>(2));
    return Status::ok;
  }
};

struct SparseStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "sparse";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    return with_spec_type(holder, [&]<class T>(T) {
      multiply_sparse(holder.value, sparse_routines_of<T>(holder), sparse_operands<T>(arguments),
                      arguments.workers);
    });
  }
};

struct SparseScatterStep {
  using Spec = SparseSpec;
  static constexpr std::string_view name = "sparse_scatter";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    return with_spec_type(holder, [&]<class T>(T) {
      RowScatter<T>(holder.value, sparse_operands<T>(arguments)).run();
    });
  }
};

struct UnrolledSparseStep {
  using Spec = UnrolledSparseSpec;
  static constexpr std::string_view name = "sparse_unrolled";

  template <class Holder>
  TENON_INLINE static Status run(Holder holder, const Arguments& arguments) {
    return with_spec_type(holder, [&]<class T>(T) TENON_INLINE_LAMBDA {
      multiply_unrolled<T>(holder, product_operands<T>(arguments));
    });
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
