#pragma once

#include <tenon/ops/range.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void reference_range(const Call& call) {
  with_wide_type(call.results[0].dtype, [&]<class Wide>(Wide) {
    const Wide start = call.operands[0].get<Wide>(0);
    const Wide step = call.operands[2].get<Wide>(0);
    for (Index i = 0; i < call.results[0].shape[0]; ++i)
      call.results[0].set(i, wrapping_add(start, wrapping_multiply(static_cast<Wide>(i), step)));
  });
}

} // namespace tenon::inline TENON_ABI::detail
