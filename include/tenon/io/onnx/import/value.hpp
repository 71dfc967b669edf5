// What a name in an ONNX graph stands for. The IR has only tensors, so sequences and optionals are
// resolved while importing.
#pragma once

#include <tenon/io/onnx/import/build.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

struct Value {
  enum class Kind : std::uint8_t {
    absent, ///< an omitted input or an empty optional
    tensor,
    list,   ///< a sequence whose length is known: one part for each item
    packed, ///< any other sequence: all the elements in one vector, and the shapes [items, rank]
  };

  Value() = default;
  Value(Var tensor) : kind(Kind::tensor), parts{tensor} {}
  Value(Kind kind, Vec<Var> parts) : kind(kind), parts(static_cast<Vec<Var>&&>(parts)) {}

  bool is_sequence() const { return kind == Kind::list || kind == Kind::packed; }

  Var tensor() const {
    if (kind != Kind::tensor)
      fail("a tensor is needed, but the value is ", is_sequence() ? "a sequence" : "missing");
    return parts[0];
  }

  Kind kind = Kind::absent;
  Vec<Var> parts;
  bool has_four_bits = false; ///< see four_bit.hpp
};

/// Packs items of that type and rank.
inline Value pack(Graph& graph, Span<Var> items, DType dtype, Index rank) {
  Vec<Var> elements{internals(graph).literal_from_words(dtype, {0}, {})};
  Vec<Var> shapes{internals(graph).literal_from_words(DType::i64, {0, rank}, {})};
  for (const Var item : items) {
    elements.push_back(as_vector(with_rank(item, rank, "an item of the sequence")));
    shapes.push_back(unsqueeze(shape_of(item), {0}));
  }
  return {Value::Kind::packed, {concat(elements, 0), concat(shapes, 0)}};
}

inline bool is_empty_list(const Value& value) {
  return value.kind == Value::Kind::list && value.parts.empty();
}

/// `sequence` packed. If it is empty, its items would be like those of `model`, which is not.
inline Value packed_like(Graph& graph, const Value& sequence, const Value& model) {
  if (sequence.kind == Value::Kind::packed) return sequence;
  const Value& known = sequence.parts.empty() ? model : sequence;
  const Index rank =
      known.kind == Value::Kind::packed ? known.parts[1].extent(1) : known.parts[0].rank();
  return pack(graph, sequence.parts, known.parts[0].dtype(), rank);
}

inline Vec<Var> parts_of(Span<Value> values) {
  Vec<Var> parts;
  for (const Value& value : values) parts.append(value.parts);
  return parts;
}

/// Values of the same kinds as `models`, made from the first of `parts`.
inline Vec<Value> values_like(Span<Value> models, Span<Var> parts) {
  Vec<Value> values;
  for (const Value& model : models) {
    values.push_back({model.kind, parts.first(model.parts.size())});
    parts = parts.from(model.parts.size());
  }
  return values;
}

} // namespace tenon::inline TENON_ABI::detail::importer
