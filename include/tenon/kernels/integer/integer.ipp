// The kernels on bytes, compiled once.
#pragma once

#include <tenon/kernels/integer/integer.hpp>
#include <tenon/kernels/integer/pool.hpp>
#include <tenon/kernels/integer/quantize.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void pack_integer_weights(const IntegerSpec&, const std::uint8_t*, const std::uint8_t*,
                                   std::byte*);
template void multiply_integers(Given<IntegerSpec>, const IntegerOperands&, const Workers&);
template void map_bytes(const ByteMapSpec&, const ScaledValues (&)[3], const Workers&);
template void choose_byte_range(const ByteRangeSpec&, const float*, float*, std::uint8_t*,
                                const Workers&);
template void max_pool_bytes(const BytePoolSpec&, const std::uint8_t*, std::uint8_t*,
                             const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
