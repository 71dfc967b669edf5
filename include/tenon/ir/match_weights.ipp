// This runs once a load, but is compiled with every model. Cold code compiles much sooner.
#pragma once

#include <tenon/core/compiler/cold.hpp>
#include <tenon/ir/match_weights.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ir/weight_copies.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Whether a `Trainer` writes an entry of that name. Checkpoints hold these words.
[[gnu::cold]] inline bool is_optimizer_state(std::string_view name) {
  if (!name.starts_with(optimizer_prefix)) return false;
  name.remove_prefix(optimizer_prefix.size());
  return name == "learning_rate" || name == "steps" || name.starts_with("velocity.") ||
         name.starts_with("mean.") || name.starts_with("square.") || name.starts_with("state.");
}

/// What training keeps beside the weights, in Tenon or in PyTorch.
[[gnu::cold]] inline bool is_training_state(std::string_view name) {
  return is_optimizer_state(name) || name == random_state_name || name == "num_batches_tracked" ||
         name.ends_with(".num_batches_tracked");
}

/// A model that was written by hand has no notes, and does not compile what follows them.
struct NoNotes {
  explicit NoNotes(std::string_view /*text*/) {}
  static const std::string* find(std::string_view /*kind*/, std::string_view /*name*/) {
    return nullptr;
  }
  static bool has(std::string_view /*kind*/, std::string_view /*name*/) { return false; }
};

template <class Notes> class WeightMatcher {
  static constexpr bool has_notes = !std::is_same_v<Notes, NoNotes>;

public:
  [[gnu::cold]] WeightMatcher(Span<WeightSlot> slots, std::string_view notes, const Weights& given)
      : slots_(slots), notes_(notes), given_(given), entries_(given),
        matched_(Vec<Array>::filled(slots.size(), {})) {
    if constexpr (has_notes) {
      require_same_constants();
      follow_aliases();
      follow_transposes();
      follow_copies();
    }
    for (Index i = 0; i < slots.size(); ++i) take(i);
    for (const auto& [name, value] : entries_) judge(name, value);
    if (has_notes && !first_fixed_.empty()) require_derived_unchanged();
  }

  [[gnu::cold]] Vec<Array> result() const {
    if (problems_.empty()) return matched_;
    fail(ErrorKind::bad_input, "the weights do not fit the model:", problems_,
         has_surplus_ ? advice_on_surplus() : "");
  }

private:
  /// Leaving out entries that the exporter folded would keep their old values in effect.
  [[gnu::cold]] std::string_view advice_on_surplus() const {
    for (Index i = 0; i < slots_.size(); ++i)
      if (slots_[i].name.starts_with(torchscript_fold_prefix) && !matched_[i].has_value())
        return "\nPyTorch folded some tensors into weights called 'onnx::...', which these entries "
               "would not replace; export with do_constant_folding=False to keep them.";
    return "\nTo load only part of a file, pass it through weights_for.";
  }

  [[gnu::cold]] void report(std::string_view name, DType dtype, IntSpan shape,
                            std::string_view problem) {
    problems_ += join("\n  '", name, "' (", describe(dtype, shape), ") ", problem);
  }

  [[gnu::cold]] bool is_weight(std::string_view name) const {
    for (const WeightSlot& slot : slots_)
      if (slot.name == name) return true;
    return notes_.has(note::fixed, name);
  }

  /// Has no value if the shape does not fit.
  [[gnu::cold]] Array as_stored(const Array& value, std::string_view stored) const {
    const std::string* const axes = notes_.find(note::axes, stored);
    if (!value.has_value() || value.rank() != (axes == nullptr ? 2 : 1)) return {};
    if (axes == nullptr) return transposed_matrix(value);
    Ints shape;
    for (const char axis : *axes) shape.push_back(axis == 'n' ? value.size() : 1);
    return product(shape) == value.size() ? value.reshaped(shape) : Array();
  }

  /// A checkpoint has every weight, so one that it lacks was not parted from its twin then.
  [[gnu::cold]] void follow_copies() {
    const bool is_checkpoint = given_.contains(join(optimizer_prefix, "steps"));
    for (const auto& [name, kind, original] : notes_.all()) {
      const bool follows = kind == note::copy ||
                           (is_checkpoint && kind == note::twin && !notes_.has(note::fixed, name));
      if (follows && is_weight(name) && entries_.contains(original))
        entries_.emplace(name, entries_.at(original));
    }
  }

  [[gnu::cold]] void require_same_constants() {
    const std::string* const own = notes_.find(note::built_in, "");
    if (own != nullptr && !given_.built_in.empty() && *own != given_.built_in)
      problems_ += "\n  the file's Constant nodes or attributes hold other numbers than were built "
                   "into the model, so load or emit the model again; weights_for leaves them out";
  }

  [[gnu::cold]] void follow_aliases() {
    for (const auto& [name, value] : given_) {
      const std::string* const original = notes_.find(note::alias, name);
      if (original == nullptr) continue;
      const Array& other = entries_.emplace(*original, value).first->second;
      if (other.has_value() && value.has_value() && other.data() != value.data() &&
          digest(other) != digest(value))
        report(name, value.dtype(), value.shape(),
               join("differs from '", *original, "', to which the model ties it"));
      entries_.erase(name);
    }
  }

  [[gnu::cold]] void follow_transposes() {
    for (const auto& [name, value] : Weights(entries_)) {
      const std::string* const stored = notes_.find(note::transposed, name);
      const Array arranged = stored == nullptr ? Array() : as_stored(value, *stored);
      if (!arranged.has_value()) continue;
      const bool is_new = entries_.emplace(*stored, arranged).second;
      // A table that is tied to a linear layer is stored both ways.
      if (is_weight(name)) continue;
      if (!is_new)
        report(name, value.dtype(), value.shape(), join("was also given as '", *stored, "'"));
      note_use(value);
      entries_.erase(name);
    }
  }

  [[gnu::cold]] void take(Index i) {
    const WeightSlot& slot = slots_[i];
    const auto refuse = [&](std::string_view why) {
      report(slot.name, slot.dtype, slot.shape, why);
    };
    const auto found = entries_.find(slot.name);
    if (found == entries_.end()) {
      if (slot.is_needed && !slot.value.has_value()) refuse("is missing");
      return;
    }
    const Array& weight = found->second;
    if (!weight.has_value()) refuse("was given without a value, or in a type that Tenon lacks");
    else if (is_accepted_as(weight, slot.dtype, slot.shape)) matched_[i] = weight;
    else refuse("was given as " + describe(weight.dtype(), weight.shape()));
    note_use(weight);
    // One that is fixed as well was built in at some of its uses, so it cannot change either.
    if (matched_[i].has_value()) require_as_built_in(found->first, weight);
    entries_.erase(found);
  }

  /// Returns whether the name is fixed at all.
  [[gnu::cold]] bool require_as_built_in(const std::string& name, const Array& value) {
    const std::string* const built_in = notes_.find(note::fixed, name);
    if (built_in != nullptr && *built_in != digest(value))
      report(name, value.dtype(), value.shape(),
             "differs from the value that was built into the model, and cannot be replaced");
    return built_in != nullptr;
  }

  /// An entry that replaces no weight.
  [[gnu::cold]] void judge(const std::string& name, const Array& value) {
    if (!value.has_value()) {
      if (notes_.has(note::transposed, name) || notes_.has(note::lost, name))
        problems_ +=
            join("\n  '", name, "' was given without a value, or in a type that Tenon lacks");
      return;
    }
    const auto refuse = [&](std::string_view why) {
      report(name, value.dtype(), value.shape(), why);
    };
    if (require_as_built_in(name, value)) {
      if (first_fixed_.empty()) first_fixed_ = name;
    } else if (is_tie(name, value) || is_training_state(name)) {
      return;
    } else if (notes_.has(note::omitted, name)) {
      if (value.rank() == 0 && value.get<double>(0) != 0 && value.get<double>(0) != 1) {
        refuse("was left out by PyTorch, perhaps as a 0 or 1; export with optimize=False");
        has_surplus_ = true;
      }
    } else if (notes_.has(note::lost, name)) {
      refuse("was folded into other weights by PyTorch; export with optimize=False to keep it");
    } else if (!notes_.has(note::unused, name) && !given_.constants.contains(name)) {
      refuse("was given, but the model has no such weight");
      has_surplus_ = true;
    }
  }

  [[gnu::cold]] bool is_tie(const std::string& name, const Array& value) const {
    return given_.tied.contains(name) && used_.contains(value.data());
  }

  [[gnu::cold]] void note_use(const Array& value) {
    if (!given_.tied.empty()) used_.push_back(value.data());
  }

  /// A fixed weight is in effect only while those that were computed from it are as they were.
  [[gnu::cold]] void require_derived_unchanged() {
    for (Index i = 0; i < slots_.size(); ++i) {
      const WeightSlot& slot = slots_[i];
      const std::string* const computed = notes_.find(note::derived, slot.name);
      const Array& value = matched_[i].has_value() ? matched_[i] : slot.value;
      if (computed != nullptr && value.has_value() && *computed != digest(value))
        report(slot.name, slot.dtype, slot.shape,
               join("has changed since it was folded, so '", first_fixed_,
                    "' and its like no longer describe the model"));
    }
  }

  Span<WeightSlot> slots_;
  Notes notes_;
  const Weights& given_;
  Weights entries_; ///< those that no slot has taken yet
  Vec<Array> matched_;
  Vec<const void*> used_; ///< kept only if some names are tied
  std::string first_fixed_;
  std::string problems_;
  bool has_surplus_ = false;
};

TENON_DECL Vec<Array> match_weights(Span<WeightSlot> slots, std::string_view notes,
                                    const Weights& given) {
  return run_cold([&] { return WeightMatcher<WeightNotes>(slots, notes, given).result(); });
}

TENON_DECL Vec<Array> match_weights(Span<WeightSlot> slots, const Weights& given) {
  return run_cold([&] { return WeightMatcher<NoNotes>(slots, {}, given).result(); });
}

} // namespace tenon::inline TENON_ABI::detail
