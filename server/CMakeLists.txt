# All that happens to a request between the transports and the runtime. It calls no library that
# ThreadSanitizer cannot see into.
stator_add_library(stator_scheduler HOT model scheduler servables/graph COLD metrics)
target_link_libraries(stator_scheduler PUBLIC stator_runtime PkgConfig::prometheus Threads::Threads
                                             ${CMAKE_DL_LIBS})

stator_add_library(stator_arrays COLD arrays)
target_link_libraries(stator_arrays PUBLIC stator_runtime PkgConfig::libzip absl::str_format)

stator_add_library(stator_repository
  HOT servables servables/ensemble servables/python servables/text
  COLD base placement repository repository/config)
target_link_libraries(stator_repository
  PUBLIC stator_arrays stator_model_config stator_scheduler
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog)

# The Python children's side lies beside the binary, in a build as in a package.
file(GLOB python_child CONFIGURE_DEPENDS servables/python/child/*.py)
foreach(file ${python_child})
  cmake_path(GET file FILENAME name)
  configure_file(${file} ${PROJECT_BINARY_DIR}/python/${name} COPYONLY)
endforeach()

# The page travels inside the binary. Its scripts are joined into one module, in this order.
function(read_page_files variable)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/status/page/)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} text)
    string(APPEND joined "${text}")
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()
read_page_files(page_html index.html)
read_page_files(page_style style.css)
read_page_files(page_script text.js charts.js example.js slow.js main.js)
configure_file(status/page_sources.h.in ${PROJECT_BINARY_DIR}/generated/page_sources.h @ONLY)

stator_add_library(stator_frontend
  HOT api net rpc transport/h2 transport/http transport/rest transport/text
  COLD status transport/grpcpp transport/prometheus)
target_link_libraries(stator_frontend
  PUBLIC stator_repository stator_wire_messages nlohmann_json::nlohmann_json ${LIBEV}
  PRIVATE stator_health_proto stator_reflection_proto Boost::headers OpenSSL::SSL PkgConfig::grpc
          PkgConfig::nghttp2 ZLIB::ZLIB)

# A lone request makes hundreds of calls into shared libraries, all with cold caches.
foreach(target stator_frontend stator_repository stator_scheduler stator_wire_messages)
  target_compile_options(${target} PRIVATE -fno-plt)
endforeach()

stator_add_library(stator_commands HOT local COLD cli)
target_link_libraries(stator_commands PUBLIC stator_frontend PRIVATE Boost::headers OpenSSL::SSL)

# Sanitizers bring their own allocator. Nothing calls jemalloc by name, so the linker has to be told
# to keep it.
add_library(stator_allocator INTERFACE)
if(NOT STATOR_SANITIZE)
  target_link_libraries(stator_allocator INTERFACE
    "-Wl,--push-state,--no-as-needed,${jemalloc_LINK_LIBRARIES},--pop-state")
endif()

add_executable(stator cli/main.cc)
# Flags take far longer to optimise than to parse.
target_compile_options(stator PRIVATE -Og)
target_link_libraries(stator PRIVATE stator_commands stator_allocator CLI11::CLI11)
if(TARGET stator_cuda)
  add_dependencies(stator stator_cuda)
endif()
