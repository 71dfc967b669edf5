// A product with constant weights may use the paired kernel.
#pragma once

#include <tenon/kernels/paired.hpp>
#include <tenon/plan/product_step.hpp>

namespace tenon::inline TENON_ISA::detail {

struct PackPairedStep {
  using Spec = PairedSpec;
  static constexpr std::string_view name = "pack_paired";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    pack_paired_weights(holder.value, arguments.at<const float>(0), arguments.at<float>(1));
    return Status::ok;
  }
};

struct PairedStep {
  using Spec = PairedSpec;
  static constexpr std::string_view name = "paired_gemm";

  template <class Holder> static Status run(Holder holder, const Arguments& arguments) {
    multiply_paired(holder.value, product_operands<float>(arguments),
                    activation_pass_of<float>(holder), arguments.workers);
    return Status::ok;
  }
};

/// Emits `product`, which is not yet tuned, if pairing is allowed and pays. `values.b` is [k, n].
constexpr bool emit_if_paired(Planner& planner, const GemmSpec& product, ProductValues values) {
  const KernelOptions& allowed = planner.options.kernels;
  if (!allowed.winograd || !allowed.paired || allowed.tile_vectors != 0 ||
      !planner.is_constant(values.b) || !is_worth_pairing(product, values.out.dtype))
    return false;
  const PairedSpec spec = paired(product);
  values.b = packed_weights<PackPairedStep>(planner, spec, values.b, {}, spec.packed_floats());
  emit_product<PairedStep>(planner, spec, values, spec.m * spec.n * spec.k);
  return true;
}

} // namespace tenon::inline TENON_ISA::detail
