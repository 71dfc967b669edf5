// Assigning an expression: it is lowered to a graph and planned during compilation, like a model.
#pragma once

#include <tenon/exec/model/static_executor.hpp>
#include <tenon/expr/family.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class From, class Extents, class Steps> struct Assignment {
  static constexpr Index capacity = least_plan_capacity;

  template <Index Capacity> static constexpr StaticPlan<Capacity> make_static_plan() {
    Graph graph;
    PlanOptions options{.kernels = {.prepack = false}}; // there is no load time
    options.output_strides.push_back(items_of<Steps>);
    graph.output("",
                 tenon::expand(Tree<From>::lower(graph, options.input_strides), items_of<Extents>));
    return detail::make_static_plan<Capacity>(static_cast<Graph&&>(graph), options);
  }
};

/// Temporaries up to this size are on the stack.
inline constexpr Index max_stack_bytes = 16384;

template <class Executor> TENON_INLINE void run_eagerly(const void* const* inputs, void* output) {
  constexpr Index arena_bytes = Executor::plan().arena_bytes;
  constexpr Index bytes = arena_bytes + Executor::plan().scratch_bytes;
  if constexpr (bytes <= max_stack_bytes) {
    alignas(buffer_alignment) std::byte arena[bytes + 1];
    Executor::run({inputs, &output, nullptr, arena, nullptr, {nullptr, arena + arena_bytes}});
  } else {
    const Buffer arena(bytes);
    Executor::run(
        {inputs, &output, nullptr, arena.data(), nullptr, {nullptr, arena.data() + arena_bytes}});
  }
}

template <class Executor>
[[gnu::noinline]] void run_apart(const void* const* inputs, void* output) {
  run_eagerly<Executor>(inputs, output);
}

/// Points `input` at a copy of itself, which `copy` then owns.
[[gnu::noinline]] inline void move_aside(const StaticPort& port, const void*& input, Buffer& copy) {
  copy = Buffer(port.highest - port.lowest);
  std::memcpy(copy.data(), static_cast<const std::byte*>(input) + port.lowest,
              static_cast<std::size_t>(copy.size()));
  input = copy.data() - port.lowest;
}

/// Copies aside the inputs that the output would overwrite too early.
template <class Executor, int Leaves>
[[gnu::noinline]] void run_on_copies(const void** inputs, void* output) {
  static constexpr Trimmed<StaticPort, Leaves + 1> ports(Executor::plan().ports.items);
  Buffer copies[Leaves];
  for (int leaf = 0; leaf < Leaves; ++leaf)
    if (conflicts(ports.items[leaf], inputs[leaf], ports.items[Leaves], output))
      move_aside(ports.items[leaf], inputs[leaf], copies[leaf]);
  run_apart<Executor>(inputs, output);
}

/// `is_apart` says that no operand can overlap the destination.
template <class T, class Extents, class Steps, class From>
TENON_INLINE void evaluate_into(const View<T, Extents, Steps>& to, const From& from,
                                [[maybe_unused]] bool is_apart = false) {
  using Executor = StaticExecutor<Assignment<From, Extents, Steps>>;
  constexpr int leaves = Tree<From>::leaves;
  const void* inputs[leaves];
  alignas(Index) typename LeafAddresses<leaves>::Numbers numbers;
  LeafAddresses<leaves> found{inputs, numbers};
  Tree<From>::collect(from, found);
  if constexpr (Tree<From>::is_self_contained) {
    // Inlining an expression of small tensors lets its copies of them be registers.
    run_eagerly<Executor>(inputs, to.data());
  } else {
    bool overlaps = false;
    unroll<leaves>([&]<int Leaf>(Constant<Leaf>) TENON_INLINE_LAMBDA {
      constexpr StaticPort in = Executor::plan().ports.items[Leaf];
      constexpr StaticPort out = Executor::plan().ports.items[leaves];
      overlaps = overlaps || (!is_apart && conflicts(in, inputs[Leaf], out, to.data()));
    });
    if (overlaps) [[unlikely]]
      run_on_copies<Executor, leaves>(inputs, to.data());
    else run_apart<Executor>(inputs, to.data());
  }
}

template <class To, class From>
TENON_INLINE void assign(Accepted /*check*/, const To& to, const From& from,
                         [[maybe_unused]] bool is_apart = false) {
  if constexpr (Number<From>) {
    const auto number = convert_number<typename To::value_type>(from);
    evaluate_into(to, tenon::view<>(&number));
  } else if constexpr (is_tensor_type<From>) {
    evaluate_into(to, from.view());
  } else {
    evaluate_into(to, from, is_apart);
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
