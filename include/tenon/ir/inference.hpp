// What a shape rule reads and writes.
#pragma once

#include <tenon/ir/node.hpp>

namespace tenon::inline TENON_ABI {

class Graph;

/// A shape rule calls `result` once for each result, or returns after a failed `require`.
///
///     if (in.require(in[0].rank() == 1, "needs a vector")) in.result(in[0].dtype, in[0].shape);
class Inference {
public:
  struct Result {
    DType dtype = DType::f32;
    Ints shape;
  };

  constexpr Inference(const Node* nodes, IntSpan operands, Attributes fields, Span<Graph> bodies)
      : attributes(fields), subgraphs(bodies), nodes_(nodes), operands_(operands) {}

  Attributes attributes;
  Span<Graph> subgraphs;

  constexpr Index count() const { return operands_.size(); }
  constexpr const Node& operator[](Index operand) const { return nodes_[operands_[operand]]; }

  /// Records `fault` unless `condition` holds. Keep it to 31 letters: it becomes a template
  /// argument in compile errors, and Clang cuts longer ones.
  constexpr bool require(bool condition, const char* fault) {
    if (!condition && fault_.empty()) fault_ = fault;
    return condition;
  }

  constexpr std::string_view fault() const { return fault_; }
  constexpr Span<Result> results() const { return results_; }

  constexpr void result(DType dtype, Ints shape) {
    results_.push_back({dtype, static_cast<Ints&&>(shape)});
  }

  /// States the elements of the first result; see `Node::traced`.
  constexpr void trace(Ints elements) {
    traced_ = static_cast<Ints&&>(elements);
    is_traced_ = true;
  }

  /// States that the first result is sparse.
  constexpr void store_in(BlockShape block) { block_ = block; }

private:
  friend class Graph;

  const Node* nodes_;
  IntSpan operands_;
  std::string_view fault_;
  Vec<Result> results_;
  BlockShape block_{0, 0};
  Ints traced_;
  bool is_traced_ = false;
};

} // namespace tenon::inline TENON_ABI
