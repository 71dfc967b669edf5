// A graph's nodes as the statements of a declared model.
#pragma once

#include <string>

#include <tenon/eval/evaluate.hpp>
#include <tenon/io/affine.hpp>
#include <tenon/io/emit/calls.hpp>
#include <tenon/io/emit/sparse.hpp>
#include <tenon/ir/state.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

/// A value that is used once is written where it is used, so that a statement holds about one
/// layer: a product or the like, with the elementwise operators after it.
class BodyWriter {
public:
  explicit BodyWriter(const Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), terms_(Vec<Term>::filled(graph.size(), {})) {
    const Ints next = next_outputs(graph);
    for (const NodeId id : graph.inputs())
      declare_leaf(id, next[graph[id].payload] < 0 ? "input" : "state");
    const Vec<bool> is_written = nodes_to_write(graph, uses_);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (is_written[id] && graph[id].op->kind != Op::Kind::leaf) write_node(id);
    for (const Graph::Output& output : graph.outputs()) {
      const std::string value = argument(output.id);
      const NodeId state = is_next_state(graph, output) ? updated_by(graph, output) : no_node;
      if (state != no_node && uses_[state] != 0)
        statements += join("  update(", terms_[state].text, ", ", value, ");\n");
      else statements += join("  output(g, ", string_literal(output.name), ", ", value, ");\n");
    }
  }

  std::string statements;

private:
  enum class Binding : std::uint8_t { sum, product, primary };

  struct Term {
    std::string text;
    Binding binding = Binding::primary;
    bool has_layer = false;
    std::string_view origin = {};
  };

  static constexpr std::size_t longest_term = 120;
  static constexpr std::size_t longest_argument = 60;
  static constexpr std::size_t line_width = 100;

  /// As the right operand of an operator with that binding.
  static std::string grouped(const Term& term, Binding around) {
    return term.binding > around ? term.text : join('(', term.text, ')');
  }

  std::string new_name(std::string_view hint) { return identifier(hint, names_++); }

  void declare(std::string_view type, const std::string& name, const std::string& value) {
    const std::string head = join("  const ", type, ' ', name, " =");
    statements +=
        join(head, head.size() + value.size() + 2 > line_width ? "\n      " : " ", value, ";\n");
  }

  void declare_leaf(NodeId id, std::string_view function) {
    const Node& node = graph_[id];
    const std::string value =
        join(function, signature(node), "(g, ", string_literal(node.name), ')');
    if (uses_[id] == 0) statements += join("  ", value, ";\n");
    else declare("auto", terms_[id].text = new_name(node.name), value);
  }

  void give_name(NodeId id) {
    const Term& term = terms_[id];
    std::string name = new_name(term.origin.empty() ? graph_[id].op->name : term.origin);
    declare("Value" + signature(graph_[id]), name, term.text);
    terms_[id] = {std::move(name)};
  }

  void name_results(NodeId first, const std::string& call) {
    const std::string names =
        listed(iota(first, first + graph_[first].result_count),
               [&](NodeId id) { return terms_[id].text = new_name(graph_[first].op->name); });
    declare("auto", join('[', names, ']'), call);
  }

  /// Weights and constants are declared when they are first needed.
  const Term& term_of(NodeId id) {
    const Node& node = graph_[id];
    if (!terms_[id].text.empty()) return terms_[id];
    if (node.is(ops::param)) {
      declare_leaf(id, "param");
      return terms_[id];
    }
    const Array value = literal_value(node);
    const auto spell = [&](Index i) { return element(value.view(), i); };
    terms_[id].text =
        join("constant", signature(node), "(g, {", listed(iota(0, value.size()), spell), "})");
    if (value.size() > 8) give_name(id);
    return terms_[id];
  }

  /// For an operator that is not elementwise.
  std::string argument(NodeId id) {
    if (term_of(id).has_layer || terms_[id].text.size() > longest_argument) give_name(id);
    return terms_[id].text;
  }

  std::string arguments(IntSpan ids) {
    return listed(ids, [&](NodeId id) { return argument(id); });
  }

  void write_node(NodeId id) {
    const Node& node = graph_[id];
    if (const std::string weight = sparse_param_call(graph_, node); !weight.empty())
      return declare("auto", terms_[id].text = new_name(node.name), weight);
    const Spelling call = typed_call(graph_, node);
    if (node.result_count > 1) return name_results(id, call_term(node, call).text);
    if (const auto affine = match_affine(graph_, uses_, node)) terms_[id] = affine_term(*affine);
    else if (node.op->function != Function::none)
      terms_[id] = elementwise_term(node, call.functions[0]);
    else terms_[id] = call_term(node, call);
    if (uses_[id] > 1 || terms_[id].text.size() > longest_term) give_name(id);
  }

  Term affine_term(const Affine& affine) {
    const Node& product = graph_[affine.product];
    if (product.is(ops::matmul) && !affine.transposes_weight) {
      const std::string factors = arguments(product.operands);
      const std::string bias = grouped(term_of(affine.operands[2]), Binding::sum);
      return {join("matmul(", factors, ") + ", bias), Binding::sum, true, product.name};
    }
    const Text function =
        product.is(ops::conv) ? typed_call(graph_, product).functions[0] : Text("linear");
    return {join(function, '(', arguments(affine.operands), ')'), Binding::primary, true,
            product.name};
  }

  Term call_term(const Node& node, const Spelling& call) {
    Ints operands;
    for (Index i = 0; i < call.operands; ++i)
      if (!node.op->decides_shape(i)) operands.push_back(node.operands[i]);
    Term term{.text = arguments(operands), .origin = node.name};
    if (!call.trailing.empty()) term.text += join(operands.empty() ? "" : ", ", call.trailing);
    for (const Text& function : call.functions) term.text = join(function, '(', term.text, ')');
    term.text += call.member;
    if (call.functions.empty()) term.binding = terms_[node.operands[0]].binding;
    term.has_layer = !is_view(node);
    return term;
  }

  /// A bare number takes the type of the last operand that is not one.
  bool is_bare_number(const Node& user, const Node& operand) const {
    const auto is_scalar = [](const Node& node) {
      return node.is(ops::literal) && node.rank() == 0;
    };
    const Node* typed = nullptr;
    for (const NodeId id : user.operands)
      if (!is_scalar(graph_[id])) typed = &graph_[id];
    return is_scalar(operand) && typed != nullptr && typed->dtype == operand.dtype &&
           size_of(operand.dtype) >= 4;
  }

  Term elementwise_term(const Node& node, std::string_view function) {
    Term term{.text = {}, .origin = node.name};
    Vec<Term> operands;
    for (const NodeId id : node.operands) {
      if (is_bare_number(node, graph_[id]))
        operands.push_back({element(literal_value(graph_[id]).view(), 0)});
      else operands.push_back(term_of(id));
      if (operands.back().has_layer && !std::exchange(term.has_layer, true))
        term.origin = operands.back().origin;
    }
    if (!is_between(node.op->function, Function::add, Function::div)) {
      term.text = join(function, '(',
                       listed(operands, [](const Term& operand) { return operand.text; }), ')');
      return term;
    }
    const int which =
        static_cast<int>(Function{node.op->function}) - static_cast<int>(Function::add);
    term.binding = which < 2 ? Binding::sum : Binding::product;
    const std::string left =
        operands[0].binding == term.binding ? operands[0].text : grouped(operands[0], term.binding);
    term.text = join(left, ' ', "+-*/"[which], ' ', grouped(operands[1], term.binding));
    return term;
  }

  const Graph& graph_;
  Ints uses_;
  Vec<Term> terms_;
  Index names_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::emitting
