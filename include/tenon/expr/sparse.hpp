// Sparse values in declared graphs.
#pragma once

#include <tenon/expr/value.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/gather.hpp>

namespace tenon::inline TENON_ABI {

/// A `Value` that states how it is stored. Every operator takes it, as the dense tensor that it
/// stands for.
///
///     const SparseValue<float, SparseFormat{}, 8, 16> w =
///         sparse_param<float, SparseFormat{}, 8, 16>(g, "w");
template <Element T, SparseFormat Format, Index... Extents>
class SparseValue : public Value<T, Extents...> {
public:
  static constexpr SparseFormat format = Format;

  /// States the type of a `Var`; an error if it has another.
  constexpr explicit SparseValue(Var var) : Value<T, Extents...>(var) {
    const std::optional<SparseFormat> actual = sparse_format(var);
    if (!actual || actual->block != Format.block)
      detail::fail("SparseValue: ", detail::operands_text({var}), " is not sparse ",
                   Format.block.rows, 'x', Format.block.columns);
    if (Format.capacity >= 0 && actual != Format)
      detail::fail("SparseValue: the capacity is not ", Format.capacity);
  }
};

namespace detail {

template <class T, SparseFormat Format, Index... Extents>
inline constexpr bool is_value_type<SparseValue<T, Format, Extents...>> = true;

template <Element T, SparseFormat Format, Index... Extents, class Declare>
constexpr Var declare_typed_sparse(std::string_view name, const Declare& declare) {
  static_assert(is_valid_grid(span_of<Extents...>, Format.block),
                "a sparse tensor needs two or more fixed extents, and block sides of 1 to 4096");
  const BlockGrid grid = BlockGrid::of(span_of<Extents...>, Format.block);
  const Index capacity = Format.capacity < 0 ? grid.rows() * grid.columns() : Format.capacity;
  return declare_sparse(name, dtype_of<T>, span_of<Extents...>, Format.block, capacity, declare);
}

struct MatrixPlace {
  Index row = 0;
  Index column = 0;
};

/// The matrix that has each of `values` at its place, with the pattern as literals.
constexpr Var with_literal_pattern(Var values, Span<MatrixPlace> places, IntSpan shape) {
  Graph& graph = values.graph();
  if (values->size() != places.size())
    fail("with_pattern: there are ", values->size(), " values for ", places.size(), " places");
  for (const MatrixPlace place : places)
    if (place.row < 0 || place.row >= shape[0] || place.column < 0 || place.column >= shape[1])
      fail("with_pattern: ", describe({place.row, place.column}), " is outside ", describe(shape));
  Ints order;
  Ints columns;
  Ints row_starts{0};
  for (Index row = 0; row < shape[0]; ++row) {
    for (Index i = 0; i < places.size(); ++i) {
      if (places[i].row != row) continue;
      order.push_back(i);
      columns.push_back(places[i].column);
    }
    row_starts.push_back(order.size());
  }
  Var sorted = reshape(values, {places.size(), 1, 1});
  if (order != iota(0, order.size())) sorted = gather(sorted, graph.integers(order));
  const Var column_list =
      internals(graph).literal_from_words(DType::i32, {columns.size()}, columns);
  return block_sparse(
      sorted, column_list,
      internals(graph).literal_from_words(DType::i32, {row_starts.size()}, row_starts), shape);
}

} // namespace detail

/// A weight that gets its pattern at load: from the zeros of a dense array of that name, or from
/// the arrays `name`, `name.columns` and `name.row_starts`.
///
///     const auto w = sparse_param<float, {.block = {4, 1}}, 8, 16>(g, "w");
template <Element T, SparseFormat Format, Index... Extents>
constexpr SparseValue<T, Format, Extents...> sparse_param(Graph& graph, std::string_view name) {
  return SparseValue<T, Format, Extents...>(detail::declare_typed_sparse<T, Format, Extents...>(
      name, [&](std::string_view part, DType dtype, IntSpan shape) {
        return graph.param(part, dtype, shape);
      }));
}

/// Three inputs: the values, columns and row starts of a `SparseArray` of that capacity.
///
///     const auto a = sparse_input<float, {.capacity = 20}, 8, 16>(g, "a");
template <Element T, SparseFormat Format, Index... Extents>
constexpr SparseValue<T, Format, Extents...>
sparse_input(Graph& graph, std::string_view name,
             std::source_location where = std::source_location::current()) {
  detail::Place place = detail::place_of(where);
  return SparseValue<T, Format, Extents...>(detail::declare_typed_sparse<T, Format, Extents...>(
      name, [&](std::string_view part, DType dtype, IntSpan shape) {
        const Var array = graph.input(part, dtype, shape);
        detail::GraphInternals::put_in_written_order(array, place);
        ++place.position;
        return array;
      }));
}

/// A matrix with each of `values` at a {row, column} that is part of the program.
///
///     const auto diagonal = with_pattern<2, 2>(param<float, 2>(g, "d"), {{0, 0}, {1, 1}});
template <Index Rows, Index Columns, Element T, Index... Extents>
constexpr SparseValue<T, SparseFormat{}, Rows, Columns>
with_pattern(Value<T, Extents...> values, Span<detail::MatrixPlace> places) {
  return SparseValue<T, SparseFormat{}, Rows, Columns>(
      detail::with_literal_pattern(values, places, {Rows, Columns}));
}

/// As `constant`, but the zeros are left out of the program.
///
///     const auto differences = sparse_constant<float, 2, 3>(g, {-1, 1, 0, 0, -1, 1});
template <Element T, Index Rows, Index Columns>
constexpr SparseValue<T, SparseFormat{}, Rows, Columns> sparse_constant(Graph& graph,
                                                                        Span<T> elements) {
  if (elements.size() != Rows * Columns)
    detail::fail("sparse_constant: ", elements.size(), " values do not fill the matrix");
  Ints words;
  Vec<detail::MatrixPlace> places;
  for (Index i = 0; i < elements.size(); ++i) {
    if (elements[i] == 0) continue;
    words.push_back(detail::to_word(elements[i]));
    places.push_back({i / Columns, i % Columns});
  }
  const Var values =
      detail::internals(graph).literal_from_words(dtype_of<T>, {words.size(), 1, 1}, words);
  return SparseValue<T, SparseFormat{}, Rows, Columns>(
      detail::with_literal_pattern(values, places, {Rows, Columns}));
}

} // namespace tenon::inline TENON_ABI
