# Parsing the standard library and Abseil is most of the work on most files. The project's own
# headers stay out, so that editing one rebuilds only the files that use it.
function(stator_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <cmath> <deque> <filesystem> <functional> <list> <map> <memory>
    <numeric> <optional> <ranges> <set> <span> <string> <unordered_map> <variant> <vector>
    <absl/functional/function_ref.h> <absl/status/statusor.h> <absl/strings/str_cat.h> ${ARGN})
  # ccache needs both of these before it takes a file that has a precompiled header.
  target_compile_options(${target} PRIVATE
    "$<IF:$<CXX_COMPILER_ID:GNU>,-fpch-preprocess,SHELL:-Xclang -fno-pch-timestamp>")
  if(CCACHE)
    set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND};-E;env;CCACHE_SLOPPINESS=pch_defines,time_macros;${CCACHE}")
  endif()
endfunction()
