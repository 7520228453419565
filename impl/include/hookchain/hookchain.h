// All of hookchain.
#pragma once

#include "hookchain/cache.h"
#include "hookchain/gradient.h"
#include "hookchain/hook.h"
#include "hookchain/hooked.h"
#include "hookchain/lambda.h"
#include "hookchain/registry.h"
#include "hookchain/saved.h"
#include "hookchain/select.h"
#include "hookchain/stock.h"
#include "hookchain/tree.h"
#include "hookchain/weights.h"
