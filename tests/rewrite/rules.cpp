// Every built-in rule is tried on graphs made from its own pattern.
#include <cstring>
#include <map>
#include <set>
#include <string>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <support/hazards.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/rewrite/optimize.hpp>

using namespace support;
using detail::Term;

namespace {

/// Builds something that a pattern may match.
class Example {
public:
  Example(RandomSource& random, const Term* pattern) : random_(random), pattern_(pattern) {}

  Var build(const Term* term) {
    if (bound_.contains(term->letter)) return bound_[term->letter];
    if (term->kind == Term::Kind::either)
      return bind(term, build(random_.one_in(2) ? term + 1 : second_alternative(term)));
    if (term->kind == Term::Kind::number)
      return random_.graph.scalar(random_.usual_dtype, term->value);
    if (term->kind == Term::Kind::anything)
      return bind(term, random_.leaf(random_.usual_dtype, random_.usual_shape, source_of(term)));
    return bind(term, build_operation(term));
  }

private:
  Var bind(const Term* term, Var value) {
    if (term->letter != 0) bound_[term->letter] = value;
    return value;
  }

  static Slot::Source source_of(const Term* term) {
    if ((term->conditions & Term::uniform) != 0) return Slot::Source::number;
    if ((term->conditions & Term::fixed) != 0) return Slot::Source::fixed;
    return (term->conditions & Term::varying) != 0 ? Slot::Source::input : Slot::Source::any;
  }

  /// A variable may be used before the part of the pattern that it names.
  const Term* definition(const Term* term) const {
    for (const Term* other = pattern_; other != pattern_ + pattern_->size; ++other)
      if (term->kind == Term::Kind::anything && term->letter != 0 &&
          other->letter == term->letter && other->kind != Term::Kind::anything)
        return other;
    return term;
  }

  const Op& operator_for(const Term* term) {
    const Op* op = term->kind == Term::Kind::operation ? term->op : &any_operator(random_);
    while (!accepts_operator(*term, *op)) op = &any_operator(random_);
    return *op;
  }

  /// Null for an operand that the pattern does not mention.
  std::vector<const Term*> children_of(const Term* term, const Op& op) {
    std::vector<const Term*> children;
    for (const Term* child = term + 1; child != term + term->size; child += child->size)
      children.push_back(definition(child));
    children.resize(std::max(children.size(), static_cast<std::size_t>(op.min_operands)));
    if (term->operands == Term::some_operand || detail::is_commutative(op))
      std::swap(children[0], children.begin()[random_.between(0, std::ssize(children) - 1)]);
    return children;
  }

  Var build_operation(const Term* term) {
    const Op& op = operator_for(term);
    const std::vector<const Term*> children = children_of(term, op);
    std::vector<Slot> slots(children.size());
    std::set<char> letters;
    for (std::size_t i = 0; i < children.size(); ++i) {
      const Term* child = children[i];
      if (child == nullptr) continue;
      const bool repeats = child->letter != 0 && !letters.insert(child->letter).second;
      slots[i].source = source_of(child);
      if (child->kind == Term::Kind::number) slots[i].number = child->value;
      else if (child->kind != Term::Kind::anything || repeats) slots[i].value = build(child);
    }
    for (std::size_t i = 0; i < children.size(); ++i)
      if (children[i] != nullptr && bound_.contains(children[i]->letter))
        slots[i].value = bound_[children[i]->letter];
    const Var value = RandomNode(random_, slots).apply(op);
    for (std::size_t i = 0; i < children.size(); ++i)
      if (children[i] != nullptr) bind(children[i], slots[i].value);
    return value;
  }

  RandomSource& random_;
  const Term* pattern_;
  std::map<char, Var> bound_;
};

bool is_finite(const Array& array) {
  for (Index i = 0; i < array.size(); ++i)
    if (!std::isfinite(array.get<double>(i))) return false;
  return true;
}

void check_identical(const Array& actual, const Array& expected) {
  check_close(actual.view(), expected.view(), 0);
  for (Index i = 0; i < expected.size(); ++i)
    if (expected.get<double>(i) == 0)
      REQUIRE(std::signbit(actual.get<double>(i)) == std::signbit(expected.get<double>(i)));
}

/// Whether the rule fired. One that claims to change nothing is held to that, on any input, and
/// one that changes only rounding must leave NaN and infinity where they are.
bool try_rule(const Rule& rule, unsigned seed) {
  Graph graph;
  RandomSource random(graph, seed);
  const DType dtype = random.pick({DType::f32, DType::f32, DType::f32, DType::f64, DType::f16,
                                   DType::i32, DType::u8, DType::boolean});
  random.usual_dtype = dtype;
  random.usual_shape = random.numbers(random.between(1, 4), random.one_in(10) ? 0 : 1, 4);
  random.has_symbols = random.one_in(3);
  const bool is_default = detail::allows({}, rule.changes);
  random.has_special_values = rule.changes == Changes::nothing;
  random.hides_inputs = random.one_in(4);
  Array expected;
  try {
    const Var root = Example(random, rule.pattern).build(rule.pattern);
    graph.output("y", root);
    expected = random.value_of(root);
  } catch (const Error& error) {
    if (detail::is_interruption(error)) throw;
    return false;
  }
  if (!expected.has_value() || (!is_default && !is_finite(expected))) return false;

  INFO(std::string(rule.name), ", seed ", seed, ":\n", std::string(to_text(graph).view()));
  RewriteReport report;
  const Graph rewritten = detail::apply_rules(
      graph, {&rule, 1}, {.may_change_special_values = !is_default, .report = &report});
  if (report.fired(rule.name) == 0) return false;
  INFO("became\n", std::string(to_text(rewritten).view()));
  detail::verify_interface(graph, rewritten);
  const Array actual = evaluate(rewritten, random.inputs)[0];
  if (rule.changes == Changes::nothing) check_identical(actual, expected);
  else Expectation(graph, random.inputs).check({actual});
  // Other inputs would give a selection another size.
  if (rule.changes == Changes::rounding && !rule.name.starts_with("sum-of")) {
    const Vec<Array> inputs = with_hazards(graph, random.inputs, seed);
    Expectation(graph, inputs).check(evaluate(rewritten, inputs));
  }
  // Without a report, rules are sifted by their operands before they are tried.
  const Graph unreported =
      detail::apply_rules(graph, {&rule, 1}, {.may_change_special_values = !is_default});
  CHECK(to_text(unreported).view() == to_text(rewritten).view());
  return true;
}

} // namespace

TEST_CASE("each rule fires on its own pattern and keeps the values") {
  const auto wanted = static_cast<int>(seed_count(30));
  for (const Rule& rule : detail::default_rules()) {
    SUBCASE(std::string(rule.name).c_str()) {
      int firings = 0;
      for (unsigned seed = 0; seed < 1000 * seed_count(30) && firings < wanted; ++seed)
        firings += try_rule(rule, seed) ? 1 : 0;
      CHECK(firings == wanted);
    }
  }
}

TEST_CASE("no two rules share a name") {
  std::set<std::string_view> names;
  for (const Rule& rule : detail::default_rules()) CHECK(names.insert(rule.name).second);
}
