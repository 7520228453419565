// Plausible mistakes, each seeded into a small registry of our own. They measure how well the
// harness finds and shrinks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "model/program/failure.h"
#include "properties/engine/subject/catalogue.h"

namespace hookproof::seeded {

enum class Fault : std::uint8_t {
  none,
  /// These two must fail, so that a campaign whose set-up is broken cannot look clean.
  canary,
  glutton,
  splice_drops_around,
  swap_and_pop,
  outermost_survives,
  recursion_skips_detach,
  recursion_stops_at_hit,
  remove_matches_prefix,
  remove_absent_aborts,
  name_not_freed,
  name_truncated,
  duplicate_replaces,
  duplicate_attaches,
  lookup_remembered,
  posts_in_pre_order,
  around_drops_pre_result,
  twice_reuses_argument,
  skip_drops_post,
  plan_keyed_by_length,
  plan_frozen_when_hot,
  inline_buffer_overflows,
  around_mask_overflows,
  reset_keeps_context,
  reset_current_only,
  reset_passes_root,
  contexts_share_state,
  contexts_evicted,
  state_keyed_by_name,
  children_cached,
  walk_depth_bounded,
  walk_width_bounded,
  teardown_skips_children,
  attach_casts_weights,
  detach_leaves_weights,
  // The rest are seeded into a registry that has the lifecycle profile.
  none_in_lifecycle,
  unwind_skips_outer,
  post_swallows,
  failed_attach_stays,
  failed_detach_halfway,
  call_reads_live_chain,
  reentry_bypasses,
  busy_after_exception,
  context_survives_exception,
  scope_removes_by_name,
  shared_reset_twice,
  copy_runs_original,
  copy_shares_state,
  removed_hook_retained,
  hook_owns_module,
  nograd_leaks,
  around_drops_keyword,
  hook_renames_weights,
};

struct SeededFault {
  Fault fault;
  std::string_view name;
  std::string_view mistake;
  Law law;
  /// The search finds it within this many programs, and shrinks it to this many operations.
  std::size_t budget;
  std::size_t shrunk_size;
};

std::span<const SeededFault> faults();

/// With Fault::none or Fault::none_in_lifecycle the registry is correct.
std::unique_ptr<Library> load(Fault fault);
std::unique_ptr<Library> load_lifecycle(Fault fault);

/// Adds each fault, the two correct registries and the canaries.
void register_all(std::vector<CatalogueEntry>& subjects);

}  // namespace hookproof::seeded
