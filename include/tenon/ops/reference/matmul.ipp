#pragma once

#include <tenon/ops/matmul.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void reference_matmul(const Call& call) {
  const ArrayView a = call.operands[0];
  const ArrayView b = call.operands[1];
  const ArrayView result = call.results[0];
  const Index rows = a.shape[a.rank() - 2];
  const Index depth = a.shape.back();
  const Index columns = b.shape.back();
  with_wide_type(a.dtype, [&]<class Wide>(Wide) {
    for (Position batch(batch_shape(result.shape)); batch; ++batch) {
      const Index a_start = batch.flat_in(batch_shape(a.shape)) * rows * depth;
      const Index b_start = batch.flat_in(batch_shape(b.shape)) * depth * columns;
      for (Index at = 0; at < rows * columns; ++at) {
        call.check_cancelled();
        Wide total = 0;
        for (Index k = 0; k < depth; ++k)
          total = wrapping_add(
              total, wrapping_multiply(a.get<Wide>(a_start + at / columns * depth + k),
                                       b.get<Wide>(b_start + k * columns + at % columns)));
        result.set(batch.flat() * rows * columns + at, total);
      }
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
