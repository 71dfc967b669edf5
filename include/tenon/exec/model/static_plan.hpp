// A static plan: one made during compilation, and copied into arrays so that it can outlast the
// constant evaluation that made it.
#pragma once

#include <tenon/exec/addresses.hpp>
#include <tenon/exec/held_state.hpp>
#include <tenon/exec/model/folded_norms.hpp>
#include <tenon/exec/model/ports.hpp>
#include <tenon/exec/sparse_weights.hpp>
#include <tenon/expr/signature.hpp>
#include <tenon/ir/stream_layout.hpp>
#include <tenon/plan/make_plan.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct StaticStep {
  int kernel = 0;
  Index spec = 0; ///< among the specs of that kernel
  Index first_operand = 0;
  Index operands = 0;
  std::string_view op = {};
  bool one_thread = false;
};

/// Leaves its spec unmade, so that spare room costs the compiler nothing.
template <class Spec> union SpecSlot {
  char unused;
  Spec spec;
};

template <class T, Index Capacity> struct StaticList {
  T items[Capacity] = {};
  Index size = 0;

  /// Keeps counting when full, so that a second attempt knows how much room it needs.
  constexpr void push_back(const T& item) {
    if (size < Capacity) items[size] = item;
    ++size;
  }

  template <Index Other> constexpr void assign(const StaticList<T, Other>& other) {
    for (size = 0; size < other.size; ++size) items[size] = other.items[size];
  }
};

template <class Kernel, Index Capacity> struct StaticSpecs {
  StaticList<SpecSlot<typename Kernel::Spec>, Capacity> specs;
};

/// What a plan has beside its lists.
struct StaticTotals {
  bool is_valid = false;
  bool needs_integer_rules = false; ///< why it is not valid, for a second attempt that has them
  Index first_note = 0;             ///< the graph's notes on weights are the last of the letters
  Index stream_letters = 0;         ///< its `stream_note` comes just before those
  Index prologue_steps = 0;
  Index inputs = 0; ///< neither these nor the outputs count the state, which follows them in a run
  Index outputs = 0;
  Index states = 0;
  Index arena_bytes = 0;
  Index constant_bytes = 0;
  Index prologue_bytes = 0;
  Index scratch_bytes = 0;
  Index flops = 0;
  bool has_sparse_params = false;
};

template <Index Capacity, class Kernels = AllKernels> struct StaticPlan;

template <Index Capacity, class... Kernels>
struct StaticPlan<Capacity, KernelList<Kernels...>> : StaticTotals,
                                                      StaticSpecs<Kernels, Capacity>... {
  /// The other lists have this many times the room of the steps.
  static constexpr Index small_items = 16;

  StaticList<StaticStep, Capacity> steps; ///< the prologue's first
  StaticList<StaticPort, Capacity> ports; ///< inputs, outputs, parameters, then state
  StaticList<Location, small_items * Capacity> operands;
  StaticList<Index, small_items * Capacity> extents;
  StaticList<char, 4 * small_items * Capacity> letters;
  StaticList<unsigned char, 4 * small_items * Capacity> literals;
  StaticList<FoldedNorm, Capacity> folded_norms;

  constexpr Index needed_capacity() const {
    const Index small = greater_of(greater_of(operands.size, extents.size),
                                   ceil_div(greater_of(letters.size, literals.size), 4));
    return greater_of(greater_of(steps.size, greater_of(ports.size, folded_norms.size)),
                      ceil_div(small, small_items));
  }

  /// The same plan with less spare room.
  template <Index Smaller> constexpr StaticPlan<Smaller> shrunk() const {
    StaticPlan<Smaller> copy{};
    static_cast<StaticTotals&>(copy) = *this;
    (static_cast<StaticSpecs<Kernels, Smaller>&>(copy).specs.assign(
         StaticSpecs<Kernels, Capacity>::specs),
     ...);
    copy.steps.assign(steps);
    copy.ports.assign(ports);
    copy.operands.assign(operands);
    copy.extents.assign(extents);
    copy.letters.assign(letters);
    copy.literals.assign(literals);
    copy.folded_norms.assign(folded_norms);
    return copy;
  }

  template <class Kernel> constexpr const typename Kernel::Spec& spec(Index number) const {
    return StaticSpecs<Kernel, Capacity>::specs.items[number].spec;
  }

  constexpr void add_step(const Plan& plan, const Step& step) {
    StaticStep copy{AllKernels::find(step.kernel), 0,       operands.size,
                    step.operands.size(),          step.op, step.choice.one_thread};
    (void)((step.kernel == kernel_id<Kernels> &&
            (copy.spec = add_spec<Kernels>(step.spec), true)) ||
           ...);
    steps.push_back(copy);
    for (const Address& address : step.operands) operands.push_back(locate(plan, address));
  }

  constexpr void add_port(StaticPort port, const Node& node, std::string_view name,
                          IntSpan strides) {
    port.dtype = node.dtype;
    port.first_extent = extents.size;
    port.rank = node.rank();
    port.first_letter = letters.size;
    port.letters = static_cast<Index>(name.size());
    port.highest = node.size() == 0 ? 0 : size_of(node.dtype);
    for (Index axis = 0; axis < node.rank(); ++axis) {
      extents.push_back(node.shape[axis]);
      const Index reach =
          node.size() == 0 ? 0 : (node.shape[axis] - 1) * strides[axis] * size_of(node.dtype);
      (reach < 0 ? port.lowest : port.highest) += reach;
    }
    for (const char letter : name) letters.push_back(letter);
    ports.push_back(port);
  }

private:
  template <class Kernel> constexpr Index add_spec(const AnySpec& any) {
    auto& list = StaticSpecs<Kernel, Capacity>::specs;
    list.push_back({.spec = any.as<typename Kernel::Spec>()});
    return list.size - 1;
  }
};

/// How each input is used by the steps.
class PortUse {
public:
  constexpr PortUse(const Graph& graph, const Plan& plan)
      : inputs(Vec<StaticPort>::filled(graph.inputs().size(), {.sharing = Sharing::always})) {
    bool has_written = false;
    for (const Step& step : plan.steps) {
      const bool had_written = has_written;
      for (const Address& written : step.operands.span().from(step.reads))
        has_written =
            has_written || (written.storage != no_storage &&
                            plan.storages[written.storage].space == Storage::Space::output);
      for (Index i = 0; i < step.reads; ++i) {
        if (step.operands[i].storage == no_storage) continue;
        const Storage& storage = plan.storages[step.operands[i].storage];
        if (storage.space != Storage::Space::input || !has_written) continue;
        const bool is_aligned = !had_written && &step == &plan.steps.back() &&
                                graph.outputs().size() == 1 && i < 32 &&
                                ((step.aligned_reads >> i) & 1U) != 0 &&
                                step.operands[i].offset == step.operands[step.reads].offset;
        Sharing& sharing = inputs[storage.position].sharing;
        sharing = lesser(sharing, is_aligned ? Sharing::if_identical : Sharing::never);
      }
    }
  }

  Vec<StaticPort> inputs;
};

template <Index Capacity>
constexpr StaticPlan<Capacity> make_static_plan(Graph graph, const PlanOptions& options,
                                                Span<StateSlot> state = {}) {
  StaticPlan<Capacity> copy{};
  if (!fault_of(graph).empty()) return copy;
  const Vec<SparseParam> sparse = sparse_params(graph);
  Vec<Text> declared;
  for (const NodeId id : graph.params()) declared.push_back(graph[id].name);
  const Plan plan = make_plan(graph, options);
  for (const FoldedNorm& norm : folded_norms(graph)) copy.folded_norms.push_back(norm);
  for (const Text& name : declared)
    if (graph.find(name) == no_node) graph.note_weight(note::unused, name);
  for (const Step& step : plan.prologue) copy.add_step(plan, step);
  for (const Step& step : plan.steps) copy.add_step(plan, step);
  for (const unsigned char byte : plan.literals) copy.literals.push_back(byte);

  const auto add_port = [&](const StaticPort& port, NodeId id, std::string_view name,
                            Span<Ints> strides, Index number) {
    if (strides.empty()) copy.add_port(port, graph[id], name, dense_strides(graph[id].shape));
    else copy.add_port(port, graph[id], name, strides[number]);
  };
  const PortUse use(graph, plan);
  copy.inputs = graph.inputs().size() - state.size();
  copy.outputs = graph.outputs().size() - state.size();
  copy.states = state.size();
  for (Index i = 0; i < copy.inputs; ++i)
    add_port(use.inputs[i], graph.inputs()[i], graph[graph.inputs()[i]].name, options.input_strides,
             i);
  for (Index i = 0; i < copy.outputs; ++i)
    add_port({}, graph.outputs()[i].id, graph.outputs()[i].name, options.output_strides, i);
  for (Index i = 0; i < graph.params().size(); ++i) {
    const std::string_view name = graph[graph.params()[i]].name;
    IntSpan dense;
    for (const SparseParam& weight : sparse)
      dense = weight.name.view() == name ? weight.shape.span() : dense;
    add_port({.dense_rank = dense.size()}, graph.params()[i], name, {}, i);
    for (const Index extent : dense) copy.extents.push_back(extent);
  }
  for (const StateSlot& slot : state) {
    if (!is_static(slot.shape)) fail("state '", slot.name, "' needs a fixed shape, or a Session");
    copy.add_port({.axis = slot.axis, .new_steps = slot.new_steps},
                  {.dtype = slot.dtype, .shape = slot.shape}, slot.name, dense_strides(slot.shape));
  }
  copy.has_sparse_params = !sparse.empty();
  copy.stream_letters = static_cast<Index>(stream_note(graph).size());
  for (const char letter : stream_note(graph)) copy.letters.push_back(letter);
  copy.first_note = copy.letters.size;
  for (const char letter : graph.weight_notes()) copy.letters.push_back(letter);

  copy.is_valid = true;
  copy.prologue_steps = plan.prologue.size();
  copy.arena_bytes = plan.arena_bytes;
  copy.constant_bytes = plan.constant_bytes;
  copy.prologue_bytes = plan.prologue_bytes;
  copy.scratch_bytes = plan.scratch_bytes;
  copy.flops = plan.flops();
  return copy;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
