// What the steps of products, convolutions and pooling have in common.
#pragma once

#include <tenon/kernels/common/epilogue_spec.hpp>
#include <tenon/kernels/common/operation_counts.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

constexpr bool is_float_or_double(DType type) { return type == DType::f32 || type == DType::f64; }

/// Calls `body(T{})`, where `T` is `holder.value.type`, for a kernel whose operands, sums and
/// result are all float or all double. A fixed spec instantiates only its own.
template <class Holder, class Body>
TENON_INLINE Status with_spec_type(Holder holder, const Body& body) {
  if constexpr (is_fixed<Holder>) {
    static_assert(is_float_or_double(Holder::value.type), "no kernel for this element type");
    body(std::conditional_t<(Holder::value.type == DType::f32), float, double>{});
  } else if (holder.value.type == DType::f32) body(float{});
  else if (holder.value.type == DType::f64) body(double{});
  else return Status::unsupported_type;
  return Status::ok;
}

/// The operands of a step that `emit_product` added.
struct ProductSlot {
  enum : std::uint8_t { a, b, bias, residual, out };
};

template <class Types>
TENON_INLINE ProductOperands<Types> product_operands(const Arguments& arguments) {
  return {arguments.at<LeftOf<Types>>(ProductSlot::a), arguments.at<RightOf<Types>>(ProductSlot::b),
          arguments.at<OutOf<Types>>(ProductSlot::out),
          arguments.at<SumOf<Types>>(ProductSlot::bias),
          arguments.at<OutOf<Types>>(ProductSlot::residual)};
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

/// The same for `bytes` that depend on several values, such as weights and their zero points.
template <class Pack>
constexpr Placed packed_together(Planner& planner, const typename Pack::Spec& spec,
                                 Span<Placed> sources, IntSpan recipe, Index bytes) {
  Hash key = mix(kernel_id<Pack>, recipe);
  bool is_constant = true;
  for (const Placed& source : sources) {
    if (!source.has_value()) continue;
    key = mix(mix(mix(key, planner.plan.storages[source.storage].key), source.strides),
              static_cast<Hash>(source.offset));
    is_constant = is_constant && planner.is_constant(source);
  }
  Placed packed;
  if (is_constant) packed = planner.derived(sources[0], key, DType::u8, {bytes}, {0});
  else packed = planner.temporary(DType::u8, {bytes});
  planner.emit<Pack>(spec, sources, {packed});
  return packed;
}

/// Of an activation on `outputs`. A bias, a residual and a clamp are left out, as is the custom.
constexpr Index activation_flops(const Epilogue& epilogue, Index outputs) {
  const Index each = operations_of(epilogue.activation);
  return each > 1 ? each * outputs : 0;
}

/// Whether the output may take the residual's memory.
constexpr bool overwrites_residual(const ProductValues& values) {
  return values.residual.has_value() &&
         same_strides(values.out.shape, values.residual.strides, values.out.strides);
}

template <class Kernel>
constexpr void emit_product(Planner& planner, const typename Kernel::Spec& spec,
                            const ProductValues& values, Index multiply_adds) {
  planner.emit<Kernel>(
      spec, {values.a, values.b, values.bias, values.residual}, {values.out},
      {2 * multiply_adds + activation_flops(planner.current_epilogue(), values.out.size()),
       spec.scratch_bytes, overwrites_residual(values) ? Index{ProductSlot::residual} : -1});
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
