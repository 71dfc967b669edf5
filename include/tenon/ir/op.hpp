// What defines an operator. A node points at its definition, so there is no registry: a custom
// operator is just another `Op`.
#pragma once

#include <atomic>
#include <limits>
#include <string_view>

#include <tenon/core/array.hpp>
#include <tenon/core/cancellation.hpp>
#include <tenon/core/function.hpp>
#include <tenon/core/workers.hpp>
#include <tenon/ir/attributes.hpp>
#include <tenon/ir/hash.hpp>

namespace tenon::inline TENON_ABI {

class Backward;
class Graph;
class Inference;
class Var;

/// The arguments of a reference loop. All arrays are dense, and the results are allocated.
///
///     for (Index i = 0; i < call.results[0].size(); ++i)
///       call.results[0].set(i, 2 * call.operands[0].get<double>(i));
struct Call {
  Span<ArrayView> operands;
  Span<ArrayView> results;
  Attributes attributes;
  const detail::Cancellation* cancellation = nullptr;
  const detail::Workers* workers = nullptr;

  /// The first element of an operand or a result; an error unless the elements are `T`s.
  template <Element T> const T* operand(Index i) const { return operands[i].values<T>().data(); }
  template <Element T> T* result(Index i = 0) const { return results[i].values<T>().data(); }

  /// Calls `body(first, last)` for ranges that together are 0 .. count-1, on the threads of the
  /// session or the model. A thread gets at least `least` of them. `body` must not throw.
  template <class Body> void in_parallel(Index count, const Body& body, Index least = 1) const {
    const Index threads = workers == nullptr ? 1 : workers->threads();
    const Index parts = detail::lesser(count / detail::greater_of<Index>(least, 1), threads);
    if (parts <= 1) body(Index{0}, count);
    else
      workers->run(parts, [&](Index part, std::byte* /*scratch*/) {
        body(count * part / parts, count * (part + 1) / parts);
      });
  }

  /// Raises an `Error` if the run has been cancelled. A long loop calls this now and then.
  void check_cancelled() const {
    if (cancellation != nullptr) cancellation->check();
  }
};

/// Lets a caller stop a run. Each limit raises an `Error`.
///
///     session.run(inputs, {.max_loop_iterations = 1000, .cancel = &stop});
struct RunLimits {
  Index max_loop_iterations = std::numeric_limits<Index>::max(); ///< for each execution of a loop
  const std::atomic<bool>* cancel = nullptr;                     ///< set it from any thread
  Deadline deadline = {};

  detail::Cancellation cancellation() const { return detail::Cancellation(cancel, deadline); }
};

/// The arguments of an operator that sizes its own results.
///
///     Vec<Array> pass_on(const DynamicCall& call) { return {call.operands[0]}; } // `Op::evaluate`
class DynamicCall {
public:
  Span<Array> operands;
  Attributes attributes;
  Span<Graph> subgraphs;
  RunLimits limits;

  /// Runs one of the node's subgraphs, on whichever back end is running the node.
  virtual Vec<Array> run_subgraph(int index, Span<Array> inputs) const = 0;

protected:
  ~DynamicCall() = default;
};

namespace detail {
class Padding;
class Spelling;

constexpr int count_words(std::string_view text) {
  int count = text.empty() ? 0 : 1;
  for (const char letter : text) count += letter == ' ' ? 1 : 0;
  return count;
}
constexpr void no_derivative(Backward& /*step*/) {}
constexpr Index not_counted(Span<IntSpan> /*shapes*/) { return 0; }
constexpr bool cannot_be_padded(Padding& /*in*/) { return false; }
constexpr bool has_no_typed_form(Spelling& /*out*/) { return false; }

/// A property that kernels and rules rely on. A copy of an operator may be changed into any other,
/// so it does not inherit one.
template <class T> class Uninherited {
public:
  constexpr Uninherited(T initial = {}) : value(initial) {}
  constexpr Uninherited(const Uninherited& /*other*/) {}
  constexpr Uninherited(Uninherited&&) noexcept = default;
  constexpr Uninherited& operator=(const Uninherited& other) { return *this = Uninherited(other); }
  constexpr Uninherited& operator=(Uninherited&&) noexcept = default;
  constexpr ~Uninherited() = default;

  constexpr operator T() const { return value; }

  T value = {};
};

/// Under UBSan, GCC cannot compare two different addresses during compilation.
constexpr bool is_same_object(const void* a, const void* b) {
  if (std::is_constant_evaluated()) return __builtin_constant_p(a == b) && a == b;
  return a == b;
}

} // namespace detail

/// An operator is the object that defines it, which must outlive the graphs that use it. Its name
/// only appears in messages.
///
///     constexpr Op cube{.name = "cube", .infer = infer_cube, .reference = reference_cube};
///     const Var y = g.add(cube, {x});
struct Op {
  enum class Kind : std::uint8_t {
    leaf,      ///< an input, a parameter, a literal, or a further result of the node before
    primitive, ///< has `reference`
    composite, ///< has `expand`; stays whole so that a kernel or a rule can claim it
    dynamic,   ///< has `evaluate`: data-dependent sizes and control flow
  };
  static constexpr int any_number = std::numeric_limits<int>::max();

  std::string_view name;
  Kind kind = Kind::primitive;
  int min_operands = 1;
  int max_operands = min_operands;
  /// `fields_of<Struct>`. That is the names, separated by spaces: a list ends in `[]`, a real
  /// number in `.`, and a type in `:`.
  std::string_view attributes = {};
  /// Bit `i` is set if the contents of operand `i` decide the result's shape. With those known and
  /// all shapes static, `infer` must give static shapes unless the operator is `dynamic`.
  unsigned shape_operands = 0;

  /// The shape rule: checks the operands, and states the type and shape of each result.
  void (*infer)(Inference&) = nullptr;
  /// The plain loop that defines the result. It may `fail`, and must not otherwise allocate.
  void (*reference)(const Call&) = nullptr;
  /// Builds the results from simpler operators. Operands' dimensions may be symbolic unless
  /// `expands_only_when_static`.
  Vec<Var> (*expand)(Span<Var> operands, Attributes) = nullptr;
  bool expands_only_when_static = false;
  /// For a `dynamic` operator: allocates and computes the results.
  Vec<Array> (*evaluate)(const DynamicCall&) = nullptr;
  /// For a custom operator: gives its operands' gradients. See <tenon/grad.hpp>.
  void (*derivative)(Backward&) = detail::no_derivative;
  /// For profiles and benchmarks, from the operands' shapes: the operations of one call, and the
  /// bytes that it reads and writes, if those are not all of its operands and results.
  Index (*flops)(Span<IntSpan> shapes) = detail::not_counted;
  Index (*bytes)(Span<IntSpan> shapes) = detail::not_counted;
  /// The loop then gets each operand and result of three or more axes with axis 1 last, in its
  /// shape and in memory. The shape rule and the graph still see [batch, channels, ...].
  bool channels_last = false;

  // The rest is for Tenon's own operators.
  bool (*padding)(detail::Padding&) = detail::cannot_be_padded;            ///< see ir/padding.hpp
  bool (*spell)(detail::Spelling&) = detail::has_no_typed_form;            ///< see ir/spelling.hpp
  detail::Uninherited<detail::Function> function = detail::Function::none; ///< set if elementwise
  /// Set for Tenon's own. Each shared library may have its copy of those, so their addresses do
  /// not identify them.
  detail::Uninherited<bool> is_built_in = false;
  /// Operators that differ in this are different.
  detail::Hash name_hash = detail::hash_text(name);
  int attribute_count = detail::count_words(attributes);

  constexpr bool decides_shape(Index operand) const {
    return operand < 32 && ((shape_operands >> operand) & 1U) != 0;
  }

  friend constexpr bool operator==(const Op& a, const Op& b) {
    return a.name_hash == b.name_hash && a.is_built_in.value == b.is_built_in.value &&
           (a.is_built_in.value || detail::is_same_object(&a, &b));
  }
};

namespace detail {

/// Marks one of Tenon's own operators, whose names are distinct.
constexpr Op built_in(Op op) {
  op.is_built_in = true;
  return op;
}

/// What an operator adds to the hash of a node. Addresses have no value during compilation; there,
/// a graph keeps the hashes of its nodes distinct.
constexpr Hash hash_of(const Op& op) {
  if (op.is_built_in) return op.name_hash;
  return mix(op.name_hash,
             std::is_constant_evaluated() ? 0 : reinterpret_cast<std::uintptr_t>(&op));
}

} // namespace detail

namespace ops {

struct Literal {
  IntSpan bits = {}; ///< of each element: see `to_word`
  TENON_ATTRIBUTES(bits)
};

struct Result {
  Index index = 0;
  TENON_ATTRIBUTES(index)
};

inline constexpr Op input = detail::built_in({.name = "input", .kind = Op::Kind::leaf});
inline constexpr Op param = detail::built_in({.name = "param", .kind = Op::Kind::leaf});
inline constexpr Op literal =
    detail::built_in({.name = "literal", .kind = Op::Kind::leaf, .attributes = fields_of<Literal>});
inline constexpr Op result =
    detail::built_in({.name = "result", .kind = Op::Kind::leaf, .attributes = fields_of<Result>});
} // namespace ops

} // namespace tenon::inline TENON_ABI
