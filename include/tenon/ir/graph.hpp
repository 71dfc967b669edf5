// `Graph`, with the members that add nodes to it.
#pragma once

#include <tenon/ir/graph_internals.hpp>
#include <tenon/ir/notation.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

constexpr bool is_valid_shape(IntSpan shape) {
  for (const Index extent : shape)
    if (extent < 0 && !is_symbolic(extent)) return false;
  return shape.size() <= max_rank && is_countable(shape);
}

/// Shape rules ask this of results that have yet to be found valid.
constexpr bool is_traceable(DType dtype, IntSpan shape) {
  return !is_floating(dtype) && is_static(shape) && is_valid_shape(shape) &&
         product(shape) <= max_traced_size;
}

} // namespace detail

constexpr Var Graph::add_named(const Op& op, std::string_view name, detail::Hash hash, DType dtype,
                               IntSpan shape) {
  const bool is_param = op == ops::param;
  if (name.empty()) detail::fail("every ", op.name, " needs a name");
  if (const NodeId id = find(name, hash); id != detail::no_node) {
    if (!is_param || !(*this)[id].is(ops::param))
      return report_mistake(Text("the name '", name, "' is declared twice"));
    return report_mistake(Text("the weight ", name, " is used as ",
                               detail::type_text(*this, {.dtype = dtype, .shape = shape}),
                               ", but it is ", detail::type_text(*this, (*this)[id]),
                               " at an earlier use"));
  }
  if (!detail::is_valid_shape(shape) || (is_param && !detail::is_static(shape)))
    detail::fail(op.name, " '", name, "' cannot have the shape ", detail::describe(shape));
  Ints& listed = is_param ? params_ : inputs_;
  listed.push_back(nodes_.append({.op = &op,
                                  .dtype = dtype,
                                  .shape = shape,
                                  .name = name,
                                  .payload = listed.size(),
                                  .hash = hash}));
  return {*this, listed.back()};
}

constexpr Var Graph::input(std::string_view name, DType dtype, IntSpan shape) {
  if (!std::is_constant_evaluated()) return leaf_at_run_time(ops::input, name, dtype, shape);
  return add_named(ops::input, name, detail::hash_text(name), dtype, shape);
}

constexpr Var Graph::param(std::string_view name, DType dtype, IntSpan shape) {
  if (!std::is_constant_evaluated()) return leaf_at_run_time(ops::param, name, dtype, shape);
  return add_param(name, detail::hash_text(name), dtype, shape);
}

constexpr Var Graph::add_param(std::string_view name, detail::Hash hash, DType dtype,
                               IntSpan shape) {
  if (const NodeId id = find(name, hash); id != detail::no_node) {
    const Node& earlier = (*this)[id];
    if (earlier.is(ops::param) && earlier.dtype == dtype && earlier.shape == shape)
      return {*this, id};
  }
  const Var value = add_named(ops::param, name, hash, dtype, shape);
  values_.push_back({});
  return value;
}

constexpr Var Graph::literal_from_words(DType dtype, IntSpan shape, IntSpan words) {
  if (std::is_constant_evaluated()) return checked_literal(dtype, shape, words);
  return literal_at_run_time(dtype, shape, words);
}

constexpr Var Graph::checked_literal(DType dtype, IntSpan shape, IntSpan words) {
  if (!detail::is_valid_shape(shape) || !detail::is_static(shape) ||
      detail::product(shape) != words.size())
    detail::fail("literal: ", words.size(), " values do not fill the shape ",
                 detail::describe(shape));
  const Ints encoded = detail::encode(ops::Literal{words});
  Node node{.op = &ops::literal, .dtype = dtype, .shape = shape, .attributes = {encoded}};
  node.hash = detail::mix(detail::mix(static_cast<detail::Hash>(dtype), shape), words);
  node.is_traced = detail::is_traceable(dtype, shape) && detail::is_static(words);
  if (node.is_traced) node.traced = words;
  return add_literal(node);
}

constexpr Var Graph::add_literal(const Node& literal) {
  const NodeId equal = nodes_.find(literal.hash, [&](const Node& other) {
    return other.is(ops::literal) && other.dtype == literal.dtype && other.shape == literal.shape &&
           other.attributes.words == literal.attributes.words;
  });
  return {*this, equal != detail::no_node ? equal : nodes_.append(literal)};
}

constexpr Var Graph::refuse(std::string_view user, std::string_view fault, Span<Var> operands,
                            std::string_view details, ErrorKind kind) {
  if (!records_faults_)
    detail::fail(kind, user, ": ", fault, ": ", detail::operands_text(operands), details);
  if (fault_.empty()) {
    fault_ = fault;
    refuser_ = user;
  }
  return {*this, 0};
}

constexpr Var Graph::report_mistake(std::string_view message, ErrorKind kind) {
  if (!keeps_mistakes_ && !records_faults_) detail::fail(kind, message);
  records_faults_ = true;
  if (fault_.empty()) {
    mistake_ = message;
    awaits_caller_ = true;
  }
  return refuse("graph", "is invalid", {}, {});
}

constexpr void Graph::blame(detail::Caller caller) {
  const char* file = caller.file;
  for (const char* next = file; *next != '\0'; ++next)
    if (*next == '/') file = next + 1;
  mistake_ = Text(file, ':', caller.line, ": ", mistake_);
  awaits_caller_ = false;
}

constexpr void Graph::run_shape_rule(const Op& op, Inference& inference) {
  const bool has_all_fields = inference.attributes.count() == op.attribute_count;
  if (!inference.require(op.kind != Op::Kind::leaf, "is not an operation") ||
      !inference.require(inference.count() >= op.min_operands &&
                             inference.count() <= op.max_operands,
                         "wrong number of operands") ||
      !inference.require(has_all_fields, "wrong number of attributes"))
    return;
  op.infer(inference);
  inference.require(!inference.results_.empty(), "has no result");
  for (const Inference::Result& result : inference.results_)
    if (inference.require(result.shape.size() <= max_rank, "more axes than TENON_MAX_RANK"))
      inference.require(detail::is_valid_shape(result.shape), "result is negative or too large");
}

/// Plans know a value by its hash, so this changes `hash` while a different node has it.
constexpr NodeId Graph::find_equal(const Op& op, IntSpan operands, Attributes attributes,
                                   detail::Hash& hash) const {
  for (NodeId other = nodes_.find(hash); other != detail::no_node; other = nodes_.find(hash)) {
    const Node& found = (*this)[other];
    if (found.is(op) && found.operands == operands && found.attributes.words == attributes.words)
      return other;
    hash = detail::mix(hash, hash);
  }
  return detail::no_node;
}

constexpr Var Graph::add_encoded(const Op& op, Span<Var> operands, Attributes attributes,
                                 Span<Graph> subgraphs) {
  if (std::is_constant_evaluated()) return add_by_shape_rule(op, operands, attributes, subgraphs);
  return add_at_run_time(op, operands, attributes, subgraphs);
}

constexpr Var Graph::add_by_shape_rule(const Op& op, Span<Var> operands, Attributes attributes,
                                       Span<Graph> subgraphs) {
  if (!fault_.empty()) return {*this, 0};
  Ints ids;
  detail::Hash hash = detail::mix(detail::hash_of(op), attributes.words);
  for (const Var& operand : operands) {
    require_own(operand, op.name);
    ids.push_back(operand.id());
    hash = detail::mix(hash, operand->hash);
  }
  // Subgraphs are not compared, so a node that has some is never shared.
  if (!subgraphs.empty()) hash = detail::mix(hash, static_cast<detail::Hash>(size()));
  if (const NodeId equal = find_equal(op, ids, attributes, hash); equal != detail::no_node)
    return {*this, equal};

  const Node node{.op = &op,
                  .operands = ids,
                  .attributes = attributes,
                  .name = origin_,
                  .subgraph_count = static_cast<int>(subgraphs.size()),
                  .payload = subgraphs_.size(),
                  .hash = hash};
  Inference inference(nodes_.nodes, ids, attributes, subgraphs);
  run_shape_rule(op, inference);
  if (!inference.fault_.empty()) {
    const Text details = detail::attributes_text(*this, op, attributes) +
                         detail::operand_count_text(op, operands.size());
    // A custom operator has no typed form to report this.
    if (!op.is_built_in && keeps_mistakes_)
      return report_mistake(
          Text(op.name, ": ", inference.fault_, ": ", detail::operands_text(operands), details));
    return refuse(op.name, inference.fault_, operands, details);
  }
  // The subgraphs may be this graph's own, so they are copied before the list can move.
  for (Graph& subgraph : Vec<Graph>(subgraphs))
    subgraphs_.push_back(static_cast<Graph&&>(subgraph));
  return add_results(node, inference);
}

constexpr Var Graph::add_results(Node node, const Inference& inference) {
  node.dtype = inference.results_[0].dtype;
  node.shape = inference.results_[0].shape;
  node.block = inference.block_;
  node.result_count = static_cast<int>(inference.results_.size());
  node.is_traced = inference.is_traced_ && detail::is_traceable(node.dtype, node.shape);
  if (node.is_traced) node.traced = inference.traced_;
  if (node.has_integers() && node.result_count == 1)
    return literal_from_words(node.dtype, node.shape, node.traced);

  const NodeId id = nodes_.append(node);
  for (Index i = 1; i < node.result_count; ++i)
    add_result(id, i, inference.results_[i].dtype, inference.results_[i].shape);
  return {*this, id};
}

constexpr void Graph::add_result(NodeId first, Index index, DType dtype, IntSpan shape) {
  const Ints words = detail::encode(ops::Result{index});
  nodes_.append({.op = &ops::result,
                 .dtype = dtype,
                 .shape = shape,
                 .operands = {&first, 1},
                 .attributes = {words},
                 .name = origin_,
                 .hash = detail::mix((*this)[first].hash, static_cast<detail::Hash>(index))});
}

constexpr NodeId Graph::add_like(const Node* model, IntSpan operands, bool has_its_hash) {
  if (!fault_.empty()) return 0;
  Node node = *model;
  if (!has_its_hash) {
    node.hash = detail::mix(detail::hash_of(*node.op), node.attributes.words);
    for (const NodeId operand : operands) node.hash = detail::mix(node.hash, (*this)[operand].hash);
  }
  const NodeId equal = find_equal(*node.op, operands, node.attributes, node.hash);
  if (equal != detail::no_node) return equal;
  node.operands = operands;
  node.name = origin_;
  node.payload = subgraphs_.size();
  const NodeId id = nodes_.append(node);
  for (Index i = 1; i < node.result_count; ++i) add_result(id, i, model[i].dtype, model[i].shape);
  return id;
}

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ir/graph.ipp>
#endif
