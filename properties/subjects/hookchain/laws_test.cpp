// hookchain obeys each law. CONTRIBUTING.md says how to reproduce a failure.
#include "properties/engine/run/laws_test.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <torch/version.h>

#include "properties/engine/generate/generate.h"
#include "properties/engine/subject/statement_subject.h"
#include "properties/subjects/hookchain/subject.h"

namespace hookproof {
namespace {

/// The virtual device needs LibTorch 2.9.
constexpr const char* device =
    TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 9 ? "cpu" : "virtual";
constexpr double seconds_for_a_step = 60;

Library& hookchain() {
  static const auto library = [] {
    auto loaded = load_hookchain();
    // The laws need what is measured here, such as the calls that write to a weight.
    auto& networks = dynamic_cast<StatementLibrary&>(*loaded);
    Words names;
    for (const NetworkInfo& network : networks.capabilities().networks) names.insert(network.name);
    networks.examine(names, device, seconds_for_a_step);
    loaded->start(device);
    return loaded;
  }();
  return *library;
}

RC_GTEST_PROP(Laws, EveryRemainingHookFiresOnce, ()) { assert_law(Law::once, hookchain()); }
RC_GTEST_PROP(Laws, ARemovedHookIsGone, ()) { assert_law(Law::gone, hookchain()); }
RC_GTEST_PROP(Laws, HooksRunInOrder, ()) { assert_law(Law::order, hookchain()); }
RC_GTEST_PROP(Laws, CallbacksBalance, ()) { assert_law(Law::balance, hookchain()); }
RC_GTEST_PROP(Laws, ResetAndContextReachEachState, ()) { assert_law(Law::reach, hookchain()); }
RC_GTEST_PROP(Laws, AFailedEditIsAtomic, ()) { assert_law(Law::atomic, hookchain()); }
RC_GTEST_PROP(Laws, RemovalRestoresTheModule, ()) { assert_law(Law::restore, hookchain()); }
RC_GTEST_PROP(Laws, ACopyIsIsolated, ()) { assert_law(Law::isolate, hookchain()); }
RC_GTEST_PROP(Laws, WhatIsRemovedIsReleased, ()) { assert_law(Law::release, hookchain()); }
RC_GTEST_PROP(Laws, AHookedModuleGivesItsTwinsOutput, ()) { assert_law(Law::ready, hookchain()); }
RC_GTEST_PROP(Laws, TheGradModeIsKept, ()) { assert_law(Law::grad, hookchain()); }
RC_GTEST_PROP(Laws, NothingThrowsUnasked, ()) { assert_law(Law::safe, hookchain()); }

/// Probe hooks never touch a weight, so only the networks can show that one is not ready.
RC_GTEST_PROP(Laws, WeightsAreReadyWhenTheyAreRead, ()) {
  const Rules rules = rules_of(hookchain(), device);
  const auto networks = rc::gen::exec([&] {
    const Profile profile = *rc::gen::element(Profile::device, Profile::stock);
    const auto index = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, 1000));
    return generate(*rc::gen::arbitrary<std::uint64_t>(), index, profile, rules);
  });
  assert_clean(*shrinking(networks).as("program"), hookchain(), rules);
}

}  // namespace
}  // namespace hookproof
