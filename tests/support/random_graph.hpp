// Seeded graphs over the common operators, with inputs for them.
//
// They are well conditioned: values stay small, and operators that jump (comparisons, rounding,
// casts to integers) see only values that every correct implementation computes exactly.
#pragma once

#include <cstdlib>

#include <support/random_nodes.hpp>

namespace support {

struct RandomGraphOptions {
  int steps = 16;
  bool has_symbols = false;        ///< whether inputs leave some extents open
  std::optional<DType> dtype = {}; ///< of most values; by default it is drawn too
};

struct RandomGraph {
  Graph graph;
  Vec<Array> inputs;
};

class GraphGrower {
public:
  explicit GraphGrower(RandomSource& random) : random_(random) {
    for (Index i = random.between(1, 2); i > 0; --i)
      pool_.push_back({random.leaf(random.usual_dtype, random.usual_shape, Slot::Source::input)});
  }

  /// One operator, a chain of views, or a product with what usually follows it.
  void step() {
    const Index last = std::ssize(pool_) - 1;
    Index at = random_.one_in(3) ? random_.between(0, last) : last;
    const Index kind = random_.between(0, 5);
    if (kind == 0) {
      for (Index i = random_.between(1, 3); i > 0; --i)
        at = grow(*random_.pick({&ops::transpose, &ops::reshape, &ops::slice, &ops::expand}), at);
    } else if (kind == 1) {
      at = grow(*random_.pick({&ops::conv, &ops::matmul}), at, Slot::Source::fixed);
      for (Index i = random_.between(0, 3); i > 0; --i)
        at = grow(*random_.pick({&ops::add, &ops::add, &ops::mul, &ops::sub, &ops::batch_norm}), at,
                  Slot::Source::fixed);
      grow(*random_.pick({&ops::relu, &ops::gelu, &ops::silu, &ops::add, &ops::tanh}), at);
    } else {
      grow(any_operator(random_), at);
    }
  }

  /// Most values that nothing uses become outputs, and a few that something does.
  void finish() {
    for (const Entry& entry : pool_)
      if (&entry == &pool_.back() || entry.is_used == random_.one_in(10))
        random_.graph.output(Text("y", random_.graph.outputs().size()), entry.value);
  }

private:
  struct Entry {
    Var value;
    bool is_exact = true;
    bool is_used = false;
  };

  Entry& entry(Index at) { return pool_[static_cast<std::size_t>(at)]; }

  static bool is_among(const Op& op, std::initializer_list<const Op*> group) {
    for (const Op* member : group)
      if (*member == op) return true;
    return false;
  }
  static bool jumps(const Op& op) {
    return is_among(op, {&ops::sign, &ops::floor, &ops::round, &ops::cast, &ops::mod, &ops::equal,
                         &ops::less, &ops::less_equal, &ops::argmax, &ops::argmin});
  }
  static bool only_picks(const Op& op) {
    return is_among(op, {&ops::neg, &ops::abs, &ops::relu, &ops::min, &ops::max, &ops::where,
                         &ops::clip, &ops::reshape, &ops::expand, &ops::transpose, &ops::slice,
                         &ops::concat, &ops::pad, &ops::gather, &ops::reduce_min, &ops::reduce_max,
                         &ops::max_pool});
  }

  /// Keeps the operands within the operator's domain and away from its poles.
  void steady(const Op& op, std::vector<Slot>& slots) {
    const Var x = slots[0].value;
    if (op == ops::sqrt || op == ops::log) slots[0].value = abs(x) + 1;
    if (op == ops::pow) slots[1] = {.number = random_.pick({1.0, 2.0, 3.0})};
    if (op == ops::div || op == ops::mod) {
      if (slots[1].value.has_value()) slots[1].value = abs(slots[1].value) + 1;
      else slots[1] = {.number = random_.pick({1.0, 2.0, 3.0})};
    }
    if (op == ops::where && x.dtype() != DType::boolean) std::swap(slots[0], slots[1]);
    if (op == ops::clip) slots[1].source = slots[2].source = Slot::Source::number;
  }

  bool is_tame(Var value) {
    const Array array = random_.value_of(value);
    if (!array.has_value() || array.size() == 0 || array.size() > 2000 || array.rank() > 5)
      return false;
    for (Index i = 0; i < array.size(); ++i)
      if (!(std::fabs(array.get<double>(i)) <= 32)) return false;
    return true;
  }

  /// The position of the new value in the pool, or `at` if the operator does not suit.
  Index grow(const Op& op, Index at, Slot::Source source = Slot::Source::any) {
    std::vector<Slot> slots(static_cast<std::size_t>(op.min_operands), {.source = source});
    slots[0].value = entry(at).value;
    Index other = at;
    if (op.min_operands == 2 && (op.function != detail::Function::none || op == ops::matmul)) {
      const Index choice = random_.between(0, std::ssize(pool_) - 1);
      if (source == Slot::Source::any && random_.one_in(2))
        slots[1].value = entry(other = choice).value;
      else if (op != ops::matmul && random_.one_in(4))
        slots[1].number = random_.pick({0.0, 1.0, -1.0, 0.5, 2.0});
    }
    const bool are_exact = entry(at).is_exact && entry(other).is_exact;
    if (jumps(op) && !are_exact) return at;
    try {
      steady(op, slots);
      const Var value = RandomNode(random_, slots).apply(op);
      if (!is_tame(value)) return at;
      entry(at).is_used = entry(other).is_used = true;
      pool_.push_back(
          {value, !is_floating(value.dtype()) || jumps(op) || (are_exact && only_picks(op))});
      return std::ssize(pool_) - 1;
    } catch (const Error& error) {
      if (detail::is_interruption(error)) throw;
      return at;
    }
  }

  RandomSource& random_;
  std::vector<Entry> pool_;
};

/// Set TENON_FIRST_SEED to try other graphs.
inline unsigned first_seed() {
  const char* const chosen = std::getenv("TENON_FIRST_SEED");
  return chosen == nullptr ? 0 : static_cast<unsigned>(std::stoul(chosen));
}

/// Set TENON_SEEDS to try more of them.
inline unsigned seed_count(unsigned usual) {
  const char* const chosen = std::getenv("TENON_SEEDS");
  return chosen == nullptr ? usual : static_cast<unsigned>(std::stoul(chosen));
}

inline RandomGraph random_graph(unsigned seed, const RandomGraphOptions& options = {}) {
  Graph graph;
  RandomSource random(graph, seed);
  random.has_symbols = options.has_symbols;
  random.usual_dtype =
      random.one_in(3)
          ? random.pick({DType::f64, DType::f64, DType::f16, DType::i32, DType::i64, DType::u8})
          : DType::f32;
  random.usual_dtype = options.dtype.value_or(random.usual_dtype);
  random.usual_shape = random.any_shape(random.pick<Index>({1, 2, 2, 3, 3, 4, 4, 4}));
  GraphGrower grower(random);
  for (int i = 0; i < options.steps; ++i) grower.step();
  grower.finish();
  return {detail::without_dead_code(graph), random.inputs};
}

} // namespace support
