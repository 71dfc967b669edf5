// The code of a small sparse product: a multiply-add for each entry, at constant offsets.
#pragma once

#include <tenon/jit/codegen/loops.hpp>
#include <tenon/jit/codegen/places.hpp>
#include <tenon/jit/sparse_pattern.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

class SparseWriter {
public:
  SparseWriter(Writer& writer, const SparsePattern& pattern, const Places& places)
      : writer_(writer), pattern_(pattern), pixels_(writer.stride(pattern.pixels)),
        lanes_(writer.unit.vector_bytes / static_cast<int>(size_of(pattern.type))),
        x_(places.locate(writer, pattern.x, pattern.type)),
        weights_(places.locate(writer, pattern.weights, pattern.type)),
        bias_(places.locate(writer, pattern.bias, pattern.type)),
        residual_(places.locate(writer, pattern.residual, pattern.type)),
        out_(places.locate(writer, pattern.out, pattern.type)), in_step_(step(pattern.in_step)),
        residual_step_(step(pattern.residual_step)), out_step_(step(pattern.out_step)) {}

  void write() {
    const Value zero = writer_.index(0);
    if (pattern_.pixels == 1) write_along_outputs();
    else
      for_each_part(writer_, {zero, pixels_, pixels_}, lanes_,
                    [&](Value pixel, Part part) { write_along_pixels(pixel, part); });
    if (pattern_.epilogue.activation != Function::none && !pattern_.epilogue.clamps()) activate();
  }

private:
  Value step(Index elements) const {
    return pattern_.pixels == 1 ? writer_.index(elements) : writer_.size(elements);
  }

  template <class Body> void for_each_tile(const Body& body) {
    for (Index tile = 0; tile < pattern_.tiles.size(); ++tile) {
      const Index first = tile * pattern_.tile_rows;
      body(pattern_.tiles[tile], first, lesser(pattern_.tile_rows, pattern_.channels - first));
    }
  }

  /// For a single pixel, a vector is the outputs of a tile.
  void write_along_outputs() {
    const int lanes = static_cast<int>(pattern_.tile_rows);
    for_each_tile([&](Span<SparsePattern::Entry> entries, Index first, Index rows) {
      const Part part{lanes, writer_.index(rows)};
      Value sum = pattern_.epilogue.bias ? load(bias_ + first, part)
                                         : constant(writer_, pattern_.type, 0, lanes);
      for (const auto& [weights, input] : entries) {
        const Value x = splat(load(x_ + in_step_ * input), lanes);
        sum = multiply_add(x, load(weights_ + weights, lanes), sum);
      }
      if (pattern_.epilogue.residual)
        sum = sum + load(residual_ + residual_step_ * first, part, residual_step_);
      store(out_ + out_step_ * first, clamped(sum), part, out_step_);
    });
  }

  void write_along_pixels(Value pixel, Part part) {
    for_each_tile([&](Span<SparsePattern::Entry> entries, Index first, Index rows) {
      Values sums;
      for (Index r = 0; r < rows; ++r)
        sums.push_back(pattern_.epilogue.bias ? splat(load(bias_ + (first + r)), lanes_)
                                              : constant(writer_, pattern_.type, 0, lanes_));
      for (const auto& [weights, input] : entries) {
        const Value x = load(x_ + pixel + in_step_ * input, part);
        for (Index r = 0; r < rows; ++r)
          sums[r] = multiply_add(x, splat(load(weights_ + (weights + r)), lanes_), sums[r]);
      }
      for (Index r = 0; r < rows; ++r) {
        if (pattern_.epilogue.residual)
          sums[r] = sums[r] + load(residual_ + pixel + residual_step_ * (first + r), part);
        store(out_ + pixel + out_step_ * (first + r), clamped(sums[r]), part);
      }
    });
  }

  Value clamped(Value sum) const {
    return pattern_.epilogue.clamps() ? activated(pattern_.epilogue, sum) : sum;
  }

  /// Other activations are too long to write for each tile.
  void activate() {
    const auto line = [&](Pointer start, Value count, Value stride) {
      for_each_part(writer_, {writer_.index(0), count, count}, lanes_, [&](Value at, Part part) {
        const Pointer place = start + at * stride;
        store(place, activated(pattern_.epilogue, load(place, part, stride)), part, stride);
      });
    };
    const Value channels = writer_.index(pattern_.channels);
    if (pattern_.pixels == 1) return line(out_, channels, out_step_);
    writer_.loop(channels, [&](Value channel) {
      line(out_ + channel * out_step_, pixels_, writer_.index(1));
    });
  }

  Writer& writer_;
  const SparsePattern& pattern_;
  Value pixels_;
  int lanes_;
  Pointer x_;
  Pointer weights_;
  Pointer bias_;
  Pointer residual_;
  Pointer out_;
  Value in_step_;
  Value residual_step_;
  Value out_step_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
