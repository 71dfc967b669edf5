// A declared graph with dimensions that are known only at run time.
#pragma once

#include <tenon/exec/model/model.hpp>
#include <tenon/rewrite/padding.hpp>

namespace tenon::inline TENON_ABI {
namespace detail::inline TENON_ISA {

template <class Net, Bound... Bounds> struct Padded {
  static constexpr Graph build() {
    Graph graph = Net::build();
    if (!fault_of(graph).empty()) return graph;
    return pad_to_bounds(simplify<DeferredBy<Net>>(graph), {Bounds...}, true);
  }
};

/// An input or an output as it was declared.
struct DeclaredPort {
  DType dtype = DType::f32;
  SmallInts shape;
};

template <Index Count> struct DeclaredPorts {
  DeclaredPort ports[greater_of<Index>(Count, 1)];

  constexpr explicit DeclaredPorts(const Graph& graph) {
    Ints ids = graph.inputs();
    for (const Graph::Output& output : graph.outputs()) ids.push_back(output.id);
    for (Index i = 0; i < Count; ++i) ports[i] = {graph[ids[i]].dtype, graph[ids[i]].shape};
  }
};

/// The ports of a padded plan. A member's shape is checked in each call, as any argument's is.
template <class Ports> struct OpenPorts : Ports {
  static constexpr Vec<NamedPort> list() {
    Vec<NamedPort> ports = Ports::list();
    for (NamedPort& port : ports) port.has_type = false;
    return ports;
  }

  template <Index Number, class Leaf> static decltype(auto) argument(Leaf& leaf) {
    if constexpr (std::is_void_v<decltype(view_of_leaf(leaf))>) return (leaf);
    else return view_of_leaf(leaf);
  }
};

/// A box of elements within a dense tensor.
struct Box {
  std::byte* first;
  const Index* whole;
};

inline void copy_box(Box to, Box from, IntSpan extents, Index width) {
  const Index rank = extents.size();
  if (product(extents) == 0) return;
  const Index to_step =
      width * product({to.whole + lesser<Index>(rank, 1), greater_of<Index>(rank - 1, 0)});
  const Index from_step =
      width * product({from.whole + lesser<Index>(rank, 1), greater_of<Index>(rank - 1, 0)});
  if (rank == 0 || (to_step == from_step && to_step == width * product(extents.from(1)))) {
    std::memcpy(to.first, from.first, static_cast<std::size_t>(width * product(extents)));
    return;
  }
  for (Index i = 0; i < extents[0]; ++i)
    copy_box({to.first + i * to_step, to.whole + 1}, {from.first + i * from_step, from.whole + 1},
             extents.from(1), width);
}

} // namespace detail::inline TENON_ISA

inline namespace TENON_ISA {

/// Runs a declared graph that has `dynamic` extents. Like `Model`, it is planned during compilation
/// and a call allocates nothing. `Bounds` says of each dynamic dimension that it is `up_to` a size
/// or, for at most one, that it goes `in_batches`.
///
///     BoundedModel<net, in_batches(dynamic<0>, 8), up_to(dynamic<1>, 1000)> model(weights);
///     model(audio, levels);
template <Recipe auto Net, Bound... Bounds> class BoundedModel {
  using Source = std::remove_const_t<decltype(Net)>;
  using Inner = Model<detail::Padded<Source, Bounds...>{}>;
  static_assert(sizeof...(Bounds) > 0 && ((Bounds.size > 0) && ...),
                "each bound is a positive size");
  static_assert((int{Bounds.is_batch} + ...) <= 1, "only one dimension can be a batch");
  static_assert(Inner::state_count == 0, "a graph with state runs in a Model or a Session");

public:
  static constexpr Index input_count =
      detail::greater_of<Index>(Inner::input_count - Index{sizeof...(Bounds)}, 0);
  static constexpr Index output_count = Inner::output_count;
  static constexpr Index arena_bytes = Inner::arena_bytes;

private:
  template <detail::Say Kind, Index First, Index Count>
  using Ports = detail::OpenPorts<detail::PlanPorts<
      detail::ExecutorFor<detail::Padded<Source, Bounds...>, ModelOptions{}>, Kind, First, Count>>;
  template <class In, class Out>
  using ByName = detail::CallBinding<Ports<"input", 0, input_count>, In,
                                     Ports<"output", Inner::input_count, output_count>, Out>;

public:
  /// This, `set_weights` and `weights_from` are as for `Model`.
  explicit BoundedModel(const Weights& weights = {}, detail::TaskRunner* threads = nullptr)
      : inner_(weights, threads) {}

  void set_weights(const Weights& weights) { inner_.set_weights(weights); }
  template <detail::Struct S> static Weights weights_from(const S& weights) {
    return Inner::weights_from(weights);
  }

  /// As for `Model`, by name. The members are what the call below takes.
  template <detail::Struct In, detail::Struct Out>
  void operator()(const In& inputs, Out&& outputs,
                  detail::Verdict<ByName<In, Out>> /*check*/ = {}) {
    ByName<In, Out>::call(*this, inputs, outputs);
  }

  /// Takes the inputs, then the outputs in their actual sizes: each an `ArrayView`, an `Array`, a
  /// `Tensor` or a dense view. A size that breaks a bound, or disagrees with another, is an
  /// `Error`.
  template <class... Args>
    requires(sizeof...(Args) == input_count + output_count && !(detail::Struct<Args> || ...))
  void operator()(Args&&... args) {
    const ArrayView arrays[] = {as_array(args)...};
    Index lengths[bound_count];
    for (Index& length : lengths) length = -1;
    for (Index i = 0; i < port_count; ++i) check(i, arrays[i], lengths);
    if constexpr (batch == bound_count) {
      run(arrays, lengths, 0, Arguments{});
    } else {
      const Index samples = lengths[batch];
      for (Index first = 0; first < samples; first += bounds[batch].size) {
        lengths[batch] = detail::lesser(bounds[batch].size, samples - first);
        run(arrays, lengths, first, Arguments{});
      }
    }
  }

  /// After a compile error, any call will do.
  template <class... Args>
    requires(output_count == 0 && !(detail::Struct<Args> || ...))
  void operator()(Args&&... /*args*/) {}

private:
  static constexpr Index port_count = input_count + output_count;
  static constexpr Index bound_count = sizeof...(Bounds);
  using Arguments = std::make_integer_sequence<Index, Inner::input_count + output_count>;
  static constexpr Bound bounds[] = {Bounds...};
  /// The position of the batch dimension, or `bound_count`.
  static constexpr Index batch = [] {
    Index position = 0;
    (void)((Bounds.is_batch || ++position == bound_count) || ...);
    return position;
  }();
  static constexpr auto declared = [] {
    const Graph graph = Source::build();
    return detail::DeclaredPorts<port_count>(graph);
  }();

  static Index bound_of(Index dimension) {
    Index position = 0;
    while (position < bound_count && bounds[position].dimension != dimension) ++position;
    return position;
  }

  template <class Arg> static ArrayView as_array(Arg& argument) {
    if constexpr (std::is_same_v<std::remove_const_t<Arg>, ArrayView>) {
      return argument;
    } else if constexpr (std::is_same_v<std::remove_const_t<Arg>, Array>) {
      return argument.view();
    } else {
      static_assert(detail::is_dense_memory<std::remove_const_t<Arg>>(),
                    "an argument must be a tensor or a dense view");
      return {dtype_of<typename Arg::value_type>, Arg::shape,
              const_cast<typename Arg::value_type*>(argument.data())};
    }
  }

  static void check(Index number, ArrayView given, Index (&lengths)[bound_count]) {
    const detail::DeclaredPort& port = declared.ports[number];
    const auto require = [&](bool holds, const auto&... problem) {
      if (holds) return;
      detail::fail(ErrorKind::bad_input, number < input_count ? "input " : "output ",
                   number < input_count ? number : number - input_count, " is ",
                   detail::describe(given.dtype, given.shape), ", but ", problem...);
    };
    require(given.dtype == port.dtype && given.rank() == port.shape.size, "must be ",
            name_of(port.dtype), " of rank ", port.shape.size);
    for (Index axis = 0; axis < given.rank(); ++axis) {
      Index wanted = port.shape.values[axis];
      if (const Index bound = bound_of(wanted); bound < bound_count) {
        require(bounds[bound].is_batch || given.shape[axis] <= bounds[bound].size, "axis ", axis,
                " is bounded by ", bounds[bound].size);
        if (lengths[bound] < 0) lengths[bound] = given.shape[axis];
        wanted = lengths[bound];
      }
      require(given.shape[axis] == wanted, "axis ", axis, " must be ", wanted);
    }
  }

  /// The inner model's arguments: the inputs, the lengths, then the outputs.
  template <Index... Number>
  static auto make_padded(std::integer_sequence<Index, Number...> /*all*/) {
    return std::tuple<typename Inner::template Input<Number>...>();
  }

  template <Index... Number>
  void run(const ArrayView* arrays, const Index* lengths, Index first,
           std::integer_sequence<Index, Number...> /*all*/) {
    const ArrayView padded[] = {as_array(std::get<Number>(padded_))...};
    for (Index i = 0; i < input_count; ++i) transfer(i, arrays[i], padded[i], lengths, first);
    for (Index i = 0; i < bound_count; ++i) padded[input_count + i].set(0, lengths[i]);
    inner_(std::get<Number>(padded_)...);
    for (Index i = input_count; i < port_count; ++i)
      transfer(i, arrays[i], padded[bound_count + i], lengths, first);
  }

  /// Copies an input in, or an output out, for the batch that starts at sample `first`.
  static void transfer(Index number, ArrayView given, ArrayView padded, const Index* lengths,
                       Index first) {
    detail::SmallInts extents = declared.ports[number].shape;
    Index start = 0;
    for (Index axis = 0; axis < extents.size; ++axis) {
      const Index bound = bound_of(extents.values[axis]);
      if (bound < bound_count) extents.values[axis] = lengths[bound];
      start = start * given.shape[axis] + (bound < bound_count && bound == batch ? first : 0);
    }
    const detail::Box outside{static_cast<std::byte*>(given.data) + start * size_of(given.dtype),
                              given.shape.data()};
    const detail::Box inside{static_cast<std::byte*>(padded.data), padded.shape.data()};
    const bool is_input = number < input_count;
    detail::copy_box(is_input ? inside : outside, is_input ? outside : inside, extents.span(),
                     size_of(given.dtype));
  }

  Inner inner_;
  decltype(make_padded(Arguments{})) padded_;
};

} // namespace TENON_ISA
} // namespace tenon::inline TENON_ABI
