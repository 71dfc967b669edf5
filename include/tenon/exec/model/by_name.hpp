// A plan's ports as the members of a struct see them.
#pragma once

#include <tenon/exec/model/weights.hpp>
#include <tenon/expr/match_members.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/loops.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Executor, Index Number> struct PortOf {
  static constexpr StaticPort port = Executor::plan().ports.items[Number];
  static constexpr SmallInts value =
      IntSpan(Executor::plan().extents.items + port.first_extent, port.rank);
};

template <class Steps, class T, Index... Extents, class Own>
TENON_INLINE auto view_in_shape(View<T, Own, Steps> elements, Shape<Extents...> /*shape*/) {
  if constexpr (is_dense(items_of<Own>, items_of<Steps>))
    return View<T, Shape<Extents...>>(elements.data());
  else return tenon::reshape<Extents...>(elements);
}

/// `Count` ports from `First` on.
template <class Executor, Say Kind, Index First, Index Count> struct PlanPorts {
  static constexpr std::string_view kind = Kind.view();
  static constexpr bool is_valid = Executor::plan().is_valid;
  static constexpr Index count = Count;

  static constexpr PortTable table() {
    const auto& plan = Executor::plan();
    return {{plan.ports.items + First, Count},
            plan.extents.items,
            plan.letters.items,
            {plan.letters.items + plan.first_note,
             static_cast<std::size_t>(plan.letters.size - plan.first_note)}};
  }

  static constexpr Vec<NamedPort> list() {
    const PortTable all = table();
    Vec<NamedPort> ports;
    for (Index i = 0; i < Count; ++i)
      ports.push_back({all.name(i), all.ports[i].dtype, all.dense_shape(i)});
    return ports;
  }

  template <Index Number, class Leaf> TENON_INLINE static decltype(auto) argument(Leaf& leaf) {
    if constexpr (Typed<Leaf>) return (leaf);
    else
      return view_in_shape(view_of_leaf(leaf), ListFrom<Shape, PortOf<Executor, First + Number>>{});
  }
};

/// A sparse weight is given dense, and so without its pattern. An exporter's constants may be left
/// out. The weights that the plan has no use for follow the others, and are passed over.
template <class Ports, bool NeedsAll> struct WeightPorts : Ports {
  static constexpr Vec<NamedPort> list() {
    const PortTable all = Ports::table();
    Vec<NamedPort> ports = Ports::list();
    Vec<Hash> optional;
    for (Index i = 0; i < ports.size(); ++i)
      if (all.ports[i].dense_rank != 0)
        optional.append(
            {hash_text(columns_name(ports[i].name)), hash_text(row_starts_name(ports[i].name))});
    for_each_note(all.weight_notes, [&](auto kind, auto name, auto /*detail*/) {
      if (kind == note::constant) optional.push_back(hash_text(name));
      if (kind == note::unused)
        ports.push_back({.name = name, .is_needed = false, .has_type = false});
    });
    for (NamedPort& port : ports)
      port.is_needed = port.is_needed && NeedsAll && !optional.contains(hash_text(port.name));
    return ports;
  }
};

/// Where a leaf keeps its elements.
struct LeafMemory {
  const void* first = nullptr;
  IntSpan shape;
  IntSpan strides;

  /// Copies the elements into a dense array of as many, or from it.
  void exchange(const Array& dense, bool is_reading) const {
    keep_stores();
    const Index width = size_of(dense.dtype());
    for (Position at(shape); at; ++at) {
      Index offset = 0;
      for (Index axis = 0; axis < shape.size(); ++axis) offset += at[axis] * strides[axis];
      void* const own = static_cast<std::byte*>(const_cast<void*>(first)) + offset * width;
      void* const other = static_cast<std::byte*>(dense.data()) + at.flat() * width;
      std::memcpy(is_reading ? other : own, is_reading ? own : other,
                  static_cast<std::size_t>(width));
    }
  }
};

template <class Leaf> LeafMemory memory_of_leaf([[maybe_unused]] Leaf& leaf) {
  using Elements = decltype(view_of_leaf(leaf));
  if constexpr (std::is_void_v<Elements>) return {};
  else return {view_of_leaf(leaf).data(), Elements::shape, Elements::strides};
}

/// Calls `visit(port, memory)` for each port that `object` has a member for.
template <class Ports, class S, class Visit> void for_each_member(S& object, const Visit& visit) {
  using Bound = Binding<Ports, S, false>;
  if constexpr (Bound::is_sound()) {
    keep_stores();
    static constexpr auto positions = Bound::template positions<Ports::count>();
    auto leaves = leaves_of(object);
    const auto memory =
        std::apply([](auto&... each) { return Vec<LeafMemory>{memory_of_leaf(each)...}; }, leaves);
    for (Index i = 0; i < Ports::count; ++i)
      if (const Index at = positions.data()[i]; at != MemberMatch::none) visit(i, memory[at]);
  }
}

/// Copies of the members, under the names in `table`, which lists `Ports`.
template <class Ports, class S> Weights read_members(const PortTable& table, const S& object) {
  Weights arrays;
  for_each_member<Ports>(object, [&](Index i, const LeafMemory& memory) {
    const Array copy = Array::uninitialized(table.ports[i].dtype, table.dense_shape(i));
    memory.exchange(copy, true);
    arrays.emplace(table.name(i), copy);
  });
  return arrays;
}

template <class Ports, class S>
void write_members(const PortTable& table, const Weights& arrays, S& object) {
  for_each_member<Ports>(object, [&](Index i, const LeafMemory& memory) {
    memory.exchange(arrays.find(table.name(i))->second, false);
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
