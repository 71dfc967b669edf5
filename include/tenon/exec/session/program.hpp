// One graph made ready to run: its stages, their plans, and the programs of its subgraphs.
#pragma once

#include <mutex>

#include <tenon/core/system/float_control.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/fast_path.hpp>
#include <tenon/exec/session/interpreter/choice.hpp>
#include <tenon/exec/session/interpreter/frame.hpp>
#include <tenon/exec/session/signature_cache.hpp>
#include <tenon/exec/session/stages.hpp>
#include <tenon/exec/session/static_control.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/ops/reference/loop_run.hpp>
#include <tenon/plan/pin.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/rules/appending_loops.hpp>
#include <tenon/rewrite/rules/sparse_arguments.hpp>

namespace tenon::inline TENON_ABI::detail {

struct ProgramOptions {
  int max_cached_plans;

  KernelOptions kernels;
  RewriteOptions rewrites;
  PlanCompiler* compiler = nullptr;
  bool is_compiling_optional = true;
  /// Whether the session is in its first run, which plans and packs and so is part of loading.
  std::shared_ptr<std::atomic<bool>> is_loading = std::make_shared<std::atomic<bool>>(true);
};

class Program {
public:
  Program(Graph graph, const ProgramOptions& options, bool is_subgraph = false,
          bool ends_in_jump = false)
      : graph_(with_fast_control(std::move(graph))), options_(options), is_subgraph_(is_subgraph),
        stages_(cut_into_stages(graph_, is_subgraph, ends_in_jump)), caches_(stages_.size()),
        stored_(Vec<Array>::filled(graph_.size(), {})) {
    Jumps jumps(graph_, Jumps::Count::all, ends_in_jump);
    for (const Stage& stage : stages_) {
      for (const NodeId id : stage.inputs) store(id);
      for (const NodeId id : stage.dynamic_nodes) {
        for (const NodeId operand : graph_[id].operands) store(operand);
        for (const Graph& body : graph_.subgraphs(graph_[id]))
          bodies_[id].push_back(std::make_unique<Program>(with_choices_of(graph_, body), options,
                                                          true, jumps.follows_subgraphs(id)));
      }
    }
    for (const Graph::Output& output : graph_.outputs()) store(output.id);
  }

  /// An output may share its elements with an input, a weight or another output.
  Vec<Array> run(Span<Array> inputs, const RunContext& context) {
    Values values{*this, inputs, {}};
    for (std::size_t number = 0; number < stages_.size(); ++number) {
      const Stage& stage = stages_[number];
      if (!stage.outputs.empty()) {
        const Vec<Array> given = values.get(stage.inputs);
        Vec<Array> results = run_region(number, given, context);
        for (Index i = 0; i < results.size(); ++i)
          values.computed[stage.outputs[i]] = std::move(results[i]);
      }
      for (const NodeId id : stage.dynamic_nodes) run_dynamic(id, values, context);
      for (const NodeId id : stage.expiring) values.computed.erase(id);
    }
    Vec<Array> outputs;
    for (const Graph::Output& output : graph_.outputs()) outputs.push_back(values[output.id]);
    if (!is_subgraph_) options_.is_loading->store(false, std::memory_order_relaxed);
    return outputs;
  }

  /// Whether a run is one plan, chosen by the inputs' shapes, that writes every output.
  bool is_one_plan() const {
    const Stage& stage = stages_[0];
    return stages_.size() == 1 && stage.dynamic_nodes.empty() && !stage.outputs.empty() &&
           stage.outputs.size() == graph_.outputs().size() && !stage.is_signature.contains(true);
  }

  FastPath fast_path_for(Span<Array> inputs, const RunContext& context) {
    Ints used;
    for (const NodeId id : stages_[0].inputs) used.push_back(graph_[id].payload);
    auto plan = plan_for(0, Values{*this, inputs, {}}.get(stages_[0].inputs), context);
    options_.is_loading->store(false, std::memory_order_relaxed);
    return {std::move(plan), inputs, used};
  }

private:
  /// The programs of its subgraphs see to the loops and branches in those.
  static Graph with_fast_control(Graph graph) {
    if (!has_subgraphs(graph)) return graph;
    graph = rewrite_outer_control_flow(graph, list_rules(rules::sparse_arguments<>));
    return rewrite_outer_control_flow(graph, list_rules(rules::appending_loops<>));
  }

  struct Values {
    const Program& program;
    Span<Array> inputs;
    std::map<NodeId, Array> computed;

    const Array& operator[](NodeId id) const {
      if (program.graph_[id].is(ops::input)) return inputs[program.graph_[id].payload];
      return program.stored_[id].has_value() ? program.stored_[id] : computed.at(id);
    }
    Vec<Array> get(IntSpan ids) const {
      Vec<Array> arrays;
      for (const NodeId id : ids) {
        check_rank(program.graph_[id], (*this)[id]);
        arrays.push_back((*this)[id]);
      }
      return arrays;
    }
  };

  using PlanCache = SignatureCache<std::shared_ptr<const ExecutablePlan>>;

  class BodyCall final : public DynamicCall {
  public:
    BodyCall(const Program& program, NodeId id, const RunContext& context)
        : program_(program), id_(id), context_(context) {}

    Vec<Array> run_subgraph(int index, Span<Array> inputs) const override {
      Program& body = *program_.bodies_.at(id_)[static_cast<std::size_t>(index)];
      check_inputs(body.graph_, inputs);
      return body.run(inputs, context_);
    }

  private:
    const Program& program_;
    NodeId id_;
    const RunContext& context_;
  };

  void store(NodeId id) {
    if (graph_[id].is(ops::param)) stored_[id] = bound_value(graph_, graph_[id]);
    if (graph_[id].is(ops::literal)) stored_[id] = literal_value(graph_[id]);
  }

  /// `Backend::jit` asks for generated code wherever there is any, and so never interprets.
  bool demands_code() const {
    return options_.compiler != nullptr && !options_.is_compiling_optional;
  }

  /// The script that `make()` first gave for that key, which may be null.
  template <class Key, class Make>
  const interpreter::Script*
  script_for(std::map<Key, std::unique_ptr<interpreter::Script>>& scripts, Key key,
             const Make& make) {
    const std::lock_guard lock(mutex_);
    if (const auto known = scripts.find(key); known != scripts.end()) return known->second.get();
    return (scripts[key] = make()).get();
  }

  std::unique_ptr<interpreter::Script> make_script(const Graph& graph, Span<Array> constants,
                                                   Index carried) const {
    if (!interpreter::can_interpret(graph)) return nullptr;
    return std::make_unique<interpreter::Script>(
        graph, constants, carried,
        interpreter::Script::Options{options_.kernels, options_.max_cached_plans});
  }

  Vec<Array> run_region(std::size_t number, Span<Array> inputs, const RunContext& context) {
    const Stage& stage = stages_[number];
    if (stage.follows_data && !demands_code() && interpreter::is_too_light_to_plan(stage, inputs)) {
      const interpreter::Script* const script = script_for(region_scripts_, number, [&] {
        return interpreter::has_layers(stage.region) ? nullptr : make_script(stage.region, {}, -1);
      });
      if (script != nullptr) return interpreter::Frame(*script, context).run(inputs);
    }
    return plan_for(number, inputs, context)->run(inputs, context);
  }

  void run_dynamic(NodeId id, Values& values, const RunContext& context) {
    context.cancellation.check();
    const Node& node = graph_[id];
    const Vec<Array> operands = values.get(node.operands);
    const char* kernel = "jit";
    Vec<Array> results;
    const auto evaluate = [&] {
      if (node.is(ops::loop)) results = run_loop(id, operands, context);
      else if (demands_code()) results = run_compiled(id, operands, context);
      if (!results.empty()) return;
      kernel = "dynamic";
      BodyCall call(*this, id, context);
      results = evaluate_dynamic(graph_, node, operands, context.limits, call);
    };
    context.timed(
        [&] {
          return ProfileEvent{join(node.name), join(node.op->name),
                              node.subgraph_count == 0 ? kernel : "dynamic"};
        },
        [&] { with_context([&] { return describe(node); }, evaluate); });
    for (Index i = 0; i < node.result_count; ++i) values.computed[id + i] = std::move(results[i]);
  }

  /// The results of a dynamic node, or none if there is no generated code for it. Neither kind
  /// repays compiling, and a branch would have both its sides planned.
  Vec<Array> run_compiled(NodeId id, Span<Array> operands, const RunContext& context) {
    const Node& node = graph_[id];
    if (node.is(ops::non_zero))
      if (const Array found = options_.compiler->find_non_zero(operands[0]); found.has_value())
        return {found};
    if (node.is(ops::if_else))
      if (const auto plan = control_plan_for(id, operands, false, context))
        return plan->run(operands, context);
    return {};
  }

  const interpreter::Script* loop_script(NodeId id) {
    if (demands_code()) return nullptr;
    return script_for(loop_scripts_, id, [&] {
      const Node& node = graph_[id];
      Vec<Array> constants;
      for (Index i = 1; i < node.operands.size(); ++i)
        constants.push_back(i < first_invariant_operand(node) ? Array()
                                                              : stored_[node.operands[i]]);
      return make_script(graph_.subgraphs(node)[0], constants,
                         node.attributes.as<ops::Loop>().carried);
    });
  }

  /// A plan of the whole loop needs shapes that stay. Without those it is interpreted, or failing
  /// that, the program of its body is run for each trip.
  Vec<Array> run_loop(NodeId id, Span<Array> operands, const RunContext& context) {
    const Node& node = graph_[id];
    const Graph& body = graph_.subgraphs(node)[0];
    const Index carried = node.attributes.as<ops::Loop>().carried;
    LoopRun loop(body, carried, operands, context.limits);
    const BodyCall call(*this, id, context);
    const auto suits_a_plan = [&] {
      return !interpreter::plan_would_copy_state(body, loop.state().first(carried));
    };
    bool is_untried = suits_a_plan() || loop_script(id) == nullptr;
    for (bool is_steady = true; loop.goes_on();) {
      if (is_steady && is_untried && run_batch(id, loop, context)) continue;
      is_untried = is_untried && !is_steady;
      if (const interpreter::Script* const script = loop_script(id)) {
        // Shapes that settle mostly do so in the first trip, as a broadcast one does.
        const bool may_settle = loop.trips_done() == 0 && suits_a_plan();
        const Ints before = signature_of(loop.state());
        check_inputs(body, loop.next_inputs());
        interpreter::Frame(*script, context).run_trips(loop, may_settle ? 1 : to_end);
        is_untried = may_settle && signature_of(loop.state()) != before;
        continue;
      }
      is_steady = loop.run_trip(call);
      is_untried = is_untried || !is_steady;
    }
    return loop.results();
  }

  /// Runs some of the trips, if there is a plan for that.
  bool run_batch(NodeId id, LoopRun& loop, const RunContext& context) {
    Vec<Array> operands{Array::of<Index>({}, {loop.allowed_trips()}), Array::of<bool>({}, {true})};
    operands.append(loop.state());
    operands.push_back(Array::of<Index>({}, {loop.trips_done()}));
    const auto plan = control_plan_for(id, operands, loop.trips_done() > 0, context);
    if (plan == nullptr) return false;
    const Node& node = graph_[id];
    const Index carried = node.attributes.as<ops::Loop>().carried;
    if (carried < node.result_count)
      operands[0].set(0, lesser(operands[0].get<Index>(0), plan->outputs()[carried].shape[0]));
    const Vec<Array> results = plan->run(operands, context);
    loop.note_trips(results.back().get<Index>(0) + 1, results[node.result_count], results);
    return true;
  }

  /// Whether the contents of an input decide a shape.
  bool is_decisive(Index input) const {
    for (const Stage& stage : stages_)
      for (Index i = 0; i < stage.inputs.size(); ++i)
        if (stage.inputs[i] == graph_.inputs()[input] && stage.is_signature[i]) return true;
    return false;
  }

  static Ints signature_of(Span<Array> inputs, Span<bool> is_signature = {}) {
    Ints signature;
    for (Index i = 0; i < inputs.size(); ++i) {
      signature.append(inputs[i].shape());
      if (i < is_signature.size() && is_signature[i]) signature.append(words_of(inputs[i]));
    }
    return signature;
  }

  /// Where compiling is optional, a caller waits for it only at load, and once for each `cache`.
  CompileOptions compile_options(IntSpan inputs, Span<bool> is_signature,
                                 const PlanCache& cache) const {
    bool sizes_vary = is_signature.contains(true);
    for (const NodeId id : inputs) sizes_vary = sizes_vary || !graph_[id].is_static();
    return {options_.is_compiling_optional, sizes_vary,
            demands_code() || (cache.empty() && options_.is_loading->load())};
  }

  /// The caller holds the lock.
  template <class Make>
  std::shared_ptr<const ExecutablePlan> cached_plan(PlanCache& cache, Ints signature,
                                                    const Make& make) {
    return cached(cache, std::move(signature), options_.max_cached_plans, [&] {
      const auto scope = keeping_subnormals();
      return make();
    });
  }

  std::shared_ptr<const ExecutablePlan> plan_for(std::size_t number, Span<Array> inputs,
                                                 const RunContext& context) {
    const Stage& stage = stages_[number];
    const std::lock_guard lock(mutex_);
    return cached_plan(caches_[number], signature_of(inputs, stage.is_signature), [&] {
      auto plan = std::make_shared<ExecutablePlan>(prepare_region(stage, inputs, options_.rewrites),
                                                   options_.kernels, constants_, context);
      // A plan for sizes that follow the data may never run again.
      if (options_.compiler != nullptr && (demands_code() || !stage.follows_data))
        plan->compile(*options_.compiler,
                      compile_options(stage.inputs, stage.is_signature, caches_[number]));
      return plan;
    });
  }

  /// Null unless the loop or branch is one plan for these operands.
  std::shared_ptr<const ExecutablePlan>
  control_plan_for(NodeId id, Span<Array> operands, bool have_changed, const RunContext& context) {
    const Node& node = graph_[id];
    Vec<bool> is_signature = Vec<bool>::filled(operands.size(), false);
    for (Index i = first_invariant_operand(node); i < node.operands.size(); ++i)
      for (const auto& body : bodies_.at(id))
        is_signature[i] =
            is_signature[i] || (operands[i].size() <= max_traced_size && body->is_decisive(i - 1));
    const std::lock_guard lock(mutex_);
    return cached_plan(control_caches_[id], signature_of(operands, is_signature), [&] {
      std::shared_ptr<ExecutablePlan> plan = load_control(node, operands, is_signature, context);
      CompileOptions options = compile_options(node.operands, is_signature, control_caches_[id]);
      options.sizes_vary = options.sizes_vary || have_changed;
      if (plan && options_.compiler != nullptr) plan->compile(*options_.compiler, options);
      return plan;
    });
  }

  std::shared_ptr<ExecutablePlan> load_control(const Node& node, Span<Array> operands,
                                               Span<bool> is_signature, const RunContext& context) {
    std::shared_ptr<ExecutablePlan> plan;
    // It is refused if a carried shape changes, or for a fault in a subgraph, which may never run.
    is_accepted([&] {
      if (std::optional<Graph> isolated =
              isolate_control(graph_, node, operands, is_signature, options_.rewrites))
        plan = std::make_shared<ExecutablePlan>(std::move(*isolated), options_.kernels, constants_,
                                                context);
    });
    return plan;
  }

  Graph graph_;
  ProgramOptions options_;
  bool is_subgraph_;
  std::vector<Stage> stages_;
  std::vector<PlanCache> caches_; ///< for each stage
  std::map<NodeId, PlanCache> control_caches_;
  Vec<Array> stored_; ///< the weights and literals that are needed as arrays
  std::map<NodeId, std::vector<std::unique_ptr<Program>>> bodies_;
  std::map<std::size_t, std::unique_ptr<interpreter::Script>> region_scripts_; ///< by stage
  std::map<NodeId, std::unique_ptr<interpreter::Script>> loop_scripts_;
  ConstantCache constants_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail
