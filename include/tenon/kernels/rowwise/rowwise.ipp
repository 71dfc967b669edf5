// The kernels that work along lines and sequences, compiled once.
#pragma once

#include <tenon/kernels/rowwise/argmax.hpp>
#include <tenon/kernels/rowwise/attention.hpp>
#include <tenon/kernels/rowwise/norm.hpp>
#include <tenon/kernels/rowwise/recurrent_variant.hpp>

#ifdef TENON_SEPARATE_COMPILATION
namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template void argmax_lines(Given<ArgmaxSpec>, const void*, Index*, const Workers&);
template void softmax_lines(Given<SoftmaxSpec>, const float*, float*, const Workers&);
template void normalise_lines(Given<NormSpec>, const float*, const float*, const float*, float*,
                              const Workers&);
template void attend(Given<AttentionSpec>, const AttentionOperands&, const Workers&);
template void recur(Given<RecurrentSpec>, const RecurrentOperands&, const Workers&);
template void recur_variant(Given<RecurrentSpec>, const RecurrentOperands&, const VariantOperands&,
                            const Workers&);

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
#endif
