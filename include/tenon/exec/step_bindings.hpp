// Binds each step of a plan to its kernel's loops, by defining the `run` that the step declares.
// The planner sees only specs; whatever runs a plan includes this.
#pragma once

#include <tenon/exec/low_precision_bindings.hpp>
#include <tenon/exec/signal_bindings.hpp>
#include <tenon/kernels/conv/gradient.hpp>
#include <tenon/kernels/conv/pipeline.hpp>
#include <tenon/kernels/conv/transposed.hpp>
#include <tenon/kernels/gemm/gemm.hpp>
#include <tenon/kernels/linalg/linalg.hpp>
#include <tenon/kernels/map/map.hpp>
#include <tenon/kernels/movement/copy.hpp>
#include <tenon/kernels/movement/indexed.hpp>
#include <tenon/kernels/pool/gradient.hpp>
#include <tenon/kernels/rowwise/argmax.hpp>
#include <tenon/kernels/rowwise/attention.hpp>
#include <tenon/kernels/rowwise/clamp_gradient.hpp>
#include <tenon/kernels/rowwise/nchw_norm.hpp>
#include <tenon/kernels/rowwise/recurrent_variant.hpp>
#include <tenon/kernels/sparse/product.hpp>
#include <tenon/kernels/sparse/scatter.hpp>
#include <tenon/kernels/sparse/unrolled.hpp>
#include <tenon/kernels/trees/trees.hpp>
#include <tenon/plan/lowerings.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

// Movement.

template <class Holder>
TENON_INLINE Status CopyStep::run(Holder holder, const Arguments& arguments) {
  copy(holder, arguments.operands[0], arguments.operands[1], arguments.workers);
  return Status::ok;
}

template <class Holder> Status GatherStep::run(Holder holder, const Arguments& arguments) {
  return gather_values(holder, arguments.operands[0], arguments.operands[1], arguments.operands[2],
                       arguments.workers);
}

template <class Holder> Status ScatterStep::run(Holder holder, const Arguments& arguments) {
  return scatter_values(holder, arguments.operands[2], arguments.operands[0],
                        arguments.operands[1]);
}

// Elementwise programs.

template <class Holder>
TENON_INLINE Status MapStep::run(Holder holder, const Arguments& arguments) {
  return map(holder, arguments.operands, arguments.operands[holder.value.program.inputs],
             arguments.workers);
}

// Matrix products.

template <class Holder> Status PackMatrixStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    pack_gemm_weights(holder.value, arguments.at<T>(0), arguments.at<T>(1));
  });
}

template <class Holder>
TENON_INLINE Status MatmulStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) TENON_INLINE_LAMBDA {
    gemm<T>(holder, product_operands<T>(arguments), arguments.workers);
  });
}

template <class Holder>
TENON_INLINE Status LinalgStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) TENON_INLINE_LAMBDA {
    run_linalg<T>(holder,
                  {arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2), arguments.at<T>(3)},
                  arguments.workers);
  });
}

// Convolution and pooling.

// A network has dozens of convolutions, and each template that is instantiated for each of them
// shows in its compile time. So a fixed spec goes straight to code that its form shares.

template <ConvForm Form>
TENON_KERNEL void pack_filters_as(const ConvSpec& spec, const Arguments& arguments) {
  using T = ElementOf<Form.type>;
  pack_conv_weights_as<Form, T>(spec, arguments.at<T>(0), arguments.at<T>(1));
}

template <ConvForm Form>
TENON_KERNEL void convolve_as(const ConvSpec& spec, const Arguments& arguments) {
  using T = ElementOf<Form.type>;
  conv_routines_as<T, Form>().run(spec, product_operands<T>(arguments), arguments.workers);
}

template <class Holder> Status PackFiltersStep::run(Holder holder, const Arguments& arguments) {
  if constexpr (is_fixed<Holder>)
    pack_filters_as<form_of(Holder::value).for_packing()>(holder.value, arguments);
  else
    with_spec_type(holder, [&]<class T>(T) {
      pack_conv_weights(holder.value, arguments.at<T>(0), arguments.at<T>(1));
    });
  return Status::ok;
}

template <class Holder>
Status PackTransposedFiltersStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    pack_conv_weights(holder.value, arguments.at<T>(0), arguments.at<T>(1));
  });
}

template <class Holder> Status ConvStep::run(Holder holder, const Arguments& arguments) {
  if constexpr (is_fixed<Holder> && !is_small_conv<Holder>)
    convolve_as<form_of(Holder::value)>(holder.value, arguments);
  else
    with_spec_type(holder, [&]<class T>(T) {
      convolve<T>(holder, product_operands<T>(arguments), arguments.workers);
    });
  return Status::ok;
}

template <class Holder> Status TransposedConvStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    convolve_transposed<T>(holder, product_operands<T>(arguments), arguments.workers);
  });
}

template <class Holder> Status PipelineStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    keep_stores();
    const int count = holder.value.conv_count;
    PipelineOperands<T> operands{arguments.at<T>(0), arguments.at<T>(2 * count + 2),
                                 arguments.at<T>(2 * count + 1)};
    for (int stage = 0; stage < count; ++stage) {
      operands.weights[stage] = arguments.at<T>(2 * stage + 1);
      operands.biases[stage] = arguments.at<T>(2 * stage + 2);
    }
    convolve_pipeline<T>(holder, operands, arguments.workers);
  });
}

template <class Holder> Status PoolStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    pool<T>(holder, arguments.at<T>(0), arguments.at<T>(1), arguments.workers);
  });
}

template <class Holder> Status FilterGradientStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    filter_gradient<T>(holder, arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2),
                       arguments.workers);
  });
}

template <class Holder> Status MaxPoolGradientStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    max_pool_gradient<T>(holder, arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2),
                         arguments.workers);
  });
}

// Rowwise kernels.

template <class Holder> Status ClampGradientStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    clamp_gradient<T>(holder.value,
                      {arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2),
                       arguments.at<T>(3), arguments.at<T>(4)},
                      arguments.workers);
  });
}

template <class Holder> Status SoftmaxStep::run(Holder holder, const Arguments& arguments) {
  softmax_lines(holder, arguments.at<const float>(0), arguments.at<float>(1), arguments.workers);
  return Status::ok;
}

template <class Holder> Status NormStep::run(Holder holder, const Arguments& arguments) {
  normalise_lines(holder, arguments.at<const float>(0), arguments.at<const float>(1),
                  arguments.at<const float>(2), arguments.at<float>(3), arguments.workers);
  return Status::ok;
}

template <class Holder> Status ArgmaxStep::run(Holder holder, const Arguments& arguments) {
  argmax_lines(holder, arguments.operands[0], arguments.at<Index>(1), arguments.workers);
  return Status::ok;
}

template <class Holder> Status NchwNormStep::run(Holder holder, const Arguments& arguments) {
  normalise_nchw(holder, arguments.at<const float>(0), arguments.at<const float>(1),
                 arguments.at<const float>(2), arguments.at<float>(3), arguments.workers);
  return Status::ok;
}

template <class Holder> Status AttentionStep::run(Holder holder, const Arguments& arguments) {
  attend(holder,
         {arguments.at<const float>(0), arguments.at<const float>(1), arguments.at<const float>(2),
          arguments.at<const float>(3), arguments.at<float>(5), arguments.at<const bool>(4)},
         arguments.workers);
  return Status::ok;
}

TENON_INLINE RecurrentOperands recurrent_operands(const Arguments& arguments) {
  return recurrent_places<RecurrentOperands>([&](Index i) { return arguments.at<float>(i); });
}

template <class Holder> Status RecurrentStep::run(Holder holder, const Arguments& arguments) {
  recur(holder, recurrent_operands(arguments), arguments.workers);
  return Status::ok;
}

template <class Holder>
Status RecurrentVariantStep::run(Holder holder, const Arguments& arguments) {
  recur_variant(
      holder, recurrent_operands(arguments),
      {arguments.at<bool>(RecurrentSlot::is_live), arguments.at<float>(RecurrentSlot::peepholes)},
      arguments.workers);
  return Status::ok;
}

// Decision trees.

template <class Holder> Status PackTreesStep::run(Holder holder, const Arguments& arguments) {
  Status status = Status::ok;
  with_spec_type(holder, [&]<class T>(T) {
    status = pack_trees<T>(holder.value, arguments.operands, arguments.at<std::byte>(4),
                           arguments.workers.scratch);
  });
  return status;
}

template <class Holder> Status TreesStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    run_trees<T>(holder.value, arguments.at<T>(0), arguments.at<std::byte>(1), arguments.at<T>(2),
                 arguments.workers);
  });
}

// Sparse products.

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

template <class Holder> Status PackSparseStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    pack_sparse(holder.value, entries_at<T>(arguments, 0), entries_at<T>(arguments, 3));
  });
}

template <class Holder> Status PackAllStep::run(Holder holder, const Arguments& arguments) {
  pack_all(holder.value, arguments.at<float>(0), entries_at<float>(arguments, 1));
  return Status::ok;
}

template <class Holder> Status MarkReadStep::run(Holder holder, const Arguments& arguments) {
  mark_read_channels({holder.value.grid, holder.value.capacity, arguments.at<BlockIndex>(0),
                      arguments.at<BlockIndex>(1)},
                     arguments.at<bool>(2));
  return Status::ok;
}

template <class Holder> Status SparseStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    multiply_sparse(holder.value, sparse_routines_of<T>(holder), sparse_operands<T>(arguments),
                    arguments.workers);
  });
}

template <class Holder> Status SparseScatterStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    RowScatter<T>(holder.value, sparse_operands<T>(arguments)).run();
  });
}

template <class Holder>
TENON_INLINE Status UnrolledSparseStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) TENON_INLINE_LAMBDA {
    multiply_unrolled<T>(holder, product_operands<T>(arguments));
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
