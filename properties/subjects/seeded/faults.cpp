#include "properties/subjects/seeded/faults.h"

#include <array>

namespace hookproof::seeded {

std::span<const SeededFault> faults() {
  static constexpr auto all = std::to_array<SeededFault>({
      {Fault::splice_drops_around, "splice-drops-around",
       "removal overwrites the around callback of the next newer hook", Law::once, 200, 4},
      {Fault::swap_and_pop, "swap-and-pop", "removal moves the newest hook into the gap",
       Law::order, 200, 5},
      {Fault::outermost_survives, "outermost-survives",
       "removing the newest hook leaves the entry point on it", Law::gone, 50, 3},
      {Fault::recursion_skips_detach, "recursion-skips-detach",
       "recursive removal detaches on the first module only", Law::balance, 200, 2},
      {Fault::recursion_stops_at_hit, "recursion-stops-at-hit",
       "recursive removal stops at the first module with the name", Law::balance, 500, 3},
      {Fault::remove_matches_prefix, "remove-matches-prefix",
       "removal takes any name that starts with the one given", Law::balance, 500, 2},
      {Fault::remove_absent_aborts, "remove-absent-aborts",
       "removing an absent name from a chain that has hooks fails an assertion", Law::safe, 200, 2},
      {Fault::name_not_freed, "name-not-freed", "a removed name stays taken", Law::gone, 200, 3},
      {Fault::name_truncated, "name-truncated", "names are compared on their first 32 bytes",
       Law::safe, 1000, 2},
      {Fault::duplicate_replaces, "duplicate-replaces", "a duplicate name replaces the hook",
       Law::atomic, 50, 2},
      {Fault::duplicate_attaches, "duplicate-attaches",
       "attach runs before the check for a duplicate name", Law::atomic, 50, 2},
      {Fault::lookup_remembered, "lookup-remembered",
       "the last lookup is remembered past a removal", Law::gone, 200, 4},
      {Fault::posts_in_pre_order, "posts-in-pre-order", "post callbacks run outermost first",
       Law::order, 50, 3},
      {Fault::around_drops_pre_result, "around-drops-pre-result",
       "an around callback gets the argument from before its own pre", Law::order, 50, 2},
      {Fault::twice_reuses_argument, "twice-reuses-argument",
       "a second inward call gets the argument that the first one changed", Law::order, 200, 3},
      {Fault::skip_drops_post, "skip-drops-post", "a hook that skips loses its own post", Law::once,
       200, 2},
      {Fault::plan_keyed_by_length, "plan-keyed-by-length",
       "the dispatch plan is rebuilt only when the chain's length has changed", Law::gone, 500, 5},
      {Fault::plan_frozen_when_hot, "plan-frozen-when-hot",
       "after 100 calls the dispatch plan ignores edits", Law::once, 2000, 102},
      {Fault::inline_buffer_overflows, "inline-buffer-overflows",
       "the dispatch plan holds 16 hooks", Law::once, 500, 18},
      {Fault::around_mask_overflows, "around-mask-overflows",
       "a 64-bit mask says which hooks have an around callback", Law::once, 2000, 66},
      {Fault::reset_keeps_context, "reset-keeps-context", "reset leaves the context set",
       Law::reach, 500, 4},
      {Fault::reset_current_only, "reset-current-only",
       "reset discards the current context's state only", Law::reach, 1000, 7},
      {Fault::reset_passes_root, "reset-passes-root",
       "recursive reset hands every hook the module it started from", Law::isolate, 500, 2},
      {Fault::contexts_share_state, "contexts-share-state", "all contexts share one state",
       Law::reach, 500, 5},
      {Fault::contexts_evicted, "contexts-evicted", "a hook keeps at most 8 contexts", Law::reach,
       2000, 21},
      {Fault::state_keyed_by_name, "state-keyed-by-name",
       "a new hook inherits the state of a removed one with its name", Law::reach, 1000, 7},
      {Fault::children_cached, "children-cached",
       "context goes to the modules that had hooks when it was first set", Law::reach, 500, 4},
      {Fault::walk_depth_bounded, "walk-depth-bounded", "the tree walk stops 16 levels down",
       Law::balance, 2000, 2},
      {Fault::walk_width_bounded, "walk-width-bounded",
       "the tree walk sees 32 children of a module", Law::balance, 2000, 2},
      {Fault::teardown_skips_children, "teardown-skips-children",
       "destruction detaches the roots' hooks only", Law::balance, 500, 1},
      {Fault::attach_casts_weights, "attach-casts-weights",
       "attach changes a convolution's weights until detach", Law::ready, 500, 2},
      {Fault::detach_leaves_weights, "detach-leaves-weights",
       "detach leaves an attention layer's weights changed", Law::restore, 1000, 3},
      {Fault::unwind_skips_outer, "unwind-skips-outer",
       "only the innermost hook is told of an exception", Law::balance, 300, 4},
      {Fault::post_swallows, "post-swallows", "an exception from a post callback is dropped",
       Law::safe, 300, 2},
      {Fault::failed_attach_stays, "failed-attach-stays",
       "a hook joins the chain before its attach has returned", Law::atomic, 300, 2},
      {Fault::failed_detach_halfway, "failed-detach-halfway",
       "a hook whose detach throws stays listed, but no longer runs", Law::atomic, 300, 3},
      {Fault::call_reads_live_chain, "call-reads-live-chain",
       "a call walks the chain by index while callbacks edit it", Law::once, 300, 3},
      {Fault::reentry_bypasses, "reentry-bypasses",
       "a module that is called from its own hook runs without hooks", Law::once, 300, 2},
      {Fault::busy_after_exception, "busy-after-exception",
       "an exception leaves the module marked as running, so edits never take effect", Law::once,
       300, 4},
      {Fault::context_survives_exception, "context-survives-exception",
       "an exception skips the end of a context's scope", Law::balance, 1000, 4},
      {Fault::scope_removes_by_name, "scope-removes-by-name",
       "a scope's end removes whichever hook now has the name", Law::balance, 10000, 2},
      {Fault::shared_reset_twice, "shared-reset-twice",
       "a shared module is reset once for each place", Law::reach, 1000, 2},
      {Fault::copy_runs_original, "copy-runs-original",
       "a copied hook is handed the module that it was first added to", Law::isolate, 300, 3},
      {Fault::copy_shares_state, "copy-shares-state", "a copy's hooks use the original's states",
       Law::reach, 2000, 6},
      {Fault::removed_hook_retained, "removed-hook-retained",
       "the last hook to be removed stays in memory", Law::release, 300, 3},
      {Fault::hook_owns_module, "hook-owns-module", "a hook's module outlives its owner",
       Law::release, 300, 3},
      {Fault::nograd_leaks, "nograd-leaks", "an exception leaves gradients off", Law::grad, 2000,
       6},
      {Fault::around_drops_keyword, "around-drops-keyword",
       "an around callback's keywords are not passed inward", Law::order, 300, 2},
      {Fault::hook_renames_weights, "hook-renames-weights",
       "a hooked module saves its weights under other names", Law::restore, 1000, 2},
  });
  return all;
}

void register_all(std::vector<CatalogueEntry>& subjects) {
  const auto add = [&](Fault fault, std::string_view name, std::string_view summary) {
    subjects.push_back({"seeded:" + std::string(name), std::string(summary),
                        [fault] { return load(fault); }, true});
  };
  add(Fault::none, "none", "no fault, as a control");
  add(Fault::none_in_lifecycle, "none-in-lifecycle", "no fault, with the lifecycle profile");
  add(Fault::canary, "canary", "a crash, a hang and a mismatch");
  add(Fault::glutton, "glutton", "memory that grows without end");
  for (const SeededFault& seeded : faults()) add(seeded.fault, seeded.name, seeded.mistake);
}

}  // namespace hookproof::seeded
