// One graph made ready to run: its stages, their plans, and the programs of its subgraphs.
#pragma once

#include <list>
#include <mutex>

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/loaded_plan.hpp>
#include <tenon/exec/stages.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/rewrite/bound.hpp>

namespace tenon::inline TENON_ISA::detail {

struct ProgramOptions {
  int max_cached_plans;

  KernelOptions kernels;
  RewriteOptions rewrites;
};

class Program {
public:
  Program(Graph graph, const ProgramOptions& options)
      : graph_(std::move(graph)), options_(options), stages_(cut_into_stages(graph_)),
        caches_(stages_.size()), stored_(Vec<Array>::filled(graph_.size(), {})) {
    for (const Stage& stage : stages_) {
      for (const NodeId id : stage.inputs) store(id);
      for (const NodeId id : stage.dynamic_nodes) {
        for (const NodeId operand : graph_[id].operands) store(operand);
        for (const Graph& body : graph_.subgraphs(graph_[id]))
          bodies_[id].push_back(std::make_unique<Program>(body, options));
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
        Vec<Array> results = plan_for(number, given, context)->run(given, context);
        for (Index i = 0; i < results.size(); ++i)
          values.computed[stage.outputs[i]] = std::move(results[i]);
      }
      for (const NodeId id : stage.dynamic_nodes) run_dynamic(id, values, context);
      for (const NodeId id : stage.expiring) values.computed.erase(id);
    }
    Vec<Array> outputs;
    for (const Graph::Output& output : graph_.outputs()) outputs.push_back(values[output.id]);
    return outputs;
  }

private:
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
      for (const NodeId id : ids) arrays.push_back((*this)[id]);
      return arrays;
    }
  };

  struct CachedPlan {
    Ints signature;
    std::shared_ptr<const LoadedPlan> plan;
  };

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

  void run_dynamic(NodeId id, Values& values, const RunContext& context) const {
    const Node& node = graph_[id];
    const Vec<Array> operands = values.get(node.operands);
    BodyCall call(*this, id, context);
    Vec<Array> results;
    context.timed([&] { return ProfileEvent{join(node.name), join(node.op->name), "dynamic"}; },
                  [&] {
                    results = with_context([&] { return describe(node); },
                                           [&] {
                                             return evaluate_dynamic(graph_, node, operands,
                                                                     context.limits, call);
                                           });
                  });
    for (Index i = 0; i < node.result_count; ++i) values.computed[id + i] = std::move(results[i]);
  }

  static Ints signature_of(const Stage& stage, Span<Array> inputs) {
    Ints signature;
    for (Index i = 0; i < inputs.size(); ++i) {
      signature.append(inputs[i].shape());
      if (stage.is_signature[i]) signature.append(words_of(inputs[i]));
    }
    return signature;
  }

  std::shared_ptr<const LoadedPlan> plan_for(std::size_t number, Span<Array> inputs,
                                             const RunContext& context) {
    const Stage& stage = stages_[number];
    Ints signature = signature_of(stage, inputs);
    const std::lock_guard lock(mutex_);
    std::list<CachedPlan>& cache = caches_[number];
    for (auto entry = cache.begin(); entry != cache.end(); ++entry) {
      if (entry->signature != signature) continue;
      cache.splice(cache.begin(), cache, entry);
      return entry->plan;
    }
    Graph special =
        simplify_bound(specialize(stage.region, inputs, stage.is_signature), options_.rewrites);
    cache.push_front(
        {std::move(signature),
         std::make_shared<LoadedPlan>(std::move(special), options_.kernels, constants_, context)});
    if (std::ssize(cache) > options_.max_cached_plans) cache.pop_back();
    return cache.front().plan;
  }

  Graph graph_;
  ProgramOptions options_;
  std::vector<Stage> stages_;
  std::vector<std::list<CachedPlan>> caches_; ///< for each stage, most recently used first
  Vec<Array> stored_; ///< the weights and literals that are needed as arrays
  std::map<NodeId, std::vector<std::unique_ptr<Program>>> bodies_;
  ConstantCache constants_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ISA::detail
