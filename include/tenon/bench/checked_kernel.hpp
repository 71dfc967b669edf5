// One call of a custom operator's loop, on arrays that show what it does wrong.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <tenon/bench/number_text.hpp>
#include <tenon/eval/loop_layout.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A copy of an array between two margins of one byte.
class GuardedArray {
public:
  GuardedArray(const Array& source, unsigned char filling)
      : dtype_(source.dtype()), shape_(source.shape()), memory_(source.bytes() + 2 * margin),
        filling_(filling) {
    std::memset(memory_.data(), filling, static_cast<std::size_t>(memory_.size()));
    if (source.bytes() > 0)
      std::memcpy(view().data, source.data(), static_cast<std::size_t>(source.bytes()));
  }

  ArrayView view() const { return {dtype_, shape_, memory_.data() + margin}; }

  bool has_its_margins() const {
    const auto is_whole = [&](const std::byte* first) {
      return std::all_of(first, first + margin,
                         [&](std::byte b) { return b == std::byte{filling_}; });
    };
    return is_whole(memory_.data()) && is_whole(memory_.data() + memory_.size() - margin);
  }

private:
  /// Far more than an unrolled loop runs over, and no multiple of a page, at which loads would wait
  /// for stores to other arrays.
  static constexpr Index margin = 4096 + 320;

  DType dtype_;
  Ints shape_;
  Buffer memory_;
  unsigned char filling_;
};

class CheckedKernel {
public:
  /// `operands` and `expected` are in the graph's order of axes.
  CheckedKernel(const Op& op, Span<Array> operands, const Array& expected, const Workers& workers)
      : op_(op), expected_(in_loop_order(op, expected)),
        result_(unwritten(expected_), around_result), workers_(workers) {
    for (const Array& operand : operands) {
      originals_.push_back(in_loop_order(op, operand));
      operands_.emplace_back(originals_.back(), not_a_number);
    }
    for (const GuardedArray& operand : operands_) views_.push_back(operand.view());
    views_.push_back(result_.view());
  }
  CheckedKernel(const CheckedKernel&) = delete;
  CheckedKernel& operator=(const CheckedKernel&) = delete;
  ~CheckedKernel() = default;

  void run() const {
    const Index count = originals_.size();
    op_.reference({views_.span().first(count), views_.span().from(count), {}, nullptr, &workers_});
  }

  /// Runs it, and says what is wrong, if anything is.
  std::string fault(double tolerance) const {
    run();
    if (!result_.has_its_margins()) return "it writes outside its result";
    for (Index i = 0; i < originals_.size(); ++i) {
      const auto bytes = static_cast<std::size_t>(originals_[i].bytes());
      if (!operands_[static_cast<std::size_t>(i)].has_its_margins() ||
          (bytes != 0 && std::memcmp(views_[i].data, originals_[i].data(), bytes) != 0))
        return join("it changes operand ", i);
    }
    return first_difference(result_.view(), expected_.view(), tolerance);
  }

private:
  /// Bytes of this make NaN in every real type, so what is read past an operand shows in the
  /// result.
  static constexpr unsigned char not_a_number = 0xFF;
  /// Another, since a loop that runs over would store that same NaN.
  static constexpr unsigned char around_result = 0xA5;

  static Array unwritten(const Array& like) {
    Array array = Array::uninitialized(like.dtype(), like.shape());
    if (array.bytes() > 0)
      std::memset(array.data(), not_a_number, static_cast<std::size_t>(array.bytes()));
    return array;
  }

  static std::string first_difference(const ArrayView& actual, const ArrayView& expected,
                                      double tolerance) {
    const Index count = expected.size();
    const bool is_real = is_floating(expected.dtype);
    double largest = 0;
    for (Index i = 0; is_real && i < count; ++i)
      if (const auto wanted = expected.get<double>(i); std::isfinite(wanted))
        largest = greater_of(largest, std::fabs(wanted));
    for (Index i = 0; i < count; ++i) {
      const auto got = actual.get<double>(i);
      const auto wanted = expected.get<double>(i);
      const bool agrees = is_real ? got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
                                        std::fabs(got - wanted) <= tolerance * largest
                                  : actual.get<Index>(i) == expected.get<Index>(i);
      if (!agrees)
        return join("element ", i, " of ", count, " is ",
                    std::isnan(got) ? "NaN or unwritten" : number_text(got, 7), ", not ",
                    number_text(wanted, 7));
    }
    return {};
  }

  const Op& op_;
  Array expected_;
  GuardedArray result_;
  const Workers& workers_;
  Vec<Array> originals_;
  std::vector<GuardedArray> operands_;
  Vec<ArrayView> views_; ///< of the operands, then of the result
};

} // namespace tenon::inline TENON_ABI::detail
