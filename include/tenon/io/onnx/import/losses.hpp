// Classification losses.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Var negative_log_likelihood(Site& site, Var log_probabilities) {
  const Var given = with_rank(site.input(1), log_probabilities.rank() - 1, "the target");
  const Var target = reshape(cast(given, DType::i64), shape_with(log_probabilities, 1, {}));
  const Var counts = site.is_set("ignore_index")
                         ? target != site.integer("ignore_index")
                         : expand(site.graph.scalar(DType::boolean, true), shape_of(target));
  const Var label = where(counts, target, 0);
  const Var chosen = squeeze(gather_elements(log_probabilities, unsqueeze(label, {1}), 1), {1});
  const Var weight =
      where(counts,
            site.has(2) ? gather(with_rank(site.wide_input(2), 1, "the weight"), label)
                        : site.graph.scalar(chosen.dtype(), 1),
            0);
  const Var losses = where(counts, -chosen, 0) * weight;
  const std::string_view reduction = site.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Var total = sum(losses);
  return reduction == "sum" ? total : total / sum(weight);
}

/// In 16 bits, neither the sum of the losses nor their count would fit.
inline Var class_scores(Site& site) {
  return with_rank(site.wide_input(), 2, max_rank, "the input");
}

inline constexpr Entry loss_entries[] = {
    {"NegativeLogLikelihoodLoss", 12, "ignore_index reduction",
     [](Site& site) -> Results {
       return site.narrowed(negative_log_likelihood(site, class_scores(site)));
     }},
    {"SoftmaxCrossEntropyLoss", 12, "ignore_index reduction",
     [](Site& site) -> Results {
       const Var log_probabilities = log_softmax(class_scores(site), 1);
       return {site.narrowed(negative_log_likelihood(site, log_probabilities)),
               site.narrowed(log_probabilities)};
     }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
