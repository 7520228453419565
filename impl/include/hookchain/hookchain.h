// All of hookchain.
#pragma once

#include "hookchain/hook.h"
#include "hookchain/hooked.h"
#include "hookchain/registry.h"
#include "hookchain/sequential.h"
#include "hookchain/tree.h"
