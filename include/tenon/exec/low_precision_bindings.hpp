// Binds the steps on bytes and on narrow weights to their loops, as step_bindings.hpp does the
// rest.
#pragma once

#include <tenon/kernels/gemm/narrow.hpp>
#include <tenon/kernels/integer/integer.hpp>
#include <tenon/kernels/integer/pool.hpp>
#include <tenon/kernels/integer/quantize.hpp>
#include <tenon/plan/lowerings.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Holder> Status PackIntegersStep::run(Holder holder, const Arguments& arguments) {
  pack_integer_weights(holder.value, arguments.at<const std::uint8_t>(0),
                       arguments.at<const std::uint8_t>(1), arguments.at<std::byte>(2));
  return Status::ok;
}

template <class Holder> Status IntegerStep::run(Holder holder, const Arguments& arguments) {
  multiply_integers(holder,
                    {arguments.operands[0], arguments.at<std::uint8_t>(1),
                     arguments.at<std::byte>(2), arguments.operands[3], arguments.at<float>(4),
                     arguments.at<std::uint8_t>(5), arguments.at<float>(6), arguments.operands[7]},
                    arguments.workers);
  return Status::ok;
}

template <class Holder> Status ByteMapStep::run(Holder holder, const Arguments& arguments) {
  const auto scaled = [&](Index values, Index scale) {
    return ScaledValues{arguments.operands[values], arguments.at<float>(scale),
                        arguments.at<std::uint8_t>(scale + 1)};
  };
  map_bytes(holder.value, {scaled(0, 1), scaled(3, 4), scaled(8, 6)}, arguments.workers);
  return Status::ok;
}

template <class Holder> Status ByteRangeStep::run(Holder holder, const Arguments& arguments) {
  choose_byte_range(holder.value, arguments.at<const float>(0), arguments.at<float>(1),
                    arguments.at<std::uint8_t>(2), arguments.workers);
  return Status::ok;
}

template <class Holder> Status BytePoolStep::run(Holder holder, const Arguments& arguments) {
  max_pool_bytes(holder.value, arguments.at<const std::uint8_t>(0), arguments.at<std::uint8_t>(1),
                 arguments.workers);
  return Status::ok;
}

template <class Holder> Status PackNarrowStep::run(Holder holder, const Arguments& arguments) {
  pack_narrow_weights(
      holder.value, {arguments.operands[0], arguments.at<float>(1), arguments.at<std::uint8_t>(2)},
      arguments.at<std::byte>(3));
  return Status::ok;
}

template <class Holder> Status NarrowMatmulStep::run(Holder holder, const Arguments& arguments) {
  multiply_narrow(holder, product_operands<NarrowProduct>(arguments), arguments.workers);
  return Status::ok;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
