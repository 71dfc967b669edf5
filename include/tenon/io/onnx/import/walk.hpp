// The walk over a model's nodes, its subgraphs and the functions that it calls.
#pragma once

#include <tenon/io/onnx/import/catalog.hpp>
#include <tenon/io/onnx/import/fork.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class Walk final : public Importer {
public:
  Walk(const proto::Model& model, Index max_expanded_nodes)
      : model_(model), catalog_(model), max_expanded_nodes_(max_expanded_nodes) {}

  Vec<Value> import_body(const proto::Graph& body, Scope& scope) override {
    const Level nesting = nest(body.nodes);
    scope.declarations = &body;
    define_initializers(body, scope);
    Names outputs;
    for (const proto::ValueInfo& output : body.outputs) outputs.emplace_back(output.name);
    return import_nodes(body.nodes, std::move(outputs), scope);
  }

  bool may_fork() const override { return forks_ < max_forks && forked_nodes_ < max_forked_nodes; }

private:
  // Each fork within another doubles the work. Past these limits the likely answer is assumed.
  static constexpr int max_forks = 8;
  static constexpr Index max_forked_nodes = 100'000;

  /// Counts for as long as it lives.
  class Level {
  public:
    explicit Level(int& count) : count_(count) { ++count_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --count_; }

  private:
    int& count_;
  };

  /// Bounds the depth and the total size of what the model expands to.
  Level nest(const std::vector<proto::Node>& nodes) {
    if (depth_ > 0) expanded_nodes_ += 1 + std::ssize(nodes);
    require_within_limits(depth_, 0);
    return Level(depth_);
  }

  void require_within_limits(int depth, Index more_nodes) {
    if (depth > proto::max_nesting)
      refuse(ErrorKind::unsupported, "functions and subgraphs nest more than ", proto::max_nesting,
             " deep");
    if (more_nodes > max_expanded_nodes_ - expanded_nodes_)
      refuse(ErrorKind::unsupported, "functions and subgraphs expand to more than ",
             max_expanded_nodes_, " nodes");
  }

  /// The nodes that a call expands to, outside subgraphs. Counting them refuses a tree of calls
  /// before the time and memory to build it are spent.
  Index count_expansion(const proto::Function& function, int depth) {
    if (const auto [known, is_new] = expansions_.try_emplace(&function, 0); !is_new)
      return known->second;
    Index count = 1 + std::ssize(function.nodes);
    for (const proto::Node& node : function.nodes) {
      require_within_limits(depth, count);
      if (Catalog::entry(node) == nullptr)
        count = lesser(count + count_expansion(*catalog_.function(node), depth + 1), max_elements);
    }
    return expansions_[&function] = count;
  }

  template <class Tensor> Var initializer(const Tensor& tensor, const std::string& name) {
    return stored(&tensor, name, true, [&] { return to_array(tensor); });
  }

  /// A default stays a value to a byte, as an input of its type is.
  Value dense_initializer(const proto::Tensor& tensor) {
    const bool has_four_bits = proto::has_four_bits(tensor.data_type);
    if (!has_four_bits || root.is_overridable(tensor.name))
      return as_four_bit(initializer(tensor, tensor.name), has_four_bits);
    const Var packed = stored(&tensor, tensor.name, true, [&] { return to_stored_array(tensor); });
    return unpacked_tensor(packed, tensor.dims, proto::to_dtype(tensor.data_type));
  }

  void define_initializers(const proto::Graph& graph, Scope& scope) override {
    for (const proto::Tensor& tensor : graph.initializers)
      if (!lacks_dtype(tensor)) scope.define(tensor.name, dense_initializer(tensor));
    for (const proto::SparseTensor& tensor : graph.sparse_initializers)
      if (!lacks_dtype(tensor.values))
        scope.define(tensor.values.name, initializer(tensor, tensor.values.name));
  }

  Vec<Value> import_nodes(const std::vector<proto::Node>& nodes, Names outputs, Scope& scope) {
    using enum NodeList::Ending;
    const bool is_model = depth_ == 1;
    NodeList list(nodes, std::move(outputs),
                  is_model          ? any_rank
                  : scope.is_inline ? ask_caller
                                    : assume);
    for (std::size_t next = 0; next < list.nodes.size();) next = import_step(list, next, scope);
    Vec<Value> results;
    for (const std::string_view name : list.outputs) results.push_back(scope.result(name));
    return results;
  }

  std::size_t import_step(NodeList& list, std::size_t position, Scope& scope) {
    const proto::Node& node = *list.nodes[position];
    if (forks_ > 0) ++forked_nodes_;
    OpenQuestion question;
    try {
      with_context([&] { return join("node '", label_of(node), "' (", node.op_type, ")"); },
                   [&] { import_node(node, scope); });
      return position + 1;
    } catch (OpenQuestion& asked) {
      question = std::move(asked);
    }
    assumes_ranks = true;
    // A subgraph's results have one rank each, so the whole of it is imported once for each answer.
    if (list.ending == NodeList::Ending::assume && input_axis_of(question.id.symbol))
      throw OpenQuestion(question); // NOLINT(hicpp-exception-baseclass)
    if (const auto found = input_axis_of(question.id.symbol))
      question.condition =
          as_scalar(extent_of(scope.closure.reach(found->first), found->second) == 1);
    if (question.other_fault.empty() && may_fork()) {
      if (const std::optional<std::size_t> joined = fork(list, position, scope, question))
        return *joined;
      if (question.other_fault.empty() && list.ending == NodeList::Ending::ask_caller)
        throw std::move(question); // NOLINT(hicpp-exception-baseclass)
    }
    return assume_answer(list, position, scope, question);
  }

  /// An input of the model and an axis of it that has that size.
  std::optional<std::pair<Var, Index>> input_axis_of(Index symbol) {
    for (const NodeId id : root.inputs())
      for (Index axis = 0; axis < root[id].rank(); ++axis)
        if (must_equal(root[id].shape[axis], symbol)) return std::pair(Var(root, id), axis);
    return std::nullopt;
  }

  std::optional<std::size_t> fork(NodeList& list, std::size_t position, Scope& scope,
                                  OpenQuestion& question) {
    const Level level(forks_);
    try {
      return Fork(list, position, scope, question).follow([&](std::size_t at, Scope& side) {
        return import_step(list, at, side);
      });
    } catch (const OpenQuestion&) {
      if (list.ending == NodeList::Ending::assume) throw;
      // A later question is for the caller, who must then have this one first.
      return std::nullopt;
    }
  }

  std::size_t assume_answer(NodeList& list, std::size_t position, Scope& scope,
                            const OpenQuestion& question) {
    scope.answers.push_back({question.id, question.likely_answer});
    const std::size_t next = import_step(list, position, scope);
    const std::string complaint =
        question.other_fault.empty()
            ? "a rank was assumed here; other sizes need the input shapes given at load"
            : join("the model does not fit these inputs: ", question.other_fault);
    scope.require_not(question.likely_answer ? ~question.condition : question.condition,
                      join(question.id.origin, ": ", complaint), list.nodes[position]->outputs);
    return next;
  }

  void import_node(const proto::Node& node, Scope& scope) override {
    const std::string origin = join(scope.context.prefix, label_of(node));
    scope.graph().set_origin(origin);
    const Entry* entry = Catalog::entry(node);
    const Vec<Value> results =
        entry != nullptr ? apply(*entry, node, scope, origin) : call(node, scope, origin);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (static_cast<Index>(i) >= results.size())
        fail("there are ", node.outputs.size(), " outputs, but it gives ", results.size());
      scope.define(node.outputs[i], results[static_cast<Index>(i)]);
    }
  }

  static Vec<Value> apply(const Entry& entry, const proto::Node& node, Scope& scope,
                          const std::string& origin) {
    Site site(scope, node, opset_version(*scope.context.opsets, node.domain), origin);
    Vec<Value> results = entry.build(site).values;
    site.finish();
    // Apart from casting and dequantising, ONNX only moves 4-bit elements.
    if (site.value(0).has_four_bits && !entry.name.starts_with("Cast"))
      for (Value& result : results)
        result.has_four_bits =
            result.kind == Value::Kind::tensor && is_byte(result.tensor().dtype());
    // Sizes and conditions are often computed by way of floats, which shape rules do not follow.
    for (Value& result : results)
      for (Var& part : result.parts)
        if (!is_floating(part.dtype())) part = folded(part);
    return results;
  }

  Context context_of_call(const proto::Node& node, const proto::Function& function,
                          const Scope& caller, const std::string& origin) const {
    Context context{.opsets = function.opsets.empty() ? &model_.opsets : &function.opsets,
                    .arguments = attributes_of(node, caller.context),
                    .prefix = origin + '/',
                    .function = &function,
                    .caller = &caller.context};
    // An attribute that the function does not declare is no fault: nothing in it need read that.
    for (const proto::Attribute& fallback : function.attribute_defaults)
      context.arguments.emplace(fallback.name, &fallback);
    return context;
  }

  Vec<Value> call(const proto::Node& node, const Scope& caller, const std::string& origin) {
    const proto::Function& function = *catalog_.function(node);
    for (const Context* outer = &caller.context; outer != nullptr; outer = outer->caller)
      if (outer->function == &function) refuse("the function '", function.name, "' calls itself");
    if (node.inputs.size() > function.inputs.size())
      fail("there are ", node.inputs.size(), " inputs, but it takes ", function.inputs.size());
    require_within_limits(depth_, count_expansion(function, depth_));
    const Level nesting = nest(function.nodes);
    const Context context = context_of_call(node, function, caller, origin);
    Scope scope(*this, caller.closure, context);
    scope.answers = caller.answers;
    scope.is_inline = true;
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      scope.define(function.inputs[i],
                   i < node.inputs.size() ? caller.find(node.inputs[i]) : Value());
    return import_nodes(function.nodes, Names(function.outputs.begin(), function.outputs.end()),
                        scope);
  }

  const proto::Model& model_;
  Catalog catalog_;
  std::unordered_map<const proto::Function*, Index> expansions_;
  Index max_expanded_nodes_;
  Index expanded_nodes_ = 0;
  Index forked_nodes_ = 0;
  int depth_ = 0;
  int forks_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::importer
