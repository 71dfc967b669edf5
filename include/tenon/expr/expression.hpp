// An operation on tensors that has not run yet, and its lowering to a graph.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/expr/storage.hpp>
#include <tenon/expr/view.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Holds its tensors as they were when it was made, so it can be returned and stored. Only views
/// are borrowed.
template <class T, class Extents, class Build, class... Operands>
struct Expression : Shaped<T, Extents> {
  boost::hana::basic_tuple<Operands...> operands;
};

/// Leaves become the graph's inputs by position, since `a - a` and `a - b` have one type.
template <class X> struct Tree;

template <class T, class Extents, class Steps> struct Tree<View<T, Extents, Steps>> {
  static constexpr Index leaves = 1;
  /// Whether it holds its own copy of every element, which no destination can then overlap.
  static constexpr bool is_self_contained = false;

  static constexpr Var lower(Graph& graph, Vec<Ints>& strides) {
    strides.push_back(items_of<Steps>);
    return graph.input(Text(strides.size()), dtype_of<std::remove_const_t<T>>, items_of<Extents>);
  }
  TENON_INLINE static void collect(const View<T, Extents, Steps>& leaf, const void**& next) {
    *next++ = leaf.data();
  }
};

template <class T, class Extents, Index Size>
struct Tree<Kept<T, Extents, Size>> : Tree<View<T, Extents>> {
  static constexpr bool is_self_contained = is_held_inline<T, Size>;

  TENON_INLINE static void collect(const Kept<T, Extents, Size>& leaf, const void**& next) {
    *next++ = leaf.elements.data();
  }
};

template <class T, class Extents, class Build, class... Operands>
struct Tree<Expression<T, Extents, Build, Operands...>> {
  static constexpr Index leaves = (Tree<Operands>::leaves + ...);
  static constexpr bool is_self_contained = (Tree<Operands>::is_self_contained && ...);

  static constexpr Var lower(Graph& graph, Vec<Ints>& strides) {
    const Var operands[] = {Tree<Operands>::lower(graph, strides)...};
    return build_with<Build>(operands);
  }
  TENON_INLINE static void collect(const Expression<T, Extents, Build, Operands...>& node,
                                   const void**& next) {
    boost::hana::unpack(node.operands, [&](const Operands&... operands) TENON_INLINE_LAMBDA {
      (Tree<Operands>::collect(operands, next), ...);
    });
  }
};

/// How many of an expression's tensors have their elements at that address.
template <class X> Index count_snapshots_of(const void* /*elements*/, const X& /*view*/) {
  return 0;
}
template <class T, class Extents, Index Size>
Index count_snapshots_of(const void* elements, const Kept<T, Extents, Size>& leaf) {
  return leaf.elements.data() == elements ? 1 : 0;
}
template <class T, class Extents, class Build, class... Operands>
Index count_snapshots_of(const void* elements,
                         const Expression<T, Extents, Build, Operands...>& node) {
  return boost::hana::unpack(node.operands, [&](const Operands&... operands) {
    return (count_snapshots_of(elements, operands) + ...);
  });
}

} // namespace tenon::inline TENON_ABI::detail
