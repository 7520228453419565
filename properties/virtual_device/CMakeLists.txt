add_library(hookproof_virtual MODULE autocast.cpp backend.cpp generator.cpp kernels.cpp
  region.cpp timeline.cpp transfers.cpp)
target_link_libraries(hookproof_virtual PRIVATE torch)
use_torch_headers(hookproof_virtual)
# This file defines NDEBUG before it includes LibTorch's headers.
set_source_files_properties(transfers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_target_properties(hookproof_virtual PROPERTIES DEFINE_SYMBOL "") # Or it would not match them.
