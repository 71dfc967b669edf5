// Elementwise work that a large kernel does to each tile of its result while that is in the cache,
// by calling generated code where it would call its activation.
#pragma once

#include <algorithm>

#include <tenon/jit/join_nests.hpp>
#include <tenon/plan/lowerings.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Calls `visit(spec, epilogue)` on a copy of the step's spec, with the epilogue that its result
/// passes last; unless it has none.
template <class Visit> void visit_epilogue(const Step& step, const Visit& visit) {
  const auto attempt = [&]<class Kernel>(Kernel /*kernel*/, const auto& find) {
    if (step.kernel != kernel_id<Kernel>) return;
    auto spec = step.spec.as<typename Kernel::Spec>();
    if (Epilogue* const epilogue = find(spec)) visit(spec, *epilogue);
  };
  const auto own = [](auto& spec) { return &spec.epilogue; };
  attempt(MatmulStep{}, own);
  attempt(ConvStep{}, own);
  attempt(NarrowMatmulStep{}, [](NarrowGemmSpec& spec) { return &spec.product.epilogue; });
  attempt(IntegerStep{}, [](IntegerSpec& spec) {
    return spec.types.out == DType::f32 ? &spec.epilogue : nullptr;
  });
  attempt(TransposedConvStep{}, [](TransposedConvSpec& spec) { return &spec.whole.epilogue; });
  attempt(PipelineStep{}, [](PipelineSpec& spec) {
    return spec.ends_in_pool ? nullptr : &spec.convs[spec.conv_count - 1].epilogue;
  });
  attempt(SparseStep{}, [](SparseSpec& spec) {
    return spec.has_depthwise ? &spec.depthwise.epilogue : &spec.epilogue;
  });
}

/// Whether the nest is a function of one element, which cannot fail, of every element of a storage
/// of `bytes`, and writes each where it would lie in such a storage.
inline bool can_be_epilogue(const Nest& nest, Index bytes) {
  if (nest.streams.size() != 2 || nest.reduction || nest.has_indices()) return false;
  const Stream& written = nest.streams[0];
  const Stream& read = nest.streams[1];
  return written.type == read.type && written.strides == read.strides && read.address.offset == 0 &&
         nest.elements() * size_of(read.type) == bytes &&
         is_dense_walk(nest.extents, read.strides) &&
         std::ranges::none_of(nest.terms, divides_integers);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
