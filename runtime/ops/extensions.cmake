target_sources(stator_runtime PRIVATE
  ops/extension_table.cc
  ops/microsoft/attention.cc
  ops/microsoft/layers.cc
  ops/microsoft/quantized.cc
  ops/ml/common.cc
  ops/ml/encoders.cc
  ops/ml/features.cc
  ops/ml/forest_builder.cc
  ops/ml/linear.cc
  ops/ml/svm.cc
  ops/ml/trees.cc)
target_sources(stator_kernels PRIVATE
  ${PROJECT_SOURCE_DIR}/kernels/cpu/forest.cc
  ${PROJECT_SOURCE_DIR}/kernels/cpu/svm.cc)
