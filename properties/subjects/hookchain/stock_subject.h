// Replays stored programs of stock-hook lines on hookchain. No search draws those lines.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>

#include "hookchain/select.h"
#include "properties/engine/subject/statement_subject.h"

namespace hookproof {

/// Replaces hookchain's offloading for `enable groups`. It receives all modules, the root first.
using Offloader = std::function<hookchain::Handle(const hookchain::Selection&, c10::Device)>;

Words stock_words();
std::unique_ptr<StatementSubject> make_stock_subject(const std::vector<Module>& modules,
                                                     c10::Device device, Offloader offloader = {});

}  // namespace hookproof
