// Elementwise operators, with NumPy's broadcasting.
#pragma once

#include <tenon/ops/operand.hpp>
#include <tenon/ops/reference/elementwise.hpp>
#include <tenon/ops/shape_rules.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Cast {
  DType to = {};
  TENON_ATTRIBUTES(to)
};
} // namespace ops

namespace detail {

constexpr bool require_element_types(Inference& in, Function function) {
  const DType dtype = in[0].dtype;
  if (function == Function::cast) return true;
  if (function == Function::where)
    return in.require(dtype == DType::boolean, "condition must be bool") &&
           in.require(in[1].dtype == in[2].dtype, "element types differ");
  if (function != Function::pow && !require_same_dtype(in, in.count())) return false;
  if (function == Function::bit_not || is_between(function, Function::bit_and, Function::bit_xor))
    return in.require(!is_floating(dtype), "needs integers or bool");
  if (is_between(function, Function::shift_left, Function::shift_right))
    return in.require(is_integer(dtype), "needs integers");
  if (is_between(function, Function::sqrt, Function::is_inf) && function != Function::relu)
    return require_floating(in);
  if (function == Function::atan2) return require_floating(in);
  return is_between(function, Function::min, Function::less_equal) ||
         in.require(dtype != DType::boolean, "needs numbers, not bool");
}

/// One element of the result, from operands of which some are symbolic. A symbol is a size, so it
/// is not negative.
constexpr Index trace_symbolic(Function function, Index a, Index b, Index c) {
  const auto is_size_and_negative = [](Index size, Index other) {
    return size != unknown && !is_symbolic(other) && other < 0;
  };
  switch (function) {
  case Function::cast: return a;
  case Function::add: return add_dimensions(a, b);
  case Function::sub: return b == 0 ? a : unknown;
  case Function::mul: return multiply_dimensions(a, b);
  case Function::div: return b == 1 ? a : unknown;
  case Function::where: return is_symbolic(a) ? unknown : a != 0 ? b : c;
  case Function::equal:
    return must_equal(a, b)                                           ? 1
           : is_size_and_negative(a, b) || is_size_and_negative(b, a) ? 0
                                                                      : unknown;
  default: return unknown;
  }
}

constexpr Index trace_element(Function function, DType operands, DType result,
                              const Index (&x)[3]) {
  if (function == Function::where || !is_static({x, 3})) {
    const Index element = trace_symbolic(function, x[0], x[1], x[2]);
    const bool holds_sizes = result == DType::i64 || result == DType::i32;
    return is_symbolic(element) && !holds_sizes ? unknown : element;
  }
  // Division by zero is reported when, and if, it runs.
  if (is_between(function, Function::div, Function::pow) && x[1] <= 0) return unknown;
  if (function == Function::bit_not && operands == DType::boolean) return x[0] == 0 ? 1 : 0;
  const Index element = to_word(result, integer_result(function, x[0], x[1], x[2]));
  return is_symbolic(element) ? unknown : element;
}

constexpr void trace_elementwise(Inference& in, Function function, DType dtype, IntSpan shape) {
  if (!is_traceable(dtype, shape)) return;
  const Index size = product(shape);
  for (Index i = 0; i < in.count(); ++i)
    if (!in[i].is_traced || in[i].dtype == DType::u64 ||
        (in[i].size() != 1 && in[i].size() != size))
      return;
  Ints elements;
  for (Index at = 0; at < size; ++at) {
    Index x[3] = {};
    for (Index i = 0; i < in.count(); ++i) x[i] = in[i].traced[in[i].size() == 1 ? 0 : at];
    elements.push_back(trace_element(function, in[0].dtype, dtype, x));
  }
  in.trace(elements);
}

constexpr void infer_elementwise(Inference& in, Function function) {
  if (!require_element_types(in, function)) return;
  Ints shape = in[0].shape;
  for (Index i = 1; i < in.count(); ++i)
    if (!require_broadcast(in, shape, in[i].shape)) return;
  DType dtype =
      gives_bool(function) ? DType::boolean : in[function == Function::where ? 1 : 0].dtype;
  if (function == Function::cast) dtype = in.attributes.as<ops::Cast>().to;
  trace_elementwise(in, function, dtype, shape);
  in.result(dtype, shape);
}

constexpr bool pad_elementwise(Padding& in) {
  // Beside a constant extent, a length of 1 would broadcast, and its padding would not.
  for (Index i = 0; i < in.node.operands.size(); ++i)
    for (Index back = 1; back <= in[i].rank(); ++back)
      if (is_symbolic(in[i].shape[in[i].rank() - back]) &&
          !is_symbolic(in.node.shape[in.node.rank() - back]))
        return false;
  if (is_between(in.node.op->function, Function::div, Function::pow) && !is_floating(in.node.dtype))
    in.make_harmless(1, 1);
  return true;
}

constexpr bool spell_cast(Spelling& out) { return out.call("cast", cpp_type(out.node.dtype)); }

template <Function F> constexpr void infer_function(Inference& in) { infer_elementwise(in, F); }
template <Function F> void reference_function(const Call& call) { reference_elementwise(F, call); }

template <Function F> constexpr Op elementwise_op(std::string_view name) {
  return built_in({.name = name,
                   .min_operands = arity_of(F),
                   .attributes = F == Function::cast ? fields_of<ops::Cast> : "",
                   .infer = infer_function<F>,
                   .reference = reference_function<F>,
                   .padding = pad_elementwise,
                   .spell = F == Function::cast ? spell_cast : spell_as_defined,
                   .function = F});
}

} // namespace detail

// Defines `ops::NAME`, and the function `NAME` for every family of operands. Shapes broadcast, and
// a plain number takes the type of the tensor beside it: `max(x, 0)`. core/function.hpp says what
// each function means.
#define TENON_ELEMENTWISE(NAME, OPERANDS)                                                          \
  namespace ops {                                                                                  \
  inline constexpr Op NAME = detail::elementwise_op<detail::Function::NAME>(#NAME);                \
  static_assert((NAME).min_operands == (OPERANDS));                                                \
  }                                                                                                \
  template <class... Args>                                                                         \
    requires detail::Operands<Args...> && (sizeof...(Args) == (OPERANDS))                          \
  TENON_INLINE constexpr detail::Applied<detail::Plain<ops::NAME>, Args...> NAME(Args&&... args) { \
    return detail::apply_to<detail::Plain<ops::NAME>>(static_cast<Args&&>(args)...);               \
  }                                                                                                \
  TENON_BY_VALUE_##OPERANDS(NAME)

TENON_ELEMENTWISE(neg, 1)
TENON_ELEMENTWISE(abs, 1)
TENON_ELEMENTWISE(sign, 1)
TENON_ELEMENTWISE(floor, 1)
TENON_ELEMENTWISE(ceil, 1)
TENON_ELEMENTWISE(round, 1)
#define TENON_ROW(NAME, FORMULA) TENON_ELEMENTWISE(NAME, 1)
TENON_REAL_FUNCTIONS(TENON_ROW)
#undef TENON_ROW
TENON_ELEMENTWISE(is_nan, 1)
TENON_ELEMENTWISE(is_inf, 1)
TENON_ELEMENTWISE(bit_not, 1)
TENON_ELEMENTWISE(add, 2)
TENON_ELEMENTWISE(sub, 2)
TENON_ELEMENTWISE(mul, 2)
TENON_ELEMENTWISE(div, 2)
TENON_ELEMENTWISE(mod, 2)
TENON_ELEMENTWISE(fmod, 2)
TENON_ELEMENTWISE(pow, 2)
TENON_ELEMENTWISE(atan2, 2)
TENON_ELEMENTWISE(min, 2)
TENON_ELEMENTWISE(max, 2)
TENON_BY_VALUE_ALIKE(min)
TENON_BY_VALUE_ALIKE(max)
TENON_ELEMENTWISE(equal, 2)
TENON_ELEMENTWISE(less, 2)
TENON_ELEMENTWISE(less_equal, 2)
TENON_ELEMENTWISE(bit_and, 2)
TENON_ELEMENTWISE(bit_or, 2)
TENON_ELEMENTWISE(bit_xor, 2)
TENON_ELEMENTWISE(shift_left, 2)
TENON_ELEMENTWISE(shift_right, 2)
TENON_ELEMENTWISE(where, 3)
TENON_ELEMENTWISE(clip, 3)
#undef TENON_ELEMENTWISE

namespace ops {
inline constexpr Op cast = detail::elementwise_op<detail::Function::cast>("cast");
}

/// Converts each element: `cast<int>(x)`. Floats round toward zero when they become integers.
constexpr Var cast(Var x, DType to) {
  return x.dtype() == to ? x : x.graph().add(ops::cast, {x}, ops::Cast{to});
}

TENON_TYPED(cast, (Element To), dtype_of<To>)

} // namespace tenon::inline TENON_ABI
