set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/proto/onnx.pb.cc ${generated}/proto/onnx.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated}
          ${PROJECT_SOURCE_DIR}/proto/onnx.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/onnx.proto)
add_library(stator_onnx_proto STATIC ${generated}/proto/onnx.pb.cc)
target_include_directories(stator_onnx_proto SYSTEM PUBLIC ${generated})
target_link_libraries(stator_onnx_proto PUBLIC protobuf::libprotobuf)
add_dependencies(stator_generated stator_onnx_proto)

add_library(stator_runtime STATIC
  core/broadcast.cc
  core/dim.cc
  core/dtype.cc
  core/problems.cc
  core/shape.cc
  core/status.cc
  device/chunk_pool.cc
  device/cpu_device.cc
  exec/arena.cc
  exec/compiler.cc
  exec/graph_runner.cc
  exec/memory_planner.cc
  exec/module.cc
  exec/parallel.cc
  exec/static_runtime.cc
  exec/timing.cc
  exec/weight_store.cc
  graph/builder.cc
  graph/graph.cc
  graph/term.cc
  import/import.cc
  import/onnx.cc
  import/onnx_functions.cc
  import/onnx_loops.cc
  import/onnx_tensor.cc
  import/onnx_upgrade.cc
  import/pt2/archive.cc
  import/pt2/call.cc
  import/pt2/creation.cc
  import/pt2/elementwise.cc
  import/pt2/images.cc
  import/pt2/indexing.cc
  import/pt2/interpreter.cc
  import/pt2/layers.cc
  import/pt2/program.cc
  import/pt2/reductions.cc
  import/pt2/sparse.cc
  import/pt2/translator.cc
  import/pt2/variable.cc
  import/pt2/views.cc
  import/zip_reader.cc
  ops/attention.cc
  ops/composed/arithmetic.cc
  ops/composed/einsum.cc
  ops/composed/norms.cc
  ops/composed/quantization.cc
  ops/composed/rearrangements.cc
  ops/composed/recurrent.cc
  ops/composed/reductions.cc
  ops/composed/signal.cc
  ops/composed/transformer.cc
  ops/concat.cc
  ops/contexts.cc
  ops/control_flow.cc
  ops/conv.cc
  ops/conv_transpose.cc
  ops/dot_products.cc
  ops/elementwise.cc
  ops/elementwise_program.cc
  ops/embedding_bag.cc
  ops/epilogue.cc
  ops/gather.cc
  ops/generators.cc
  ops/indexed.cc
  ops/matmul.cc
  ops/microsoft/attention.cc
  ops/microsoft/layers.cc
  ops/microsoft/quantized.cc
  ops/ml/common.cc
  ops/ml/encoders.cc
  ops/ml/features.cc
  ops/ml/forest_builder.cc
  ops/ml/linear.cc
  ops/ml/svm.cc
  ops/ml/trees.cc
  ops/normalization.cc
  ops/op_spec.cc
  ops/op_table.cc
  ops/pad.cc
  ops/pool.cc
  ops/product_shape.cc
  ops/recurrence.cc
  ops/reduce.cc
  ops/resize.cc
  ops/resize_sampling.cc
  ops/sampling.cc
  ops/sequence.cc
  ops/sequence_pieces.cc
  ops/sorting.cc
  ops/sparse.cc
  ops/strided.cc
  ops/strings.cc
  ops/suppression.cc
  ops/views.cc
  ops/window_attributes.cc
  passes/activations.cc
  passes/analyzer.cc
  passes/attention.cc
  passes/branches.cc
  passes/chains.cc
  passes/embedding_bags.cc
  passes/epilogues.cc
  passes/half_precision.cc
  passes/inference.cc
  passes/layer_norm.cc
  passes/layout.cc
  passes/node_operands.cc
  passes/pattern.cc
  passes/pipeline.cc
  passes/row_independence.cc
  passes/scalars.cc
  passes/transposes.cc)
target_link_libraries(stator_runtime
  PUBLIC stator_kernels absl::function_ref absl::status absl::statusor absl::strings
  PRIVATE stator_onnx_proto nlohmann_json::nlohmann_json PkgConfig::libzip TBB::tbb)
stator_precompile(stator_runtime)
