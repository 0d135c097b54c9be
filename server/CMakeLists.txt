# The wire protocol. Messages and gRPC stubs are separate targets, so that the codec needs no gRPC.
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
set(wire_dir ${PROJECT_BINARY_DIR}/generated)
foreach(name health inference)
  set(stem ${wire_dir}/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${wire_dir} --grpc_out=${wire_dir}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${PROJECT_SOURCE_DIR}/proto/${name}.proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto
    VERBATIM)
  list(APPEND message_sources ${stem}.pb.cc)
  list(APPEND stub_sources ${stem}.grpc.pb.cc)
endforeach()
add_custom_target(stator_wire_sources DEPENDS ${message_sources} ${stub_sources})
add_dependencies(stator_generated stator_wire_sources)

add_library(stator_wire_messages STATIC ${message_sources})
add_dependencies(stator_wire_messages stator_wire_sources)
target_include_directories(stator_wire_messages SYSTEM PUBLIC ${wire_dir})
target_link_libraries(stator_wire_messages PUBLIC protobuf::libprotobuf)

find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
add_library(stator_wire_stubs STATIC ${stub_sources})
target_link_libraries(stator_wire_stubs
  PUBLIC stator_wire_messages ${GRPC_REFLECTION} PkgConfig::grpc)

# All that happens to a request between the frontends and the runtime. It uses no library that
# ThreadSanitizer cannot see into.
add_library(stator_scheduler STATIC
  metrics/model_metrics.cc
  repository/catalog.cc
  scheduler/call.cc
  scheduler/cpu_budget.cc
  scheduler/executor.cc
  scheduler/request_queue.cc
  scheduler/sample_inputs.cc
  scheduler/scheduler.cc
  scheduler/served_model.cc
  scheduler/validator.cc)
target_link_libraries(stator_scheduler PUBLIC stator_options stator_runtime Threads::Threads)

add_library(stator_server STATIC
  frontend/field_count.cc
  frontend/grpc_frontend.cc
  frontend/grpc_health.cc
  frontend/grpc_inference.cc
  frontend/profile_json.cc
  frontend/raw_strings.cc
  frontend/request_decoder.cc
  frontend/responses.cc
  frontend/typed_contents.cc
  log.cc
  metrics/collector.cc
  metrics/endpoint.cc
  repository/loader.cc
  repository/scan.cc)
target_compile_definitions(stator_server PUBLIC STATOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(stator_server
  PUBLIC stator_scheduler stator_wire_stubs prometheus-cpp::core nlohmann_json::nlohmann_json
  PRIVATE prometheus-cpp::pull spdlog::spdlog)

add_library(stator_commands STATIC
  cli/bench.cc
  cli/compare.cc
  cli/inspect.cc
  cli/local_model.cc
  cli/npy.cc
  cli/npy_header.cc
  cli/npy_strings.cc
  cli/npz.cc
  cli/run.cc
  cli/serve.cc)
target_link_libraries(stator_commands PUBLIC stator_server PkgConfig::libzip absl::str_format)

add_executable(stator cli/main.cc)
target_link_libraries(stator PRIVATE stator_commands CLI11::CLI11)
# Sanitizers bring their own allocator. Nothing calls jemalloc by name, so the linker has to be told
# to keep it.
if(NOT STATOR_SANITIZE)
  target_link_libraries(stator PRIVATE
    "-Wl,--push-state,--no-as-needed,${jemalloc_LINK_LIBRARIES},--pop-state")
endif()
