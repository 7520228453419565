// hookchain obeys each law of probe hooks. docs/building.md says how to reproduce a failure.
#include "properties/engine/run/laws_test.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "properties/subjects/hookchain/subject.h"

namespace hookproof {
namespace {

Library& hookchain() {
  static const auto library = [] {
    auto loaded = load_hookchain();
    loaded->start("cpu");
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
RC_GTEST_PROP(Laws, TheGradModeIsKept, ()) { assert_law(Law::grad, hookchain()); }
RC_GTEST_PROP(Laws, NothingThrowsUnasked, ()) { assert_law(Law::safe, hookchain()); }

}  // namespace
}  // namespace hookproof
