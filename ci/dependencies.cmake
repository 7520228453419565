# Finds RapidCheck, CLI11 and nlohmann_json. `pip install` is expected to bring what it needs, and
# PyPI has none of them, so there they come from conda-forge if the machine lacks any.
set(small_dependencies rapidcheck CLI11 nlohmann_json)
set(missing "")
foreach(package IN LISTS small_dependencies)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()

if(missing AND SKBUILD)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/fetch-dependencies
    OUTPUT_VARIABLE fetched OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(NOT failed)
    foreach(package IN LISTS missing)
      find_package(${package} CONFIG REQUIRED PATHS ${fetched} NO_DEFAULT_PATH)
    endforeach()
    set(missing "")
  endif()
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "hookproof cannot find ${missing}. On Debian and Ubuntu, install "
    "librapidcheck-dev, libcli11-dev and nlohmann-json3-dev. Anywhere, ci/fetch-dependencies prints "
    "a folder for CMAKE_PREFIX_PATH.")
endif()
