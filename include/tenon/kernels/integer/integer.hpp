// Integer products and convolutions. Describe one in an `IntegerSpec`, pass it through `tuned`,
// pack its weights, and give each worker `scratch_bytes`. Threads share the rows and the chunks of
// columns; the loops are in product.hpp, depthwise.hpp and winograd.hpp.
#pragma once

#include <tenon/kernels/integer/depthwise.hpp>
#include <tenon/kernels/integer/product.hpp>
#include <tenon/kernels/integer/tuning.hpp>
#include <tenon/kernels/integer/winograd.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Writes `packed_bytes`. The weights and their zero points are bytes of either sign.
template <class Byte>
void pack_integer_weights(const IntegerSpec& spec, const Byte* weights, const Byte* zero_points,
                          std::byte* packed) {
  keep_stores();
  if (spec.method == IntegerMethod::depthwise)
    return pack_depthwise_bytes(spec, weights, zero_points, packed);
  const bool has_direct_dot = simd::may_find_direct_dot && simd::finds_direct_dot();
  if (spec.method == IntegerMethod::winograd && !has_direct_dot &&
      WinogradBytePacker<Byte>(spec, weights, zero_points).pack(packed))
    return;
  const Index size = ByteMatrixLayout(spec).size();
  for (Index group = 0; group < spec.groups; ++group)
    ByteMatrixPacker<Byte>(spec, packed + group * size)
        .pack(weights + group * spec.merged * spec.weight_group_step,
              zero_points + group * spec.channel_group_step * spec.weight_zero_step);
}

/// The code that a layer runs, and how many rows it has to share.
struct IntegerRoutine {
  void (*run)(const IntegerShare&);
  Index rows;
};

template <IntegerMethod Method>
IntegerRoutine integer_routine(const IntegerSpec& spec, [[maybe_unused]] const std::byte* packed) {
  if constexpr (Method == IntegerMethod::winograd)
    if (load_element<ByteMatrixHeader>(packed).is_winograd)
      return {convolve_winograd_bytes<>, spec.batch * winograd_byte_tiles(spec.window).outputs()};
  if constexpr (Method == IntegerMethod::sums) return {finish_stored_sums<>, spec.rows()};
  else if constexpr (Method == IntegerMethod::depthwise)
    return {convolve_depthwise_bytes<>, spec.rows()};
  else return {multiply_byte_rows<>, spec.rows()};
}

template <class Routine>
void share_integer_work(const IntegerSpec& spec, const IntegerOperands& operands, Routine routine,
                        ActivationPass<float> activate, const Workers& workers) {
  keep_stores();
  const Index channels = spec.groups * spec.out_channels;
  const bool is_depthwise = spec.method == IntegerMethod::depthwise;
  const Index chunks = is_depthwise ? ceil_div(channels, chunk_columns)
                                    : spec.groups * ceil_div(spec.out_channels, chunk_columns);
  // A quad of depth takes about as long as two multiply-adds of floats, and the epilogue as four.
  const Index steps = spec.rows() * ceil_div(channels, simd::lanes<float>) * (spec.depth() / 2 + 4);
  const ProductShares shares =
      share_product({1, routine.rows, chunks, 1, lesser(chunk_columns, channels)},
                    threads_worth(steps, workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    routine.run(
        {spec, operands, activate, shares.rows_of(task), shares.panels_of(task), scratch, workers});
  });
}

/// A fixed spec instantiates only its own method and activation, which all its layers share.
template <class Holder>
void multiply_integers(Holder holder, const IntegerOperands& operands, const Workers& workers) {
  using enum IntegerMethod;
  const IntegerRoutine routine =
      with_choice<&IntegerSpec::method, product, depthwise, winograd, sums>(
          holder, [&]<IntegerMethod Method>() {
            return integer_routine<Method>(holder.value, operands.packed);
          });
  share_integer_work(holder.value, operands, routine, activation_pass_of<float>(holder), workers);
}

#ifdef TENON_EXTERN_KERNELS
extern template void pack_integer_weights(const IntegerSpec&, const std::uint8_t*,
                                          const std::uint8_t*, std::byte*);
extern template void multiply_integers(Given<IntegerSpec>, const IntegerOperands&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
