// One step of a decoder, for inputs of certain sizes and caches of any length.
#pragma once

#include <tenon/core/system/float_control.hpp>
#include <tenon/exec/cache/in_place_layers.hpp>
#include <tenon/exec/session/program.hpp>

namespace tenon::inline TENON_ABI::detail {

class DecodingPlan {
public:
  /// Raises an `Error` that says why, if the graph cannot run in this way. Its outputs after the
  /// first `outputs` are the conditions of `TakenBranches`.
  DecodingPlan(const Graph& graph, Index outputs, Span<GrowingShape> inputs, Span<CacheSite> caches,
               const ProgramOptions& options, ConstantCache& constants, const RunContext& context) {
    const auto scope = keeping_subnormals();
    const Growth growth(graph, inputs, caches);
    DecoderSplit split(graph, outputs, inputs, caches, growth);
    InPlaceLayers layers(split, caches.size(), options.rewrites);
    new_rows_ = growth.new_rows();
    widths_ = layers.widths;

    for (const NodeId id : split.lengths.inputs().first(split.lengths.inputs().size() - 1))
      given_.push_back(graph[graph.find(split.lengths[id].name)].payload);
    for (const Var value : split.guards) guards_.push_back(ask(value));
    for (const Var value : layers.masks) masks_.push_back(ask(value));
    for (const Var value : layers.sources) sources_.push_back(ask(value));
    for (const Var value : split.results)
      results_.push_back(!value.has_value()                 ? is_cache
                         : &value.graph() == &split.lengths ? ask(value)
                                                            : is_planned);
    lengths_ = fold_constants(without_dead_code(split.lengths), options.rewrites);

    plan_ = std::make_unique<ExecutablePlan>(std::move(layers.graph), options.kernels, constants,
                                             context);
    if (options.compiler != nullptr)
      plan_->compile(*options.compiler, {options.is_compiling_optional});
  }

  Index new_rows() const { return new_rows_; }
  IntSpan widths() const { return widths_; }

  /// What `run` needs; nothing if a guard does not hold. A fault is for the whole graph to report.
  std::optional<Vec<Array>> prepare(Span<Array> inputs, Index length,
                                    const RunContext& context) const {
    Vec<Array> values;
    for (const Index number : given_) values.push_back(inputs[number]);
    values.push_back(Array::of<Index>({1}, {length}));
    const auto compute = [&] {
      const Vec<Array> computed = evaluate(lengths_, values, context.limits);
      values.append(computed);
    };
    const auto describe = [] { return ProfileEvent{"", "positions and masks", "reference"}; };
    if (!is_accepted([&] { context.timed(describe, compute); })) return {};
    for (const Index number : guards_)
      for (const bool holds : values[number].values<bool>())
        if (!holds) return {};
    return values;
  }

  /// The caches have room for the new rows. Their next values are left without a value.
  Vec<Array> run(Span<Array> prepared, Span<CacheRows> caches, Index length,
                 const RunContext& context) const {
    Vec<const void*> masks;
    for (const Index number : masks_) masks.push_back(prepared[number].data());
    const CacheOperands held{length, caches, masks, &context.workspace.cache_scratch};
    Vec<Array> inputs{Array::borrow(DType::u8, {sizeof held}, &held)};
    for (const Index number : sources_) inputs.push_back(prepared[number]);
    const Vec<Array> planned = plan_->run(inputs, context);

    Vec<Array> results;
    const Array* next = planned.data();
    for (const Index number : results_)
      results.push_back(number == is_cache     ? Array()
                        : number == is_planned ? *next++
                                               : prepared[number].clone());
    return results;
  }

private:
  static constexpr Index is_cache = -1;
  static constexpr Index is_planned = -2;

  /// Where a value of the graph of lengths is among those prepared: its inputs, then its outputs.
  static Index ask(Var value) {
    Graph& lengths = value.graph();
    if (value->is(ops::input)) return value->payload;
    Index number = 0;
    while (number < lengths.outputs().size() && lengths.outputs()[number].id != value.id())
      ++number;
    if (number == lengths.outputs().size()) lengths.output("", value);
    return lengths.inputs().size() + number;
  }

  Graph lengths_;
  std::unique_ptr<ExecutablePlan> plan_;
  Index new_rows_ = 0;
  Ints widths_;
  Ints given_; ///< the decoder's inputs that `lengths_` takes
  // Places among the values that are prepared.
  Ints guards_;
  Ints masks_;
  Ints sources_;
  Ints results_;
};

} // namespace tenon::inline TENON_ABI::detail
