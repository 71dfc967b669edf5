// Softmax, normalisation, argmax and attention, against loops in double.
#include <algorithm>

#include <doctest/doctest.h>

#include <tenon/kernels/rowwise/argmax.hpp>
#include <tenon/kernels/rowwise/attention.hpp>
#include <tenon/kernels/rowwise/norm.hpp>

#include "strided.hpp"

using namespace strided;

namespace {

constexpr Index lengths[] = {1, 2, 7, 16, 33, 64, 100, 5000};

std::vector<double> exact_softmax(std::vector<double> line) {
  const double largest = *std::max_element(line.begin(), line.end());
  double total = 0;
  for (double& x : line) total += x = std::exp(x - largest);
  for (double& x : line) x /= total;
  return line;
}

/// The worst error, relative to `1 + |expected|`; huge for a NaN.
struct Mismatch {
  double worst = 0;
  void note(double actual, double expected) {
    const double error = std::abs(actual - expected) / (1 + std::abs(expected));
    worst = std::max(worst, std::isnan(error) ? 1e30 : error);
  }
};

/// Two batches of three heads, with the heads interleaved as projections leave them.
constexpr AttentionSpec interleaved_heads(Index queries, Index keys, Index depth, bool is_masked) {
  const Index row = 3 * depth;
  const Ints by_query{queries * row, depth};
  const Ints by_key{keys * row, depth};
  return attention_spec(
      {queries, keys, depth, depth, {row, 1}, {row, 1}, {row, 1}, row, keys, is_masked, 0.03F},
      {2, 3}, {by_query, by_query, by_key, by_key, Ints{queries * keys, 0}});
}

template <class Holder> void check_attention(Holder holder) {
  const AttentionHead& head = holder.value.head;
  Random random(1);
  auto query = dense_operand<float>(random, {2, head.queries, 3, head.depth});
  auto key = dense_operand<float>(random, {2, head.keys, 3, head.depth});
  auto value = dense_operand<float>(random, {2, head.keys, 3, head.depth});
  auto mask = dense_operand<float>(random, {2, head.queries, head.keys});
  if (head.keys > 1) mask.memory[1] = -std::numeric_limits<float>::infinity();
  auto out = query;
  attend(holder, {query.data(), key.data(), value.data(), mask.data(), out.data()},
         PretendWorkers(holder.value.scratch_bytes));
  Mismatch error;
  for_each_position({2, head.queries, 3}, [&](IntSpan i) {
    std::vector<double> scores;
    for (Index k = 0; k < head.keys; ++k) {
      double dot = 0;
      for (Index d = 0; d < head.depth; ++d)
        dot += query.at({i[0], i[1], i[2], d}) * key.at({i[0], k, i[2], d});
      scores.push_back(dot * head.scale + (head.is_masked ? mask.at({i[0], i[1], k}) : 0));
    }
    const std::vector<double> weights = exact_softmax(scores);
    for (Index d = 0; d < head.depth; ++d) {
      double mixed = 0;
      for (Index k = 0; k < head.keys; ++k) mixed += weights[k] * value.at({i[0], k, i[2], d});
      error.note(out.at({i[0], i[1], i[2], d}), mixed);
    }
  });
  CHECK(error.worst < 2e-5);
}

} // namespace

TEST_CASE("softmax and its logarithm") {
  Random random(1);
  for (const Index length : lengths) {
    auto x = dense_operand<float>(random, {3, 2, length});
    for (float& element : x.memory) element = element / 3 - 500;
    for (const bool logarithm : {false, true}) {
      auto y = dense_operand<float>(random, {2, 3, length});
      const SoftmaxSpec spec{
          lines_of<2>(length, {2, 3}, {Ints{3 * length, length}, Ints{length, 2 * length}}),
          logarithm};
      softmax_lines(Given{spec}, x.data(), y.data(), PretendWorkers());
      Mismatch error;
      for_each_position({2, 3}, [&](IntSpan i) {
        const float* line = &x.at({i[1], i[0], 0});
        const std::vector<double> exact = exact_softmax({line, line + length});
        for (Index k = 0; k < length; ++k) {
          const double actual = y.at({i[0], i[1], k});
          error.note(logarithm ? actual : std::log(actual), std::log(exact[k]));
        }
      });
      CHECK(error.worst < 2e-6);
    }
  }
}

TEST_CASE("layer and RMS normalisation") {
  Random random(2);
  for (const Index length : lengths) {
    auto x = dense_operand<float>(random, {5, length});
    auto scale = dense_operand<float>(random, {length});
    auto bias = dense_operand<float>(random, {5, length});
    for (float& element : x.memory) element += 100;
    for (const bool centres : {false, true}) {
      auto y = x;
      const Ints rows{length};
      const NormSpec spec{lines_of<4>(length, {5}, {rows, rows, Ints{0}, rows}), 0.25, centres};
      normalise_lines(Given{spec}, y.data(), scale.data(), bias.data(), y.data(), PretendWorkers());
      Mismatch error;
      for (Index r = 0; r < 5; ++r) {
        const float* line = &x.at({r, 0});
        const auto count = static_cast<double>(length);
        const double mean = centres ? std::accumulate(line, line + length, 0.0) / count : 0;
        double variance = 0;
        for (Index k = 0; k < length; ++k) variance += (line[k] - mean) * (line[k] - mean) / count;
        for (Index k = 0; k < length; ++k)
          error.note(y.at({r, k}), (line[k] - mean) / std::sqrt(variance + 0.25) * scale.at({k}) +
                                       (centres ? bias.at({r, k}) : 0));
      }
      CHECK(error.worst < 2e-5);
    }
  }
}

TEST_CASE_TEMPLATE("argmax and argmin", T, float, std::int64_t) {
  Random random(3);
  for (const Index length : lengths) {
    auto x = dense_operand<T>(random, {length});
    const auto find = [&](bool largest, bool prefers_last) {
      const ArgmaxSpec spec{lines_of<2>(length, {}, {Ints{}, Ints{}}), dtype_of<T>, largest,
                            prefers_last};
      Index place = -1;
      argmax_lines(Given{spec}, x.data(), &place, {});
      return place;
    };
    const std::vector<T>& line = x.memory;
    CHECK(find(true, false) == std::max_element(line.begin(), line.end()) - line.begin());
    CHECK(find(false, true) == line.rend() - std::min_element(line.rbegin(), line.rend()) - 1);
    if constexpr (std::is_floating_point_v<T>) {
      x.at({length / 2}) = std::numeric_limits<T>::quiet_NaN();
      CHECK(find(false, false) == length / 2);
    }
  }
}

TEST_CASE("attention") {
  Random random(4);
  for (int round = 0; round < 24; ++round) {
    CAPTURE(round);
    const Index queries = round % 3 == 0 ? random.between(1, 3) : random.between(4, 60);
    const Index keys = round < 2 ? 1 : random.between(2, round % 8 == 0 ? 200 : 40);
    const AttentionSpec spec =
        interleaved_heads(queries, keys, random.between(1, 20), round % 2 == 0);
    check_attention(Given{spec});
  }
  check_attention(Fixed<[] { return interleaved_heads(50, 9, 8, true); }>{});
}
