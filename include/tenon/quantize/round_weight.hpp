// Rounds one weight to fewer bits, and builds the nodes that give its value back.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include <tenon/quantize/find_weights.hpp>
#include <tenon/quantize/quantize.hpp>
#include <tenon/quantize/samples.hpp>

namespace tenon::inline TENON_ABI::detail::quantizing {

/// The whole numbers that a format has.
struct Steps {
  int lowest = 0;
  int highest = 0;

  double nearest(double value, double scale) const {
    return std::clamp<double>(std::nearbyint(value / scale), lowest, highest);
  }
};

/// `scale` as `dtype` holds it, and neither zero nor subnormal in float32, which may be flushed.
inline double storable_scale(double scale, DType dtype) {
  constexpr double least_float16 = 0x1p-24;
  const double least = dtype == DType::f16 ? least_float16 : std::numeric_limits<float>::min();
  const double bounded = std::copysign(greater_of(std::abs(scale), least), scale);
  return visit_dtype(dtype, [&]<class T>(T) { return convert<double>(convert<T>(bounded)); });
}

/// With as many steps below zero as above, the largest magnitude gets the last. Four bits have one
/// more below zero, and so few in all that the scale matters: it takes the sign that gives the
/// extra step to the extreme value, and the size, of a few, that leaves the least error.
inline double choose_scale(std::span<const double> values, Steps steps, DType dtype) {
  const double extreme = std::ranges::max(values, {}, [](double value) { return std::abs(value); });
  if (extreme == 0) return 1;
  if (steps.lowest == -steps.highest)
    return storable_scale(std::abs(extreme) / steps.highest, dtype);
  double best = 1;
  double least_error = std::numeric_limits<double>::infinity();
  for (const double overshoot : {0.0, -0.5, 0.5, -1.0, 1.0}) {
    const double scale = storable_scale(extreme / (steps.lowest - overshoot), dtype);
    double error = 0;
    for (const double value : values) {
      const double gap = value - steps.nearest(value, scale) * scale;
      error += gap * gap;
    }
    if (error < least_error) best = scale;
    least_error = lesser(least_error, error);
  }
  return best;
}

class RoundedWeight {
public:
  static constexpr std::string_view scale_suffix = ".scale";

  RoundedWeight(const Array& weight, SummedAxes summed, const QuantizeOptions& options,
                bool avoids_saturation)
      : format_(options.weights), dtype_(weight.dtype()), shape_(weight.shape()) {
    if (format_ == WeightFormat::float16) narrow(weight, DType::f16);
    else if (format_ == WeightFormat::bfloat16) narrow(weight, DType::bf16);
    else round_to_integers(weight, summed, options.block, avoids_saturation);
  }

  Index bytes() const { return values_.bytes() + scales_.bytes(); }
  /// Relative to the weight's norm; infinite if an element overflowed.
  double error() const { return relative_norm(error_squared_, norm_squared_); }

  /// Adds the stored arrays, whose names `name_for(suffix)` gives, and returns the weight's value.
  template <class NameFor> Var add_to(Graph& graph, const NameFor& name_for) const {
    Var values = graph.param(name_for(".quantized"), values_);
    if (!scales_.has_value()) return cast(values, dtype_);
    const Var scales = graph.param(name_for(scale_suffix), scales_);
    if (format_ == WeightFormat::int4) values = unpack_int4(values);
    Var real = graph.add(ops::dequantize, {values, scales, graph.scalar(DType::i8, 0)}, how_);
    if (is_padded_) real = slice(real, -1, 0, -1);
    return reshape(real, shape_);
  }

private:
  void note_error(double value, double rounded) {
    norm_squared_ += value * value;
    error_squared_ += (value - rounded) * (value - rounded);
  }

  void narrow(const Array& weight, DType to) {
    values_ = Array::uninitialized(to, shape_);
    const ArrayView from = weight.view();
    const ArrayView narrowed = values_.view();
    for (Index i = 0, count = from.size(); i < count; ++i) {
      narrowed.set(i, from.get<double>(i));
      note_error(from.get<double>(i), narrowed.get<double>(i));
    }
  }

  /// The weight is seen as [outer, depth, inner], of which axes of extent 1 are left out.
  void round_to_integers(const Array& weight, SummedAxes summed, Index int4_block,
                         bool avoids_saturation) {
    const IntSpan shape = shape_;
    const Index outer = product(shape.first(summed.first));
    const Index depth = product(shape.first(summed.last).from(summed.first));
    const Index inner = product(shape.from(summed.last));
    const bool is_int4 = format_ == WeightFormat::int4;
    const Index block = is_int4 ? int4_block : depth;
    Ints grid{depth};
    if (outer > 1 || inner == 1) grid.insert(0, outer);
    how_ = {{grid.size() - 1}, block};
    if (inner > 1) grid.push_back(inner);

    // Two elements share a byte, so an odd row gets one more, of zero.
    is_padded_ = is_int4 && grid.back() % 2 != 0;
    const Array source = is_padded_ ? with_zero_column(weight, grid) : weight.reshaped(grid);
    // Two products of 255 by 64 fit in int16, where x86 adds them.
    const int most = avoids_saturation ? 64 : std::numeric_limits<std::int8_t>::max();
    round_blocks(source, is_int4 ? Steps{-int4_sign, int4_sign - 1} : Steps{-most, most});
    if (is_int4) values_ = packed(values_);
    else if (inner == 1 && outer == shape[0]) use_channel_scales(0);
    else if (outer == 1 && inner == shape.back()) use_channel_scales(shape.size() - 1);
  }

  static Array with_zero_column(const Array& weight, Ints grid) {
    const Index width = grid.back()++;
    Array padded(weight.dtype(), grid);
    for (Index row = 0; row < weight.size() / width; ++row)
      copy_elements(padded.view(), row * (width + 1), weight.view(), row * width, width);
    return padded;
  }

  void round_blocks(const Array& source, Steps steps) {
    Ints blocks = source.shape();
    blocks[how_.axis] = block_count(blocks[how_.axis], how_.block);
    values_ = Array::uninitialized(DType::i8, source.shape());
    scales_ = Array::uninitialized(dtype_, blocks);
    const AroundAxis grid(source.shape(), how_.axis);
    const ArrayView from = source.view();
    const ArrayView to = values_.view();
    std::vector<double> group;
    for (Index at = 0, count = scales_.size(); at < count; ++at) {
      const Index row = at / grid.inner;
      const Index start = row % blocks[how_.axis] * how_.block;
      Index next = grid.flat(row / blocks[how_.axis], start, at % grid.inner);
      group.clear();
      for (Index i = 0; i < lesser(how_.block, grid.extent - start); ++i)
        group.push_back(from.get<double>(next + i * grid.inner));
      const double scale = choose_scale(group, steps, dtype_);
      scales_.set(at, scale);
      for (const double value : group) {
        const double whole = steps.nearest(value, scale);
        to.set(std::exchange(next, next + grid.inner), whole);
        note_error(value, whole * scale);
      }
    }
  }

  static Array packed(const Array& elements) {
    Ints shape = elements.shape();
    shape.back() /= 2;
    Array bytes = Array::uninitialized(DType::u8, shape);
    const std::int8_t* pair = elements.values<std::int8_t>().data();
    for (std::uint8_t& byte : bytes.values<std::uint8_t>()) {
      byte =
          static_cast<std::uint8_t>((pair[0] & int4_mask) | ((pair[1] & int4_mask) << int4_bits));
      pair += 2;
    }
    return bytes;
  }

  /// The form in which every runtime looks for an integer layer.
  void use_channel_scales(Index axis) {
    values_ = values_.reshaped(shape_);
    scales_ = scales_.reshaped({scales_.size()});
    how_ = {{axis}, 0};
  }

  WeightFormat format_;
  DType dtype_;
  Ints shape_;
  Array values_;
  Array scales_;
  ops::Quantization how_;
  bool is_padded_ = false;
  double norm_squared_ = 0;
  double error_squared_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::quantizing
