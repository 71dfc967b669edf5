// Runs a graph whose state has open sizes, such as a language model's caches of keys and values.
// Where only attention reads those, they grow in place, and one plan serves every length.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <string>

#include <tenon/exec/cache/growth.hpp>
#include <tenon/exec/cache/key_value_cache.hpp>
#include <tenon/exec/session/program.hpp>

namespace tenon::inline TENON_ABI::detail {

class DecodingPlan;

/// One stream's caches. While there are any, they stand for their parts of its `HeldState`.
struct HeldCaches {
  std::map<Index, KeyValueCache> by_input;
  std::string why_copied; ///< by the last run, if it did not work in place

  /// After a run that did not fail, with what `Decoder::run_in_place` returned.
  void advance(Index new_rows) {
    if (new_rows == 0) by_input.clear();
    for (auto& [input, cache] : by_input) cache.lengthen(new_rows);
  }
};

/// Several threads may use one at once, each with caches of its own.
class Decoder {
public:
  /// `graph` has its state last. Without `options`, nothing runs in place.
  TENON_DECL Decoder(Graph graph, std::optional<ProgramOptions> options, Index max_length);

  /// Returns how many positions it appended to each cache, having put the other outputs in
  /// `outputs`. If it returns 0, the graph is yet to be run, and `inputs` has all of the state.
  TENON_DECL Index run_in_place(Vec<Array>& inputs, Vec<Array>& outputs, HeldCaches& held,
                                const RunContext& context);

  /// Raises an `Error` if a cache among the outputs of the whole graph is too long.
  TENON_DECL void require_room(Span<Array> outputs) const;

private:
  struct Entry {
    Vec<GrowingShape> inputs;
    std::shared_ptr<const DecodingPlan> plan;
    std::string why_not; ///< if there is no plan
  };

  TENON_DECL void size_first_state(Vec<Array>& inputs) const;
  TENON_DECL void require_room(Index length) const;
  TENON_DECL Vec<Vec<GrowingShape>> guesses(Span<Array> inputs, Index length) const;
  TENON_DECL Entry make_entry(Span<Array> inputs, Index length, const RunContext& context);
  TENON_DECL std::shared_ptr<const DecodingPlan>
  plan_for(Span<Array> inputs, Index length, std::string& why_not, const RunContext& context);
  TENON_DECL Vec<CacheRows> make_room(const DecodingPlan& plan, Span<Array> inputs,
                                      HeldCaches& held) const;

  Graph graph_;
  std::optional<ProgramOptions> options_;
  Index max_length_;
  Index first_state_;
  Ints appended_axes_; ///< for each input, the axis along which a run appends to it, or `no_axis`
  Vec<CacheSite> caches_;
  std::list<Entry> entries_; ///< the most recently used first
  ConstantCache constants_;
  std::mutex mutex_; ///< guards the last two
};

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/cache/decoder.ipp>
#endif
