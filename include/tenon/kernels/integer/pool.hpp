// Max pooling of channels-last bytes.
//
//     for each block of pixels: list their taps      windows.hpp
//       for each pixel, each vector of channels, and each tap
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/integer/bytes.hpp>
#include <tenon/kernels/integer/pass_spec.hpp>
#include <tenon/kernels/integer/windows.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Byte>
void max_pool_bytes(const BytePoolSpec& spec, const Byte* input, Byte* out,
                    const Workers& workers) {
  keep_stores();
  const PoolSpec& pool = spec.pool;
  const Index pixels = pool.batch * pool.window.outputs();
  const Index tasks =
      threads_worth(pixels * pool.window.taps() * ceil_div(pool.channels, simd::register_bytes),
                    workers.threads());
  workers.run(tasks, [&](Index task, std::byte* scratch) {
    keep_stores();
    const Index taps = pool.window.taps();
    const Index channels = pool.channels;
    // The bytes are compared unsigned, so the lowest one is the flip itself.
    const Byte flip = flip_to(false, pool.type);
    const TapTable<Byte> table(input,
                               image_extent(pool.window, pool.batch, pool.in_batch_step) + channels,
                               scratch, scratch + tap_table_bytes(taps), channels, flip);
    const IndexRange share = even_part(pixels, tasks, task);
    const Index block = tap_table_rows(taps);
    for (Index first = share.first; first < share.last && !workers.is_cancelled(); first += block) {
      const Index last = lesser(first + block, share.last);
      const Byte* const* window = table.list(pool.window, pool.in_batch_step, {first, last});
      for (Index pixel = first; pixel < last; ++pixel, window += taps) {
        Byte* const to = out + pixel * spec.out_row;
        for_each_vector<simd::register_bytes>(
            channels, [&](Index at, auto count) TENON_INLINE_LAMBDA {
              simd::Bytes largest{};
              for (Index tap = 0; tap < taps; ++tap) {
                const simd::Bytes x =
                    table.template load<!std::is_same_v<decltype(count), Index>>(window[tap], at) ^
                    flip;
                largest = largest < x ? x : largest;
              }
              simd::store_bytes(to + at, largest ^ flip, count);
            });
      }
    }
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void max_pool_bytes(const BytePoolSpec&, const std::uint8_t*, std::uint8_t*,
                                    const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
