// The rules of one run, indexed by the operator at their root.
#pragma once

#include <tenon/rewrite/matcher.hpp>
#include <tenon/rewrite/report.hpp>
#include <tenon/rewrite/sieve.hpp>

namespace tenon::inline TENON_ABI::detail {

constexpr bool allows(const RewriteOptions& options, Changes changes) {
  return (options.may_change_rounding || changes == Changes::nothing ||
          changes == Changes::special_values) &&
         (options.may_change_special_values || changes == Changes::nothing ||
          changes == Changes::rounding);
}

class Rulebook {
public:
  struct Candidate {
    const Rule* rule = nullptr;
    Traits needs;
  };

  constexpr Rulebook(Span<Rule> rules, const RewriteOptions& options)
      : rules_(rules), options_(options), explains_(options.report != nullptr) {
    if (!explains_) return;
    for (const Rule& rule : rules) {
      RewriteReport::Entry& entry = options.report->entry(rule.name);
      if (!allows(options, rule.changes)) entry.nearest_miss = "the options turn it off";
    }
  }

  constexpr const RewriteOptions& options() const { return options_; }
  constexpr bool explains() const { return explains_; }

  /// Valid as long as the rulebook.
  constexpr Span<Candidate> candidates(const Op& op) {
    for (const Page& page : pages_)
      if (*page.op == op) return page.candidates;
    Vec<Candidate> candidates;
    for (const Rule& rule : rules_)
      if (may_match(rule.pattern, op) && allows(options_, rule.changes))
        candidates.push_back({&rule, explains_ ? Traits() : needs_of(rule.pattern, op)});
    pages_.push_back({&op, static_cast<Vec<Candidate>&&>(candidates)});
    return pages_.back().candidates;
  }

  /// Rules that undo each other would never end, so there is a limit that grows with the graph.
  constexpr void allow_for(const Graph& graph) { firings_left_ += 1000 + 32 * graph.size(); }

  constexpr void note_firing(const Rule& rule) {
    if (--firings_left_ < 0) fail("the rules do not settle: '", rule.name, "' keeps firing");
    if (explains_) ++options_.report->entry(rule.name).fired;
  }

  constexpr void note_miss(const Rule& rule, const Graph& graph, NodeId root,
                           const Miss& miss) const {
    RewriteReport::Entry& entry = options_.report->entry(rule.name);
    if (miss.term <= entry.closeness) return;
    entry.closeness = miss.term;
    entry.nearest_miss = Text("at ", mention(graph[root]), ", ");
    if (miss.term < rule.pattern->size) entry.nearest_miss += Text(mention(graph[miss.at]), ' ');
    entry.nearest_miss += miss.reason;
  }

private:
  struct Page {
    const Op* op = nullptr;
    Vec<Candidate> candidates;
  };

  static constexpr Text mention(const Node& node) {
    if (node.name.empty()) return {"the ", node.op->name};
    return {node.op->name, " '", node.name, '\''};
  }

  Span<Rule> rules_;
  RewriteOptions options_;
  bool explains_;
  Vec<Page> pages_;
  Index firings_left_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail
