// Computing one nest's result inside the nest that reads it.
#pragma once

#include <algorithm>

#include <tenon/jit/nest.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Whether the strides reach each of the first `product(extents)` elements once.
inline bool is_dense_walk(IntSpan extents, IntSpan strides) {
  Index reached = 1;
  for (Index found = 0; found < extents.size(); ++found) {
    const Index* const next = std::ranges::find(strides, reached);
    if (next == strides.end()) return false;
    reached *= extents[next - strides.begin()];
  }
  return reached == product(extents);
}

/// The streams of `producer` over the axes of a nest that reads its output as `read`. Each of those
/// axes must lie within one of the producer's.
inline std::optional<Vec<Stream>> streams_along(const Nest& producer, IntSpan extents,
                                                const Stream& read) {
  const Stream& written = producer.streams[0];
  if (written.address.offset != read.address.offset || written.type != read.type ||
      product(extents) != producer.elements() || !is_dense_walk(extents, read.strides) ||
      !is_dense_walk(producer.extents, written.strides))
    return {};
  Vec<Stream> streams = producer.streams;
  for (Stream& stream : streams) stream.strides.clear();
  for (Index axis = 0; axis < extents.size(); ++axis) {
    const Index stride = read.strides[axis];
    Index own = producer.extents.size() - 1;
    while (own >= 0 &&
           (stride % written.strides[own] != 0 ||
            written.strides[own] * producer.extents[own] % (stride * extents[axis]) != 0))
      --own;
    if (own < 0) return {};
    for (Index k = 0; k < streams.size(); ++k)
      streams[k].strides.push_back(producer.streams[k].strides[own] *
                                   (stride / written.strides[own]));
  }
  return streams;
}

/// `consumer` with `producer` in place of its stream `read`; nothing if their axes do not match.
inline std::optional<Nest> joined(const Nest& producer, Nest consumer, Index read) {
  if (producer.reduction || producer.scatters() || consumer.streams[read].is_indexed()) return {};
  for (const Stream& stream : consumer.streams)
    if (stream.indices == read) return {};
  const auto streams = streams_along(producer, consumer.extents, consumer.streams[read]);
  if (!streams) return {};

  // The producer's streams follow the consumer's, and its terms come first.
  const Index stream_shift = consumer.streams.size() - 1;
  for (Stream stream : streams->span().from(1)) {
    if (stream.is_indexed()) stream.indices += stream_shift;
    consumer.streams.push_back(stream);
  }
  Vec<Term> terms = producer.terms;
  for (Term& term : terms)
    if (term.kind == MapValue::Kind::input) term.operands[0] += stream_shift;
  for (Term term : consumer.terms) {
    if (term.kind == MapValue::Kind::computed)
      for (Index& operand : term.operands) operand += producer.terms.size();
    else if (term.kind == MapValue::Kind::input && term.operands[0] == read)
      term = {MapValue::Kind::computed, term.type, Function::cast, {producer.terms.size() - 1}};
    terms.push_back(term);
  }

  consumer.streams.erase(read);
  for (Stream& stream : consumer.streams) stream.indices -= stream.indices > read ? 1 : 0;
  for (Term& term : terms)
    if (term.kind == MapValue::Kind::input && term.operands[0] > read) --term.operands[0];
  consumer.terms = terms;
  return consumer;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
