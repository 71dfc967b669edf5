// One decoding step of a Llama-style block: RMS norm, rotary embedding, and attention with grouped
// heads over a cache. The weights are random.
#include <cmath>
#include <iostream>
#include <random>

#include <tenon/tenon.hpp>

using namespace tenon;

constexpr Index width = 256;
constexpr Index heads = 4;
constexpr Index shared_heads = 2;
constexpr Index head_width = width / heads;
constexpr Index capacity = 16;

template <Index Outputs> constexpr auto dense(auto x, const Text& name) {
  return linear(x, param<float, Outputs, x.extent(-1)>(x.graph(), name));
}

template <Index Heads> constexpr auto project(auto x, const Text& name) {
  return reshape<Heads, 1, head_width>(dense<Heads * head_width>(x, name));
}

constexpr auto rotated(auto x, auto angle) {
  const auto [a, b] = split<-1, 2>(x);
  return concat<-1>(a * cos(angle) - b * sin(angle), b * cos(angle) + a * sin(angle));
}

/// (token, position, keys, values) to the next token's features and the caches.
constexpr auto block = graph([](Graph& g) {
  const auto x = input<float, 1, width>(g, "x");
  const auto position = input<Index>(g, "position");
  const auto old_keys = input<float, shared_heads, capacity, head_width>(g, "keys");
  const auto old_values = input<float, shared_heads, capacity, head_width>(g, "values");

  const auto angle =
      cast<float>(position) * pow(10000, arange<float, 0, head_width, 2>(g) / -head_width);
  const auto normed = rms_norm(x, param<float, width>(g, "attention_norm"));
  const auto query = rotated(project<heads>(normed, "query"), angle);
  const auto slot = broadcast<shared_heads, 1, head_width>(position);
  const auto keys =
      scatter_elements<1>(old_keys, slot, rotated(project<shared_heads>(normed, "key"), angle));
  const auto values = scatter_elements<1>(old_values, slot, project<shared_heads>(normed, "value"));
  const auto mixed = attention(query, keys, values, arange<Index, capacity>(g) <= position);

  const auto h = x + dense<width>(reshape<1, width>(mixed), "out");
  const auto [gate, up] =
      split<-1, 2>(dense<4 * width>(rms_norm(h, param<float, width>(g, "mlp_norm")), "up"));
  return std::tuple(h + dense<width>(silu(gate) * up, "down"), keys, values);
});

int main() {
  const Graph declared = block;
  std::mt19937 random(1);
  Weights weights;
  for (const NodeId id : declared.params()) {
    const Array weight(DType::f32, declared[id].shape);
    std::normal_distribution<float> normal(weight.rank() == 1 ? 1 : 0, 0.05F);
    for (float& element : weight.values<float>()) element = normal(random);
    weights.emplace(declared[id].name, weight);
  }

  Model<block> model(weights);
  Tensor<float, 1, width> token = unsqueeze<0>(linspace<float, width>(-1, 1));
  Tensor<float, shared_heads, capacity, head_width> keys;
  Tensor<float, shared_heads, capacity, head_width> values;
  for (Tensor<Index> position; position() < capacity; ++position())
    model(token, position, keys, values, token, keys, values);
  std::cout << "the last token begins " << slice<1, 0, 4>(token) << '\n';
  return std::isfinite(token(0, 0)) ? 0 : 1;
}
