// A declared graph, rewritten and planned during compilation.
#pragma once

#include <tenon/core/system/float_control.hpp>
#include <tenon/core/triple_buffer.hpp>
#include <tenon/exec/in_place_state.hpp>
#include <tenon/exec/model/arrays.hpp>
#include <tenon/exec/model/assign.hpp>
#include <tenon/exec/model/by_name.hpp>
#include <tenon/exec/model/weights.hpp>
#include <tenon/expr/recipe.hpp>
#include <tenon/rewrite/optimize.hpp>

namespace tenon::inline TENON_ABI {

/// How a `Model` is rewritten and planned: `Model<net, {.kernels = {.winograd = false}}>`.
struct ModelOptions {
  RewriteOptions rewrites = {};
  KernelOptions kernels = {};
};

namespace detail::inline TENON_ISA {

template <class Net, ModelOptions Options, bool HasIntegerRules = false> struct Compiled {
  static constexpr Index capacity = 4096;

  template <Index Capacity> static constexpr StaticPlan<Capacity> make_static_plan() {
    Graph graph = Net::build();
    if (!fault_of(graph).empty()) {
      StaticPlan<Capacity> refusal{};
      for (const char letter : GraphInternals::mistake(graph)) refusal.letters.push_back(letter);
      return refusal;
    }
    Vec<StateSlot> state;
    if (state_count(graph) != 0) {
      InPlaceState held(static_cast<Graph&&>(graph));
      graph = static_cast<Graph&&>(held.graph);
      state = held.slots;
    }
    Graph simplified;
    if constexpr (HasIntegerRules) {
      simplified = simplify_quantized<DeferredBy<Net>>(graph, Options.rewrites);
    } else if (has_quantized_nodes(graph)) {
      StaticPlan<Capacity> refusal{};
      refusal.needs_integer_rules = true;
      return refusal;
    } else {
      simplified = simplify<DeferredBy<Net>>(graph, Options.rewrites);
    }
    return detail::make_static_plan<Capacity>(static_cast<Graph&&>(simplified),
                                              {.kernels = Options.kernels}, state);
  }
};

/// Only a quantised model instantiates the rules for quantised graphs.
template <class Net, ModelOptions Options>
using ExecutorFor = StaticExecutor<
    Compiled<Net, Options, StaticExecutor<Compiled<Net, Options>>::plan().needs_integer_rules>>;

/// A plan that could not be made holds the reason as its letters, unless that has been reported.
template <class Executor> struct PlanCheck {
  static constexpr Text text() {
    if (Executor::plan().is_valid) return {};
    return std::string_view(Executor::plan().letters.items,
                            static_cast<std::size_t>(Executor::plan().letters.size));
  }
};

template <class Executor, Index Number>
using PortSignature =
    Of<ElementOf<PortOf<Executor, Number>::port.dtype>, ListFrom<Shape, PortOf<Executor, Number>>>;

template <class Wanted> struct Needs {};
template <Index Inputs, Index Outputs> struct InputsAndOutputs {};

/// A `Refused` for the first argument that does not fit, or `Accepted`.
template <class Executor, Index Number, class... Args> constexpr auto check_arguments() {
  if constexpr (sizeof...(Args) == 0) {
    return std::type_identity<Accepted>{};
  } else {
    return []<class First, class... Rest>(std::type_identity<First>, std::type_identity<Rest>...) {
      using Wanted = PortSignature<Executor, Number>;
      constexpr bool is_output = Number >= Executor::plan().inputs;
      if constexpr (!std::is_same_v<SignatureOf<First>, Wanted>) {
        if constexpr (is_output)
          return std::type_identity<
              Refused<"model", "wrong tensor for an output", SignatureOf<First>, Needs<Wanted>>>{};
        else
          return std::type_identity<
              Refused<"model", "wrong tensor for an input", SignatureOf<First>, Needs<Wanted>>>{};
      } else if constexpr (is_output && !requires(First argument) { *argument.data() = {}; }) {
        return std::type_identity<Refused<"model", "an output is read-only",
                                          std::remove_reference_t<First>, Needs<Wanted>>>{};
      } else {
        return check_arguments<Executor, Number + 1, Rest...>();
      }
    }(std::type_identity<Args>{}...);
  }
}

template <class Executor, class... Args> constexpr auto check_call() {
  constexpr Index inputs = Executor::plan().inputs;
  constexpr Index outputs = Executor::plan().outputs;
  if constexpr (!Executor::plan().is_valid || (is_invalid<Args> || ...))
    return std::type_identity<Invalid>{};
  else if constexpr (sizeof...(Args) != inputs && sizeof...(Args) != inputs + outputs)
    return std::type_identity<Refused<"model", "wrong number of tensors", SignatureOf<Args>...,
                                      Needs<InputsAndOutputs<inputs, outputs>>>>{};
  else return check_arguments<Executor, 0, Args...>();
}

struct NoState {};

inline HeldState new_state(const PortTable& table) {
  Vec<StateSlot> slots;
  for (Index i = 0; i < table.ports.size(); ++i) {
    const StaticPort& port = table.ports[i];
    slots.push_back({table.name(i), port.dtype, table.shape(i), port.axis, port.new_steps});
  }
  return HeldState(slots);
}

template <class X> constexpr bool is_dense_memory() {
  if constexpr (is_view_type<X>) return is_dense(X::shape, X::strides);
  else return is_tensor_type<X>;
}

} // namespace detail::inline TENON_ISA

inline namespace TENON_ISA {

/// Runs a declared graph, which the compiler has rewritten and planned. All its memory is allocated
/// at construction; a call allocates nothing and takes no lock. One object serves the calls of one
/// thread at a time. It holds the graph's state, which is not among the arguments.
///
///     Model<net> model(load_weights("net.safetensors"));
///     Model<net>::Output<> y;
///     model(x, y);
template <Recipe auto Net, ModelOptions Options = {}> class Model {
  using Executor = detail::ExecutorFor<std::remove_const_t<decltype(Net)>, Options>;
  static_assert(sizeof(detail::Verdict<detail::PlanCheck<Executor>>) != 0);
  template <Index Number> using Port = detail::PortOf<Executor, Number>;
  template <Index Number>
  using TensorAt =
      typename detail::TensorFor<typename detail::PortSignature<Executor, Number>::Element,
                                 detail::ListFrom<Shape, Port<Number>>>::Type;

public:
  static constexpr Index input_count = Executor::plan().inputs;
  static constexpr Index output_count = Executor::plan().outputs;
  static constexpr Index state_count = Executor::plan().states;
  /// The memory for intermediate values.
  static constexpr Index arena_bytes = Executor::plan().arena_bytes;
  static constexpr Index flops = Executor::plan().flops;
  /// The kernels that one call runs.
  static constexpr Index kernel_count =
      Executor::plan().steps.size - Executor::plan().prologue_steps;

  /// The `Tensor` types of the inputs and outputs.
  template <Index Number = 0> using Input = TensorAt<Number>;
  template <Index Number = 0> using Output = TensorAt<input_count + Number>;

private:
  static constexpr Index port_count = input_count + output_count;
  static constexpr Index param_count = Executor::plan().ports.size - port_count - state_count;

  template <bool NeedsAll>
  using WeightPorts =
      detail::WeightPorts<detail::PlanPorts<Executor, "weight", port_count, param_count>, NeedsAll>;
  using StatePorts = detail::PlanPorts<Executor, "state", port_count + param_count, state_count>;
  template <class In, class Out>
  using ByName =
      detail::CallBinding<detail::PlanPorts<Executor, "input", 0, input_count>, In,
                          detail::PlanPorts<Executor, "output", input_count, output_count>, Out>;
  /// As the type of a last, defaulted parameter, this reports a misfit at the caller's line.
  template <class Ports, class S, bool Writes = false>
  using Fits = detail::Verdict<detail::Binding<Ports, S, Writes>>;

public:
  /// Checks the names, shapes and types of the weights, and packs them. Runs on the calling thread
  /// alone unless given a `ThreadPool`, which must outlive the model.
  explicit Model(const Weights& weights = {}, detail::TaskRunner* threads = nullptr)
      : workers_{threads, nullptr, scratch_bytes} {
    allocate();
    if constexpr (state_count != 0) state_ = detail::new_state(state_table());
    set_weights(weights);
  }

  /// The same for a struct with a member for each weight, which the compiler checks.
  template <detail::Struct S>
  explicit Model(const S& weights, detail::TaskRunner* threads = nullptr,
                 Fits<WeightPorts<true>, const S> /*check*/ = {})
      : Model(weights_from(weights), threads) {}

  /// Copies of the members of such a struct, under the weights' own names.
  template <detail::Struct S>
  static Weights weights_from(const S& weights, Fits<WeightPorts<true>, const S> /*check*/ = {}) {
    return detail::read_members<WeightPorts<true>>(port_table(port_count, param_count), weights);
  }

  /// Another stream: it shares the packed weights and the threads, and starts with a copy of the
  /// state.
  Model(const Model& other) : workers_(other.workers_), state_(other.state_) {
    allocate();
    weights_.update([&](const detail::LoadedWeights& /*none*/) { return other.weights_.newest(); });
  }
  Model& operator=(const Model& other) { return *this = Model(other); }
  Model(Model&&) noexcept = default;
  Model& operator=(Model&&) noexcept = default;
  ~Model() = default;

  /// Replaces the weights that are named, all or none, and keeps the others. Another thread may be
  /// in a call, which ends with the old ones.
  void set_weights(const Weights& weights) {
    weights_.update([&](const detail::LoadedWeights& old) { return load(old.params, weights); });
  }

  template <detail::Struct S>
  void set_weights(const S& weights, Fits<WeightPorts<false>, const S> /*check*/ = {}) {
    set_weights(
        detail::read_members<WeightPorts<false>>(port_table(port_count, param_count), weights));
  }

  /// Makes the state what it was before the first call. It allocates nothing.
  void reset_state() {
    if constexpr (state_count != 0) state_.reset();
  }

  /// A copy of the state, by name, as `set_state` and `save_weights` take it.
  Weights state() const {
    if constexpr (state_count != 0) return state_.values();
    else return {};
  }

  /// Replaces all of the state, or raises an `Error` and changes nothing.
  void set_state(const Weights& values) {
    if constexpr (state_count != 0) state_.set_values(values);
    else detail::HeldState().set_values(values);
  }

  /// The same for a struct with a member for each part of the state: `model.state<Memory>()`.
  template <detail::Struct S> S state(Fits<StatePorts, S, true> /*check*/ = {}) const {
    S values{};
    detail::write_members<StatePorts>(port_table(port_count + param_count, state_count), state(),
                                      values);
    return values;
  }
  template <detail::Struct S>
  void set_state(const S& values, Fits<StatePorts, const S> /*check*/ = {}) {
    set_state(detail::read_members<StatePorts>(port_table(port_count + param_count, state_count),
                                               values));
  }

  /// Reads each input from the member of `inputs` that has its name, and writes each output to its
  /// member of `outputs`. Boost.Hana or `tenon emit` describes the structs.
  template <detail::Struct In, detail::Struct Out>
  TENON_INLINE void operator()(const In& inputs, Out&& outputs,
                               detail::Verdict<ByName<In, Out>> /*check*/ = {}) {
    ByName<In, Out>::call(*this, inputs, outputs);
  }

  /// Takes the inputs, then the outputs to write, which may be inputs too. Given only the inputs,
  /// it returns a new tensor, or a tuple of them.
  template <detail::Typed... Args> TENON_INLINE auto operator()(Args&&... args) {
    return call(typename decltype(detail::check_call<Executor, Args...>())::type{}, args...);
  }

  /// As `Session::run_into`: for types known only at run time, or more outputs than a tuple suits.
  void run_into(Span<Array> inputs, Vec<Array>& outputs) {
    require_inputs(port_table(0, input_count), inputs);
    Vec<Array> made = new_outputs(port_table(input_count, output_count), outputs, inputs);
    if (!made.empty()) detail::require_room_for(made, outputs); // before the state advances
    const void* addresses[port_count];
    const void** next = addresses;
    for (const Array& input : inputs) *next++ = input.data();
    for (const Array& output : made.empty() ? outputs.span() : made.span()) *next++ = output.data();
    run_steps(addresses);
    if (!made.empty()) detail::deliver(static_cast<Vec<Array>&&>(made), outputs);
  }

  /// As `Session::run_named`. It allocates the outputs.
  Weights run_named(const Weights& inputs) {
    Vec<Array> results;
    run_into(in_order_of(port_table(0, input_count), inputs), results);
    const detail::PortTable table = port_table(input_count, output_count);
    Weights outputs;
    for (Index i = 0; i < output_count; ++i) outputs.emplace(table.name(i), results[i]);
    return outputs;
  }

private:
  template <Recipe auto, ModelOptions> friend class Stream;

  static constexpr Index scratch_bytes = Executor::plan().scratch_bytes;
  static constexpr Index constant_bytes = Executor::plan().constant_bytes;
  static constexpr Index prologue_bytes = Executor::plan().prologue_bytes;

  static detail::PortTable port_table(Index first, Index count) {
    static constexpr detail::Trimmed<detail::StaticPort, Executor::plan().ports.size> ports(
        Executor::plan().ports.items);
    static constexpr detail::Trimmed<Index, Executor::plan().extents.size> extents(
        Executor::plan().extents.items);
    static constexpr detail::Trimmed<char, Executor::plan().letters.size> letters(
        Executor::plan().letters.items);
    constexpr Index first_note = Executor::plan().first_note;
    constexpr std::size_t note_letters = Executor::plan().letters.size - first_note;
    return {{ports.items + first, count},
            extents.items,
            letters.items,
            {letters.items + first_note, note_letters}};
  }

  static detail::PortTable state_table() {
    return port_table(port_count + param_count, state_count);
  }

  void allocate() {
    memory_ = detail::Buffer(arena_bytes + staging_offset(port_count) +
                             workers_.threads() * scratch_bytes);
    // So that the first call does not wait for the system to map the arena.
    std::memset(memory_.data(), 0, arena_bytes);
    workers_.scratch = memory_.data() + arena_bytes + staging_offset(port_count);
  }

  detail::LoadedWeights load(Span<Array> old, const Weights& weights) const {
    const detail::PortTable table = port_table(port_count, param_count);
    const auto scope = detail::keeping_subnormals();
    constexpr bool has_notes = Executor::plan().first_note != Executor::plan().letters.size;
    constexpr auto& merge = has_notes ? detail::merge_noted_weights : detail::merge_weights;
    detail::LoadedWeights loaded;
    if constexpr (Executor::plan().has_sparse_params)
      loaded = merge(table, old, with_sparse_weights_fitted(table, weights));
    else loaded = merge(table, old, weights);
    if constexpr (constexpr Index count = Executor::plan().folded_norms.size; count != 0) {
      static constexpr detail::Trimmed<detail::FoldedNorm, count> norms(
          Executor::plan().folded_norms.items);
      detail::require_foldable(table, {norms.items, count}, loaded.params);
    }
    loaded.constants = detail::Buffer(constant_bytes);
    const detail::Buffer temporaries(prologue_bytes);
    const detail::Buffer scratch(workers_.threads() * scratch_bytes);
    Executor::run_prologue({nullptr,
                            nullptr,
                            loaded.addresses.data(),
                            temporaries.data(),
                            loaded.constants.data(),
                            {workers_.runner, scratch.data(), scratch_bytes}});
    return loaded;
  }

  /// Each input and output has room after the arena, used only if its argument is an expression, is
  /// strided, or overlaps an output.
  static consteval Index staging_offset(Index number) {
    Index offset = 0;
    for (Index i = 0; i < number; ++i)
      offset += detail::round_up(Executor::plan().ports.items[i].highest, detail::buffer_alignment);
    return offset;
  }

  template <Index Number> auto staging() const {
    using T = typename TensorAt<Number>::value_type;
    return View<T, typename TensorAt<Number>::shape_type>(
        reinterpret_cast<T*>(memory_.data() + arena_bytes + staging_offset(Number)));
  }

  template <class... Args> detail::Invalid call(detail::Invalid error, Args&... /*args*/) {
    return error;
  }

  template <class... Args> TENON_INLINE auto call(detail::Accepted /*check*/, Args&... args) {
    if constexpr (sizeof...(Args) == port_count)
      run(std::make_integer_sequence<Index, port_count>{}, args...);
    else return run_into_new(std::make_integer_sequence<Index, output_count>{}, args...);
  }

  template <Index... Number, class... Inputs>
  auto run_into_new(std::integer_sequence<Index, Number...> /*outputs*/, Inputs&... inputs) {
    std::tuple<Output<Number>...> outputs;
    call(detail::Accepted{}, inputs..., std::get<Number>(outputs)...);
    if constexpr (output_count == 1) return std::get<0>(std::move(outputs));
    else return outputs;
  }

  template <Index... Number, class... Args>
  TENON_INLINE void run(std::integer_sequence<Index, Number...> /*ports*/, Args&... args) {
    const void* addresses[] = {address_of<Number>(args)...};
    (require_apart<Number>(addresses), ...);
    (move_aside_if_overwritten<Number>(addresses), ...);
    run_steps(addresses);
    (copy_out<Number>(args), ...);
  }

  void run_steps(const void* const* addresses) {
    if constexpr (state_count == 0) {
      run_plan(addresses, addresses + input_count);
    } else {
      run_with_state(addresses);
      state_.advance();
    }
  }

  void run_with_state(const void* const* addresses) {
    const void* all[port_count + 2 * state_count];
    const void** next = all;
    for (Index i = 0; i < input_count; ++i) *next++ = addresses[i];
    for (Index i = 0; i < state_count; ++i) *next++ = state_.input(i);
    for (Index i = input_count; i < port_count; ++i) *next++ = addresses[i];
    for (Index i = 0; i < state_count; ++i) *next++ = state_.output(i);
    run_plan(all, all + input_count + state_count);
  }

  TENON_INLINE void run_plan(const void* const* inputs, const void* const* outputs) {
    const detail::LoadedWeights& weights = weights_.read();
    Executor::run({inputs, const_cast<void* const*>(outputs), weights.addresses.data(),
                   memory_.data(), weights.constants.data(), workers_});
  }

  template <Index Number, class Arg> TENON_INLINE const void* address_of(Arg& argument) const {
    constexpr bool is_dense = detail::is_dense_memory<std::remove_const_t<Arg>>();
    if constexpr (Number >= input_count && is_dense) return argument.data();
    else if constexpr (Number >= input_count) return staging<Number>().data();
    else if constexpr (is_dense) return static_cast<const Arg&>(argument).data();
    else return (staging<Number>() = argument).data();
  }

  /// Later steps may read an output, so no other may be written over it.
  template <Index Number>
  TENON_INLINE static void require_apart([[maybe_unused]] const void* const* addresses) {
    if constexpr (Number > input_count && Port<Number>::port.highest != 0) {
      detail::unroll<Number - input_count>([&]<int Out>(detail::Constant<Out>) TENON_INLINE_LAMBDA {
        if (Port<input_count + Out>::port.highest != 0 &&
            overlaps(Port<Number>::port, addresses[Number], Port<input_count + Out>::port,
                     addresses[input_count + Out]))
          detail::refuse_overlap(Out, Number - input_count);
      });
    }
  }

  template <Index Number>
  TENON_INLINE void move_aside_if_overwritten([[maybe_unused]] const void** addresses) const {
    if constexpr (Number < input_count) {
      detail::unroll<output_count>([&]<int Out>(detail::Constant<Out>) TENON_INLINE_LAMBDA {
        if (!conflicts(Port<Number>::port, addresses[Number], Port<input_count + Out>::port,
                       addresses[input_count + Out]))
          return;
        addresses[Number] =
            std::memcpy(staging<Number>().data(), addresses[Number], Port<Number>::port.highest);
      });
    }
  }

  template <Index Number, class Arg>
  TENON_INLINE void copy_out([[maybe_unused]] Arg& argument) const {
    if constexpr (Number >= input_count && !detail::is_dense_memory<std::remove_const_t<Arg>>())
      argument = staging<Number>();
  }

  detail::Workers workers_;
  detail::Buffer memory_;
  detail::TripleBuffer<detail::LoadedWeights> weights_;
  [[no_unique_address]] std::conditional_t<state_count == 0, detail::NoState, detail::HeldState>
      state_;
};

} // namespace TENON_ISA
} // namespace tenon::inline TENON_ABI
