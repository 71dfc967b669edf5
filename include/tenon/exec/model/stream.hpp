// A streamed model that takes any number of steps at a time.
#pragma once

#include <tenon/exec/block_adapter.hpp>
#include <tenon/exec/model/model.hpp>

namespace tenon::inline TENON_ABI {
inline namespace TENON_ISA {

/// Runs a graph that `streamed` or `tenon stream` made, on as many steps as each call brings, as an
/// audio host needs. A call allocates nothing and takes no lock, and one of up to a block runs the
/// model at most once. A copy is another stream, which shares the packed weights.
///
///     Stream<streamed<"x", 2, 64>(net)> effect(weights);
///     effect.process(count, in, out);
template <Recipe auto Net, ModelOptions Options = {}> class Stream : public Model<Net, Options> {
  using Base = Model<Net, Options>;

public:
  /// The arguments are those of a `Model`.
  explicit Stream(const Weights& weights = {}, detail::TaskRunner* threads = nullptr)
      : Base(weights, threads), adapter_(read_layout(), block_types()) {
    const detail::PortTable table = Base::state_table();
    for (Index i = 0; i < table.ports.size(); ++i) {
      if (table.name(i) == detail::idle_steps_name) idle_ = i;
      else if (table.ports[i].new_steps == 0 && !table.name(i).ends_with(".cell") &&
               layout().period != layout().block)
        detail::fail("state '", table.name(i),
                     "' cannot stop within a block; stream the model again");
    }
  }

  Stream(const Stream&) = default;
  Stream(Stream&&) noexcept = default;
  Stream& operator=(const Stream& other) { return *this = Stream(other); }
  Stream& operator=(Stream&&) noexcept = default;
  ~Stream() = default;

  const StreamLayout& layout() const { return adapter_.layout(); }

  /// How many of an output's steps come before the signal's first. With strides this is more than
  /// the layout's delay, as steps wait until they fill a stride.
  Index delay(Index output = 0) const { return adapter_.delay(output); }

  /// How many steps of that input, or that output, the next call takes or gives for `count`.
  Index input_steps(Index count, Index input) const { return adapter_.steps(input, count); }
  Index output_steps(Index count, Index output = 0) const {
    return adapter_.steps(Base::input_count + output, count);
  }

  /// Takes pointers to the inputs, then to the outputs. Each is dense and has a block's shape, but
  /// for its number of steps. An output may be an input of the same shape.
  template <class... Elements>
    requires(sizeof...(Elements) == Base::input_count + Base::output_count)
  void process(Index count, Elements*... signals) {
    static_assert(are_ports<Elements...>(std::make_integer_sequence<Index, sizeof...(Elements)>{}),
                  "a pointer has the wrong element type, or an output's is const");
    const void* const addresses[] = {signals...};
    adapter_.process(count, addresses, [&](const void* const* blocks, Index real) {
      if constexpr (Base::state_count == 0) Base::run_steps(blocks);
      else run_part(blocks, real);
    });
  }

  /// These are as for a `Model`, and include the steps that are waiting.
  void reset_state() {
    Base::reset_state();
    adapter_.reset();
  }
  Weights state() const {
    Weights values = Base::state();
    adapter_.save(values);
    return values;
  }
  void set_state(Weights values) {
    detail::BlockAdapter restored = adapter_;
    restored.restore(values);
    Base::set_state(values);
    adapter_ = static_cast<detail::BlockAdapter&&>(restored);
  }

  /// For `model_main`.
  static Vec<detail::BlockType> block_types() {
    const detail::PortTable table = Base::port_table(0, Base::port_count);
    Vec<detail::BlockType> types;
    for (Index i = 0; i < Base::port_count; ++i)
      types.push_back({table.ports[i].dtype, table.shape(i)});
    return types;
  }

private:
  static_assert(!Base::Executor::plan().is_valid || Base::Executor::plan().stream_letters != 0,
                "a Stream needs a graph that `streamed` made");

  template <class... Elements, Index... Number>
  static constexpr bool are_ports(std::integer_sequence<Index, Number...> /*all*/) {
    return ((dtype_of<std::remove_const_t<Elements>> == Base::template Port<Number>::port.dtype &&
             (Number < Base::input_count || !std::is_const_v<Elements>)) &&
            ...);
  }

  static StreamLayout read_layout() {
    const detail::PortTable table = Base::port_table(0, Base::port_count);
    Vec<IntSpan> shapes;
    for (Index i = 0; i < Base::port_count; ++i) shapes.push_back(table.shape(i));
    constexpr Index letters = Base::Executor::plan().stream_letters;
    return detail::read_stream_note({table.weight_notes.data() - letters, std::size_t{letters}},
                                    shapes.span().first(Base::input_count),
                                    shapes.span().from(Base::input_count));
  }

  void run_part(const void* const* blocks, Index real) {
    if (idle_ >= 0) *static_cast<Index*>(this->state_.input(idle_)) = layout().block - real;
    Base::run_with_state(blocks);
    this->state_.advance(real / layout().period, layout().block / layout().period);
  }

  detail::BlockAdapter adapter_;
  Index idle_ = -1; ///< which part of the state is `idle_steps_name`, if any
};

} // namespace TENON_ISA
} // namespace tenon::inline TENON_ABI
