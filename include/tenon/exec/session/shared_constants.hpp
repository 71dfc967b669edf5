// Lets the plans of all sessions in a process share what they make of the same weights.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <mutex>

#include <pthread.h>

#include <tenon/exec/session/executable_plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// `hashes`, by storage, with those of what the prologue reads mixed into what it writes.
inline Vec<Hash> through_prologue(const Plan& plan, Vec<Hash> hashes) {
  for (const Step& step : plan.prologue) {
    for (const Address& written : step.operands.span().from(step.reads))
      for (const Address& read : step.operands.span().first(step.reads))
        if (written.storage != no_storage && read.storage != no_storage &&
            hashes[read.storage] != 0)
          hashes[written.storage] = mix(hashes[written.storage], hashes[read.storage]);
  }
  return hashes;
}

/// For each storage, a hash of which arrays the prologue makes it from, or 0 if from none.
/// `weights` has those by storage. Within a session an address is enough to know an array by, as a
/// plan keeps its weights alive for longer than its constants.
inline Vec<Hash> weights_behind(const Plan& plan, Span<Array> weights) {
  Vec<Hash> hashes;
  for (const Array& weight : weights) {
    const Hash place = mix(reinterpret_cast<std::uintptr_t>(weight.data()), weight.shape());
    hashes.push_back(weight.has_value() ? mix(place, static_cast<Hash>(weight.dtype())) : 0);
  }
  return through_prologue(plan, std::move(hashes));
}

/// In several lanes, so that it keeps up with memory.
inline Hash checksum(const Array& array) {
  constexpr std::size_t lanes = 4;
  constexpr std::size_t stride = lanes * sizeof(Hash);
  std::string_view rest(static_cast<const char*>(array.data()),
                        static_cast<std::size_t>(array.bytes()));
  std::array<Hash, lanes> sums{};
  for (; rest.size() >= stride; rest.remove_prefix(stride)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      Hash word = 0;
      std::memcpy(&word, rest.data() + lane * sizeof word, sizeof word);
      sums[lane] = std::rotl((sums[lane] ^ word) * 0x9E3779B97F4A7C15U, 29);
    }
  }
  Hash all = hash_text(rest);
  for (const Hash sum : sums) all = mix(all, sum);
  return all;
}

/// For each storage that is wanted, a hash of what those arrays hold. Their owner may have changed
/// them since another session packed them.
inline Vec<Hash> contents_behind(const Plan& plan, Span<Array> weights, Vec<bool> is_wanted) {
  for (Index i = plan.prologue.size() - 1; i >= 0; --i) {
    const Step& step = plan.prologue[i];
    for (const Address& written : step.operands.span().from(step.reads))
      for (const Address& read : step.operands.span().first(step.reads))
        if (written.storage != no_storage && read.storage != no_storage &&
            is_wanted[written.storage])
          is_wanted[read.storage] = true;
  }
  Vec<Hash> hashes;
  for (Index i = 0; i < weights.size(); ++i)
    hashes.push_back(is_wanted[i] && weights[i].has_value() ? checksum(weights[i]) : 0);
  return through_prologue(plan, std::move(hashes));
}

/// Holds nothing alive. Several threads may use it at once.
class SharedConstants {
public:
  static Hash key(const Storage& storage, Hash weights, const KernelOptions& options) {
    return mix(mix(storage.key, weights), {storage.bytes, options.winograd ? 1 : 0,
                                           options.winograd_tile, options.tile_vectors});
  }

  static std::shared_ptr<HeldConstant> find(Hash key) {
    const std::lock_guard lock(all().mutex_);
    const auto found = all().constants_.find(key);
    return found == all().constants_.end() ? nullptr : found->second.lock();
  }

  static void add(const ConstantCache& constants) {
    const std::lock_guard lock(all().mutex_);
    std::erase_if(all().constants_, [](const auto& entry) { return entry.second.expired(); });
    all().constants_.insert(constants.begin(), constants.end());
  }

private:
  /// It is never destroyed, as a thread may be planning while the process ends. The child of a
  /// `fork` must not find it locked.
  static SharedConstants& all() {
    static SharedConstants* const one = [] {
      const auto unlock = [] { all().mutex_.unlock(); };
      auto* const made = new SharedConstants;
      pthread_atfork([] { all().mutex_.lock(); }, unlock, unlock);
      return made;
    }();
    return *one;
  }

  ConstantCache constants_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail
