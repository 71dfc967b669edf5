// Judging each element of a result by how far rounding can move that element.
//
// The reference loops run the graph several more times, and each inexact result is disturbed by
// what one rounding may cost. An element's tolerance is a small multiple of how far it moved. So a
// spike earns no tolerance for the elements that do not see it, what is computed exactly must be
// equal, and NaN and infinity must be just where the definition has them.
#pragma once

#include <tenon/ir/graph.hpp>

namespace support {

class Expectation {
public:
  /// Raises an `Error` if the reference evaluator does.
  Expectation(const tenon::Graph& graph, tenon::Span<tenon::Array> inputs);

  /// Fails the test at the first element that is wrong.
  void check(tenon::Span<tenon::Array> outputs) const;

  tenon::Index elements() const { return elements_; }
  /// How many elements are judged. Rounding can turn the others into or out of NaN or infinity.
  tenon::Index judged() const { return judged_; }

private:
  tenon::Vec<tenon::Array> values_;
  tenon::Vec<tenon::Array> movements_; ///< infinite for an element that is not judged
  tenon::Index elements_ = 0;
  tenon::Index judged_ = 0;
};

} // namespace support
