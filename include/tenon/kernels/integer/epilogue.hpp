// Turns a chunk of int32 sums into results, as `IntegerSpec` defines.
//
//     for each vector of results, with its scales in registers
//       for each row
//
// The sums lie in L1, in rows of `chunk_columns`. A pass of its own costs a store and a load for
// each vector, and in return rounds four at a time into one of bytes, and serves every method.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/integer/bytes.hpp>
#include <tenon/kernels/integer/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Sum = std::uint32_t> class ChunkEpilogue {
public:
  // NOLINTNEXTLINE(*-member-init): `aim` fills the arrays
  ChunkEpilogue(const IntegerSpec& spec, const IntegerOperands& operands,
                ActivationPass<float> activate)
      : spec_(spec), operands_(operands), activate_(activate),
        has_real_bias_(operands.bias != nullptr && spec.bias_type == DType::f32) {}

  /// Moves to `columns` columns of a group. The sums must then start from `seeds()`.
  void aim(Index group, Index column, Index columns) {
    keep_stores();
    const Index channel = group * spec_.channel_group_step + column;
    columns_ = columns;
    out_ = group * spec_.out_group_step + column;
    residual_ = group * spec_.residual_group_step + column;
    read(has_real_bias_ ? nullptr : operands_.bias, channel, spec_.bias_step, seeds_);
    if (has_real_bias_) read(operands_.bias, channel, spec_.bias_step, bias_);
    read(operands_.scale, channel, spec_.scale_step, scale_);
  }

  /// An int32 bias, or zeros. A method adds what its zero points contribute.
  Sum* seeds() { return seeds_; }

  /// Adds `factor` times each of `terms` to the seeds. `count` is whole vectors.
  TENON_INLINE void add_to_seeds(Index first, const std::byte* terms, Index count, int factor) {
    for (Index i = 0; i < count; i += lanes)
      simd::store_raw(seeds_ + first + i, simd::load_raw<simd::Words>(seeds_ + first + i) +
                                              simd::load_raw<simd::Words>(terms + i * quad_bytes) *
                                                  static_cast<Sum>(factor));
  }

  void finish(const Sum* sums, IndexRange rows) const {
    const DType type = spec_.types.out;
    const Index first = out_ + rows.first * spec_.out_row;
    if (type == DType::f32) dequantize(sums, rows, static_cast<float*>(operands_.out) + first);
    else if (type == DType::i32) copy(sums, rows.size(), static_cast<Sum*>(operands_.out) + first);
    else requantize(sums, rows.size(), static_cast<std::uint8_t*>(operands_.out) + first);
  }

private:
  using Floats = simd::Batch<float>;
  static constexpr Index lanes = simd::lanes<float>;

  /// Fills a chunk from 32-bit values of any type, or with zeros from null.
  TENON_INLINE void read(const void* values, Index channel, Index step, void* chunk) const {
    const auto* const from = static_cast<const std::byte*>(values);
    const Sum only = from == nullptr ? 0 : load_element<Sum>(from);
    const Index bytes = columns_ * quad_bytes;
    for (Index at = 0; at < chunk_columns * quad_bytes; at += simd::register_bytes) {
      const bool varies = from != nullptr && step != 0 && at < bytes;
      simd::store_raw(
          static_cast<std::byte*>(chunk) + at,
          varies ? simd::Words(simd::load_bytes(from + channel * quad_bytes + at, bytes - at))
                 : simd::repeated<simd::Words>(only));
    }
  }

  TENON_INLINE static Floats real(const Sum* sums) {
    return simd::to_floats(simd::load_raw<simd::Words>(sums));
  }

  void copy(const Sum* sums, Index rows, Sum* out) const {
    keep_stores();
    for (Index row = 0; row < rows; ++row)
      std::memcpy(out + row * spec_.out_row, sums + row * chunk_columns,
                  static_cast<std::size_t>(columns_) * sizeof(Sum));
  }

  /// Each step of rounding waits for the one before, so `Rows` rows take their steps together.
  template <int Rows>
  TENON_INLINE void requantize_rows(const Sum* sums, Index column, const ByteRounding<>& rounded,
                                    std::uint8_t* out, Index stride, Index count,
                                    bool has_bias) const {
    Floats x[Rows][4];
    const auto each = [&](const auto& body) TENON_INLINE_LAMBDA {
      TENON_UNROLLED
      for (int i = 0; i < 4 * Rows; ++i) body(x[i / 4][i % 4], i / 4, column + i % 4 * lanes);
    };
    each([&](Floats& value, int row, Index at)
             TENON_INLINE_LAMBDA { value = real(sums + row * chunk_columns + at); });
    if (has_bias)
      each([&](Floats& value, int, Index at)
               TENON_INLINE_LAMBDA { value += simd::load(bias_ + at); });
    each([&](Floats& value, int, Index at)
             TENON_INLINE_LAMBDA { value *= simd::load(scale_ + at); });
    simd::Bytes bytes[Rows];
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row) bytes[row] = rounded(x[row]);
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row)
      simd::store_bytes(out + row * stride + column, bytes[row], count);
  }

  void requantize(const Sum* sums, Index rows, std::uint8_t* out) const {
    keep_stores();
    const ByteRounding<> rounded(spec_.types.out, *operands_.out_zero, spec_.epilogue);
    const Index stride = spec_.out_row;
    const bool has_bias = has_real_bias_;
    for (Index column = 0; column < columns_; column += simd::register_bytes) {
      const Index count = columns_ - column;
      Index row = 0;
      for (; row + 2 <= rows; row += 2)
        requantize_rows<2>(sums + row * chunk_columns, column, rounded, out + row * stride, stride,
                           count, has_bias);
      if (row < rows)
        requantize_rows<1>(sums + row * chunk_columns, column, rounded, out + row * stride, stride,
                           count, has_bias);
    }
  }

  /// This one goes along each row, as its results fill several cache lines.
  void dequantize(const Sum* sums, IndexRange rows, float* out) const {
    keep_stores();
    const auto bounds = ClampBounds<float>::of(spec_.epilogue);
    const Index columns = columns_;
    const bool has_bias = has_real_bias_;
    for (Index row = 0; row < rows.size(); ++row) {
      const float* const residual = offset_if_present(
          operands_.residual, residual_ + (rows.first + row) * spec_.residual_row);
      float* const to = out + row * spec_.out_row;
      for_each_vector<lanes>(columns, [&](Index at, Index count) TENON_INLINE_LAMBDA {
        Floats x = simd::unfused(real(sums + row * chunk_columns + at) * simd::load(scale_ + at));
        if (has_bias) x += simd::load(bias_ + at);
        if (residual != nullptr) x += simd::load_up_to(residual + at, count);
        simd::store_up_to(to + at, bounds.active ? bounds(x) : x, count);
      });
    }
    if (activate_ != nullptr) activate_(out, rows.size(), spec_.out_row, columns);
  }

  alignas(cache_line_bytes) Sum seeds_[chunk_columns];
  float scale_[chunk_columns];
  float bias_[chunk_columns];
  const IntegerSpec& spec_;
  const IntegerOperands& operands_;
  ActivationPass<float> activate_;
  bool has_real_bias_;
  Index columns_ = 0;
  Index out_ = 0; ///< the chunk's offset in each
  Index residual_ = 0;
};

/// What every method is given: one thread's rows and chunks, which are counted through the groups.
struct IntegerShare {
  const IntegerSpec& spec;
  const IntegerOperands& operands;
  ActivationPass<float> activate;
  IndexRange rows;
  IndexRange chunks;
  std::byte* scratch; ///< it starts with the sums
  const Workers& workers;

  /// Calls `body(rows)` on blocks of nearly equal height, all but the last a multiple of
  /// `multiple`.
  template <class Body> TENON_INLINE void for_each_block(Index multiple, const Body& body) const {
    const Index height =
        lesser(round_up(even_block(rows.size(), spec.block_rows), multiple), spec.block_rows);
    for (Index first = rows.first; first < rows.last && !workers.is_cancelled(); first += height)
      body(IndexRange{first, lesser(first + height, rows.last)});
  }
};

/// The method for sums that are in memory already.
template <class Sum = std::uint32_t> void finish_stored_sums(const IntegerShare& share) {
  keep_stores();
  const IntegerSpec& spec = share.spec;
  ChunkEpilogue<Sum> epilogue(spec, share.operands, share.activate);
  auto* const sums = reinterpret_cast<Sum*>(share.scratch);
  share.for_each_block(1, [&](IndexRange rows) TENON_INLINE_LAMBDA {
    for (Index chunk = share.chunks.first; chunk < share.chunks.last; ++chunk) {
      const Index column = chunk * chunk_columns;
      const Index columns = lesser(chunk_columns, spec.out_channels - column);
      epilogue.aim(0, column, columns);
      for (Index row = 0; row < rows.size(); ++row) {
        const Sum* const from = static_cast<const Sum*>(share.operands.a) + column +
                                (rows.first + row) * spec.window.width.in_step;
        for (Index at = 0; at < columns; at += simd::lanes<float>)
          simd::store_raw(sums + row * chunk_columns + at,
                          simd::Words(simd::load_bytes(from + at, (columns - at) * quad_bytes)) +
                              simd::load_raw<simd::Words>(epilogue.seeds() + at));
      }
      epilogue.finish(sums, rows);
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
