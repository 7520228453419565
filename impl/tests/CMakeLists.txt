# The top-level project adds this folder, so that hookchain alone needs no test dependency.
add_unit_tests(hookchain_test SOURCES hooked_test.cpp registry_test.cpp tree_test.cpp
  LIBRARIES hookchain)
use_torch_headers(hookchain_test)
