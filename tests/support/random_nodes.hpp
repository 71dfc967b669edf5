// Applies an operator with seeded attributes, making up whichever operands are missing.
#pragma once

#include <vector>

#include <support/random_source.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/non_zero.hpp>

namespace support {

class RandomNode {
public:
  RandomNode(RandomSource& random, std::vector<Slot>& slots) : random_(random), slots_(slots) {}

  /// Fills the empty slots. Raises an `Error` if the others do not suit the operator.
  Var apply(const Op& op) {
    op_ = &op;
    if (op.function != detail::Function::none) return elementwise();
    if (op == ops::matmul) return product();
    if (op == ops::block_sparse) return blocks();
    if (op == ops::gather || op == ops::gather_nd) return gathered();
    x_ = operand(0, random_.usual_dtype, free_shape());
    shape_ = random_.actual_shape(x_);
    if (op == ops::reshape) return reshaped();
    if (op == ops::expand) return expanded();
    if (op == ops::transpose) return add({random_.permutation(rank())});
    if (op == ops::shape_of || op == ops::non_zero) return add({});
    require(rank() > 0);
    if (op == ops::slice) return sliced();
    if (op == ops::concat) return joined();
    if (op == ops::pad) return padded();
    if (op == ops::softmax || op == ops::log_softmax) return add({any_axis()});
    if (op == ops::argmax || op == ops::argmin) return add({any_axis(), random_.one_in(2)});
    if (op == ops::layer_norm || op == ops::rms_norm) return trailing_norm();
    if (detail::Reduction which{}; is_reduction(op, which)) return reduced();
    require(rank() > 1);
    if (op == ops::batch_norm) return channel_norm();
    if (op == ops::attention) return attended();
    require(rank() > 2);
    if (op == ops::conv || op == ops::conv_transpose) return convolved();
    require(op == ops::max_pool || op == ops::average_pool);
    return pooled();
  }

private:
  void require(bool condition) const {
    if (!condition) detail::fail("these operands do not suit ", op_->name);
  }

  Index rank() const { return shape_.size(); }
  Index count() const { return std::ssize(slots_); }
  Slot& slot(Index i) { return slots_[static_cast<std::size_t>(i)]; }
  bool has(Index i) { return slot(i).value.has_value(); }
  Index any_axis() { return random_.one_in(2) ? rank() - 1 : random_.between(0, rank() - 1); }

  Ints free_shape() {
    if (random_.one_in(4)) return random_.any_shape(random_.between(0, 4));
    return random_.usual_shape;
  }

  Var operand(Index i, DType dtype, IntSpan shape, double low = -2, double high = 2) {
    Slot& wanted = slot(i);
    if (has(i)) return wanted.value;
    if (wanted.number) return wanted.value = random_.graph.scalar(dtype, *wanted.number);
    const bool is_number = wanted.source == Slot::Source::number;
    if (is_number && is_floating(dtype) && random_.one_in(8))
      return wanted.value = random_.graph.scalar(dtype, -3e38);
    if (is_number && (detail::product(shape) > 16 || !random_.one_in(4))) shape = {};
    return wanted.value = random_.leaf(dtype, shape, wanted.source, low, high);
  }

  void list(Index i, Ints values) {
    if (const std::optional<double> number = slot(i).number)
      values = Ints::filled(values.size(), static_cast<Index>(*number));
    if (!has(i)) slot(i).value = random_.graph.integers(values);
  }

  Var add(Span<Attribute> attributes) {
    Vec<Var> operands;
    for (const Slot& filled : slots_) operands.push_back(filled.value);
    return random_.graph.add(*op_, operands, attributes);
  }

  /// The same shape, one number, one number for each position on an axis, or a larger shape.
  Ints broadcastable(Ints shape) {
    const Index kind = random_.between(0, 9);
    if (kind < 3) return shape;
    if (kind < 5 || shape.empty()) return Ints::filled(random_.one_in(4) ? 1 : 0, 1);
    if (kind == 9) {
      for (Index& extent : shape) extent = extent == 1 ? 2 : extent;
      return shape;
    }
    const Index axis = random_.pick({detail::lesser<Index>(1, shape.size() - 1), shape.size() - 1,
                                     random_.between(0, shape.size() - 1)});
    Ints vector = Ints::filled(shape.size() - axis, 1);
    vector[0] = shape[axis];
    return vector;
  }

  Var elementwise() {
    const Index first = *op_ == ops::where ? 1 : 0;
    Index model = first;
    while (model < count() && !has(model)) ++model;
    if (model == count()) {
      for (model = first; model + 1 < count() && slot(model).number;) ++model;
      operand(model, random_.usual_dtype, free_shape());
    }
    const Ints shape = random_.actual_shape(slot(model).value);
    const DType dtype = slot(model).value.dtype();
    for (Index i = 0; i < count(); ++i)
      operand(i, i < first ? DType::boolean : dtype, broadcastable(shape), i < first ? -1 : -2,
              i < first ? 1 : 2);
    if (*op_ != ops::cast) return add({});
    return add({random_.pick({dtype, DType::f32, DType::f64, DType::f16, DType::i32, DType::i64,
                              DType::i8, DType::u8, DType::boolean})});
  }

  Var product() {
    const Index given = has(1) && !has(0) ? 1 : 0;
    const Var known = operand(given, random_.usual_dtype, free_shape());
    const Ints shape = random_.actual_shape(known);
    require(shape.size() >= 2);
    Ints other;
    if (random_.one_in(3)) other = detail::batch_shape(shape);
    const Index free = random_.any_shape(1)[0];
    if (given == 0) other.append({shape.back(), free});
    else other.append({free, shape[shape.size() - 2]});
    operand(1 - given, known.dtype(), other, -1, 1);
    return add({});
  }

  Var blocks() {
    const Ints shape = random_.numbers(random_.between(2, 4), 1, 4);
    const BlockShape block{random_.between(1, 3), random_.between(1, 3)};
    const auto grid = detail::BlockGrid::of(shape, block);
    Ints starts{0};
    for (Index row = 0; row < grid.rows(); ++row)
      starts.push_back(starts.back() + random_.between(0, 2));
    const Ints columns = random_.numbers(starts.back(), 0, grid.columns() - 1);
    operand(0, random_.usual_dtype, {columns.size(), block.rows, block.columns});
    slot(1).value =
        detail::internals(random_.graph).literal_from_words(DType::i32, {columns.size()}, columns);
    slot(2).value =
        detail::internals(random_.graph).literal_from_words(DType::i32, {starts.size()}, starts);
    return add({shape});
  }

  Var gathered() {
    x_ = operand(0, random_.usual_dtype, free_shape());
    shape_ = random_.actual_shape(x_);
    require(rank() > 0);
    if (*op_ == ops::gather_nd) {
      operand(1, DType::i64, {2, 1}, 0, static_cast<double>(shape_[0] - 1));
      return add({0});
    }
    const Index axis = random_.between(0, rank() - 1);
    const auto extent = static_cast<double>(shape_[axis]);
    if (!has(1) && !slot(1).number && random_.one_in(2))
      slot(1).value = random_.graph.scalar(DType::i64, random_.between(-1, shape_[axis] - 1));
    if (!slot(1).number && random_.one_in(3)) list(1, detail::iota(1, shape_[axis]));
    operand(1, DType::i64, random_.numbers(random_.between(0, 2), 1, 3), -extent, extent - 1);
    return add({axis});
  }

  Var reshaped() {
    Ints shape = shape_;
    for (Index steps = random_.between(0, 2); steps > 0; --steps) {
      const Index axis = random_.between(0, shape.size());
      if (axis + 1 < shape.size() && random_.one_in(2)) {
        shape[axis] *= shape[axis + 1];
        shape.erase(axis + 1);
      } else {
        const bool splits = axis < shape.size() && shape[axis] % 2 == 0 && random_.one_in(2);
        if (splits) shape[axis] /= 2;
        shape.insert(axis, splits ? 2 : 1);
      }
    }
    const bool copies = !shape.empty() && rank() > 0 && shape[0] == shape_[0] && random_.one_in(4);
    if (copies) shape[0] = 0;
    if (!shape.empty() && random_.one_in(3)) shape.back() = -1;
    list(1, shape);
    return add({copies});
  }

  Var expanded() {
    Ints shape = shape_;
    if (rank() == 0) shape = random_.usual_shape.span().from(random_.usual_shape.size() / 2);
    for (Index& extent : shape) extent = extent == 1 ? random_.between(1, 3) : extent;
    if (random_.one_in(4)) shape.insert(0, random_.between(1, 2));
    list(1, shape);
    return add({});
  }

  Var sliced() {
    const Index axis = any_axis();
    const Index start = random_.one_in(2) ? 0 : random_.between(0, shape_[axis] - 1);
    const Index step = random_.pick<Index>({1, 1, 1, 2, -1});
    list(1, {step < 0 ? -1 - start : start});
    list(2, {step < 0            ? -to_end
             : random_.one_in(2) ? to_end
                                 : random_.between(start + 1, shape_[axis])});
    list(3, {axis});
    list(4, {step});
    return add({});
  }

  Var joined() {
    const Index axis = any_axis();
    slots_.resize(static_cast<std::size_t>(detail::greater_of(count(), random_.between(1, 3))));
    for (Index i = 1; i < count(); ++i) {
      shape_[axis] = random_.between(0, 3);
      operand(i, x_.dtype(), shape_);
    }
    return add({axis});
  }

  Var padded() {
    Ints pads = random_.numbers(2 * rank(), random_.one_in(6) ? -1 : 0, random_.between(1, 2));
    if (rank() > 2 && !random_.one_in(4)) pads[0] = pads[1] = pads[rank()] = pads[rank() + 1] = 0;
    list(1, pads);
    operand(2, x_.dtype(), {});
    return add({random_.one_in(3) ? random_.between(1, 3) : 0});
  }

  Var reduced() {
    Ints axes;
    for (Index axis = 0; axis < rank(); ++axis)
      if (random_.one_in(2)) axes.push_back(axis);
    if (random_.one_in(2)) axes = detail::iota(any_axis(), rank());
    list(1, axes);
    return add({});
  }

  Var trailing_norm() {
    const Index axis = any_axis();
    for (Index i = 1; i < count(); ++i) operand(i, x_.dtype(), shape_.span().from(axis));
    return add({axis, 0.125});
  }

  Var channel_norm() {
    for (Index i = 1; i < 5; ++i) operand(i, x_.dtype(), {shape_[1]}, i == 4 ? 0.5 : -2);
    return add({0.125});
  }

  Var attended() {
    slots_.resize(random_.one_in(2) ? 3 : 4);
    const Index keys = random_.any_shape(1)[0];
    const IntSpan batch = detail::batch_shape(shape_);
    operand(1, x_.dtype(), detail::concatenated(batch, {keys, shape_.back()}));
    operand(2, x_.dtype(), detail::concatenated(batch, {keys, random_.any_shape(1)[0]}));
    if (count() == 4) operand(3, x_.dtype(), {random_.pick({Index{1}, shape_[rank() - 2]}), keys});
    return add({0.25});
  }

  /// Half the time all `usual`, and otherwise up to one more.
  Ints per_axis(Index length, Index usual) {
    return random_.numbers(length, usual, random_.one_in(2) ? usual : usual + 1);
  }

  Var convolved() {
    const Index axes = rank() - 2;
    const Index channels = shape_[1];
    const Index groups =
        random_.pick<Index>({1, 1, std::max<Index>(channels, 1), channels % 2 == 0 ? 2 : 1});
    const Index outputs = groups == 1 ? random_.any_shape(1)[0] : random_.between(1, 2);
    Ints weight{groups * outputs, channels / groups};
    if (*op_ == ops::conv_transpose) weight = {channels, outputs};
    weight.append(random_.numbers(axes, 1, random_.between(1, 3)));
    operand(1, x_.dtype(), weight, -1, 1);
    const Ints strides = per_axis(axes, 1);
    const Ints pads = per_axis(2 * axes, 0);
    return add({strides, pads, per_axis(axes, 1), groups});
  }

  Var pooled() {
    const Index axes = rank() - 2;
    const Ints strides = per_axis(axes, 1);
    const Ints pads = per_axis(2 * axes, 0);
    const Ints dilations = Ints::filled(axes, 1);
    const Ints window = per_axis(axes, 2);
    const bool rounds_up = random_.one_in(4);
    if (*op_ == ops::max_pool) return add({strides, pads, dilations, window, rounds_up});
    return add({strides, pads, dilations, window, rounds_up, random_.one_in(2)});
  }

  RandomSource& random_;
  std::vector<Slot>& slots_;
  const Op* op_ = nullptr;
  Var x_;
  Ints shape_;
};

inline constexpr const Op* common_operators[] = {&ops::neg,
                                                 &ops::abs,
                                                 &ops::sign,
                                                 &ops::floor,
                                                 &ops::round,
                                                 &ops::sqrt,
                                                 &ops::exp,
                                                 &ops::log,
                                                 &ops::sin,
                                                 &ops::cos,
                                                 &ops::tanh,
                                                 &ops::erf,
                                                 &ops::relu,
                                                 &ops::sigmoid,
                                                 &ops::softplus,
                                                 &ops::silu,
                                                 &ops::gelu,
                                                 &ops::gelu_tanh,
                                                 &ops::hard_swish,
                                                 &ops::bit_not,
                                                 &ops::cast,
                                                 &ops::add,
                                                 &ops::sub,
                                                 &ops::mul,
                                                 &ops::div,
                                                 &ops::mod,
                                                 &ops::pow,
                                                 &ops::min,
                                                 &ops::max,
                                                 &ops::equal,
                                                 &ops::less,
                                                 &ops::less_equal,
                                                 &ops::bit_and,
                                                 &ops::bit_xor,
                                                 &ops::where,
                                                 &ops::clip,
                                                 &ops::reshape,
                                                 &ops::expand,
                                                 &ops::transpose,
                                                 &ops::slice,
                                                 &ops::concat,
                                                 &ops::pad,
                                                 &ops::gather,
                                                 &ops::reduce_sum,
                                                 &ops::reduce_mean,
                                                 &ops::reduce_prod,
                                                 &ops::reduce_min,
                                                 &ops::reduce_max,
                                                 &ops::argmax,
                                                 &ops::argmin,
                                                 &ops::matmul,
                                                 &ops::conv,
                                                 &ops::conv_transpose,
                                                 &ops::max_pool,
                                                 &ops::average_pool,
                                                 &ops::batch_norm,
                                                 &ops::layer_norm,
                                                 &ops::rms_norm,
                                                 &ops::softmax,
                                                 &ops::log_softmax,
                                                 &ops::attention};

inline const Op& any_operator(RandomSource& random) {
  return *common_operators[random.between(0, std::ssize(common_operators) - 1)];
}

} // namespace support
