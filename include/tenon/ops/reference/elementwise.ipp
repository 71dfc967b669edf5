#pragma once

#include <cmath>
#include <numbers>

#include <tenon/ops/reference/elementwise.hpp>

namespace tenon::inline TENON_ABI::detail {

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }

inline double floating_result(Function function, double a, double b, double c) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (function) {
  case Function::neg: return -a;
  case Function::abs: return std::fabs(a);
  case Function::sign: return a > 0 ? 1 : a < 0 ? -1 : a;
  case Function::floor: return std::floor(a);
  case Function::ceil: return std::ceil(a);
  case Function::round: return std::nearbyint(a);
#define TENON_CASE(NAME, FORMULA)                                                                  \
  case Function::NAME: return FORMULA;
    TENON_REAL_FUNCTIONS(TENON_CASE)
#undef TENON_CASE
  case Function::is_nan: return std::isnan(a) ? 1 : 0;
  case Function::is_inf: return std::isinf(a) ? 1 : 0;
  case Function::add: return a + b;
  case Function::sub: return a - b;
  case Function::mul: return a * b;
  case Function::div: return a / b;
  case Function::mod: {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  case Function::fmod: return std::fmod(a, b);
  case Function::pow: return std::pow(a, b);
  case Function::atan2: return std::atan2(a, b);
  case Function::min: return min_keeping_nan(a, b);
  case Function::max: return max_keeping_nan(a, b);
  case Function::equal: return a == b ? 1 : 0;
  case Function::less: return a < b ? 1 : 0;
  case Function::less_equal: return a <= b ? 1 : 0;
  case Function::clip: return lesser(greater_of(a, b), c);
  default: return a;
  }
}

inline void reference_where(const Call& call) {
  for (Position at(call.results[0].shape); at; ++at) {
    call.check_cancelled();
    const ArrayView condition = call.operands[0];
    const ArrayView chosen =
        call.operands[condition.get<bool>(at.flat_in(condition.shape)) ? 1 : 2];
    copy_elements(call.results[0], at.flat(), chosen, at.flat_in(chosen.shape));
  }
}

/// How many last axes form a run over which each operand either advances or stands still.
inline Index run_axes(const Call& call) {
  const IntSpan shape = call.results[0].shape;
  Index axes = shape.size();
  for (const ArrayView& operand : call.operands) {
    bool advances = true;
    bool stands = true;
    for (Index back = 1; back <= axes; ++back) {
      const Index extent = back <= operand.rank() ? operand.shape[operand.rank() - back] : 1;
      advances = advances && extent == shape[shape.size() - back];
      stands = stands && extent == 1;
      if (!advances && !stands) axes = back - 1;
    }
  }
  return axes;
}

template <class Wide>
void store_result(Function function, bool is_logical, const Wide (&x)[3], ArrayView result,
                  Index at) {
  if constexpr (std::is_floating_point_v<Wide>)
    result.set(at, floating_result(function, x[0], x[1], x[2]));
  else if (function == Function::bit_not && is_logical) result.set(at, x[0] == 0);
  else result.set(at, integer_result(function, x[0], x[1], x[2]));
}

/// Goes run by run, because folding a model's weights takes this loop over millions of elements.
TENON_DECL void reference_elementwise(Function function, const Call& call) {
  if (function == Function::where) return reference_where(call);
  const ArrayView result = call.results[0];
  // Only pow mixes types, and a floating-point exponent makes it a floating-point power.
  const DType computed =
      is_floating(call.operands.back().dtype) ? DType::f64 : call.operands[0].dtype;
  const Index axes = run_axes(call);
  const Index length = product(result.shape.from(result.rank() - axes));
  with_wide_type(computed, [&]<class Wide>(Wide) {
    for (Position at(result.shape.first(result.rank() - axes)); at; ++at) {
      Index start[3] = {};
      Index step[3] = {};
      for (Index i = 0; i < call.operands.size(); ++i) {
        const IntSpan shape = call.operands[i].shape;
        const Index outer = greater_of<Index>(shape.size() - axes, 0);
        const Index own_length = product(shape.from(outer));
        start[i] = at.flat_in(shape.first(outer)) * own_length;
        step[i] = own_length == 1 ? 0 : 1;
      }
      for (Index j = 0; j < length; ++j) {
        call.check_cancelled();
        Wide x[3] = {};
        for (Index i = 0; i < call.operands.size(); ++i)
          x[i] = call.operands[i].get<Wide>(start[i] + j * step[i]);
        store_result(function, computed == DType::boolean, x, result, at.flat() * length + j);
      }
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail
