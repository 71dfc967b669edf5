// PyTorch exports `EmbeddingBag` as a loop whose trip i reduces the rows from `offsets[i]` to
// `offsets[i + 1]`. Such a body is imported for all its trips at once, and ends as one scatter.
//
// Each name in the body gets a `Form`, which says what its value for all trips means. A node that
// does not fit gives an opaque form, and if a result depends on one, the loop stays a loop.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Ranges of rows, which must come in order and not overlap.
struct Bags {
  Var starts; ///< [bags, 1]
  Var ends;
  bool follows_offsets = false; ///< whether a bag ends where one list says that the next starts
  Var is_kept = {};             ///< [rows, 1], if some rows are left out

  bool has_rows_of(const Bags& other) const {
    return starts.id() == other.starts.id() && is_kept.id() == other.is_kept.id();
  }

  /// The bag of each of the rows of `values`, or -1.
  Var owners(Site& site, Var values) const {
    const Var count = extent_of(values, 0);
    const Var first = min(as_vector(starts), count);
    const Var last = min(as_vector(expand(ends, shape_of(starts))), count);
    const Var overlaps = amax(slice(first, 0, 1) < slice(max(first, last), 0, 0, -1));
    const Var sound = site.checked(first, overlaps | amax(min(first, last) < 0),
                                   "the bags' offsets must not be negative or decrease");
    const Var marks =
        scatter_elements(zeros(DType::i64, count + 1), sound, full_like(sound, 1), 0, Combine::add);
    const Var latest = slice_between(cumsum(marks), 0, 0, count) - 1;
    Var is_inside = range(count) < gather(pad_axis(last, 0, 0, 1), latest);
    if (is_kept.has_value()) is_inside = is_inside & as_vector(is_kept);
    return where(is_inside, latest, -1);
  }

  /// [bags, columns] from [rows, columns]. Rows that have no bag go to a spare one.
  Var reduced(Site& site, Var values, Combine combine) const {
    const double empty = combine == Combine::max ? -infinity : 0;
    const Var count = extent_of(starts, 0);
    const Var start =
        expand(site.graph.scalar(values.dtype(), empty), shape_with(values, 0, {count + 1}));
    const Var all = scatter_nd(start, unsqueeze(owners(site, values), {1}), values, combine);
    return reshape(slice(all, 0, 0, -1), shape_with(values, 0, {count}));
  }

  Var sizes(Site& site, Var values) const {
    const Var shape = joined(site.graph, {extent_of(values, 0), 1});
    return reduced(site, expand(site.graph.scalar(DType::i64, 1), shape), Combine::add);
  }
};

class BagLoop {
public:
  explicit BagLoop(Site& loop) : loop_(loop) {}

  /// The loop's results, if it is one over bags.
  std::optional<Vec<Value>> import() {
    std::optional<Vec<Value>> results;
    bool reduces = false;
    for_each_node(loop_.body("body"), [&](const proto::Node& node) {
      reduces = reduces || node.op_type.starts_with("Reduce");
    });
    if (!reduces || loop_.opset < 11) return results;
    loop_.scope.importer.fault_of_branch(
        [&] { results = loop_.has(0) ? import_stacking() : import_appending(); });
    loop_.graph.set_origin(loop_.origin);
    return has_reduced_ ? results : std::nullopt;
  }

private:
  enum class Kind : std::uint8_t {
    fixed,    ///< the same in every trip
    per_trip, ///< [trips, columns]: a number or a row for each
    members,  ///< rows, of which each trip has those of its bag
    list,     ///< the carried sequence
    appended, ///< that sequence and one more item, which is as `per_trip`
    position, ///< the counter of an inner loop over a bag's rows
    per_row,  ///< [rows, 1]: a number for each of its trips
    kept,     ///< the positions that it collects, as whether each row is one
    opaque,
  };

  struct Form {
    Kind kind = Kind::fixed;
    Var value = {};
    Index rank = 0; ///< in the body, if the value here has another
    /// Set if it is the counter plus this number, or the element of `offsets` there.
    std::optional<Index> shift = {};
    Var offsets = {};
    std::string_view limit = {}; ///< set if it is whether the next count is below that value
    Bags bags = {};

    bool counts(Index steps) const { return shift == steps && !offsets.has_value(); }
  };

  static Form opaque() { return {.kind = Kind::opaque}; }

  static bool is_number(Var value, Index number) {
    return value.has_value() && value->has_integers() && value->traced == IntSpan{number};
  }

  Form form_of(std::string_view name, const Scope& scope) const {
    if (const auto found = forms_.find(name); found != forms_.end()) return found->second;
    const Value value = scope.find(name);
    if (value.kind == Value::Kind::absent) return {};
    if (value.kind != Value::Kind::tensor) return opaque();
    return {.value = value.tensor(), .rank = value.tensor().rank()};
  }

  Vec<Form> inputs_of(const Site& at) const {
    Vec<Form> forms;
    for (const std::string& name : at.node.inputs) forms.push_back(form_of(name, at.scope));
    return forms;
  }

  void define(std::string_view name, const Form& form, Scope& scope) {
    if (name.empty()) return;
    scope.define(name, form.value.has_value() ? Value(form.value) : Value());
    forms_[name] = form;
  }

  /// The forms of a subgraph's outputs.
  Vec<Form> import_body(const proto::Graph& body, const Scope& outer, Span<Form> arguments) {
    const std::vector<const proto::ValueInfo*> inputs = required_inputs(body);
    if (std::ssize(inputs) != arguments.size()) return {};
    const auto forms_around = forms_;
    Scope scope(outer.importer, outer.closure, outer.context, &outer);
    const Form* argument = arguments.begin();
    for (const proto::ValueInfo* input : inputs) {
      if (input->type.shape && !input->type.shape->empty() && argument->shift) return {};
      define(input->name, *argument++, scope);
    }
    scope.importer.define_initializers(body, scope);
    ++depth_;
    for (const proto::Node* node : sorted_nodes(body.nodes)) import_node(*node, scope);
    --depth_;
    Vec<Form> results;
    for (const proto::ValueInfo& output : body.outputs) {
      results.push_back(form_of(output.name, scope));
      if (scope.defines(results.back().limit)) results.back().limit = {};
    }
    forms_ = forms_around;
    return results;
  }

  Form counter_to(Var trips) const {
    return {.kind = Kind::per_trip, .value = unsqueeze(range(trips), {1}), .shift = 0};
  }

  Form truth() const { return {.value = loop_.graph.scalar(DType::boolean, true)}; }

  /// A loop with a trip count, which stacks a row for each bag.
  std::optional<Vec<Value>> import_stacking() {
    if (loop_.input_count() > 2 || (loop_.has(1) && !is_number(loop_.input(1), 1))) return {};
    const Vec<Form> results =
        import_body(loop_.body("body"), loop_.scope, {counter_to(loop_.input(0)), truth()});
    if (results.size() != 2 || results[0].kind != Kind::fixed || !is_number(results[0].value, 1) ||
        results[1].kind != Kind::per_trip || results[1].rank == 0)
      return {};
    const Var rows = results[1].value;
    return Vec<Value>{results[1].rank == 1 ? rows : unsqueeze(rows, {1})};
  }

  /// What a loop `for (i = first; i < limit; ++i)` makes of its one other carried value.
  struct Counted {
    Form other = opaque();
    Form limit = opaque();
  };

  Counted import_counted(Site& at, Index counter_at, const Form& counter, const Form& other) {
    const Vec<Form> results = import_body(
        at.body("body"), at.scope,
        {opaque(), truth(), counter_at == 0 ? counter : other, counter_at == 0 ? other : counter});
    if (results.size() != 3 || results[0].limit.empty() || results[0].kind != counter.kind ||
        results[1 + counter_at].kind != counter.kind || !results[1 + counter_at].counts(1))
      return {};
    const Form limit = form_of(results[0].limit, at.scope);
    if (!limit.value.has_value() || limit.rank != 0 ||
        folded(at.input(2 + counter_at) < limit.value).id() != at.input(1).id())
      return {};
    return {results[2 - counter_at], limit};
  }

  /// A loop that counts by itself, and appends a row for each bag to a sequence.
  std::optional<Vec<Value>> import_appending() {
    if (loop_.input_count() != 4 || !loop_.has(1)) return {};
    const Index counter_at = is_empty_list(loop_.value(2)) ? 1 : 0;
    if (!is_empty_list(loop_.value(3 - counter_at)) || loop_.input(2 + counter_at).rank() != 0 ||
        !is_number(loop_.input(2 + counter_at), 0))
      return {};
    // The body is read once to find the limit, and then for that many trips.
    const auto for_trips = [&](Var trips) {
      return import_counted(loop_, counter_at, counter_to(trips), {.kind = Kind::list});
    };
    const Form limit = for_trips(loop_.graph.scalar(DType::i64, 1)).limit;
    if (limit.kind != Kind::fixed) return {};
    const Form list = for_trips(limit.value).other;
    if (list.kind != Kind::appended || list.rank == 0 || is_symbolic(list.value.extent(1)))
      return {};
    const Ints item = concatenated(Ints::filled(list.rank - 1, 1), {list.value.extent(1)});
    const Var shapes = expand(loop_.graph.integers(item),
                              joined(loop_.graph, {extent_of(list.value, 0), list.rank}));
    Vec<Value> results{Value(Value::Kind::packed, {as_vector(list.value), shapes})};
    results.insert(counter_at, max(limit.value, 0));
    return results;
  }

  void import_node(const proto::Node& node, Scope& scope) {
    Site at(scope, node, loop_.opset, loop_.origin);
    const Vec<Form> in = inputs_of(at);
    const std::string_view type = node.domain.empty() ? std::string_view(node.op_type) : "";
    const auto is_fixed = [](const Form& form) { return form.kind == Kind::fixed; };
    // These neither draw nor fail on some values, so it does not matter how often they run.
    const bool is_plain =
        Span<std::string_view>{"Add",    "Cast",    "CastLike", "Concat",   "Constant", "Equal",
                               "Expand", "Greater", "Identity", "Less",     "Not",      "Reshape",
                               "Shape",  "Size",    "Sub",      "Unsqueeze"}
            .contains(type);
    const bool only_takes_type =
        type == "CastLike" && in.size() == 2 && is_fixed(in[0]) && in[1].value.has_value();
    if (only_takes_type || (is_plain && std::ranges::all_of(in, is_fixed)))
      return scope.importer.import_node(node, scope);

    Vec<Form> results = Vec<Form>::filled(at.output_count(), opaque());
    if (type == "Loop") collect_positions(at, in, results);
    else if (results.size() == 1 && !in.empty()) results[0] = result_of(type, at, in);
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      define(node.outputs[i], results[static_cast<Index>(i)], scope);
  }

  Form result_of(std::string_view type, Site& at, Span<Form> in) {
    for (const Form& form : in)
      if (form.kind == Kind::opaque) return opaque();
    if (type == "Identity") return in[0];
    if (type == "If") return selected(at, in[0]);
    if (type == "Reshape" || type == "Unsqueeze") return reshaped(at, in);
    if (type == "Slice" && in.size() >= 3) return sliced(in);
    if (type.starts_with("Reduce") || type == "Size") return reduced(type, at, in);
    if (in.size() == 2 && in[1].value.has_value()) {
      if (type == "Gather" && at.integer("axis", 0) == 0) return gathered(at, in[0], in[1]);
      if (type == "SequenceInsert" && in[0].kind == Kind::list && in[1].kind == Kind::per_trip)
        return {.kind = Kind::appended, .value = in[1].value, .rank = in[1].rank};
      if (type == "Concat" && in[0].kind == Kind::kept && is_number(in[0].value, 0) &&
          in[1].kind == Kind::position && in[1].counts(0) && in[1].rank == 1)
        return {.kind = Kind::kept, .value = truth().value};
      if (type == "Mul" && in[0].kind == Kind::members && in[1].kind == Kind::members &&
          in[0].value.rank() == in[1].value.rank() && in[0].bags.has_rows_of(in[1].bags) &&
          in[0].bags.ends.id() == in[1].bags.ends.id())
        return {.kind = Kind::members, .value = in[0].value * in[1].value, .bags = in[0].bags};
      if (type == "Less" && in[0].counts(1) && in[0].rank == 0)
        return {.kind = in[0].kind, .limit = at.node.inputs[1]};
    }
    return arithmetic(type, at, in);
  }

  /// The form that the operands of an elementwise operator share, without a value.
  static Form common_form(Span<Form> in) {
    Form form;
    for (const Form& operand : in) {
      if (!operand.value.has_value()) return opaque();
      form.rank = greater_of(form.rank, operand.rank);
      if (operand.kind == Kind::fixed) {
        if (operand.rank > 2 || (operand.rank == 2 && operand.value.extent(0) != 1))
          return opaque();
      } else if (form.kind == Kind::fixed || form.kind == operand.kind) {
        form.kind = operand.kind;
      } else {
        return opaque();
      }
    }
    return form;
  }

  static Form arithmetic(std::string_view type, Site& at, Span<Form> in) {
    Form form = common_form(in);
    if (form.kind != Kind::per_trip && form.kind != Kind::per_row && form.kind != Kind::position)
      return opaque();
    const Var a = in[0].value;
    const Var b = in.back().value;
    const auto shift = in[0].shift;
    if (type == "Add" && in.size() == 2 && shift && !in[0].offsets.has_value() &&
        in[1].kind == Kind::fixed && (is_number(b, 1) || is_number(b, 2)))
      form.shift = *shift + b->traced[0];
    else if (form.kind == Kind::position) return opaque();
    if (in.size() == 1 && type == "Not") form.value = ~a;
    else if (in.size() == 1 && type == "Cast") form.value = cast(a, at.dtype("to", a.dtype()));
    else if (in.size() != 2) return opaque();
    else if (type == "Add") form.value = a + b;
    else if (type == "Sub") form.value = a - b;
    else if (type == "Div" && is_floating(a.dtype())) form.value = a / b;
    else if (type == "Equal") form.value = a == b;
    else if (type == "Less") form.value = a < b;
    else if (type == "Greater") form.value = a > b;
    return form.value.has_value() ? form : opaque();
  }

  /// A number as a list of one, or a bag's numbers as a column.
  static Form reshaped(Site& at, Span<Form> in) {
    Form form = in[0];
    const bool adds_axis = at.node.op_type == "Unsqueeze";
    if (!form.value.has_value() || in.back().kind != (in.size() == 1 ? form.kind : Kind::fixed))
      return opaque();
    const Var how = adds_axis ? at.list("axes", 1, 13) : at.input(1);
    if (form.kind == Kind::members && adds_axis && form.value.rank() == 1 && is_number(how, 1)) {
      form.value = unsqueeze(form.value, {1});
      return form;
    }
    const bool is_numbered = form.kind == Kind::per_trip || form.kind == Kind::position;
    if (!is_numbered || form.rank != 0 ||
        !(is_number(how, -1) || is_number(how, adds_axis ? 0 : 1)))
      return opaque();
    form.rank = 1;
    return form;
  }

  /// The element of `offsets` at the counter. A branch may look only in some trips, so it is left.
  Form looked_up(Var offsets, const Form& counter) const {
    if (depth_ != 1 || offsets.rank() != 1 || !is_integer(offsets.dtype())) return opaque();
    Form form = counter;
    form.value = gather(offsets, counter.value);
    const bool drops_first = offsets->is(ops::slice) && is_number(offsets.operand(1), 1) &&
                             is_number(offsets.operand(4), 1);
    form.offsets = drops_first ? offsets.operand(0) : offsets;
    form.shift = counter.shift.value_or(0) + (drops_first ? 1 : 0);
    return form;
  }

  Form gathered(Site& at, const Form& table, const Form& indices) const {
    if (table.kind != Kind::fixed || !table.value.has_value()) return opaque();
    if (indices.kind == Kind::members) {
      if (indices.value.rank() != 1 || !indices.bags.follows_offsets) return opaque();
      // An index that is in no bag may be anything.
      const Var used = where(indices.bags.owners(at, indices.value) < 0, 0, indices.value);
      return {.kind = Kind::members, .value = gather(table.value, used), .bags = indices.bags};
    }
    if (indices.kind == Kind::position && indices.counts(0) && table.rank == 1)
      return {.kind = Kind::per_row, .value = unsqueeze(table.value, {1}), .rank = indices.rank};
    if (indices.kind == Kind::per_trip && (indices.counts(0) || indices.counts(1)))
      return looked_up(table.value, indices);
    return opaque();
  }

  static Bags bags_between(const Form& start, const Form& end) {
    const bool follows = start.offsets.has_value() && start.offsets.id() == end.offsets.id() &&
                         start.shift == 0 && end.shift == 1;
    return {as_int64(start.value), as_int64(end.value), follows};
  }

  Form sliced(Span<Form> in) const {
    const Form& start = in[1];
    const Form& end = in[2];
    if (in[0].kind != Kind::fixed || in[0].rank == 0 || start.kind != Kind::per_trip ||
        common_form({start, end}).kind != Kind::per_trip || start.rank != 1 || end.rank != 1 ||
        start.value.extent(1) != 1 || end.value.extent(-1) != 1)
      return opaque();
    for (Index i = 3; i < in.size(); ++i) // the axis must be 0, and the step 1
      if (in[i].kind != Kind::fixed || (in[i].value.has_value() && !is_number(in[i].value, i - 3)))
        return opaque();
    for (const Index shift : {0, 1})
      if (start.counts(shift) && end.counts(shift + 1)) return looked_up(in[0].value, start);
    return {.kind = Kind::members, .value = in[0].value, .bags = bags_between(start, end)};
  }

  /// The mean of no rows, which ONNX leaves open, is zero, as in PyTorch.
  Form reduced(std::string_view type, Site& at, Span<Form> in) {
    const Var rows = in[0].value;
    const Bags& bags = in[0].bags;
    if (in[0].kind != Kind::members || !bags.follows_offsets) return opaque();
    if (type == "Size")
      return rows.rank() == 1 ? Form{.kind = Kind::per_trip, .value = bags.sizes(at, rows)}
                              : opaque();
    const bool is_known = type == "ReduceSum" || type == "ReduceMean" || type == "ReduceMax";
    if (!is_known || rows.rank() != 2 || !is_floating(rows.dtype()) ||
        (in.size() > 1 && in[1].kind != Kind::fixed) ||
        !is_number(at.list("axes", 1, type == "ReduceSum" ? 13 : 18), 0))
      return opaque();
    Var result =
        bags.reduced(at, at_least_single(rows), type == "ReduceMax" ? Combine::max : Combine::add);
    if (type == "ReduceMean") result = result / cast(max(bags.sizes(at, rows), 1), result.dtype());
    has_reduced_ = true;
    return {.kind = Kind::per_trip,
            .value = cast(result, rows.dtype()),
            .rank = at.flag("keepdims", true) ? 2 : 1};
  }

  /// Both branches are computed, and each trip takes its own.
  Form selected(Site& at, const Form& condition) {
    if (!condition.value.has_value()) return opaque();
    const auto branch = [&](std::string_view name) {
      const Vec<Form> results = import_body(at.body(name), at.scope, {});
      return results.size() == 1 ? results[0] : opaque();
    };
    if (condition.kind == Kind::fixed && condition.value->has_integers())
      return branch(is_number(condition.value, 0) ? "else_branch" : "then_branch");
    if (condition.kind != Kind::per_trip && condition.kind != Kind::per_row) return opaque();
    Form a = branch("then_branch");
    const Form b = branch("else_branch");
    if (a.kind == Kind::members && b.kind == Kind::members && condition.kind == Kind::per_trip &&
        a.value.id() == b.value.id() && a.bags.has_rows_of(b.bags)) {
      a.bags.ends = where(condition.value, a.bags.ends, b.bags.ends);
      a.bags.follows_offsets = a.bags.follows_offsets || b.bags.follows_offsets;
      return a;
    }
    const bool collects =
        a.kind == Kind::kept && b.kind == Kind::kept && condition.kind == Kind::per_row;
    if (!collects && (common_form({condition, a, b}).kind != condition.kind || a.rank != b.rank))
      return opaque();
    return {.kind = collects ? Kind::kept : condition.kind,
            .value = where(condition.value, a.value, b.value),
            .rank = a.rank};
  }

  /// With a `padding_idx`, an inner loop collects the positions in the bag that count.
  void collect_positions(Site& at, Span<Form> in, Vec<Form>& results) {
    if (depth_ != 1 || in.size() != 4 || results.size() != 2 || at.has(0) ||
        in[1].kind != Kind::per_trip || !in[1].value.has_value())
      return;
    const Index counter_at = in[2].kind == Kind::per_trip ? 0 : 1;
    const Form& start = in[2 + counter_at];
    const Form& collected = in[3 - counter_at];
    if (start.kind != Kind::per_trip || start.rank != 0 || collected.kind != Kind::fixed ||
        !collected.value.has_value() || collected.value.shape() != IntSpan{0})
      return;
    const Counted inner = import_counted(
        at, counter_at,
        {.kind = Kind::position, .value = at.graph.scalar(DType::i64, 0), .shift = 0},
        {.kind = Kind::kept, .value = at.graph.scalar(DType::boolean, false)});
    if (inner.other.kind != Kind::kept || inner.other.value.rank() != 2 ||
        inner.limit.kind != Kind::per_trip)
      return;
    Form& members = results[1 - counter_at];
    members = {.kind = Kind::members,
               .value = range(extent_of(inner.other.value, 0)),
               .bags = bags_between(start, inner.limit)};
    members.bags.is_kept = inner.other.value;
  }

  Site& loop_;
  std::unordered_map<std::string_view, Form> forms_;
  int depth_ = 0; ///< 1 in the loop's own body
  bool has_reduced_ = false;
};

} // namespace tenon::inline TENON_ABI::detail::importer
