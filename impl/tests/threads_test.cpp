// Calls that overlap edits from other threads. It is built with ThreadSanitizer and without
// LibTorch, whose Module the chain only ever points to.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include "hookchain/detail/frame.h"
#include "hookchain/registry.h"

class torch::nn::Module {};

namespace hookchain::tests {
namespace {

/// The numbers of the hooks that a call met, on its way in and out.
struct Seen {
  std::vector<int> in, out;
};

struct Layer : torch::nn::Module {
  static int forward(Seen* /*seen*/) {
    std::this_thread::yield();
    return 0;
  }
};

Seen call(Layer& layer, const Registry& hooks) {
  Seen seen;
  detail::Frame<Layer, int, Seen*> frame(layer, {&seen});
  detail::Access::run(hooks, frame);
  return seen;
}

struct Numbered : Hook {
  Numbered(int given, std::atomic<int>& count) : number(given), attached(count) {}
  void attach(torch::nn::Module& /*module*/) override {
    usable = true;
    ++attached;
  }
  void detach(torch::nn::Module& /*module*/) noexcept override {
    usable = false;
    --attached;
  }
  void pre(Call& call) override { call.arg<Seen*>()->in.push_back(usable ? number : -1); }
  void post(Call& call) override { call.arg<Seen*>()->out.push_back(usable ? number : -1); }

  int number;
  std::atomic<int>& attached;
  /// Not atomic, so that an attach or detach that overlaps a callback is a race.
  bool usable = false;
};

constexpr int editors = 2;
constexpr int window = 4;
constexpr int calls_wanted = 20'000;

/// Each editor adds its next hook and then removes its oldest. So in every version of the chain an
/// editor's hooks are a run of `window` or `window + 1`, and a mixture of versions would not be.
bool is_one_version(Seen seen) {
  std::reverse(seen.in.begin(), seen.in.end());
  if (seen.in != seen.out || std::count(seen.in.begin(), seen.in.end(), -1) > 0) return false;
  for (int editor = 0; editor < editors; ++editor) {
    std::vector<int> own;
    for (const int number : seen.in) {
      if (number % editors == editor) own.push_back(number / editors);
    }
    if (own.size() != window && own.size() != window + 1) return false;
    std::vector<int> run(own.size());
    std::iota(run.begin(), run.end(), own.front());
    if (own != run) return false;
  }
  return true;
}

TEST(Threads, TheCheckRefusesAMixtureOfVersions) {
  const auto both_ways = [](std::vector<int> out) { return Seen{{out.rbegin(), out.rend()}, out}; };
  EXPECT_TRUE(is_one_version(both_ways({0, 1, 2, 3, 4, 5, 6, 7})));
  EXPECT_FALSE(is_one_version(both_ways({0, 1, 3, 4, 5, 6, 7, 8})));
  EXPECT_FALSE(is_one_version({{7, 6, 5, 4, 3, 2, 1, 0}, {1, 2, 3, 4, 5, 6, 7, 8}}));
}

TEST(Threads, EachCallSeesOneWholeVersionOfTheChain) {
  std::atomic<int> attached = 0;
  std::atomic<int> calls = 0;
  std::atomic<int> torn = 0;
  std::atomic<int> overlapped = 0;
  std::atomic<int> edits = 0;
  {
    const auto layer = std::make_shared<Layer>();
    const auto hooks = detail::Access::of(layer);
    const auto add = [&](int number) {
      hooks->add(std::to_string(number), std::make_shared<Numbered>(number, attached));
    };
    for (int number = 0; number < editors * window; ++number) add(number);

    std::vector<std::jthread> threads;
    for (int editor = 0; editor < editors; ++editor) {
      threads.emplace_back([&, editor] {
        for (int oldest = editor; calls < calls_wanted; oldest += editors, ++edits) {
          add(oldest + editors * window);
          std::this_thread::yield();
          EXPECT_TRUE(hooks->remove(std::to_string(oldest)));
        }
      });
      threads.emplace_back([&] {
        for (; calls < calls_wanted; ++calls) {
          const int before = edits;
          if (!is_one_version(call(*layer, *hooks))) ++torn;
          if (edits != before) ++overlapped;
        }
      });
    }
  }
  EXPECT_EQ(torn, 0);
  EXPECT_GT(overlapped, 0);
  EXPECT_EQ(attached, 0);
}

struct Counter : Hook {
  void pre(Call& /*call*/) override {
    try {
      ++*count->get();
    } catch (const NoContext&) {
      ++without_context;
    }
  }
  std::shared_ptr<State<std::atomic<int>>> count = make_state<std::atomic<int>>();
  std::atomic<int> without_context = 0;
};

TEST(Threads, EveryMethodMayOverlapEveryOtherAndTheRegistrysOwnEnd) {
  const auto layer = std::make_shared<Layer>();
  std::atomic<int> attached = 0;
  std::atomic<int> accepted = 0;
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 2000; ++round) {
          const auto hooks = detail::Access::of(layer);
          const ScopedHook counter = hooks->add(std::make_shared<Counter>());
          try {
            hooks->add("wanted", std::make_shared<Numbered>(0, attached));
            ++accepted;
          } catch (const DuplicateName&) {
            hooks->remove("wanted");
          }
          hooks->set_context(Context{"p"});
          EXPECT_LE(call(*layer, *hooks).in.size(), 1U);
          EXPECT_FALSE(hooks->names().empty());
          hooks->reset();
        }
      });
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_EQ(attached, 0);
}

}  // namespace
}  // namespace hookchain::tests
