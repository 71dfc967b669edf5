#include <tenon/ops/non_zero.hpp>

namespace tenon::inline TENON_ABI::detail {

template <class T> Array non_zero_positions(const T* x, IntSpan shape) {
  const Index size = product(shape);
  Index count = 0;
  for (Index i = 0; i < size; ++i) count += convert<bool>(x[i]) ? 1 : 0;
  const Array positions = Array::uninitialized(DType::i64, {shape.size(), count});
  if (positions.size() == 0) return positions;
  const Index last = shape.size() - 1;
  auto* const columns = static_cast<Index*>(positions.data());
  Index found = 0;
  for (Position line(shape.first(last)); found < count; ++line, x += shape[last]) {
    const Index first = found;
    // Each position is written, and kept only if it counts: a branch could not be predicted.
    for (Index i = 0; i < shape[last] && found < count; ++i) {
      columns[last * count + found] = i;
      found += convert<bool>(x[i]) ? 1 : 0;
    }
    for (Index axis = 0; axis < last; ++axis)
      for (Index i = first; i < found; ++i) columns[axis * count + i] = line[axis];
  }
  return positions;
}

TENON_DECL Vec<Array> evaluate_non_zero(const DynamicCall& call) {
  const ArrayView x = call.operands[0].view();
  return {visit_dtype(x.dtype, [&]<class T>(T) {
    return non_zero_positions(static_cast<const T*>(x.data), x.shape);
  })};
}

} // namespace tenon::inline TENON_ABI::detail
