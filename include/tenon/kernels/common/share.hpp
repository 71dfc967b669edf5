// Divides a product among threads.
#pragma once

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

struct IndexRange {
  Index first = 0;
  Index last = 0; ///< one past the end

  constexpr Index size() const { return last - first; }
};

/// Part `part` of 0 .. count-1, cut into `parts` that differ by at most one.
constexpr IndexRange even_part(Index count, Index parts, Index part) {
  if (parts == 1) return {0, count};
  return {count * part / parts, count * (part + 1) / parts};
}

/// The size of the fewest equal blocks of at most `limit` that cover `count`; never zero.
constexpr Index even_block(Index count, Index limit) {
  return count <= limit ? greater_of<Index>(count, 1) : ceil_div(count, ceil_div(count, limit));
}

/// How many of `threads` to use on `steps` vector operations: handing over takes a microsecond.
constexpr Index threads_worth(Index steps, Index threads) {
  constexpr Index least_steps = 8192; // a microsecond, at two a cycle and 4 GHz
  return clamped<Index>(steps / least_steps, 1, threads);
}

/// With fewer rows, a product reads its right operand in place in less time than packing it takes.
/// An estimate; see bench/layers.cpp.
inline constexpr Index rows_to_repay_packing = 4;

/// `items` independent products, each with `rows` rows and `panels` panels.
struct ProductWork {
  Index items = 1;
  Index rows = 1;
  Index panels = 1;
  Index row_size = 1;   ///< how much of the input a row brings into a core's cache
  Index panel_size = 1; ///< and how much of the weights a panel does
};

/// One task for each thread: some rows, counted through all the items, by some panels.
struct ProductShares {
  Index rows = 0;
  Index panels = 0;
  Index row_parts = 1;
  Index panel_parts = 1;

  constexpr Index count() const { return row_parts * panel_parts; }
  constexpr IndexRange rows_of(Index task) const {
    return even_part(rows, row_parts, task / panel_parts);
  }
  constexpr IndexRange panels_of(Index task) const {
    return even_part(panels, panel_parts, task % panel_parts);
  }
};

/// The time of a share `height` by `width` that passes over its weights `visits` times, in
/// multiply-adds. Weights are prefetched, so they hold up only a short share. Dividing the panels
/// makes each core fetch the input that others wrote, and nothing hides that.
constexpr double share_time(double height, double width, double visits, bool divides_panels) {
  // Estimates; bench/compare.py times whole models on several threads.
  constexpr double rows_to_hide_weights = 20; // whose arithmetic lasts as long as a weight's fetch
  constexpr double weight_cost = 2;           // of each fetch, even when it is hidden
  constexpr double input_cost = 18;           // of fetching an input from another core
  return (greater_of(height, rows_to_hide_weights * visits) + weight_cost * visits) * width +
         (divides_panels ? input_cost * height : 0);
}

/// The division whose largest share takes least time.
constexpr ProductShares share_product(const ProductWork& work, Index threads) {
  ProductShares best{work.items * work.rows, work.panels};
  if (threads == 1) return best;
  double best_time = 0;
  for (Index panel_parts = 1; panel_parts <= lesser(threads, work.panels); ++panel_parts) {
    const Index row_parts = clamped<Index>(threads / panel_parts, 1, best.rows);
    const Index row_count = ceil_div(best.rows, row_parts);
    const auto height = static_cast<double>(row_count * work.row_size);
    const auto width = static_cast<double>(ceil_div(work.panels, panel_parts) * work.panel_size);
    const auto visits = static_cast<double>(ceil_div(row_count, work.rows));
    const double time = share_time(height, width, visits, panel_parts > 1);
    if (panel_parts > 1 && time >= best_time) continue;
    best_time = time;
    best.row_parts = row_parts;
    best.panel_parts = panel_parts;
  }
  return best;
}

/// Calls `body(item, rows)` for each item that `range` reaches, when each item has `rows` rows.
template <class Body>
TENON_INLINE void for_each_item(IndexRange range, Index rows, const Body& body) {
  for (Index item = range.first / rows; item * rows < range.last; ++item) {
    const Index base = item * rows;
    body(item,
         IndexRange{greater_of<Index>(range.first - base, 0), lesser(range.last - base, rows)});
  }
}

} // namespace tenon::inline TENON_ABI::detail
