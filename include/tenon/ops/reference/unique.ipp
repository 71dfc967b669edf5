#include <algorithm>

#include <tenon/core/numerics/ranking.hpp>
#include <tenon/ops/unique.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The rows of a tensor, in ascending order and then by position.
class SortedRows {
public:
  explicit SortedRows(ArrayView x)
      : count_(x.shape[0]), width_(product(x.shape.from(1))),
        keys_(Array::uninitialized(DType::u64, x.shape)), room_(2 * count_ * Index{sizeof(Ranked)}),
        rows_(reinterpret_cast<Ranked*>(room_.data())) {
    const std::span<std::uint64_t> keys = keys_.values<std::uint64_t>();
    visit_dtype(x.dtype, [&]<class T>(T) {
      using Number = std::conditional_t<is_half<T>, float, T>;
      for (std::size_t i = 0; i < keys.size(); ++i)
        keys[i] = sort_key(convert<Number>(static_cast<const T*>(x.data)[i]));
    });
    for (Index row = 0; row < count_; ++row) rows_[row] = {width_ == 0 ? 0 : *keys_of(row), row};
    rows_ = sort_ranked(rows_, rows_ + count_, count_);
    for (Index first = 0, last = 0; width_ > 1 && first < count_; first = last) {
      while (last < count_ && rows_[last].key == rows_[first].key) ++last;
      std::sort(rows_ + first, rows_ + last, [&](const Ranked& a, const Ranked& b) {
        const Index column = first_difference(a, b);
        if (column >= width_) return a.position < b.position;
        return keys_of(a.position)[column] < keys_of(b.position)[column];
      });
    }
  }

  Index position(Index i) const { return rows_[i].position; }

  /// Whether the row differs from the one before it.
  bool is_new(Index i) const {
    return i == 0 || rows_[i].key != rows_[i - 1].key ||
           first_difference(rows_[i], rows_[i - 1]) < width_;
  }

private:
  const std::uint64_t* keys_of(Index row) const {
    return static_cast<const std::uint64_t*>(keys_.data()) + row * width_;
  }

  /// After the first column.
  Index first_difference(const Ranked& a, const Ranked& b) const {
    Index column = 1;
    while (column < width_ && keys_of(a.position)[column] == keys_of(b.position)[column]) ++column;
    return column;
  }

  Index count_;
  Index width_;
  Array keys_;
  Buffer room_;
  Ranked* rows_;
};

TENON_DECL Vec<Array> evaluate_unique(const DynamicCall& call) {
  const Index count = call.operands[0].shape()[0];
  const SortedRows rows(call.operands[0].view());
  const Array inverse = Array::uninitialized(DType::i64, {count});
  Index* const group_of = inverse.values<Index>().data();
  Index groups = 0;
  for (Index i = 0; i < count; ++i) {
    groups += rows.is_new(i) ? 1 : 0;
    group_of[rows.position(i)] = groups - 1;
  }
  if (!call.attributes.as<ops::Unique>().sorted) {
    Ints renumbered = Ints::filled(groups, -1);
    for (Index row = 0, next = 0; row < count; ++row) {
      Index& number = renumbered[group_of[row]];
      if (number < 0) number = next++;
      group_of[row] = number;
    }
  }
  const Array firsts(DType::i64, {groups});
  const Array counts(DType::i64, {groups});
  Index* const first_of = firsts.values<Index>().data();
  Index* const count_of = counts.values<Index>().data();
  for (Index row = count - 1; row >= 0; --row) {
    first_of[group_of[row]] = row;
    ++count_of[group_of[row]];
  }
  return {firsts, inverse, counts};
}

} // namespace tenon::inline TENON_ABI::detail
