target_sources(stator_runtime PRIVATE ops/extension_table.cc)
