// The stock-hook lines, for hookchain's own hooks.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>

#include "hookchain/select.h"
#include "properties/engine/subject/statement_subject.h"

namespace hookproof {

/// Stands in for hookchain's `enable groups` on all of a network's modules, the root first.
using Offloader = std::function<hookchain::Handle(const hookchain::Selection&, c10::Device)>;

Words stock_words();
std::unique_ptr<StatementSubject> make_stock_subject(const std::vector<Module>& modules,
                                                     c10::Device device, Offloader offloader = {});
/// Has the device do once what a run does, so that its own workspaces are not taken for a leak.
void warm_up_stock(c10::Device device);

}  // namespace hookproof
