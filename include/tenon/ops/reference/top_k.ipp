#pragma once

#include <algorithm>

#include <tenon/ops/top_k.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Fills `best` with the numbers below `extent` that rank first, in order.
template <class Order> void select_best(std::span<Index> best, Index extent, const Order& order) {
  // `best` is a heap with the worst of them on top.
  Index next = 0;
  for (Index& index : best) index = next++;
  std::make_heap(best.begin(), best.end(), order);
  for (; next < extent; ++next) {
    if (!order(next, best[0])) continue;
    std::pop_heap(best.begin(), best.end(), order);
    best.back() = next;
    std::push_heap(best.begin(), best.end(), order);
  }
  std::sort_heap(best.begin(), best.end(), order);
}

TENON_DECL void reference_top_k(const Call& call) {
  const ArrayView x = call.operands[0];
  const std::span<Index> indices = call.results[0].values<Index>();
  const auto count = static_cast<std::size_t>(call.results[0].shape.back());
  const bool largest = call.attributes.as<ops::TopK>().largest;
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    for (std::size_t line = 0; line * count < indices.size(); ++line) {
      call.check_cancelled();
      const Index start = static_cast<Index>(line) * x.shape.back();
      select_best(indices.subspan(line * count, count), x.shape.back(), [&](Index i, Index j) {
        const Wide a = x.get<Wide>(start + (largest ? j : i));
        const Wide b = x.get<Wide>(start + (largest ? i : j));
        return sorts_before(a, b) || (!sorts_before(b, a) && i < j);
      });
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
