// The code of small matrix products, with their epilogues, and of recurrent layers.
//
// The depth and the columns are those of the weights, so they are constants of the code. The
// layout of the weights and the heights of tiles are the kernels'. `write_tile` is a loop of its
// own only because its extents are values while it is written, where `RegisterTile`'s are types.
#pragma once

#include <tenon/jit/codegen/loops.hpp>
#include <tenon/jit/codegen/places.hpp>
#include <tenon/kernels/rowwise/recurrent.hpp>
#include <tenon/plan/lower/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// As `ProductOperands`.
struct ProductPointers {
  Pointer a;
  Pointer b;
  Pointer out;
  Pointer bias;
  Pointer residual;
};

class ProductWriter {
public:
  ProductWriter(Writer& writer, const GemmSpec& spec)
      : writer_(writer), spec_(spec), lanes_(static_cast<int>(spec.panels.lanes)),
        rows_(writer.stride(spec.m)), a_row_(row_stride(spec.a_row)),
        a_depth_(writer.stride(spec.a_depth)), out_row_(row_stride(spec.out_row)),
        residual_row_(row_stride(spec.residual_row)) {}

  void write(const ProductPointers& operands) {
    Vec<Axis> batch;
    for (const GemmBatchAxis& axis : spec_.batch)
      if (axis.extent != 1)
        batch.push_back({writer_.size(axis.extent),
                         {writer_.stride(axis.a), writer_.stride(axis.b), writer_.stride(axis.out),
                          writer_.stride(spec_.epilogue.residual ? axis.residual : 0)}});
    const Value zero = writer_.index(0);
    for_each_position(writer_, batch, zero, position_count(writer_, batch), Values::filled(4, zero),
                      [&](const Values& at) {
                        write_matrix({operands.a + at[0], operands.b + at[1], operands.out + at[2],
                                      operands.bias, operands.residual + at[3]});
                      });
  }

private:
  /// Multiply-adds that one row may have written out: about 2 kB of code.
  static constexpr Index most_unrolled = 160;
  /// Taller tiles are left to the kernel; see `pays`.
  static constexpr int most_rows = 4;

  Value row_stride(Index stride) const { return writer_.stride(spec_.m == 1 ? 0 : stride); }

  /// The operands from that row on.
  ProductPointers from_row(ProductPointers operands, Value row) const {
    operands.a = operands.a + row * a_row_;
    operands.out = operands.out + row * out_row_;
    if (spec_.epilogue.residual) operands.residual = operands.residual + row * residual_row_;
    return operands;
  }

  void write_matrix(const ProductPointers& operands) {
    if (spec_.method == GemmMethod::dots) return write_dots(operands);
    const Index width = spec_.panels.width();
    const Index whole = spec_.n / width * width;
    writer_.loop(writer_.index(0), writer_.index(whole), width,
                 [&](Value column) { write_panel(operands, column, width); });
    if (whole < spec_.n) write_panel(operands, writer_.index(whole), spec_.n - whole);
  }

  void write_panel(const ProductPointers& operands, Value column, Index columns) {
    const Index height = tile_rows_for(ceil_div(columns, lanes_), most_rows);
    const Value tall_end = rows_ / writer_.index(height) * height;
    writer_.loop(writer_.index(0), tall_end, height,
                 [&](Value row) { write_tile(from_row(operands, row), height, column, columns); });
    writer_.loop(tall_end, rows_, 1,
                 [&](Value row) { write_tile(from_row(operands, row), 1, column, columns); });
  }

  Part part_of(Index vector, Index columns) const {
    return {lanes_, writer_.index(lesser<Index>(lanes_, columns - vector * lanes_))};
  }

  /// Each sum is split into chains along the depth, if the tile alone has too few.
  void write_tile(const ProductPointers& operands, Index height, Value column, Index columns) {
    const Index vectors = ceil_div(columns, lanes_);
    const Index size = height * vectors;
    const Index chains = clamped<Index>(sums_in_flight / size, 1, spec_.k);
    std::vector<Variable> sums;
    for (Index i = 0; i < chains * size; ++i)
      sums.push_back(writer_.variable(i < size ? first_sum(operands, column + i % vectors * lanes_,
                                                           part_of(i % vectors, columns))
                                               : constant(writer_, spec_.type, 0, lanes_)));
    const auto sum = [&](Index i) { return sums[static_cast<std::size_t>(i)]; };

    const Pointer panel = operands.b + column * spec_.panel_step(spec_.b_packed);
    const Index b_step = spec_.panel_row_step(spec_.b_packed, vectors);
    const auto step = [&](Value depth, Index chain) {
      for (Index i = 0; i < size; ++i) {
        const Index vector = i % vectors;
        const Value a =
            splat(load(operands.a + (a_row_ * (i / vectors) + depth * a_depth_)), lanes_);
        const Value b = load(panel + (depth * b_step + vector * lanes_),
                             spec_.b_packed ? writer_.whole(lanes_) : part_of(vector, columns));
        sum(chain * size + i).set(multiply_add(a, b, sum(chain * size + i).get()));
      }
    };
    const Index looped =
        spec_.m == 1 && spec_.k * size <= most_unrolled ? 0 : spec_.k / chains * chains;
    writer_.loop(writer_.index(0), writer_.index(looped), chains, [&](Value depth) {
      for (Index chain = 0; chain < chains; ++chain) step(depth + chain, chain);
    });
    for (Index depth = looped; depth < spec_.k; ++depth) step(writer_.index(depth), depth % chains);

    for (Index left = chains; left > 1; left -= left / 2)
      for (Index i = 0; i < left / 2 * size; ++i) {
        const Value other = sum((left - left / 2) * size + i).get();
        sum(i).set(sum(i).get() + other);
      }
    for (Index i = 0; i < size; ++i)
      finish(from_row(operands, writer_.index(i / vectors)), column + i % vectors * lanes_,
             part_of(i % vectors, columns), sum(i).get());
  }

  void write_dots(const ProductPointers& operands) {
    const Value depth = writer_.index(spec_.k);
    writer_.loop(rows_, [&](Value row) {
      const ProductPointers line = from_row(operands, row);
      writer_.loop(writer_.index(spec_.n), [&](Value column) {
        const Pointer b = line.b + column * spec_.b_column;
        const Value sums =
            fold_parts(writer_, {writer_.index(0), depth, depth}, Function::add,
                       constant(writer_, spec_.type, 0, lanes_), 4, [&](Value at, Part part) {
                         const Value a = load(line.a + at, part);
                         return a * load(b + at, part);
                       });
        const Value sum = fold_lanes(Function::add, sums);
        finish(line, column, writer_.whole(1), sum + first_sum(line, column, writer_.whole(1)));
      });
    });
  }

  Value first_sum(const ProductPointers& operands, Value column, Part part) const {
    if (spec_.epilogue.bias) return load(operands.bias + column, part);
    return constant(writer_, spec_.type, 0, part.lanes);
  }

  void finish(const ProductPointers& row, Value column, Part part, Value sum) const {
    if (spec_.epilogue.residual) sum = sum + load(row.residual + column, part);
    store(row.out + column, activated(spec_.epilogue, sum), part);
  }

  Writer& writer_;
  const GemmSpec& spec_;
  int lanes_;
  Value rows_;
  Value a_row_;
  Value a_depth_;
  Value out_row_;
  Value residual_row_;
};

inline void write_product(Writer& writer, const Step& step, const Places& places) {
  const auto& spec = step.spec.as<GemmSpec>();
  const auto at = [&](Index slot) { return places.locate(writer, step.operands[slot], spec.type); };
  ProductWriter(writer, spec)
      .write({at(ProductSlot::a), at(ProductSlot::b), at(ProductSlot::out), at(ProductSlot::bias),
              at(ProductSlot::residual)});
}

using RecurrentPointers = RecurrentPlaces<Pointer, Pointer>;

/// Makes `run_recurrence` write code, where `RecurrentKernel` makes it compute.
class RecurrentWriter {
public:
  RecurrentWriter(Writer& writer, const RecurrentSpec& spec)
      : writer_(writer), spec_(spec), batch_(writer.stride(spec.product.m)) {}

  Value batch() const { return batch_; }

  template <class Body> void for_each_step(const Body& body) const {
    writer_.loop(writer_.stride(spec_.steps), body);
  }

  template <class Body> void for_each_sequence(const Body& body) const {
    writer_.loop(batch_, body);
  }

  template <class Offset>
  Pointer state(Value t, Pointer first, Pointer later, Offset offset) const {
    const Value address = address_of(later + offset);
    return pointer_at(select(equal(t, writer_.index(0)), address_of(first), address))
        .to(DType::f32);
  }

  template <auto Product>
  void multiply(Pointer state, Pointer weights, Pointer out, Pointer bias) const {
    ProductWriter(writer_, spec_.*Product).write({state, weights, out, bias, {}});
  }

  template <RecurrentCell Cell, bool Resets>
  void advance(const RecurrentPointers& row, Index size, Value /*number*/) const {
    const Value count = writer_.index(size);
    const int lanes = writer_.unit.vector_bytes / 4;
    for_each_part(writer_, {writer_.index(0), count, count}, lanes, [&](Value i, Part part) {
      const auto read = [&](Pointer from, Index gate) {
        return Real<float>(load(from + (i + gate * size), part));
      };
      const auto write_cell = [&](Real<float> cell) { store(row.cell + i, cell.value, part); };
      const Value hidden = next_hidden<Cell, Resets>(row, read, write_cell).value;
      store(row.hidden + i, hidden, part);
    });
  }

private:
  Writer& writer_;
  const RecurrentSpec& spec_;
  Value batch_;
};

inline void write_recurrent(Writer& writer, const Step& step, const Places& places) {
  const auto& spec = step.spec.as<RecurrentSpec>();
  const auto at = [&](Index slot) {
    return places.locate(writer, step.operands[slot], DType::f32);
  };
  const auto all = recurrent_places<RecurrentPointers>(at);
  with_cell(Given{spec}, [&]<RecurrentCell Cell>() {
    run_recurrence<Cell>(spec.product, all, RecurrentWriter(writer, spec));
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
