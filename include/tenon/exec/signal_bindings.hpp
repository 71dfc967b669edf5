// Binds the steps that transform, resample, total and rank to their loops, as step_bindings.hpp
// does the rest.
#pragma once

#include <tenon/kernels/fft/fft.hpp>
#include <tenon/kernels/gemm/wrapping.hpp>
#include <tenon/kernels/rowwise/cumsum.hpp>
#include <tenon/kernels/rowwise/top_k.hpp>
#include <tenon/kernels/sampling/bilinear.hpp>
#include <tenon/kernels/sampling/overlap_add.hpp>
#include <tenon/kernels/sampling/weighted_gather.hpp>
#include <tenon/plan/lowerings.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Holder> Status FftTablesStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    write_fft_tables(holder.value, arguments.at<T>(0), arguments.workers.scratch);
  });
}

template <class Holder> Status FftStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    fft_rows<T>(holder.value, arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2),
                arguments.workers);
  });
}

template <class Holder> Status WeightedGatherStep::run(Holder holder, const Arguments& arguments) {
  return with_choice<&Spec::type, DType::f32, DType::f64>(holder, [&]<DType Type>() {
    using T = ElementOf<Type>;
    return gather_weighted<T>(
        holder.value,
        {arguments.at<T>(0), arguments.at<Index>(1), arguments.at<T>(2), arguments.at<T>(3)},
        arguments.workers);
  });
}

template <class Holder> Status RoiAlignStep::run(Holder holder, const Arguments& arguments) {
  return with_choice<&Spec::type, DType::f32, DType::f64>(holder, [&]<DType Type>() {
    using T = ElementOf<Type>;
    return align_regions<T>(holder.value, arguments.at<T>(0), arguments.at<T>(1),
                            arguments.at<Index>(2), arguments.at<T>(3), arguments.workers);
  });
}

template <class Holder> Status GridSampleStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    sample_grid<T>(holder.value, arguments.at<T>(0), arguments.at<T>(1), arguments.at<T>(2),
                   arguments.workers);
  });
}

template <class Holder> Status OverlapAddStep::run(Holder holder, const Arguments& arguments) {
  return with_spec_type(holder, [&]<class T>(T) {
    overlap_add<T>(holder.value, arguments.at<T>(0), arguments.at<T>(1), arguments.workers);
  });
}

template <class Holder> Status CumsumStep::run(Holder holder, const Arguments& arguments) {
  using enum DType;
  with_choice<&Spec::type, f32, f64, u32, u64>(holder, [&]<DType Type>() {
    using T = ElementOf<Type>;
    running_totals<T>(holder.value, arguments.at<T>(0), arguments.at<T>(1), arguments.workers);
  });
  return Status::ok;
}

template <class Holder> Status TopKStep::run(Holder holder, const Arguments& arguments) {
  using enum DType;
  with_choice<&Spec::type, f32, f64, i64, u64>(holder, [&]<DType Type>() {
    using T = ElementOf<Type>;
    pick_top_k<T>(holder.value, arguments.at<T>(0), arguments.at<Index>(1), arguments.workers);
  });
  return Status::ok;
}

template <class Holder> Status WrappingMatmulStep::run(Holder holder, const Arguments& arguments) {
  with_choice<&Spec::type, DType::u32, DType::u64>(holder, [&]<DType Type>() {
    gemm_wrapping(holder.value, product_operands<ElementOf<Type>>(arguments), arguments.workers);
  });
  return Status::ok;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
