// What the steps of products, convolutions and pooling have in common.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr bool is_float_or_double(DType type) { return type == DType::f32 || type == DType::f64; }

/// Calls `body(T{})`, where `T` is `holder.value.type`. A fixed spec instantiates only its own.
template <class Holder, class Body>
TENON_INLINE Status with_spec_type(Holder holder, const Body& body) {
  if constexpr (is_fixed<Holder>)
    body(std::conditional_t < Holder::value.type == DType::f32, float, double > {});
  else if (holder.value.type == DType::f32) body(float{});
  else body(double{});
  return Status::ok;
}

/// The operands of a step that `emit_product` added.
struct ProductSlot {
  enum : std::uint8_t { a, b, bias, residual, out };
};

template <class T> TENON_INLINE ProductOperands<T> product_operands(const Arguments& arguments) {
  return {arguments.at<T>(ProductSlot::a), arguments.at<T>(ProductSlot::b),
          arguments.at<T>(ProductSlot::out), arguments.at<T>(ProductSlot::bias),
          arguments.at<T>(ProductSlot::residual)};
}

struct ProductValues {
  Placed a;
  Placed b;
  Placed bias;
  Placed residual;
  Placed out;
};

/// The value with any strides, so long as `axis` is contiguous; otherwise a copy in `order`.
constexpr Placed contiguous_along(Planner& planner, NodeId id, Index axis, IntSpan order) {
  Placed found = planner.value(id);
  if (!found.has_value() || found.shape[axis] <= 1 || found.strides[axis] == 1) return found;
  return planner.value(id, order);
}

/// Finds the operands of a chain's epilogue, and room for its result with `order.back()`
/// contiguous.
constexpr void place_epilogue(Planner& planner, const Chain& chain, IntSpan order,
                              ProductValues& values) {
  values.bias = planner.dense(chain.bias);
  values.residual = contiguous_along(planner, chain.residual, order.back(), order);
  values.out = planner.allocate(chain.last, order, Fit::pitched);
}

/// Emits `Pack`, which turns `weights` into `size` elements laid out as `recipe` says.
template <class Pack>
constexpr Placed packed_weights(Planner& planner, const typename Pack::Spec& spec,
                                const Placed& weights, IntSpan recipe, Index size) {
  Placed packed =
      planner.derived(weights, mix(kernel_id<Pack>, recipe), weights.dtype, {size}, {0});
  planner.emit<Pack>(spec, {weights}, {packed});
  return packed;
}

template <class Kernel>
constexpr void emit_product(Planner& planner, const typename Kernel::Spec& spec,
                            const ProductValues& values, Index multiply_adds) {
  const bool overwrites =
      values.residual.has_value() &&
      same_strides(values.out.shape, values.residual.strides, values.out.strides);
  planner.emit<Kernel>(
      spec, {values.a, values.b, values.bias, values.residual}, {values.out},
      {2 * multiply_adds, spec.scratch_bytes, overwrites ? Index{ProductSlot::residual} : -1});
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
