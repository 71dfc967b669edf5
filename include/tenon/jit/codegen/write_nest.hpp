// The code of a nest. Its work is a number of items, which threads can share.
//
// As in the map kernel, floats are added up in short runs and those in double, and the order
// depends on the sizes alone.
#pragma once

#include <tenon/jit/codegen/loops.hpp>
#include <tenon/jit/codegen/places.hpp>
#include <tenon/jit/nest.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

inline int lanes_for(const Nest& nest, int vector_bytes) {
  int widest = 1;
  for (const Term& term : nest.terms) widest = greater_of(widest, working_size(term.type));
  // Where bytes have no masked loads, each lane of the last vector is a branch.
  return nest.is_scalar() ? 1 : lesser(16, vector_bytes / widest);
}

/// The value of each term that is a constant.
inline Values constants_of(Writer& writer, const Nest& nest, int lanes) {
  Values values;
  for (const Term& term : nest.terms) {
    values.push_back({});
    if (term.kind != MapValue::Kind::constant) continue;
    const Value word = writer.size(static_cast<Index>(term.bits));
    values.back() = writer.in_setup([&] {
      if (term.type == DType::boolean) return splat(converted(word, term.type), lanes);
      const Value bits = plainly_converted(word, unsigned_of_size(size_of(term.type)));
      return splat(reinterpreted(bits, term.type), lanes);
    });
  }
  return values;
}

inline Value computed(const Term& term, const Values& values) {
  Value operands[3];
  for (Index i = 0; i < term.operands.size(); ++i) operands[i] = values[term.operands[i]];
  if (term.function == Function::cast) return converted(operands[0], term.type);
  return compute(term.function, operands[0], operands[1], operands[2]);
}

class NestWriter {
public:
  /// Steps are reported counting from `first_step`.
  NestWriter(Writer& writer, const Nest& nest, const Places& places, Index first_step)
      : writer_(writer), nest_(nest), first_step_(first_step),
        lanes_(lanes_for(nest, writer.unit.vector_bytes)) {
    for (const Stream& stream : nest.streams) {
      pointers_.push_back(places.locate(writer, stream.address, stream.type));
      column_strides_.push_back(writer.stride(stream.strides.back()));
      origin_.push_back(writer.index(0));
    }
    origin_.push_back(writer.index(0));
    constants_ = constants_of(writer, nest, lanes_);
    arrange_axes();
  }

  /// Whether there is one output, whose reduction is itself what is shared out.
  bool has_one_total() const { return reduces_columns() && kept_.empty(); }

  Value items() const {
    if (!has_one_total()) return position_count(writer_, kept_);
    return smaller(position_count(writer_, reduced_), writer_.index(max_parts));
  }

  /// Room for what `write_items` leaves for `write_ending`.
  Pointer make_results() const {
    return has_one_total() ? writer_.stack_array(total_type(), max_parts) : writer_.results();
  }

  void write_items(Value first, Value last, Pointer results) {
    if (has_one_total()) return write_partial_totals(first, last, results.to(total_type()));
    for_each_position(writer_, kept_, first, last, origin_, [&](const Values& at) {
      if (!nest_.reduction) return write_row(at);
      if (!reduces_columns()) return reduce_down(at);
      const Value total = reduce_across(at, writer_.index(0), position_count(writer_, reduced_));
      store(pointers_[0] + at[0], finished(total));
    });
  }

  void write_ending(Pointer results) {
    if (!has_one_total()) return;
    const Variable total = writer_.variable(identity(total_type(), 1));
    writer_.loop(items(), [&](Value part) { merge(total, load(results + part)); });
    store(pointers_[0], finished(total.get()));
  }

private:
  static constexpr Index max_parts = 16;
  static constexpr Index chunk_columns = 2048;
  static constexpr Index run_rows = 256;

  /// Where each stream is at column 0, and what is the same in every column.
  struct Row {
    Vec<Pointer> starts;
    Values invariants;
  };

  /// Long rows are cut into chunks, which are one more axis. The last offset of a position is its
  /// first column. A scatter keeps its order.
  void arrange_axes() {
    const Index last = nest_.extents.size() - 1;
    columns_ = writer_.stride(nest_.extents[last]);
    Axis chunks{writer_.index(1), origin_};
    chunks.strides.back() = writer_.index(chunk_columns);
    if (!nest_.scatters() && !columns_.is(1))
      chunks.extent = writer_.size(ceil_div(nest_.extents[last], chunk_columns));
    is_chunked_ = !chunks.extent.is(1);
    (reduces_columns() ? reduced_ : kept_).push_back(chunks);
    for (Index i = 0; i < last; ++i) {
      Axis axis{writer_.size(nest_.extents[i]), origin_};
      for (Index k = 0; k < nest_.streams.size(); ++k)
        axis.strides[k] = writer_.stride(nest_.streams[k].strides[i]);
      (nest_.is_reduced(i) ? reduced_ : kept_).push_back(axis);
    }
  }

  Columns columns_at(const Values& at) const {
    if (!is_chunked_) return {writer_.index(0), columns_, columns_};
    return {at.back(), smaller(at.back() + chunk_columns, columns_), columns_};
  }

  Value outcome(Index step, Status status) const {
    return writer_.index(Outcome::of(step - first_step_, status));
  }

  /// `start` moved by the tuple at `tuple`, each index of which is checked.
  Pointer selected(const Stream& stream, Pointer start, Pointer tuple) {
    for (Index i = 0; i < stream.indexed_axes.size(); ++i) {
      const Value extent = reinterpreted(writer_.size(stream.indexed_axes[i].extent), DType::u64);
      const Pointer place = i == 0 ? tuple : tuple + writer_.stride(stream.tuple_stride) * i;
      const Value given = reinterpreted(converted(load(place), DType::i64), DType::u64);
      const Variable index = writer_.variable(given);
      const auto count_from_end = [&] {
        index.set(given + extent);
        writer_.return_if(extent <= index.get(), outcome(stream.step, Status::index_out_of_range));
      };
      writer_.when(extent <= given, count_from_end, Writer::Odds::rare);
      start = start + reinterpreted(index.get(), DType::i64) *
                          writer_.stride(stream.indexed_axes[i].stride);
    }
    return start;
  }

  bool selects_by_column(const Stream& stream) const {
    return stream.is_indexed() && !column_strides_[stream.indices].is(0);
  }

  Row row_at(const Values& at) {
    Row row;
    for (Index k = 0; k < pointers_.size(); ++k) row.starts.push_back(pointers_[k] + at[k]);
    row.invariants.resize(pointers_.size());
    for (Index k = 0; k < pointers_.size(); ++k) {
      const Stream& stream = nest_.streams[k];
      if (selects_by_column(stream)) continue;
      if (stream.is_indexed())
        row.starts[k] = selected(stream, row.starts[k], row.starts[stream.indices]);
    }
    for (const Term& term : nest_.terms) {
      if (term.kind != MapValue::Kind::input) continue;
      const Index k = term.operands[0];
      if (column_strides_[k].is(0) && !selects_by_column(nest_.streams[k]))
        row.invariants[k] = splat(load(row.starts[k]), lanes_);
    }
    return row;
  }

  Pointer place(const Row& row, Index k, Value column) {
    const Pointer plain = row.starts[k] + column * column_strides_[k];
    const Stream& stream = nest_.streams[k];
    if (!selects_by_column(stream)) return plain;
    return selected(stream, plain, place(row, stream.indices, column));
  }

  Value evaluate(const Row& row, Value column, Part part) {
    Values values = constants_;
    for (Index i = 0; i < values.size(); ++i) {
      const Term& term = nest_.terms[i];
      if (divides_integers(term))
        writer_.return_if(divides_by_zero(values[term.operands[1]], part),
                          outcome(term.step, Status::division_by_zero));
      if (term.kind == MapValue::Kind::computed) values[i] = computed(term, values);
      if (term.kind != MapValue::Kind::input) continue;
      const Index k = term.operands[0];
      values[i] = row.invariants[k];
      if (values[i].ref != nullptr) continue;
      values[i] = load(place(row, k, column), part, column_strides_[k]);
      if (reduces_columns()) values[i] = filled_from_data(values[i], part);
    }
    return values.back();
  }

  void write_row(const Values& at) {
    const Row row = row_at(at);
    for_each_part(writer_, columns_at(at), lanes_, [&](Value column, Part part) {
      Value result = evaluate(row, column, part);
      const Pointer target = place(row, 0, column);
      if (nest_.combine != Function::none)
        result = compute(nest_.combine, load(target, part, column_strides_[0]), result);
      store(target, result, part, column_strides_[0]);
    });
  }

  bool reduces_columns() const { return nest_.is_reduced(nest_.extents.size() - 1); }
  DType result_type() const { return nest_.terms.back().type; }
  DType total_type() const { return is_floating(result_type()) ? DType::f64 : result_type(); }
  Reduction reduction() const { return nest_.reduction.value_or(Reduction::sum); }

  Function combining() const {
    constexpr Function functions[] = {Function::add, Function::add, Function::mul, Function::min,
                                      Function::max};
    return functions[static_cast<int>(reduction())];
  }

  Value identity(DType type, int lanes) const {
    if (is_floating(type)) return constant(writer_, type, identity_of<double>(reduction()), lanes);
    if (is_unsigned(type))
      return constant(writer_, type, identity_of<std::uint64_t>(reduction()), lanes);
    return constant(writer_, type, identity_of<Index>(reduction()), lanes);
  }

  void merge(const Variable& total, Value more) const {
    const Value so_far = total.get();
    total.set(compute(combining(), so_far, converted(more, so_far.type)));
  }

  Value finished(Value total) const {
    if (reduction() == Reduction::mean) {
      Index count = 1;
      for (Index i = 0; i < nest_.extents.size(); ++i)
        count *= nest_.is_reduced(i) ? nest_.extents[i] : 1;
      total = total / splat(converted(writer_.size(count), total.type), total.lanes);
    }
    return converted(total, nest_.streams[0].type);
  }

  /// The total of the reduced positions from `first` to `last`, each a chunk of a row.
  Value reduce_across(const Values& origin, Value first, Value last) {
    const int chains = nest_.operations() <= 3 ? 4 : nest_.operations() <= 12 ? 2 : 1;
    const Variable total = writer_.variable(identity(total_type(), lanes_));
    for_each_position(writer_, reduced_, first, last, origin, [&](const Values& at) {
      const Row row = row_at(at);
      merge(total, fold_parts(writer_, columns_at(at), combining(), identity(result_type(), lanes_),
                              chains, [&](Value column, Part part) {
                                return evaluate(row, column, part);
                              }));
    });
    return fold_lanes(combining(), total.get());
  }

  void write_partial_totals(Value first, Value last, Pointer results) {
    const Value positions = position_count(writer_, reduced_);
    const Value parts = items();
    writer_.loop(first, last, 1, [&](Value part) {
      const Value from = positions * part / parts;
      const Value total = reduce_across(origin_, from, positions * (part + 1) / parts);
      store(results + part, total);
    });
  }

  void reduce_down(const Values& origin) {
    const Value rows = position_count(writer_, reduced_);
    for_each_part(writer_, columns_at(origin), lanes_, [&](Value column, Part part) {
      const Variable total = writer_.variable(identity(total_type(), lanes_));
      writer_.loop(writer_.index(0), rows, run_rows, [&](Value first) {
        const Variable run = writer_.variable(identity(result_type(), lanes_));
        for_each_position(
            writer_, reduced_, first, smaller(first + run_rows, rows), origin,
            [&](const Values& at) { merge(run, evaluate(row_at(at), column, part)); });
        merge(total, run.get());
      });
      const Pointer target = pointers_[0] + origin[0] + column * column_strides_[0];
      store(target, finished(total.get()), part, column_strides_[0]);
    });
  }

  Writer& writer_;
  const Nest& nest_;
  Index first_step_;
  int lanes_;
  Vec<Pointer> pointers_;
  Values column_strides_;
  Values origin_;
  Values constants_; ///< for each term that is one
  Value columns_;
  bool is_chunked_ = false;
  Vec<Axis> kept_;
  Vec<Axis> reduced_;
};

/// A large nest becomes a function of its own, which the host calls on each thread's share.
inline void write_nest(Writer& writer, const Nest& nest, const Places& places, Index first_step) {
  const bool is_small = nest.elements() == 1 ||
                        (writer.unit.has_fixed_sizes && nest.elements() < 2 * elements_per_task);
  NestWriter own(writer, nest, places, first_step);
  const Pointer results = own.make_results();
  const Value items = own.items();
  if (is_small || nest.scatters()) {
    own.write_items(writer.index(0), items, results);
  } else {
    Writer share(writer.unit, "share");
    NestWriter(share, nest, places, first_step)
        .write_items(share.begin(), share.end(), share.results());
    share.finish(share.index(0));
    const Value item_size = writer.size(nest.elements()) / items;
    writer.call_back(offsetof(Frame::Callbacks, share),
                     {share.address(writer), items, item_size, address_of(results)});
  }
  own.write_ending(results);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
