// An operation on tensors that has not run yet, and its lowering to a graph.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/expr/storage.hpp>
#include <tenon/expr/view.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class X> struct Tree;

/// A write through a pointer that a tensor gave out earlier cannot be seen, so an expression that
/// waits in a variable needs copies of its large tensors. One that runs at once must not pay for
/// them. Making an expression does not tell which it will be, but using it does: functions take
/// it by value, so only the first kind is ever copied or moved. This is true from the start of a
/// program that does that anywhere.
template <class X> inline bool is_ever_named = false;

template <class X> struct Naming {
  // The first priority that is not reserved comes before the program's own static variables.
  [[gnu::used, gnu::constructor(101)]] static void note() { is_ever_named<X> = true; }
};

/// A parameter as the temporary that initialises the next one.
template <class X> TENON_INLINE X passed_on(X& parameter) { return X(consumed(parameter)); }

/// Holds its tensors as they were when it was made, so it can be returned and stored. Only views
/// are borrowed.
template <class T, class Extents, class Build, class... Operands>
struct Expression : Shaped<T, Extents> {
  // The tuple's own destructor is not inlined where an exception passes. That would keep the whole
  // expression in memory, where each operator would have to move it.
  union {
    boost::hana::basic_tuple<Operands...> operands;
  };

  TENON_INLINE explicit Expression(std::in_place_t /*tag*/, Operands&&... given)
      : operands(consumed(detached_if_named(given))...) {}
  TENON_INLINE explicit Expression(Consumed<Expression> other)
      : Expression(other.expression, std::index_sequence_for<Operands...>{}) {}
  TENON_INLINE Expression(const Expression& other) : operands(other.operands) { note_named(); }
  TENON_INLINE Expression(Expression&& other) noexcept : Expression(consumed(other)) {
    note_named();
  }
  Expression& operator=(Expression other) {
    operands = static_cast<decltype(operands)&&>(other.operands);
    return *this;
  }
  TENON_INLINE ~Expression() {
    [this]<std::size_t... I>(std::index_sequence<I...>) TENON_INLINE_LAMBDA {
      (boost::hana::at_c<I>(operands).~Operands(), ...);
    }(std::index_sequence_for<Operands...>{});
  }

private:
  TENON_INLINE static void note_named() {
    if constexpr (Tree<Expression>::shares_tensors) (void)&Naming<Expression>::note;
  }

  template <std::size_t... I>
  TENON_INLINE Expression(Expression& other, std::index_sequence<I...> /*all*/)
      : operands(consumed(boost::hana::at_c<I>(other.operands))...) {}

  template <class Operand> TENON_INLINE static Operand& detached_if_named(Operand& operand) {
    if constexpr (Tree<Operand>::shares_tensors) {
      if (is_ever_named<Expression>) [[unlikely]]
        Tree<Operand>::detach(operand);
    }
    return operand;
  }
};

/// The addresses of an expression's leaves, in order.
template <Index Count> struct LeafAddresses {
  /// Single numbers are copied here, as the address of one would keep the expression in memory.
  using Numbers = std::byte[Count][sizeof(Index)];

  const void* (&addresses)[Count];
  Numbers& numbers;
  Index size = 0;

  TENON_INLINE void add(const void* elements) { addresses[size++] = elements; }
  template <class T> TENON_INLINE void add_number(T number) {
    std::memcpy(numbers[size], &number, sizeof number);
    add(numbers[size]);
  }
};

/// Leaves become the graph's inputs by position, since `a - a` and `a - b` have one type.
template <class T, class Extents, class Steps> struct Tree<View<T, Extents, Steps>> {
  static constexpr Index leaves = 1;
  /// Whether it holds its own copy of every element, which no destination can then overlap.
  static constexpr bool is_self_contained = false;
  static constexpr bool has_views = true;
  static constexpr bool shares_tensors = false;

  static constexpr Var lower(Graph& graph, Vec<Ints>& strides) {
    strides.push_back(items_of<Steps>);
    return graph.input(Text(strides.size()), dtype_of<std::remove_const_t<T>>, items_of<Extents>);
  }
  TENON_INLINE static void collect(const View<T, Extents, Steps>& leaf, auto& found) {
    found.add(leaf.data());
  }
  TENON_INLINE static void detach(View<T, Extents, Steps>& /*leaf*/) {}
};

template <class T, class Extents, Index Size>
struct Tree<Kept<T, Extents, Size>> : Tree<View<T, Extents>> {
  static constexpr bool is_self_contained = is_held_inline<T, Size>;
  static constexpr bool has_views = false;
  static constexpr bool shares_tensors = !is_self_contained;

  TENON_INLINE static void collect(const Kept<T, Extents, Size>& leaf, auto& found) {
    if constexpr (Size == 1) found.add_number(*leaf.elements.data());
    else found.add(leaf.elements.data());
  }
  TENON_INLINE static void detach([[maybe_unused]] Kept<T, Extents, Size>& leaf) {
    if constexpr (shares_tensors) leaf.elements.detach();
  }
};

template <class T, class Extents, class Build, class... Operands>
struct Tree<Expression<T, Extents, Build, Operands...>> {
  static constexpr Index leaves = (Tree<Operands>::leaves + ...);
  static constexpr bool is_self_contained = (Tree<Operands>::is_self_contained && ...);
  static constexpr bool has_views = (Tree<Operands>::has_views || ...);
  static constexpr bool shares_tensors = (Tree<Operands>::shares_tensors || ...);

  static constexpr Var lower(Graph& graph, Vec<Ints>& strides) {
    const Var operands[] = {Tree<Operands>::lower(graph, strides)...};
    return build_with<Build>(operands);
  }
  TENON_INLINE static void collect(const Expression<T, Extents, Build, Operands...>& node,
                                   auto& found) {
    boost::hana::unpack(node.operands, [&](const Operands&... operands) TENON_INLINE_LAMBDA {
      (Tree<Operands>::collect(operands, found), ...);
    });
  }
  TENON_INLINE static void detach(Expression<T, Extents, Build, Operands...>& node) {
    boost::hana::unpack(node.operands, [](Operands&... operands) TENON_INLINE_LAMBDA {
      (Tree<Operands>::detach(operands), ...);
    });
  }
};

/// How many of an expression's tensors have their elements at that address.
template <class X>
TENON_INLINE Index count_snapshots_of(const void* /*elements*/, const X& /*view*/) {
  return 0;
}
template <class T, class Extents, Index Size>
TENON_INLINE Index count_snapshots_of(const void* elements, const Kept<T, Extents, Size>& leaf) {
  return leaf.elements.data() == elements ? 1 : 0;
}
template <class T, class Extents, class Build, class... Operands>
TENON_INLINE Index count_snapshots_of(const void* elements,
                                      const Expression<T, Extents, Build, Operands...>& node) {
  return boost::hana::unpack(node.operands, [&](const Operands&... operands) TENON_INLINE_LAMBDA {
    return (count_snapshots_of(elements, operands) + ...);
  });
}

} // namespace tenon::inline TENON_ABI::detail
