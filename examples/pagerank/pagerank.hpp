// PageRank by power iteration, for any graph up to a stated size.
#pragma once

#include <tenon/tenon.hpp>

namespace example {

inline constexpr tenon::Index vertices = tenon::dynamic<0>;
inline constexpr tenon::Index edges = tenon::dynamic<1>;

inline constexpr auto pagerank = tenon::graph([](tenon::Graph& g) {
  using tenon::Index;
  const auto source = tenon::input<Index, edges>(g, "source");
  const auto target = tenon::input<Index, edges>(g, "target");
  const auto start = tenon::input<float, vertices>(g, "rank");
  const auto rounds = tenon::input<Index>(g, "rounds");

  const auto add_up = [&](auto places, auto amounts) {
    return scatter_elements<0, tenon::Combine::add>(full_like(start, 0), places, amounts);
  };
  const auto degree = add_up(source, full_like(cast<float>(source), 1));
  const auto count = sum(full_like(start, 1));

  return while_loop(rounds, std::tuple(start / sum(start)), [&](auto rank) {
    // How many vertices have no way out depends on the data, but a sum over them is a masked sum.
    const auto stranded = sum(compress(rank, degree == 0));
    const auto inflow = add_up(target, gather(rank / degree, source));
    const auto update = 0.85 * inflow + (0.15 + 0.85 * stranded) / count;
    return std::tuple(sum(abs(update - rank)) >= 1e-7, update);
  });
});

} // namespace example
