// A node of the graph, which is also the value that it computes.
#pragma once

#include <bit>

#include <tenon/core/block_pattern.hpp>
#include <tenon/ir/dimension.hpp>
#include <tenon/ir/op.hpp>

namespace tenon::inline TENON_ABI {

/// A node's position in its graph. Operands come before their users.
using NodeId = Index;

namespace detail {

/// Integers are kept as their value and floats as their bit pattern, so literals are exact.
template <Element T> constexpr Index to_word(T value) {
  if constexpr (is_half<T>) return value.bits;
  else if constexpr (std::is_same_v<T, float>) return std::bit_cast<std::uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<Index>(value);
  else return static_cast<Index>(value);
}

template <Element T> constexpr T from_word(Index word) {
  if constexpr (is_half<T>) return std::bit_cast<T>(static_cast<std::uint16_t>(word));
  else if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<T>(static_cast<std::uint32_t>(word));
  else if constexpr (std::is_same_v<T, double>) return std::bit_cast<T>(word);
  else return static_cast<T>(word);
}

/// The word of `value` after conversion to `dtype`.
template <Element T> constexpr Index to_word(DType dtype, T value) {
  return visit_dtype(dtype, [&]<class Stored>(Stored) { return to_word(convert<Stored>(value)); });
}

} // namespace detail

/// One operation and its value: `graph[id].is(ops::matmul)`. The spans point into the graph and
/// stay valid as long as it lives.
///
/// An operator with several results is the value of its first; each further result is an
/// `ops::result` node, and these follow it directly.
struct Node {
  const Op* op = &ops::input;
  DType dtype = DType::f32;
  IntSpan shape = {};
  BlockShape block = {0, 0}; ///< of a sparse value
  IntSpan operands = {};
  Attributes attributes = {};
  /// The name of an input or a parameter; otherwise where the node came from, for messages.
  std::string_view name = {};
  /// Each element of a small integer tensor as a constant, a symbol or `unknown`, if `is_traced`.
  /// This is how shapes are followed through the arithmetic that exporters write.
  IntSpan traced = {};
  bool is_traced = false;
  int result_count = 1;
  int subgraph_count = 0;
  Index payload = 0; ///< where the graph keeps a parameter's value or the first subgraph
  /// Of the operator, the attributes and everything upstream; the same in every graph.
  detail::Hash hash = 0;

  constexpr bool is(const Op& other) const {
    return op->name_hash == other.name_hash &&
           ((op->is_built_in.value && other.is_built_in.value) || *op == other);
  }
  constexpr bool is_sparse() const { return block.rows != 0; }
  constexpr Index rank() const { return shape.size(); }
  constexpr bool is_static() const { return detail::is_static(shape); }
  /// The number of elements, or `unknown`.
  constexpr Index size() const { return is_static() ? detail::product(shape) : unknown; }

  /// Whether every element is a known integer, to be read from `traced`.
  constexpr bool has_integers() const { return is_traced && detail::is_static(traced); }

  /// An element of a literal.
  template <Element T> constexpr T element(Index i) const {
    return detail::visit_dtype(dtype, [&]<class Stored>(Stored) {
      return detail::convert<T>(detail::from_word<Stored>(attributes.as<ops::Literal>().bits[i]));
    });
  }
};

} // namespace tenon::inline TENON_ABI
