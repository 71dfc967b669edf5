// Trains an imported module's parameters once each, however its exporter stored them.
#pragma once

#include <algorithm>
#include <set>

#include <tenon/ir/note_table.hpp>
#include <tenon/ir/weight_copies.hpp>
#include <tenon/train/step.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A weight that is not trained by itself, but follows another.
struct TiedWeight {
  std::string name;
  std::string original;
  bool is_transposed = false;

  Array value_for(const Array& of_original) const {
    return is_transposed ? transposed_matrix(of_original) : of_original;
  }

  bool holds(const Array& value, const Array& of_original) const {
    return value.has_value() && of_original.has_value() &&
           (!is_transposed || of_original.rank() == 2) &&
           digest(value_for(of_original)) == digest(value);
  }
};

inline void require_parameters_kept(const WeightNotes& notes) {
  std::set<std::string> lost;
  bool is_torchscript = false;
  for (const auto& [name, kind, parameter] : notes.all()) {
    if (kind != note::untrainable) continue;
    lost.insert(parameter);
    is_torchscript = is_torchscript || name.starts_with(torchscript_fold_prefix);
  }
  std::string list;
  for (const std::string& name : lost) list += join(list.empty() ? "'" : ", '", name, "'");
  if (!list.empty())
    fail(ErrorKind::unsupported, "PyTorch folded away or left out the parameters ", list,
         ", so the model would not train as its module does; export with ",
         is_torchscript ? "do_constant_folding=False" : "optimize=False",
         ", or name the weights to train in 'trained'");
}

inline void require_roles_known(const Graph& model, const WeightNotes& notes) {
  const Ints uses = count_uses(model);
  std::string list;
  for (const NodeId id : model.params())
    if (uses[id] != 0 && notes.has(note::doubtful, model[id].name))
      list += join(list.empty() ? "'" : ", '", model[id].name, "'");
  if (!list.empty())
    fail(ErrorKind::bad_input,
         "the file does not say whether these are parameters or buffers: ", list,
         "; export with dynamo=True, or name the weights to train in 'trained', starting from "
         "trainable_weights");
}

/// A model and options in which each parameter is one weight.
class TiedModel {
public:
  /// Copies that start from different values stay apart, as does one that is named without its
  /// original.
  TiedModel(const Graph& model, const Weights& start, TrainOptions given)
      : options(std::move(given)), model_(model), notes_(model.weight_notes()) {
    if (options.trained.empty()) {
      require_parameters_kept(notes_);
      require_roles_known(model, notes_);
    }
    for (std::string& name : options.trained)
      if (const std::string* const original = notes_.find(note::alias, name)) name = *original;
    for (std::string& name : options.trained)
      if (const std::string* const stored = notes_.find(note::transposed, name);
          stored != nullptr && !is_weight(name) && is_weight(*stored))
        name = *stored;
    for (const auto& [name, kind, stored] : notes_.all())
      if (kind == note::transposed) propose({stored, name, true});
    for (const auto& [name, kind, original] : notes_.all()) {
      if (kind != note::copy) continue;
      const auto above = std::ranges::find(ties, original, &TiedWeight::name);
      if (above == ties.end()) propose({name, original});
      else propose({name, above->original, above->is_transposed});
    }
    if (ties.empty()) return;
    Graph bound = model;
    bound.set_weights(start);
    std::erase_if(ties, [&](const TiedWeight& tie) {
      const Array& value = bound.weight(tie.name);
      return value.has_value() && !tie.holds(value, bound.weight(tie.original));
    });
    for (const TiedWeight& tie : ties) std::erase(options.trained, tie.name);
  }

  /// The copies are still weights, so that files may have them, but nothing reads them.
  Graph graph() const {
    if (ties.empty()) return model_;
    Graph tied = model_.empty_like();
    Copier copier(model_, tied);
    copier.copy_inputs();
    for (const NodeId id : model_.params()) copier.copy(id);
    for (const TiedWeight& tie : ties) {
      const Var original = copier[model_.find(tie.original)];
      copier.bind(model_.find(tie.name), tie.is_transposed ? transpose(original) : original);
    }
    copier.copy_needed();
    copier.copy_outputs();
    return tied;
  }

  TrainOptions options;
  std::vector<TiedWeight> ties;

private:
  bool is_weight(std::string_view name) const {
    const NodeId id = model_.find(name);
    return id != no_node && model_[id].is(ops::param);
  }

  void propose(TiedWeight tie) {
    const bool is_trained = options.trained.empty()
                                ? !notes_.has(note::buffer, tie.original)
                                : std::ranges::count(options.trained, tie.original) != 0;
    if (is_trained && is_weight(tie.name) && is_weight(tie.original))
      ties.push_back(std::move(tie));
  }

  const Graph& model_;
  WeightNotes notes_;
};

} // namespace tenon::inline TENON_ABI::detail
