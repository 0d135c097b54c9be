# The allocator that the server links, kept in the same way.
add_library(stator_allocator INTERFACE)
if(NOT STATOR_SANITIZE)
  target_link_libraries(stator_allocator INTERFACE
    "-Wl,--push-state,--no-as-needed,${jemalloc_LINK_LIBRARIES},--pop-state")
endif()

add_executable(stator-load load/client.cc load/main.cc load/report.cc load/workload.cc)
target_link_libraries(stator-load PRIVATE stator_frontend stator_allocator CLI11::CLI11)
# Flags and reports take far longer to optimise than to run.
set_source_files_properties(load/main.cc load/report.cc PROPERTIES COMPILE_OPTIONS -O0)

add_subdirectory(baselines)
