// Between floats and bytes, and sums of bytes with different scales.
//
//     for each vector of bytes, which is four of floats: read, add, round and write
//
// All operands are dense. Each operation is rounded on its own, and a scale divides rather than
// multiplying by its reciprocal, so the bits are those of ONNX's definition on every processor.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/integer/bytes.hpp>
#include <tenon/kernels/integer/pass_spec.hpp>
#include <tenon/simd/widen.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// An operand of a `ByteMapSpec`. Floats need only the values.
struct ScaledValues {
  void* values = nullptr;
  const float* scale = nullptr;
  const std::uint8_t* zero = nullptr;
};

/// Reads a run of `T`, which is float or a byte of either sign, as floats.
template <class T> class RealReader {
public:
  TENON_INLINE RealReader(DType type, const ScaledValues& operand)
      : values_(static_cast<const T*>(operand.values)), flip_(flip_to(true, type)),
        zero_(operand.zero == nullptr ? 0 : value_of_byte(*operand.zero ^ flip_, true)),
        scale_(operand.scale == nullptr ? 1 : *operand.scale) {}

  /// `count` elements, at most a vector of bytes.
  TENON_INLINE void read(Index first, Index count, simd::Batch<float> (&x)[4]) const {
    T rest[simd::register_bytes];
    const T* from = values_ + first;
    if (count < simd::register_bytes) {
      std::memset(rest, 0, sizeof(rest));
      from = static_cast<const T*>(
          std::memcpy(rest, from, static_cast<std::size_t>(count) * sizeof(T)));
    }
    TENON_UNROLLED
    for (int i = 0; i < 4; ++i, from += simd::lanes<float>) {
      if constexpr (std::is_same_v<T, float>) x[i] = simd::load(from);
      else x[i] = simd::unfused(simd::to_floats(simd::widen_bytes(from, flip_) - zero_) * scale_);
    }
  }

private:
  const T* values_;
  std::uint8_t flip_;
  int zero_;
  float scale_;
};

template <class In, class Out, bool Adds>
TENON_KERNEL void map_byte_run(const ByteMapSpec& spec, const ScaledValues (&operands)[3],
                               IndexRange range) {
  using Floats = simd::Batch<float>;
  constexpr bool gives_bytes = !std::is_same_v<Out, float>;
  const RealReader<In> a(spec.a, operands[0]);
  const RealReader<In> b(spec.b, operands[1]);
  const ScaledValues out = operands[2];
  const ByteRounding<> rounded(spec.out, gives_bytes ? *out.zero : 0, spec.clamp);
  const Floats scale(gives_bytes ? *out.scale : 1);
  for_each_vector<simd::register_bytes>(
      range.size(), [&](Index at, Index count) TENON_INLINE_LAMBDA {
        Floats x[4];
        [[maybe_unused]] Floats y[4];
        a.read(range.first + at, count, x);
        if constexpr (Adds) b.read(range.first + at, count, y);
        Out* const to = static_cast<Out*>(out.values) + range.first + at;
        TENON_UNROLLED
        for (int i = 0; i < 4; ++i) {
          if constexpr (Adds) x[i] += y[i];
          if constexpr (gives_bytes) x[i] = simd::exact_quotient(x[i], scale);
          else if (const Index done = i * simd::lanes<float>; done < count)
            simd::store_up_to(to + done, x[i], lesser<Index>(count - done, simd::lanes<float>));
        }
        if constexpr (gives_bytes) simd::store_bytes(to, rounded(x), count);
      });
}

/// The operands are `a`, `b` and the output, which may be either of them.
template <class Byte = std::uint8_t>
void map_bytes(const ByteMapSpec& spec, const ScaledValues (&operands)[3], const Workers& workers) {
  const auto run = spec.adds                ? map_byte_run<Byte, Byte, true>
                   : spec.out == DType::f32 ? map_byte_run<Byte, float, false>
                                            : map_byte_run<float, Byte, false>;
  keep_stores();
  run_ranges(workers, ceil_div(spec.count, cache_line_bytes), cache_line_bytes,
             [&](Index first, Index last) {
               run(spec, operands,
                   {first * cache_line_bytes, lesser(last * cache_line_bytes, spec.count)});
             });
}

/// The least and the greatest of some floats and zero. A NaN among them makes both NaN.
struct FloatRange {
  float low = 0;
  float high = 0;
};

template <class T> TENON_KERNEL FloatRange find_range(const T* values, Index count) {
  using Floats = simd::Batch<T>;
  constexpr int lanes = simd::lanes<T>;
  constexpr int chains = 4;
  Floats low[chains];
  Floats high[chains];
  TENON_UNROLLED
  for (int i = 0; i < chains; ++i) low[i] = high[i] = Floats(T{0});
  simd::Words nans{};
  const auto take = [&](int chain, Floats x) TENON_INLINE_LAMBDA {
    low[chain] = simd::at_most(low[chain], x);
    high[chain] = simd::at_least(high[chain], x);
    nans |= simd::Words(simd::to_raw(x) != simd::to_raw(x));
  };
  Index at = 0;
  for (; at + chains * lanes <= count; at += chains * lanes) {
    TENON_UNROLLED
    for (int i = 0; i < chains; ++i) take(i, simd::load(values + at + i * lanes));
  }
  for (; at < count; at += lanes)
    take(0, simd::load_up_to(values + at, lesser<Index>(lanes, count - at)));
  if (simd::nonzero_lanes(nans) != 0)
    return {std::numeric_limits<T>::quiet_NaN(), std::numeric_limits<T>::quiet_NaN()};
  TENON_UNROLLED
  for (int i = 1; i < chains; ++i) {
    take(0, low[i]);
    take(0, high[i]);
  }
  return {simd::fold_lanes(simd::to_raw(low[0]), simd::Smaller{}), simd::reduce_max(high[0])};
}

template <class T>
void choose_byte_range(const ByteRangeSpec& spec, const T* values, T* scale, std::uint8_t* zero,
                       const Workers& workers) {
  keep_stores();
  constexpr Index most_tasks = 32;
  const Index tasks =
      lesser(threads_worth(spec.count / simd::lanes<T>, workers.threads()), most_tasks);
  T bounds[2 * most_tasks] = {};
  workers.run(tasks, [&](Index task, std::byte* /*scratch*/) {
    const IndexRange part = even_part(spec.count, tasks, task);
    const FloatRange range = find_range(values + part.first, part.size());
    bounds[2 * task] = range.low;
    bounds[2 * task + 1] = range.high;
  });
  const FloatRange range = find_range(bounds, 2 * tasks);
  const T width = range.high - range.low;
  *scale = width == 0 ? 1 : width / std::numeric_limits<std::uint8_t>::max();
  const simd::Batch<T> steps(-range.low / *scale);
  simd::Batch<T> all[] = {steps, steps, steps, steps};
  *zero = ByteRounding<simd::Batch<T>>(DType::u8, 0, {})(all)[0];
}

#ifdef TENON_EXTERN_KERNELS
extern template void map_bytes(const ByteMapSpec&, const ScaledValues (&)[3], const Workers&);
extern template void choose_byte_range(const ByteRangeSpec&, const float*, float*, std::uint8_t*,
                                       const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
